"""Defines what makes a node's cost or room differ from the catalog's: commitments and overlays."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from dunnage.model import resources
from dunnage.model.labels import CAPACITY_TYPE, ON_DEMAND
from dunnage.model.requirements import UNCONSTRAINED, Requirements

# The resources that the instance type and the class decide, and that no overlay may set.
OF_THE_TYPE = frozenset(
    {resources.CPU, resources.MEMORY, resources.STORAGE, resources.PODS}
    | {*resources.ACCELERATORS, resources.EFA, resources.POD_ENI}
)


@dataclass(frozen=True, slots=True)
class Commitment:
    """A Savings Plan (`hourly`) or some Reserved Instances (`count`), paid for if used or not."""

    name: str
    requirements: Requirements = UNCONSTRAINED
    discount: float = 0.0  # the share taken off the list price
    hourly: float | None = None  # dollars an hour, at discounted prices
    count: int | None = None  # nodes

    def applies_to(self, labels: Mapping[str, str]) -> bool:
        """Returns whether a node with these labels can use the commitment."""
        return labels.get(CAPACITY_TYPE) == ON_DEMAND and self.requirements.matches(labels)

    @property
    def size(self) -> float:
        """How much there is to use: nodes if it has a `count`, and otherwise dollars an hour."""
        return (self.hourly or 0.0) if self.count is None else self.count

    def use_by(self, list_price: float) -> float:
        """Returns how much of `size` it takes to cover the whole of one node."""
        return list_price * (1 - self.discount) if self.count is None else 1


def in_order_of_use(commitments: Iterable[Commitment]) -> list[Commitment]:
    """Returns those with a `count` and then the others, each with the highest discount first."""
    return sorted(
        commitments,
        key=lambda commitment: (commitment.count is None, -commitment.discount, commitment.name),
    )


@dataclass(frozen=True, slots=True)
class PriceChange:
    """A new price, given as a multiple of the list price plus an amount in dollars an hour."""

    factor: float = 1.0
    amount: float = 0.0

    def applied_to(self, list_price: float) -> float:
        """Returns the new price, which is never negative."""
        return max(0.0, list_price * self.factor + self.amount)


@dataclass(frozen=True, slots=True)
class Overlay:
    """A validated NodeOverlay: another price, or more resources, for the nodes that it matches."""

    name: str
    requirements: Requirements = UNCONSTRAINED
    weight: int = 0
    price: PriceChange | None = None
    capacity: Mapping[str, int] = field(default_factory=dict, hash=False)  # 0 hides a lighter one's


def by_precedence(overlays: Iterable[Overlay]) -> list[Overlay]:
    """Returns the heaviest overlay first and, as in Karpenter, the later name of equal weights."""
    return sorted(overlays, key=lambda overlay: (overlay.weight, overlay.name), reverse=True)


def overlaid_price(
    overlays: Iterable[Overlay], labels: Mapping[str, str], list_price: float
) -> float:
    """Returns a node's price under the first overlay that matches it and sets one."""
    for overlay in by_precedence(overlays):
        if overlay.price and overlay.requirements.matches(labels):
            return overlay.price.applied_to(list_price)
    return list_price
