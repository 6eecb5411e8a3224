"""Works out what a set of nodes costs an hour, under the cluster's commitments and overlays."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from dunnage.model.catalog import Catalog, InstanceType
from dunnage.model.claims import Claim
from dunnage.model.configuration import Config
from dunnage.model.labels import INSTANCE_PREFIX, ON_DEMAND
from dunnage.model.plan import Launch, Option
from dunnage.model.pools import Pool, node_labels
from dunnage.model.pricing import Commitment, in_order_of_use, overlaid_price
from dunnage.model.requirements import Requirements

# Sums of prices are inexact, so less than this much of a node or a dollar counts as none.
EPSILON = 1e-9


class BilledNode(NamedTuple):
    """All that the bill needs to know of one node. Amounts are in dollars an hour."""

    list_price: float  # of the instance
    price: float  # of the instance, under overlays
    commitments: frozenset[str] = frozenset()  # the names of those that it can use
    other_cost: float = 0.0  # such as its disks, which nothing discounts

    @property
    def coverable(self) -> float:
        """The part of `price` that a commitment pays. What an overlay adds is always owed."""
        return min(self.price, self.list_price)


@dataclass(frozen=True, slots=True)
class CommitmentUse:
    """How much of one commitment some nodes use, and what it costs in dollars an hour."""

    commitment: Commitment
    used: float  # of `commitment.size`, and in its unit
    hourly_cost: float  # with the part that is unused
    unused_cost: float

    @property
    def left(self) -> float:
        """How much of `commitment.size` is unused."""
        left = self.commitment.size - self.used
        return left if left > EPSILON else 0.0


@dataclass(frozen=True, slots=True)
class Bill:
    """What some nodes cost in dollars an hour, with every commitment paid for in full."""

    hourly_cost: float
    uses: tuple[CommitmentUse, ...]  # in the order of use
    # What one node of each kind costs: the commitments that it uses, and what it owes besides.
    # With `unused_cost`, the nodes' costs add up to `hourly_cost`.
    node_costs: Mapping[BilledNode, float]

    @property
    def unused_cost(self) -> float:
        """The dollars an hour that are paid for commitments which no node uses."""
        return sum(use.unused_cost for use in self.uses)


def hourly_bill(config: Config, catalog: Catalog, nodes: Iterable[BilledNode]) -> Bill:
    """Returns what these nodes cost an hour, if they are all that use the commitments.

    The order of the nodes changes nothing.
    """
    counts = Counter(nodes)
    uncovered: dict[BilledNode, float] = dict(counts)
    costs = dict.fromkeys(counts, 0.0)
    commitments = in_order_of_use(config.settings.commitments)
    uses = []
    for position, commitment in enumerate(commitments):
        later = {other.name for other in commitments[position + 1 :]}
        left, paid = commitment.size, 0.0
        for node in _in_order_of_cover(uncovered, commitment, later):
            use = commitment.use_by(node.list_price)
            covered = min(uncovered[node], left / use)
            discounted = covered * node.list_price * (1 - commitment.discount)
            uncovered[node] -= covered
            left -= covered * use
            costs[node] += discounted
            paid += discounted
        left = left if left > EPSILON else 0.0
        unused = left if commitment.count is None else left * idle_price(commitment, catalog)
        uses.append(CommitmentUse(commitment, commitment.size - left, paid + unused, unused))
    for node, count in counts.items():
        always_owed = node.other_cost + node.price - node.coverable
        costs[node] += count * always_owed + uncovered[node] * node.coverable
    return Bill(
        sum(sorted(costs.values())) + sum(use.unused_cost for use in uses),
        tuple(uses),
        {node: costs[node] / count for node, count in counts.items()},
    )


def _in_order_of_cover(
    nodes: Iterable[BilledNode], commitment: Commitment, later: set[str]
) -> list[BilledNode]:
    """Returns the nodes that can use a commitment, first those that no later one could cover."""
    return sorted(
        (node for node in nodes if commitment.name in node.commitments and node.list_price > 0),
        key=lambda node: (
            len(node.commitments & later),
            -node.coverable / node.list_price,
            -node.list_price,
            node.other_cost,
            sorted(node.commitments),
        ),
    )


@lru_cache(maxsize=256)
def idle_price(commitment: Commitment, catalog: Catalog) -> float:
    """Returns the dollars an hour that one unused Reserved Instance costs.

    If the requirements match several types, it is taken to be for the cheapest.
    """
    prices = list_prices(commitment.requirements, catalog)
    return min(prices, default=0.0) * (1 - commitment.discount)


def list_prices(requirements: Requirements, catalog: Catalog) -> list[float]:
    """Returns the on-demand prices of the offerings that match, whatever pool they are in."""
    prices = []
    for (name, zone), offering in catalog.offerings.items():
        if name in catalog.types and zone in catalog.zones:
            labels = node_labels(Pool("", ""), catalog, catalog.types[name], zone, ON_DEMAND)
            if all(
                allowed.allows(labels.get(key))
                for key, allowed in requirements.terms
                if labels.get(key) or key.startswith(INSTANCE_PREFIX)
            ):
                prices.append(offering.on_demand)
    return prices


def billed_node(
    config: Config, labels: Mapping[str, str], list_price: float, other_cost: float = 0.0
) -> BilledNode:
    """Returns a node with these labels as the bill sees it."""
    commitments = config.settings.commitments
    return BilledNode(
        list_price,
        overlaid_price(config.overlays.values(), labels, list_price),
        frozenset(commitment.name for commitment in commitments if commitment.applies_to(labels)),
        other_cost,
    )


def billed_claim(
    config: Config, catalog: Catalog, claim: Claim, list_cost: float | None = None
) -> BilledNode:
    """Returns a claim's node as the bill sees it.

    `list_cost` is the node's whole cost at list prices, by default the claim's `hourly_cost`. A
    node that the catalog cannot price costs just that.
    """
    list_cost = claim.hourly_cost if list_cost is None else list_cost
    instance_type = catalog.types.get(claim.instance_type)
    price = catalog.price(claim.instance_type, claim.zone, claim.capacity_type)
    if instance_type is None or price is None or claim.zone not in catalog.zones:
        return BilledNode(0.0, 0.0, other_cost=list_cost)
    labels = claim_labels(config, catalog, claim, instance_type)
    return billed_node(config, labels, price, list_cost - price)


def claim_labels(
    config: Config, catalog: Catalog, claim: Claim, instance_type: InstanceType
) -> dict[str, str]:
    """Returns the labels of a claim's node, if it is of this type."""
    pool = config.pool_of(claim)
    labels = node_labels(pool, catalog, instance_type, claim.zone, claim.capacity_type)
    return labels | dict(claim.labels)


def billed_launch(
    config: Config, catalog: Catalog, launch: Launch, option: Option | None = None
) -> BilledNode:
    """Returns a launch's node as the bill sees it, with the planned option or else this one."""
    option = option or launch.planned
    labels = node_labels(
        config.pools[launch.pool], catalog, option.instance_type, launch.zone, launch.capacity_type
    )
    return billed_node(config, labels | dict(launch.labels), option.price, option.disk.hourly_cost)
