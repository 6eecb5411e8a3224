"""Working nodes that are due for replacement: expired, drifted, or likely to be reclaimed."""

from dunnage.model.claims import Notice, Reason
from dunnage.planning.removal.candidates import Candidate, in_turn
from dunnage.planning.removal.drift import drift
from dunnage.planning.removal.replacement import class_trouble, replace_anyhow
from dunnage.planning.removal.state import Command, RemovalState

MOST_MOVES = 50
MOST_FAILED_TRIALS = 10


def renew(draft: RemovalState) -> None:
    due = {
        candidate: cause
        for candidate in draft.staying
        if candidate.node.ready and (cause := renewal_cause(draft, candidate))
    }
    by_urgency = sorted(due, key=lambda one: (due[one][0] is not Reason.INTERRUPTED, one.born_at))
    moves = failures = 0
    for candidate in in_turn(by_urgency, MOST_FAILED_TRIALS // 2, draft.situation.now):
        reason, message = due[candidate]
        outcome: Command | str = draft.hold(candidate, reason) or class_trouble(
            draft, candidate.pool.node_class
        )
        if not outcome:
            if moves < MOST_MOVES and failures < MOST_FAILED_TRIALS and draft.keep_going():
                outcome = replace_anyhow(draft, candidate)
                failures += isinstance(outcome, str)
            else:
                outcome = "other nodes have their turn first"
        if isinstance(outcome, str):
            draft.keep(candidate, outcome, although=f"it is due to go as {reason}")
        else:
            draft.accept(outcome, reason, message)
            moves += 1


def renewal_cause(draft: RemovalState, candidate: Candidate) -> tuple[Reason, str] | None:
    if candidate.claim.notice is Notice.REBALANCE:
        return Reason.INTERRUPTED, "EC2 expects to reclaim its spot instance"
    if candidate.pool.name not in draft.situation.config.pools:
        return None
    if candidate.pool.expire_after is not None:
        expires_at = candidate.born_at + candidate.pool.expire_after
        if expires_at <= draft.situation.now:
            return Reason.EXPIRED, f"it expired at {expires_at:%Y-%m-%d %H:%M %Z}"
        draft.review(expires_at)
    how = drift(draft.situation, candidate.claim, candidate.node, candidate.pool)
    return (Reason.DRIFTED, how) if how else None
