"""An EC2NodeClass once it has been validated and its defaults filled in."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from dunnage.model.disks import StoragePolicy, Volume


class Family(StrEnum):
    """The family of a node's image, which decides the form of its user data."""

    AL2023 = "AL2023"
    AL2 = "AL2"
    BOTTLEROCKET = "Bottlerocket"
    CUSTOM = "Custom"


@dataclass(frozen=True, slots=True)
class SelectorTerm:
    """A selector of AWS resources. Every field that is set must match; a tag value may hold `*`."""

    id: str | None = None
    name: str | None = None
    owner: str | None = None
    tags: tuple[tuple[str, str], ...] = ()
    alias: str | None = None  # images only, such as al2023@latest
    ssm_parameter: str | None = None  # images only
    match_criteria: str | None = None  # capacity reservations only: open or targeted


@dataclass(frozen=True, slots=True)
class KubeletConfig:
    """A class's kubelet settings. Quantities and percentages are as the user wrote them."""

    max_pods: int | None = None
    pods_per_core: int | None = None
    kube_reserved: Mapping[str, str] = field(default_factory=dict)
    system_reserved: Mapping[str, str] = field(default_factory=dict)
    eviction_hard: Mapping[str, str] = field(default_factory=dict)
    other: Mapping[str, Any] = field(default_factory=dict)  # by KubeletConfiguration's field names


@dataclass(frozen=True, slots=True)
class MetadataOptions:
    """The settings of a node's instance metadata service."""

    endpoint: str = "enabled"
    ipv6: str = "disabled"
    hop_limit: int = 1
    tokens: str = "required"


@dataclass(frozen=True, slots=True)
class NetworkInterface:
    """A network interface that a node starts with."""

    card: int
    device: int
    is_efa_only: bool = False  # it carries EFA traffic alone, and has no IP address


@dataclass(frozen=True, slots=True)
class ConnectionTracking:
    """The seconds after which a security group forgets an idle flow. None is EC2's default."""

    tcp_established: int | None = None
    udp_stream: int | None = None
    udp: int | None = None


@dataclass(frozen=True, slots=True)
class NodeClass:
    """A validated EC2NodeClass: the image, network, identity and disks of a node."""

    name: str
    digest: str = ""  # of the fields that the user set and that a running node cannot change
    family: Family = Family.AL2023
    image_terms: tuple[SelectorTerm, ...] = ()
    subnet_terms: tuple[SelectorTerm, ...] = ()
    security_group_terms: tuple[SelectorTerm, ...] = ()
    address_terms: tuple[SelectorTerm, ...] = ()
    reservation_terms: tuple[SelectorTerm, ...] = ()
    role: str | None = None
    instance_profile: str | None = None
    volumes: tuple[Volume, ...] = ()  # as written; empty for the family's default
    storage: StoragePolicy = field(default_factory=StoragePolicy)
    instance_store_raid: bool = False
    kubelet: KubeletConfig = field(default_factory=KubeletConfig)
    user_data: str = ""
    tags: Mapping[str, str] = field(default_factory=dict)
    metadata: MetadataOptions = field(default_factory=MetadataOptions)
    public_ip: bool | None = None
    detailed_monitoring: bool = False
    ip_prefix_count: int | None = None
    fleet_context: str | None = None
    placement_term: SelectorTerm | None = None
    interfaces: tuple[NetworkInterface, ...] = ()  # empty for the usual ones
    connection_tracking: ConnectionTracking | None = None
    nested_virtualization: bool | None = None
    # Of `interfaces` and `connection_tracking`. They are not in `digest`, because a stored class
    # may have them while its nodes, launched by a release that ignored them, do not.
    network_digest: str = ""
    malformed: tuple[tuple[str, str], ...] = ()  # the path and fault of each field left out

    def __hash__(self) -> int:
        return hash(self.name)
