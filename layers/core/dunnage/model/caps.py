"""What is counted, and what one node adds to each count."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from dunnage.model.catalog import InstanceType
from dunnage.model.quantity import GIB, MIB
from dunnage.model.resources import ACCELERATORS, CPU, EFA, MEMORY, STORAGE, format_amount

NODES = "nodes"
HOURLY_COST = "hourlyCost"  # counted in millionths of a dollar, so that sums are exact
MEASURES = (NODES, HOURLY_COST, CPU, MEMORY, STORAGE, *ACCELERATORS, EFA)


class Cap(NamedTuple):
    """One counter. It runs whether or not a limit is set on it."""

    measure: str = NODES
    pool: str = ""
    zone: str = ""
    subnet: str = ""
    addresses: str = ""  # a class, whose nodes each take one of its Elastic IPs
    address: str = ""  # one Elastic IP, which one node may hold

    @property
    def scope(self) -> str:
        named = zip(self._fields[1:], self[1:], strict=True)
        return " ".join(f"{kind} {name}" for kind, name in named if name) or "cluster"

    def describe(self, used: int, limit: int) -> str:
        """Such as `pool default holds 6 of 6 nodes`."""
        if self.addresses:
            return f"class {self.addresses} holds {used} of {limit} Elastic IPs"
        unit = "an hour" if self.measure == HOURLY_COST else self.measure
        return f"{self.scope} holds {self.format(used)} of {self.format(limit)} {unit}"

    def format(self, amount: int) -> str:
        if self.measure == HOURLY_COST:
            return f"${amount / 1e6:.2f}"
        return format_amount(self.measure, amount)


Charges = Mapping[Cap, int]
CLUSTER_NODES = Cap()


def microdollars(dollars: float) -> int:
    return math.ceil(round(dollars * 1e6, 3))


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
    """What one node adds. A type that the catalog lacks still counts as a node."""
    cost = microdollars(hourly_cost)
    charges = {
        CLUSTER_NODES: 1,
        Cap(zone=zone): 1,
        Cap(subnet=subnet): 1,
        Cap(pool=pool): 1,
        Cap(pool=pool, zone=zone): 1,
        Cap(addresses=addresses): 1,
        Cap(HOURLY_COST): cost,
        Cap(HOURLY_COST, pool): cost,
        Cap(STORAGE, pool): disk_gib * GIB,
    }
    if instance_type is not None:
        charges[Cap(CPU, pool)] = instance_type.vcpus * 1000
        charges[Cap(MEMORY, pool)] = instance_type.memory_mib * MIB
        for name in (*ACCELERATORS, EFA):
            charges[Cap(name, pool)] = instance_type.extended[name]
    return {cap: amount for cap, amount in charges.items() if amount}


def largest(alternatives: Iterable[Charges]) -> dict[Cap, int]:
    """Enough on every counter for whichever of the alternatives comes about."""
    most: dict[Cap, int] = {}
    for charges in alternatives:
        for cap, amount in charges.items():
            most[cap] = max(amount, most.get(cap, 0))
    return most


def summed(parts: Iterable[Charges]) -> dict[Cap, int]:
    total: dict[Cap, int] = {}
    for charges in parts:
        for cap, amount in charges.items():
            total[cap] = total.get(cap, 0) + amount
    return total
