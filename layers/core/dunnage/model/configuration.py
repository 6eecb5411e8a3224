"""Holds what the operator has set: pools, classes, cluster-wide settings and pauses."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from dunnage.model.buffers import Buffer
from dunnage.model.caps import Cap, scope_of
from dunnage.model.claims import Claim
from dunnage.model.node_classes import NodeClass
from dunnage.model.pools import Limits, Pool
from dunnage.model.pricing import Commitment, Overlay

EVERY_POOL = "*"
# Beside EVERY_POOL, marks a pause that a rebuild made, and so may lift. No pool can have this name.
BY_REBUILD = "(rebuild)"


@dataclass(frozen=True, slots=True)
class Settings:
    """The settings that apply to the whole cluster."""

    limits: Limits = field(default_factory=Limits)
    node_cost: float = 0.0
    shadow: bool = False  # plan and log, but change nothing
    reserved_enis: int = 0
    prefix_delegation: bool = False
    # Under a node cap, the dollars an hour that a plan must save to take one of the last slots.
    slot_value: float = 0.05
    # The share of the cost of the nodes it removes that a consolidation must save.
    minimum_saving: float = 0.10
    is_guided: bool = False  # new nodes are kept for the pods that they were bought for
    ignores_preferences: bool = False  # a pod's preferred rules buy no node
    replaces_on_rebalance: bool = True  # a spot node is replaced when EC2 recommends it
    repairs: bool = True  # unhealthy nodes are replaced
    spot_to_spot: bool = True  # consolidation may replace spot nodes with other spot nodes
    reads_cluster: bool = False  # pools, classes, overlays and buffers are the cluster's objects
    buffer_namespaces: frozenset[str] = frozenset()  # where the cluster's buffers may be
    commitments: tuple[Commitment, ...] = ()


@dataclass(frozen=True, slots=True)
class Config:
    """One validated configuration, with its pools and classes by name."""

    pools: Mapping[str, Pool] = field(default_factory=dict)
    classes: Mapping[str, NodeClass] = field(default_factory=dict)
    settings: Settings = field(default_factory=Settings)
    overlays: Mapping[str, Overlay] = field(default_factory=dict)
    buffers: tuple[Buffer, ...] = ()  # in order of namespace and name

    @property
    def has_own_prices(self) -> bool:
        """Whether a commitment or an overlay may make a node cost other than its list price."""
        overlays = self.overlays.values()
        return bool(self.settings.commitments) or any(overlay.price for overlay in overlays)

    def pool_of(self, claim: Claim) -> Pool:
        """Returns a claim's pool, or one with the defaults if that pool has been deleted."""
        return self.pools.get(claim.pool) or Pool(claim.pool, claim.node_class)

    def limit(self, cap: Cap) -> int | None:
        """Returns the limit on a counter, or None if the configuration sets none."""
        if cap.address:
            return 1
        scope = scope_of(cap)
        if scope is None or (cap.pool and cap.pool not in self.pools):
            return None
        limits = self.pools[cap.pool].limits if cap.pool else self.settings.limits
        return scope.limit(limits, cap.measure, cap.zone or cap.subnet)


@dataclass(frozen=True, slots=True)
class Pauses:
    """The pools whose launches or removals the operator has stopped. `*` stands for all."""

    launches: frozenset[str] = frozenset()
    removals: frozenset[str] = frozenset()

    def stops_launches(self, pool: str) -> bool:
        return not self.launches.isdisjoint((pool, EVERY_POOL))

    def stops_removals(self, pool: str) -> bool:
        return not self.removals.isdisjoint((pool, EVERY_POOL))
