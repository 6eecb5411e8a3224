"""Nodes that go whatever the budgets say: on word from AWS or the operator, or because broken."""

from datetime import timedelta

from dunnage.model.claims import Notice, Reason
from dunnage.model.labels import DO_NOT_DISRUPT
from dunnage.planning.removal.candidates import Candidate
from dunnage.planning.removal.replacement import replace_first_or_in_slot, slot_blocker
from dunnage.planning.removal.state import Command, RemovalState

REPAIR_AFTER = timedelta(minutes=30)
_NOTICES = {
    Notice.HEALTH: (Reason.INTERRUPTED, "AWS Health has scheduled an event for its instance"),
    Notice.OPERATOR: (Reason.REQUESTED, "an operator asked for it to be drained"),
}


def remove_on_notice(state: RemovalState) -> None:
    for candidate in state.staying:
        if candidate.claim.notice not in _NOTICES:
            continue
        reason, message = _NOTICES[candidate.claim.notice]
        if state.situation.pauses.stops_removals(candidate.pool.name):
            state.keep(candidate, state.pool_wide_blocker(candidate), although=message)
        else:
            _remove(state, candidate, reason, message)


def repair(state: RemovalState) -> None:
    for candidate in state.staying:
        if candidate.node.ready:
            continue
        due = candidate.node.ready_changed_at + REPAIR_AFTER
        if state.situation.now < due:
            state.review_again_at(due)
            why = f"it has until {due:%H:%M %Z} to recover"
        elif candidate.node.protected:
            why = f"the node is annotated {DO_NOT_DISRUPT}"
        else:
            why = state.pool_wide_blocker(candidate) or state.spared_blocker(candidate)
        if why:
            state.keep(candidate, why, although="it is NotReady")
        else:
            minutes = REPAIR_AFTER // timedelta(minutes=1)
            _remove(state, candidate, Reason.UNHEALTHY, f"NotReady for over {minutes} minutes")


def _remove(state: RemovalState, candidate: Candidate, reason: Reason, message: str) -> None:
    """Without a replacement it goes all the same: once it drains, its pods count as demand."""
    command = replace_first_or_in_slot(state, candidate) if state.keep_going() else ""
    if isinstance(command, Command):
        state.accept(command, reason, message)
    elif why := slot_blocker(state, candidate):
        # Draining now, it would hold the very slot that its pods wait for.
        state.keep(candidate, why, although=f"it is due to go as {reason}")
    else:
        state.accept(Command((candidate,)), reason, message)
