"""Removes the nodes that stay NotReady or keep reporting a fault, whatever the budgets say."""

from datetime import timedelta

from dunnage.model.claims import Reason
from dunnage.planning.removal.health import REPAIR_AFTER, first_fault
from dunnage.planning.removal.outage_guard import outage_by_pool
from dunnage.planning.removal.replacement import remove_with_or_without_replacement
from dunnage.planning.removal.state import RemovalState

__all__ = ["REPAIR_AFTER", "repair"]


def repair(state: RemovalState) -> None:
    """Removes each node that has had a fault for long enough since the last outage."""
    situation = state.situation
    faults = {
        candidate: fault
        for candidate in state.staying
        if (fault := first_fault(candidate.node, situation.usable_since))
    }
    outages = outage_by_pool(situation, count_recovered=True) if faults else {}
    for candidate, fault in faults.items():
        why = candidate.policy(Reason.UNHEALTHY).setting_blocker(situation.config.settings)
        if not why and situation.now < fault.due:
            state.review_again_at(fault.due)
            why = f"it has until {fault.due:%H:%M %Z} to recover"
        why = why or state.removal_blocker(candidate, Reason.UNHEALTHY)
        if why := why or outages.get(candidate.pool.name, ""):
            state.keep(candidate, why, although=f"it is {fault.name}")
        else:
            message = f"{fault.name} for over {fault.tolerated_for // timedelta(minutes=1)} minutes"
            remove_with_or_without_replacement(state, candidate, Reason.UNHEALTHY, message)
