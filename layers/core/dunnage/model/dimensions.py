"""The table of what caps can limit. To add a dimension, add a row to `DIMENSIONS`.

A node's charges, the ledger's counters, the fields of `limits` in the configuration and the
planner's headroom all come from it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from dunnage.model import resources
from dunnage.model.catalog import InstanceType
from dunnage.model.pools import Limits
from dunnage.model.quantity import GIB, MIB, format_bytes, format_millis

NODES = "nodes"
HOURLY_COST = "hourlyCost"


def microdollars(dollars: float) -> int:
    """Returns dollars in millionths, rounded up. Cost is counted in these, so sums are exact."""
    return math.ceil(round(dollars * 1e6, 3))


class Written(Enum):
    """The way in which a limit is written in the configuration."""

    COUNT = auto()
    DOLLARS = auto()
    QUANTITY = auto()


@dataclass(frozen=True, slots=True)
class Unit:
    """How a dimension's amounts, which are whole numbers, are written, stored and printed."""

    written: Written
    format: Callable[[int], str]
    per_stored_unit: int = 1  # the table holds dollars, cores and GiB, for whoever reads it
    suffix: str = ""  # follows an amount in a sentence; the dimension's measure by default


COUNT = Unit(Written.COUNT, str)
DOLLARS = Unit(Written.DOLLARS, lambda amount: f"${amount / 1e6:.2f}", 10**6, "an hour")
MILLICORES = Unit(Written.QUANTITY, format_millis, 1000)
BYTES = Unit(Written.QUANTITY, format_bytes, GIB)


@dataclass(frozen=True, slots=True)
class Scope:
    """A way to divide nodes among counters, such as one counter for each pool."""

    keys: tuple[str, ...]  # the fields of a Cap that name one counter, in the Cap's order
    # Takes the pool's or else the cluster's limits, the measure, and the zone or subnet.
    limit: Callable[[Limits, str, str], int | None]


def _by_measure(limits: Limits, measure: str, _place: str) -> int | None:
    return limits.amounts.get(measure)


def _by_zone(limits: Limits, _measure: str, zone: str) -> int | None:
    return limits.nodes_by_zone.get(zone, limits.nodes_in_every_zone)


def _by_subnet(limits: Limits, _measure: str, subnet: str) -> int | None:
    return limits.nodes_by_subnet.get(subnet)


CLUSTER = Scope((), _by_measure)
POOL = Scope(("pool",), _by_measure)
# The configuration has fields for these four only as counts of nodes.
ZONE = Scope(("zone",), _by_zone)
POOL_IN_ZONE = Scope(("pool", "zone"), _by_zone)
SUBNET = Scope(("subnet",), _by_subnet)
ELASTIC_IPS = Scope(("addresses",), lambda *_: None)  # limited by what the class's terms find


class NodeFacts(NamedTuple):
    """The facts of a node that its instance type does not fix, as they were at its launch."""

    hourly_cost: float
    disk_gib: int


@dataclass(frozen=True, slots=True)
class Dimension:
    """One thing that is counted and can be capped. It has either `of_node` or `of_type`."""

    measure: str  # its name under `limits`, and in its counters' ids
    attribute: str  # its name in the schema's Python classes
    description: str  # for the configuration reference
    unit: Unit = COUNT
    scopes: tuple[Scope, ...] = (POOL,)
    of_node: Callable[[NodeFacts], int] | None = None  # what one node adds
    of_type: Callable[[InstanceType], int] | None = None  # the same, where its type decides


def _devices(resource: str, attribute: str, description: str) -> Dimension:
    return Dimension(resource, attribute, description, of_type=lambda kind: kind.extended[resource])


DIMENSIONS: tuple[Dimension, ...] = (
    Dimension(
        NODES,
        "nodes",
        "Nodes, from reservation until EC2 ends them.",
        scopes=(CLUSTER, ZONE, SUBNET, POOL, POOL_IN_ZONE, ELASTIC_IPS),
        of_node=lambda _: 1,
    ),
    Dimension(
        HOURLY_COST,
        "hourly_cost",
        "Dollars an hour for instances and their EBS, at launch-time prices.",
        DOLLARS,
        scopes=(CLUSTER, POOL),
        of_node=lambda node: microdollars(node.hourly_cost),
    ),
    Dimension(resources.CPU, "cpu", "vCPUs.", MILLICORES, of_type=lambda kind: kind.vcpus * 1000),
    Dimension(
        resources.MEMORY,
        "memory",
        "Memory, as EC2 advertises it.",
        BYTES,
        of_type=lambda kind: kind.memory_mib * MIB,
    ),
    Dimension(
        resources.STORAGE,
        "storage",
        "The filesystems behind kubelet.",
        BYTES,
        of_node=lambda node: node.disk_gib * GIB,
    ),
    _devices(resources.NVIDIA_GPU, "nvidia_gpu", "NVIDIA GPUs."),
    _devices(resources.AMD_GPU, "amd_gpu", "AMD GPUs."),
    _devices(resources.NEURON, "neuron", "Inferentia and Trainium devices."),
    _devices(resources.NEURON_CORE, "neuron_core", "Their cores."),
    _devices(resources.GAUDI, "gaudi", "Gaudi accelerators."),
    _devices(resources.EFA, "efa", "EFA interfaces."),
)
