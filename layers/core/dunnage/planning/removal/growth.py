"""Growth at a cap: a node makes way for a larger one, which also holds pods that are waiting."""

from collections import Counter
from datetime import timedelta

from dunnage.model.claims import Reason
from dunnage.model.plan import Obstacle
from dunnage.planning.removal.candidates import Candidate, in_turn
from dunnage.planning.removal.replacement import replace_in_slot
from dunnage.planning.removal.state import Command, RemovalState

MOST_TRIALS = 8
# A node's pods are down before EC2 says whether it has the larger type.
REST_AFTER_REFUSAL = timedelta(hours=1)


def grow(draft: RemovalState) -> None:
    """Replaces at most one node: the one that seats the most pods, and then evicts the fewest."""
    unplaced = draft.provisioned.unplaced
    waiting = [left.pod for left in unplaced if left.reason is Obstacle.CAP_REACHED]
    if not waiting:
        return
    best: Command | None = None
    best_score = (0, 0)
    for candidate in _worth_trying(draft)[:MOST_TRIALS]:
        if not draft.keep_going():
            break
        move = replace_in_slot(draft, candidate, waiting)
        if isinstance(move, str):
            draft.keep(candidate, move, although="pods wait at a cap")
            continue
        (launch,) = move.plan.launches
        score = (sum(pod.node != candidate.name for pod in launch.pods), -len(candidate.moving))
        if score > best_score and launch.takes_slot_of:
            best, best_score = move, score
    if best is not None:
        message = f"at the cap, a larger node in its slot seats {best_score[0]} of the waiting pods"
        draft.accept(best, Reason.GROW_AT_CAP, message)


def _worth_trying(draft: RemovalState) -> list[Candidate]:
    """Small nodes first, and one of each pool and zone before a second: either may be capped."""
    resting = _resting(draft)
    ranks: dict[Candidate, int] = {}
    seen: Counter[tuple[str, str]] = Counter()
    for candidate in sorted(draft.staying, key=lambda one: (one.cost, len(one.moving))):
        if not candidate.node.ready or candidate.pool.replicas is not None:
            continue
        why = candidate.policy_blocker or resting.get(candidate.pool.name)
        if why := why or draft.hold(candidate, Reason.GROW_AT_CAP):
            draft.keep(candidate, why, although="pods wait at a cap")
            continue
        place = (candidate.pool.name, candidate.claim.zone)
        ranks[candidate] = seen[place]
        seen[place] += 1
    return in_turn(sorted(ranks, key=ranks.__getitem__), MOST_TRIALS // 2, draft.situation.now)


def _resting(draft: RemovalState) -> dict[str, str]:
    """The pools in which EC2 has lately refused a replacement, each with the words for that."""
    resting = {}
    for claim in draft.situation.claims:
        until = (claim.launched_at or claim.created_at) + REST_AFTER_REFUSAL
        if claim.was_refused and draft.situation.now < until:
            draft.review(until)
            resting[claim.pool] = f"EC2 refused a replacement, so none grows until {until:%H:%M %Z}"
    return resting
