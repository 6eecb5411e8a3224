"""Removes the nodes that stay NotReady, whatever the budgets say."""

from datetime import timedelta

from dunnage.model.claims import Reason
from dunnage.planning.removal.outage_guard import outage_by_pool
from dunnage.planning.removal.replacement import remove_with_or_without_replacement
from dunnage.planning.removal.state import RemovalState

REPAIR_AFTER = timedelta(minutes=30)


def repair(state: RemovalState) -> None:
    """Removes each node that has been NotReady for REPAIR_AFTER since the last outage."""
    situation = state.situation
    unready = [candidate for candidate in state.staying if not candidate.node.ready]
    outages = outage_by_pool(situation, count_recovered=True) if unready else {}
    message = f"NotReady for over {REPAIR_AFTER // timedelta(minutes=1)} minutes"
    for candidate in unready:
        due = max(candidate.node.ready_changed_at, situation.usable_since) + REPAIR_AFTER
        if situation.now < due:
            state.review_again_at(due)
            why = f"it has until {due:%H:%M %Z} to recover"
        else:
            why = state.removal_blocker(candidate, Reason.UNHEALTHY)
        if why := why or outages.get(candidate.pool.name, ""):
            state.keep(candidate, why, although="it is NotReady")
        else:
            remove_with_or_without_replacement(state, candidate, Reason.UNHEALTHY, message)
