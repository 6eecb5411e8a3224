"""The schema of a class's network interfaces, placement group and processor options."""

from collections import Counter
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from dunnage.config.schema.section import Section
from dunnage.config.schema.values import NUMBER, Natural, Text, Word, matching
from dunnage.model import node_classes
from dunnage.model.node_classes import SelectorTerm


class NetworkInterface(Section):
    """A network interface that each node starts with."""

    network_card_index: Natural = Field(description="The network card, from 0.")
    device_index: Natural = Field(description="The place on that card, from 0.")
    interface_type: Literal["interface", "efa-only"] = Field(
        description="An `efa-only` interface has no IP address, so it holds no pods."
    )

    def compiled(self) -> node_classes.NetworkInterface:
        is_efa_only = self.interface_type == "efa-only"
        return node_classes.NetworkInterface(
            self.network_card_index, self.device_index, is_efa_only
        )


def _attachable(written: tuple[NetworkInterface, ...]) -> tuple[NetworkInterface, ...]:
    """Returns the interfaces in order of card and device, if EC2 can attach them together."""
    interfaces = [interface.compiled() for interface in written]
    if interfaces and node_classes.NetworkInterface(0, 0) not in interfaces:
        raise ValueError("needs an entry of type interface at networkCardIndex 0 and deviceIndex 0")
    places = Counter((interface.card, interface.device) for interface in interfaces)
    efa_cards = Counter(interface.card for interface in interfaces if interface.is_efa_only)
    for (card, device), count in places.items():
        if count > 1:
            raise ValueError(f"has device {device} of network card {card} more than once")
        if efa_cards[card] > 1:
            raise ValueError(f"has more than one efa-only interface on network card {card}")
    return tuple(sorted(written, key=lambda each: (each.network_card_index, each.device_index)))


NetworkInterfaces = Annotated[
    tuple[NetworkInterface, ...], Field(max_length=150), AfterValidator(_attachable)
]


class ConnectionTracking(Section):
    """The seconds after which a security group forgets an idle flow."""

    tcp_established: Annotated[int, Field(ge=60, le=432_000), NUMBER] | None = Field(
        None, alias="tcpEstablishedTimeout", description="Seconds, from 60 to 432,000."
    )
    udp_stream: Annotated[int, Field(ge=60, le=180), NUMBER] | None = Field(
        None, alias="udpStreamTimeout", description="Seconds, from 60 to 180."
    )
    udp: Annotated[int, Field(ge=30, le=60), NUMBER] | None = Field(
        None, alias="udpTimeout", description="Seconds, from 30 to 60."
    )

    def compiled(self) -> node_classes.ConnectionTracking | None:
        timeouts = self.model_dump(exclude_none=True)
        return node_classes.ConnectionTracking(**timeouts) if timeouts else None


class PlacementGroupSelector(Section):
    """A selector of one placement group, by id or by name."""

    id: (
        Annotated[Text, matching("pg-[0-9a-z]+", "an id such as pg-0abc", or_placeholder=True)]
        | None
    ) = Field(None, description="In place of `name`.")
    name: Word | None = Field(None, description="A group that another account shares needs `id`.")

    @model_validator(mode="after")
    def _names_one_group(self) -> Self:
        if (self.id is None) == (self.name is None):
            raise ValueError("needs either id or name, and not both")
        return self

    def compiled(self) -> SelectorTerm:
        return SelectorTerm(id=self.id, name=self.name)


class CpuOptions(Section):
    """The options of a node's processor."""

    nested_virtualization: Literal["enabled", "disabled"] | None = Field(
        None, description="With `enabled`, only types that support it are launched."
    )

    @property
    def is_nested(self) -> bool | None:
        """Whether nested virtualization is on, or None if that is left to EC2."""
        setting = self.nested_virtualization
        return None if setting is None else setting == "enabled"
