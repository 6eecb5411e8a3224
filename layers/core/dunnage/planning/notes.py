"""Names what is amiss in a situation whether or not any pod waits, for a plan's notes."""

from collections.abc import Iterator

from dunnage.config.checks_hardware import unpriced_reservations
from dunnage.model.situation import Situation
from dunnage.planning.handover import stuck_claim_notes


def standing_notes(situation: Situation) -> Iterator[str]:
    """Yields a note for Karpenter's stuck NodeClaims, and for reservations that cannot be used."""
    yield from stuck_claim_notes(situation)
    for name, pool in sorted(situation.config.pools.items()):
        supply = situation.supply.classes.get(pool.node_class)
        for cause in unpriced_reservations(pool, supply, situation.catalog):
            yield f"Pool {name}: {cause}"
