"""Models amounts of cpu, memory and other resources as whole numbers."""

import math
from collections.abc import ItemsView, Iterable, Iterator, Mapping

from dunnage.model.quantity import format_bytes, format_millis, parse_quantity

CPU = "cpu"
MEMORY = "memory"
STORAGE = "ephemeral-storage"
PODS = "pods"
NVIDIA_GPU = "nvidia.com/gpu"
AMD_GPU = "amd.com/gpu"
NEURON = "aws.amazon.com/neuron"
NEURON_CORE = "aws.amazon.com/neuroncore"
GAUDI = "habana.ai/gaudi"
EFA = "vpc.amazonaws.com/efa"
POD_ENI = "vpc.amazonaws.com/pod-eni"
HUGE_PAGES = "hugepages-"  # followed by the size of a page

ACCELERATORS = (NVIDIA_GPU, AMD_GPU, NEURON, NEURON_CORE, GAUDI)


def parse_amount(name: str, quantity: str | int | float) -> int:
    """Returns a quantity in millicores for cpu, and in whole units otherwise.

    It is rounded up, as kube-scheduler rounds it.
    """
    return math.ceil(parse_quantity(quantity) * (1000 if name == CPU else 1))


def format_amount(name: str, amount: int) -> str:
    """Returns an amount of the named resource as a Kubernetes quantity."""
    if name == CPU:
        return format_millis(amount)
    if name in (MEMORY, STORAGE) or name.startswith(HUGE_PAGES):
        return format_bytes(amount)
    return str(amount)


class Resources(Mapping[str, int]):
    """An immutable, hashable amount of each resource. A resource not named counts as 0."""

    __slots__ = ("_amounts", "_hash")

    def __init__(self, amounts: Mapping[str, int] | Iterable[tuple[str, int]] = ()) -> None:
        self._amounts = {name: amount for name, amount in sorted(dict(amounts).items()) if amount}
        self._hash = hash(tuple(self._amounts.items()))

    @classmethod
    def parse(cls, quantities: Mapping[str, str | int | float]) -> "Resources":
        """Returns the resources that a mapping of Kubernetes quantities describes."""
        return cls((name, parse_amount(name, text)) for name, text in quantities.items())

    @classmethod
    def total(cls, parts: Iterable["Resources"]) -> "Resources":
        amounts: dict[str, int] = {}
        for part in parts:
            for name, amount in part.items():
                amounts[name] = amounts.get(name, 0) + amount
        return cls(amounts)

    def quantities(self) -> dict[str, str]:
        """Returns each amount as a Kubernetes quantity."""
        return {name: format_amount(name, amount) for name, amount in self.items()}

    def fits(self, room: "Resources") -> bool:
        """Returns whether `room` has at least this much of every resource."""
        return all(amount <= room[name] for name, amount in self.items())

    def items(self) -> ItemsView[str, int]:
        return self._amounts.items()

    def __add__(self, other: "Resources") -> "Resources":
        return Resources.total((self, other))

    def __sub__(self, other: "Resources") -> "Resources":
        return self + other * -1

    def __mul__(self, count: int) -> "Resources":
        return Resources((name, amount * count) for name, amount in self.items())

    def __or__(self, other: "Resources") -> "Resources":
        """Returns the larger amount of each resource."""
        return Resources((name, max(self[name], other[name])) for name in {*self, *other})

    def __getitem__(self, name: str) -> int:
        return self._amounts.get(name, 0)

    def __contains__(self, name: object) -> bool:
        return name in self._amounts

    def __iter__(self) -> Iterator[str]:
        return iter(self._amounts)

    def __len__(self) -> int:
        return len(self._amounts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Resources) and self._amounts == other._amounts

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        return f"Resources({self.quantities()})"


NOTHING = Resources()
