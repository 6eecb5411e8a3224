"""Everything that the operator has configured."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from dunnage.model.caps import Cap
from dunnage.model.node_classes import NodeClass
from dunnage.model.pools import Limits, Pool


@dataclass(frozen=True, slots=True)
class Settings:
    limits: Limits = field(default_factory=Limits)
    node_cost: float = 0.0
    shadow: bool = False  # plan and log, but change nothing
    reserved_enis: int = 0
    prefix_delegation: bool = False
    # Under a node cap, the dollars an hour that a plan must save to take one of the last slots.
    slot_value: float = 0.05
    # The share of the cost of the nodes it removes that a consolidation must save.
    minimum_saving: float = 0.10


@dataclass(frozen=True, slots=True)
class Config:
    pools: Mapping[str, Pool] = field(default_factory=dict)
    classes: Mapping[str, NodeClass] = field(default_factory=dict)
    settings: Settings = field(default_factory=Settings)

    def limit(self, cap: Cap) -> int | None:
        """The limit on a counter, if the configuration sets one."""
        if cap.address:
            return 1
        if cap.addresses or (cap.pool and cap.pool not in self.pools):
            return None
        limits = self.pools[cap.pool].limits if cap.pool else self.settings.limits
        if cap.zone:
            return limits.nodes_by_zone.get(cap.zone, limits.nodes_in_every_zone)
        if cap.subnet:
            return limits.nodes_by_subnet.get(cap.subnet)
        return limits.amounts.get(cap.measure)


@dataclass(frozen=True, slots=True)
class Pauses:
    """The pools whose launches or removals the operator has stopped. `*` stands for all."""

    launches: frozenset[str] = frozenset()
    removals: frozenset[str] = frozenset()

    def stops_launches(self, pool: str) -> bool:
        return not self.launches.isdisjoint((pool, "*"))

    def stops_removals(self, pool: str) -> bool:
        return not self.removals.isdisjoint((pool, "*"))
