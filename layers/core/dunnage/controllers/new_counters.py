"""Fills a counter that an upgrade has added from the nodes that already exist."""

from collections.abc import Callable
from dataclasses import replace

from dunnage.ledger.charges import implied_charges, with_variant_charges
from dunnage.ledger.ledger import Ledger
from dunnage.model.catalog import Catalog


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
