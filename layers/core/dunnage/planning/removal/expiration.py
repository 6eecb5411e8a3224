"""Working nodes that are due for replacement: expired, drifted, or likely to be reclaimed."""

from dunnage.model.claims import Notice, Reason
from dunnage.planning.removal.candidates import Candidate, rotated
from dunnage.planning.removal.drift import drift
from dunnage.planning.removal.replacement import class_blocker, replace_first_or_in_slot
from dunnage.planning.removal.state import Command, RemovalState

MOST_COMMANDS = 50
MOST_FAILED_TRIALS = 10


def replace_due_nodes(state: RemovalState) -> None:
    due = {
        candidate: cause
        for candidate in state.staying
        if candidate.node.ready and (cause := replacement_cause(state, candidate))
    }
    by_urgency = sorted(
        due, key=lambda one: (due[one][0] is not Reason.INTERRUPTED, one.launched_at)
    )
    moves = failures = 0
    for candidate in rotated(by_urgency, MOST_FAILED_TRIALS // 2, state.situation.now):
        reason, message = due[candidate]
        outcome: Command | str = state.removal_blocker(candidate, reason) or class_blocker(
            state, candidate.pool.node_class
        )
        if not outcome:
            if moves < MOST_COMMANDS and failures < MOST_FAILED_TRIALS and state.keep_going():
                outcome = replace_first_or_in_slot(state, candidate)
                failures += isinstance(outcome, str)
            else:
                outcome = "other nodes have their turn first"
        if isinstance(outcome, str):
            state.keep(candidate, outcome, although=f"it is due to go as {reason}")
        else:
            state.accept(outcome, reason, message)
            moves += 1


def replacement_cause(state: RemovalState, candidate: Candidate) -> tuple[Reason, str] | None:
    if candidate.claim.notice is Notice.REBALANCE:
        return Reason.INTERRUPTED, "EC2 expects to reclaim its spot instance"
    if candidate.pool.name not in state.situation.config.pools:
        return None
    if candidate.pool.expire_after is not None:
        expires_at = candidate.launched_at + candidate.pool.expire_after
        if expires_at <= state.situation.now:
            return Reason.EXPIRED, f"it expired at {expires_at:%Y-%m-%d %H:%M %Z}"
        state.review_again_at(expires_at)
    how = drift(state.situation, candidate.claim, candidate.node, candidate.pool)
    return (Reason.DRIFTED, how) if how else None
