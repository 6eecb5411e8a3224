"""Fills a counter that an upgrade or a new limit has added from the nodes that already exist."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from dunnage.ledger.charges import implied_charges, with_variant_charges
from dunnage.ledger.ledger import Ledger
from dunnage.model.caps import largest, resource_charges
from dunnage.model.catalog import Catalog
from dunnage.model.claims import State
from dunnage.model.pools import Pool


def fill_new_counters(
    ledger: Ledger, catalog: Catalog, check_time: Callable[[], None] = lambda: None
) -> None:
    """Gives each row the charges that its facts imply and that it lacks, and counts them.

    A pass must call this before it reserves anything, or a new counter would start at zero and
    admit launches past its cap. It changes no charge that a row has, and makes no call when none
    is lacking. It raises LedgerError if a write fails, and the next call carries on from there.
    """
    implied = implied_charges(ledger, catalog.types)
    # A claim takes its variant's charges when it is bound, so a variant must not lack one either.
    for order_id, by_type in implied.variants.items():
        order = ledger.orders[order_id]
        filled = {name: {**by_type[name], **order.variants[name].charges} for name in by_type}
        if any(filled[name] != variant.charges for name, variant in order.variants.items()):
            check_time()
            ledger.revise(order, with_variant_charges(order, filled))
    for claim_id, charges in implied.claims.items():
        claim = ledger.claims[claim_id]
        if charges.keys() - claim.charges.keys():
            check_time()
            ledger.save(replace(claim, charges={**charges, **claim.charges}))


def fill_resource_counters(
    ledger: Ledger, pools: Mapping[str, Pool], check_time: Callable[[], None]
) -> None:
    """Charges each node for the resources outside the table of dimensions that its pool limits.

    The limit may be newer than the node, or the node may advertise more than its plan expected,
    as with MIG slices. A claim with no instance is charged for the largest of its alternatives.
    """
    for claim in list(ledger.claims.values()):
        if claim.pool not in pools or claim.state is State.HELD:
            continue
        order = None if claim.instance_id else ledger.orders.get(claim.launch)
        alternatives = (claim, *(order.variants.values() if order else ()))
        owed = (resource_charges(pools[claim.pool], node.allocatable) for node in alternatives)
        if (charges := largest([claim.charges, *owed])) != claim.charges:
            check_time()
            ledger.save(replace(claim, charges=charges))
