"""Works out the resources that kubelet keeps back from pods."""

import math
from dataclasses import dataclass, field
from fractions import Fraction
from functools import lru_cache

from dunnage.config.kubelet_settings import huge_pages, kubelet_settings, reserved_cpus
from dunnage.config.user_parts import BadUserData
from dunnage.model.node_classes import NodeClass
from dunnage.model.quantity import GIB, MIB, parse_quantity
from dunnage.model.resources import CPU, MEMORY, STORAGE, Resources, parse_amount

RESERVED_STORAGE = GIB


@dataclass(frozen=True, slots=True)
class Reserve:
    """An amount that is kept back from pods: a number of bytes plus a share of the capacity."""

    amount: int
    share: Fraction = Fraction(0)

    def left_of(self, capacity: int) -> int:
        """Returns the bytes of `capacity` that remain for pods."""
        rest = capacity * (self.share.denominator - self.share.numerator) // self.share.denominator
        return max(0, rest - self.amount)

    def capacity_for(self, wanted: int) -> int:
        """Returns the least capacity that leaves `wanted` bytes for pods."""
        return math.ceil((wanted + self.amount) / (1 - self.share))

    def plus(self, amount: int) -> "Reserve":
        return Reserve(self.amount + amount, self.share)


@dataclass(frozen=True, slots=True)
class Reserves:
    """The reserves that a class fixes. The default for cpu and memory depends on the type."""

    kube: dict[str, int] = field(hash=False)  # what the user set, which may be 0
    system: Resources
    memory_eviction: Reserve
    storage: Reserve  # kubeReserved, systemReserved and the eviction threshold together
    cpu_ids: frozenset[int] = frozenset()  # whole CPUs, in place of the cpu of `kube` and `system`
    huge_pages: int = 0  # bytes, which pods cannot request as memory


@lru_cache(maxsize=256)
def reserves_of(node_class: NodeClass) -> Reserves:
    """Returns what the class's kubelet settings keep back from pods, on any instance type."""
    kubelet = kubelet_settings(node_class)
    kube, system = (
        {name: parse_amount(name, given[name]) for name in (CPU, MEMORY, STORAGE) if name in given}
        for given in (kubelet.kube_reserved, kubelet.system_reserved)
    )
    storage = kube.get(STORAGE, RESERVED_STORAGE) + system.get(STORAGE, 0)
    try:
        cpu_ids, pages = reserved_cpus(node_class), huge_pages(node_class)
    except BadUserData:  # validation refuses this, but a stored class must not stop the plan
        cpu_ids, pages = frozenset(), 0
    return Reserves(
        kube,
        Resources(system),
        _threshold(kubelet.eviction_hard["memory.available"]),
        _threshold(kubelet.eviction_hard["nodefs.available"]).plus(storage),
        cpu_ids,
        pages * 2 * MIB,
    )


def _threshold(text: str) -> Reserve:
    if not text.endswith("%"):
        return Reserve(math.ceil(parse_quantity(text)))
    share = parse_quantity(text.removesuffix("%")) / 100
    return Reserve(0) if share == 1 else Reserve(0, share)  # to kubelet, 100% means off
