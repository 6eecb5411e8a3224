"""Defines what a failed launch is blamed on, so that the next launch can differ from it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from dunnage.model.pods import EPOCH


class Trait(StrEnum):
    """A way in which one launch can differ from another. The narrowest come first."""

    INSTANCE_TYPE = "instance type"
    # Such as `m*.large`. Policies name types this way, so only a denial is blamed on it.
    CATEGORY_AND_SIZE = "category and size"
    FAMILY = "family"
    SUBNET = "subnet"
    ZONE = "zone"
    IMAGE = "image"
    CAPACITY_TYPE = "capacity type"
    POOL = "pool"


# Avoiding one of these changes what a node costs or is for, so a pod's own preferences come first.
BROAD_TRAITS = frozenset({Trait.IMAGE, Trait.CAPACITY_TYPE, Trait.POOL})

Traits = Mapping[Trait, str]

# A value that fails again within this time of being tried again is avoided for longer.
_REMEMBERED_FOR = timedelta(hours=4)
_CATEGORY = re.compile(r"[a-z]*")


@dataclass(frozen=True, slots=True)
class Suspect:
    """A value that failed launches had, such as a zone. Launches avoid it if their pods allow."""

    trait: Trait
    value: str
    why: str
    node_class: str = ""  # the class whose launches avoid it; empty for every class
    failures: int = 1  # rounds of launches, not nodes
    failed_at: datetime = EPOCH  # when the last of those rounds was found to have failed
    until: datetime | None = None  # None for as long as its cause can be seen
    class_digest: str = ""  # a change to the class clears its suspects
    is_denied: bool = False  # a policy denied the launch

    @property
    def forgotten_at(self) -> datetime:
        """When the count of failures is dropped, so that the next failure counts as the first."""
        return (self.until or self.failed_at) + _REMEMBERED_FOR

    def covers(self, node_class: str, traits: Traits) -> bool:
        """Returns whether a launch of this class with these traits has the suspected value."""
        return self.node_class in ("", node_class) and traits.get(self.trait) == self.value

    def __str__(self) -> str:
        return f"{self.trait} {self.value}"


def type_traits(instance_type: str) -> Traits:
    """Returns the traits that an instance type's name settles."""
    family, _, size = instance_type.partition(".")
    return {
        Trait.INSTANCE_TYPE: instance_type,
        Trait.CATEGORY_AND_SIZE: f"{_CATEGORY.findall(family)[0]}*.{size}",
        Trait.FAMILY: family,
    }


def traits_of(
    *, instance_type: str, subnet: str, zone: str, image: str, capacity_type: str, pool: str
) -> Traits:
    """Returns a launch's value for each trait."""
    return {
        **type_traits(instance_type),
        Trait.SUBNET: subnet,
        Trait.ZONE: zone,
        Trait.IMAGE: image,
        Trait.CAPACITY_TYPE: capacity_type,
        Trait.POOL: pool,
    }
