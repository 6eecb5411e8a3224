"""Adds up what a set of nodes costs, under the cluster's commitments, overlays and `nodeCost`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from dunnage.model.bill import billed_claim, hourly_bill
from dunnage.model.claims import Claim
from dunnage.model.situation import Situation


@dataclass(frozen=True, slots=True)
class Costs:
    """Some nodes and their cost in dollars an hour. A node without a price is in no sum."""

    claims: tuple[Claim, ...]
    by_claim: Mapping[str, float]  # by id
    unused_commitments: float

    @property
    def hourly(self) -> float:
        return sum(self.by_claim.values()) + self.unused_commitments


def is_priced(claim: Claim) -> bool:
    """Returns whether a node's cost is known. No instance is free."""
    return claim.hourly_cost > 0


def costs_of(situation: Situation, ours: Iterable[Claim], others: Sequence[Claim] = ()) -> Costs:
    """Returns the cost of our nodes, and of other nodes, which use no commitment."""
    config, catalog, claims = situation.config, situation.catalog, (*ours, *others)
    billed = {claim.id: billed_claim(config, catalog, claim) for claim in filter(is_priced, claims)}
    for claim in filter(is_priced, others):
        billed[claim.id] = billed[claim.id]._replace(commitments=frozenset())
    bill = hourly_bill(config, catalog, billed.values())
    by_claim = {
        claim.id: bill.node_costs[billed[claim.id]]
        + config.pools.get(claim.pool, config.settings).node_cost
        for claim in filter(is_priced, claims)
    }
    return Costs(claims, by_claim, bill.unused_cost)
