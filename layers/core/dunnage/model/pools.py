"""A NodePool once it has been validated and its defaults filled in."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from enum import StrEnum

from dunnage.model import labels
from dunnage.model.catalog import Catalog, InstanceType
from dunnage.model.requirements import UNCONSTRAINED, Requirements
from dunnage.model.taints import Taint


class Consolidation(StrEnum):
    """A pool's `consolidationPolicy`, which says what nodes may be removed to save money."""

    WHEN_EMPTY = "WhenEmpty"
    WHEN_UNDERUTILIZED = "WhenEmptyOrUnderutilized"
    BALANCED = "Balanced"


@dataclass(frozen=True, slots=True)
class Budget:
    """A disruption budget: how many of a pool's nodes may be leaving at once."""

    nodes: int = 10
    is_percentage: bool = True
    reasons: frozenset[str] = frozenset()  # empty for all
    schedule: str | None = None  # five cron fields; macros such as @daily are already expanded
    duration: timedelta | None = None
    time_zone: str = "UTC"


@dataclass(frozen=True, slots=True)
class Limits:
    """The caps of the cluster or of a pool. What is not named is not capped."""

    amounts: Mapping[str, int] = field(default_factory=dict)  # by measure, in its counter's units
    nodes_in_every_zone: int | None = None
    nodes_by_zone: Mapping[str, int] = field(default_factory=dict)
    nodes_by_subnet: Mapping[str, int] = field(default_factory=dict)
    surge: int = 0  # of the cap on nodes, the slots that only a drain's replacement may take


@dataclass(frozen=True, slots=True)
class Pool:
    """A validated NodePool: which nodes may be launched, how many, and when they may be removed."""

    name: str
    node_class: str
    digest: str = ""  # of the template's fields that the user set, requirements and timers aside
    # With `instanceRequirements` folded in, and Karpenter's default of on-demand made explicit.
    requirements: Requirements = UNCONSTRAINED
    min_values: Mapping[str, int] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    startup_taints: tuple[Taint, ...] = ()
    weight: int = 0
    replicas: int | None = None
    limits: Limits = field(default_factory=Limits)
    node_cost: float = 0.0  # its own, or else the cluster's
    expire_after: timedelta | None = timedelta(hours=720)
    termination_grace: timedelta | None = None
    consolidation: Consolidation = Consolidation.WHEN_UNDERUTILIZED
    consolidate_after: timedelta | None = timedelta(0)  # None for Never
    budgets: tuple[Budget, ...] = (Budget(),)

    def __hash__(self) -> int:
        return hash((self.name, self.digest))


def node_labels(
    pool: Pool, catalog: Catalog, instance_type: InstanceType, zone: str, capacity_type: str
) -> dict[str, str]:
    """Returns a registered node's labels, without its hostname and any that its launch pinned."""
    current = {
        **pool.labels,
        **instance_type.labels,
        labels.INSTANCE_TYPE: instance_type.name,
        labels.ARCH: instance_type.arch,
        labels.OS: "linux",
        labels.TENANCY: labels.DEFAULT,
        labels.REGION: catalog.region,
        labels.ZONE: zone,
        labels.ZONE_ID: catalog.zones[zone],
        labels.CAPACITY_TYPE: capacity_type,
        labels.POOL: pool.name,
        labels.NODE_CLASS: pool.node_class,
        labels.REGISTERED: "true",
        labels.INITIALIZED: "true",
    }
    return current | {old: current[new] for old, new in labels.ALIASES.items()}
