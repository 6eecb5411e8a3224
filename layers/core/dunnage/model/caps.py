"""Names the counters that caps limit, and computes what one node adds to each."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from dunnage.model import dimensions
from dunnage.model.catalog import InstanceType
from dunnage.model.dimensions import BYTES, COUNT, DIMENSIONS, POOL, NodeFacts, Scope, Unit
from dunnage.model.pools import Pool
from dunnage.model.resources import HUGE_PAGES, Resources

NODES = dimensions.NODES
HOURLY_COST = dimensions.HOURLY_COST
microdollars = dimensions.microdollars

MEASURES = tuple(dimension.measure for dimension in DIMENSIONS)
_UNITS = {dimension.measure: dimension.unit for dimension in DIMENSIONS}
_SCOPES = {(row.measure, scope.keys): scope for row in DIMENSIONS for scope in row.scopes}


class Cap(NamedTuple):
    """The name of one counter. A counter runs whether or not a limit is set on it."""

    measure: str = NODES
    pool: str = ""
    zone: str = ""
    subnet: str = ""
    addresses: str = ""  # a class, whose nodes each take one of its Elastic IPs
    address: str = ""  # one Elastic IP, which one node may hold

    @property
    def scope(self) -> str:
        """The nodes that it counts, such as `pool default zone us-east-1a` or `cluster`."""
        named = zip(self._fields[1:], self[1:], strict=True)
        return " ".join(f"{key} {name}" for key, name in named if name) or "cluster"

    @property
    def unit(self) -> Unit:
        """The unit of its dimension."""
        return _UNITS.get(self.measure, BYTES if self.measure.startswith(HUGE_PAGES) else COUNT)

    def describe(self, used: int, limit: int) -> str:
        """Returns a phrase such as `pool default holds 6 of 6 nodes`."""
        if self.addresses:
            return f"class {self.addresses} holds {used} of {limit} Elastic IPs"
        suffix = self.unit.suffix or self.measure
        return f"{self.scope} holds {self.format(used)} of {self.format(limit)} {suffix}"

    def format(self, amount: int) -> str:
        """Returns an amount on this counter as people write it, such as `$1.50` or `8Gi`."""
        return self.unit.format(amount)


Charges = Mapping[Cap, int]
CLUSTER_NODES = Cap()


@lru_cache(maxsize=4096)
def scope_of(cap: Cap) -> Scope | None:
    """Returns the scope that a counter belongs to, or None if no dimension is counted that way."""
    keys = tuple(key for key, name in zip(cap._fields[1:], cap[1:], strict=True) if name)
    if cap.measure not in MEASURES and keys == POOL.keys:
        return POOL  # a resource that `resource_charges` counts
    return _SCOPES.get((cap.measure, keys))


def resource_charges(pool: Pool, offered: Resources) -> dict[Cap, int]:
    """Returns what a node adds for each resource that its pool limits and no dimension counts.

    There is no end to such resources, so each is counted only while it has a limit.
    """
    return {
        Cap(name, pool.name): offered[name]
        for name in pool.limits.amounts
        if name not in MEASURES and name in offered
    }


def node_charges(
    *,
    pool: str,
    zone: str,
    subnet: str,
    instance_type: InstanceType | None,
    hourly_cost: float,
    disk_gib: int,
    addresses: str = "",
) -> dict[Cap, int]:
    """Returns what one node adds to each counter.

    A node whose type the catalog lacks is still charged all that does not depend on its type.
    """
    by_node, by_type = _counters_of(pool, zone, subnet, addresses)
    node = NodeFacts(hourly_cost, disk_gib)
    charges = {cap: amount for cap, charge in by_node if (amount := charge(node))}
    if instance_type is not None:
        charges |= {cap: amount for cap, charge in by_type if (amount := charge(instance_type))}
    return charges


@lru_cache(maxsize=4096)
def _counters_of(
    pool: str, zone: str, subnet: str, addresses: str
) -> tuple[
    list[tuple[Cap, Callable[[NodeFacts], int]]], list[tuple[Cap, Callable[[InstanceType], int]]]
]:
    """Returns the counters of a node in this place, each with the function for its charge."""
    place = {"pool": pool, "zone": zone, "subnet": subnet, "addresses": addresses}
    caps = [
        (Cap(dimension.measure, **{key: place[key] for key in scope.keys}), dimension)
        for dimension in DIMENSIONS
        for scope in dimension.scopes
    ]
    return (
        [(cap, dimension.of_node) for cap, dimension in caps if dimension.of_node],
        [(cap, dimension.of_type) for cap, dimension in caps if dimension.of_type],
    )


def largest(alternatives: Iterable[Charges]) -> dict[Cap, int]:
    """Returns the largest charge on each counter, which covers any one of the alternatives."""
    most: dict[Cap, int] = {}
    for charges in alternatives:
        for cap, amount in charges.items():
            most[cap] = max(amount, most.get(cap, 0))
    return most


def summed(parts: Iterable[Charges]) -> dict[Cap, int]:
    """Returns the total charge on each counter."""
    total: dict[Cap, int] = {}
    for charges in parts:
        for cap, amount in charges.items():
            total[cap] = total.get(cap, 0) + amount
    return total


def beyond(charges: Charges, covered: Charges) -> dict[Cap, int]:
    """Returns the amount by which `charges` exceeds `covered`, on each counter where it does."""
    excess = {cap: amount - covered.get(cap, 0) for cap, amount in charges.items()}
    return {cap: amount for cap, amount in excess.items() if amount > 0}
