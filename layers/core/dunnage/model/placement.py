"""Defines placement groups, by which EC2 keeps instances close together or apart."""

from dataclasses import dataclass
from enum import StrEnum

# EC2's limits in each zone.
MAX_PARTITIONS = 7
MAX_SPREAD_INSTANCES = 7


class Strategy(StrEnum):
    """How a placement group places its instances."""

    CLUSTER = "cluster"  # close together, in one zone
    PARTITION = "partition"  # in sets of racks
    SPREAD = "spread"  # each on a rack of its own


@dataclass(frozen=True, slots=True)
class PlacementGroup:
    """The placement group that a node class's selector found."""

    id: str
    name: str
    strategy: Strategy
    partitions: int = 0
    foreign_zones: tuple[str, ...] = ()  # the zone of each instance in it that is not ours
