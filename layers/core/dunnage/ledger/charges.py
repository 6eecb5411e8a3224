"""Recomputes what each row should be charged from its facts, without trusting its stored charges.

Cost comes from the row's own `hourly_cost`, so a change of prices in the catalog changes nothing.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from dunnage.ledger.ledger import Ledger
from dunnage.ledger.orders import Order, Variant
from dunnage.model.caps import MEASURES, Charges, beyond, largest, node_charges
from dunnage.model.catalog import InstanceType
from dunnage.model.claims import Claim, State
from dunnage.model.dimensions import DIMENSIONS

_FROM_TYPE = {dimension.measure for dimension in DIMENSIONS if dimension.of_type}


@dataclass(frozen=True, slots=True)
class ImpliedCharges:
    """The charges that the facts of a ledger's rows imply."""

    claims: Mapping[str, Charges]  # by claim id
    variants: Mapping[str, Mapping[str, Charges]]  # by order id, then by instance type


def implied_charges(ledger: Ledger, types: Mapping[str, InstanceType]) -> ImpliedCharges:
    """Returns what every readable claim, and every variant of an open order, should be charged.

    A stored charge stands where the facts cannot decide it, as for a type that is not in `types`.
    """
    variants: dict[str, dict[str, Charges]] = {}
    claims: dict[str, Charges] = {}
    for claim in ledger.claims.values():
        order = ledger.orders.get(claim.launch)
        if claim.instance_id:
            charges = _charges(claim, types.get(claim.instance_type), claim)
        elif order is None:
            charges = claim.charges  # only its order knows what it may become
        else:
            if order.id not in variants:  # the claims of one order share a pool and a subnet
                variants[order.id] = {
                    name: _charges(claim, types.get(name), variant)
                    for name, variant in order.variants.items()
                }
            charges = largest(variants[order.id].values())
        is_decided = claim.instance_id or order
        claims[claim.id] = (
            claim.charged(charges).charges if claim.address and is_decided else charges
        )
    predecessors = {
        claim.leaving.successor: claim.id for claim in ledger.claims.values() if claim.leaving
    }
    for held in ledger.having(State.HELD):
        if held.id in predecessors and held.launch in ledger.orders:
            claims[held.id] = beyond(claims[held.id], claims[predecessors[held.id]])
        else:
            claims[held.id] = held.charges
    return ImpliedCharges(claims, variants)


def with_variant_charges(order: Order, charges: Mapping[str, Charges]) -> Order:
    """Returns the order with these charges on its variants, by instance type."""
    variants = {
        name: replace(variant, charges=charges[name]) for name, variant in order.variants.items()
    }
    return replace(order, variants=variants)


def _charges(claim: Claim, instance_type: InstanceType | None, node: Claim | Variant) -> Charges:
    """Returns the charges of a node in the claim's place, with the cost and disk of `node`."""
    undecided = {
        cap: amount
        for cap, amount in node.charges.items()
        # A measure that is not in the table was counted by a later release.
        if cap.measure not in MEASURES or (instance_type is None and cap.measure in _FROM_TYPE)
    }
    return undecided | node_charges(
        pool=claim.pool,
        zone=claim.zone,
        subnet=claim.subnet,
        instance_type=instance_type,
        hourly_cost=node.hourly_cost,
        disk_gib=node.disk_gib,
        addresses=claim.node_class if claim.address else "",
    )
