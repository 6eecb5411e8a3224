"""Nodes that go whatever the budgets say: on word from AWS or the operator, or because broken."""

from datetime import timedelta

from dunnage.model.claims import Notice, Reason
from dunnage.model.labels import DO_NOT_DISRUPT
from dunnage.planning.removal.candidates import Candidate
from dunnage.planning.removal.replacement import replace_anyhow, waits_its_turn
from dunnage.planning.removal.state import Command, RemovalState

REPAIR_AFTER = timedelta(minutes=30)
_NOTICES = {
    Notice.HEALTH: (Reason.INTERRUPTED, "AWS Health has scheduled an event for its instance"),
    Notice.OPERATOR: (Reason.REQUESTED, "an operator asked for it to be drained"),
}


def obey_notices(draft: RemovalState) -> None:
    for candidate in draft.staying:
        if candidate.claim.notice not in _NOTICES:
            continue
        reason, message = _NOTICES[candidate.claim.notice]
        if draft.situation.pauses.stops_removals(candidate.pool.name):
            draft.keep(candidate, draft.halt(candidate), although=message)
        else:
            _remove(draft, candidate, reason, message)


def repair(draft: RemovalState) -> None:
    for candidate in draft.staying:
        if candidate.node.ready:
            continue
        due = candidate.node.ready_changed_at + REPAIR_AFTER
        if draft.situation.now < due:
            draft.review(due)
            why = f"it has until {due:%H:%M %Z} to recover"
        elif candidate.node.protected:
            why = f"the node is annotated {DO_NOT_DISRUPT}"
        else:
            why = draft.halt(candidate) or draft.reprieve(candidate)
        if why:
            draft.keep(candidate, why, although="it is NotReady")
        else:
            minutes = REPAIR_AFTER // timedelta(minutes=1)
            _remove(draft, candidate, Reason.UNHEALTHY, f"NotReady for over {minutes} minutes")


def _remove(draft: RemovalState, candidate: Candidate, reason: Reason, message: str) -> None:
    """Without a replacement it goes all the same: once it drains, its pods count as demand."""
    move = replace_anyhow(draft, candidate) if draft.keep_going() else ""
    if isinstance(move, Command):
        draft.accept(move, reason, message)
    elif why := waits_its_turn(draft, candidate):
        # Draining now, it would hold the very slot that its pods wait for.
        draft.keep(candidate, why, although=f"it is due to go as {reason}")
    else:
        draft.accept(Command((candidate,)), reason, message)
