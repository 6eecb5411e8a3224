"""Growth at a cap: a node makes way for a larger one, which also holds pods that are waiting."""

from collections import Counter
from datetime import timedelta

from dunnage.model.claims import Reason
from dunnage.model.plan import Obstacle
from dunnage.planning.removal.candidates import Candidate, rotated
from dunnage.planning.removal.replacement import replace_in_slot
from dunnage.planning.removal.state import Command, RemovalState

MOST_TRIALS = 8
# A node's pods are down before EC2 says whether it has the larger type.
REST_AFTER_REFUSAL = timedelta(hours=1)


def grow_at_cap(state: RemovalState) -> None:
    """Replaces at most one node: the one that seats the most pods, and then evicts the fewest."""
    unplaced = state.provisioned.unplaced
    waiting = [left.pod for left in unplaced if left.reason is Obstacle.CAP_REACHED]
    if not waiting:
        return
    best: Command | None = None
    best_score = (0, 0)
    for candidate in _worth_trying(state)[:MOST_TRIALS]:
        if not state.keep_going():
            break
        command = replace_in_slot(state, candidate, waiting)
        if isinstance(command, str):
            state.keep(candidate, command, although="pods wait at a cap")
            continue
        (launch,) = command.plan.launches
        score = (sum(pod.node != candidate.name for pod in launch.pods), -len(candidate.moving))
        if score > best_score and launch.takes_slot_of:
            best, best_score = command, score
    if best is not None:
        message = f"at the cap, a larger node in its slot seats {best_score[0]} of the waiting pods"
        state.accept(best, Reason.GROW_AT_CAP, message)


def _worth_trying(state: RemovalState) -> list[Candidate]:
    """Small nodes first, and one of each pool and zone before a second: either may be capped."""
    resting = _resting(state)
    ranks: dict[Candidate, int] = {}
    seen: Counter[tuple[str, str]] = Counter()
    for candidate in sorted(state.staying, key=lambda one: (one.cost, len(one.moving))):
        if not candidate.node.ready or candidate.pool.replicas is not None:
            continue
        why = candidate.consolidation_blocker or resting.get(candidate.pool.name)
        if why := why or state.removal_blocker(candidate, Reason.GROW_AT_CAP):
            state.keep(candidate, why, although="pods wait at a cap")
            continue
        place = (candidate.pool.name, candidate.claim.zone)
        ranks[candidate] = seen[place]
        seen[place] += 1
    return rotated(sorted(ranks, key=ranks.__getitem__), MOST_TRIALS // 2, state.situation.now)


def _resting(state: RemovalState) -> dict[str, str]:
    """The pools in which EC2 has lately refused a replacement, each with the words for that."""
    resting = {}
    for claim in state.situation.claims:
        until = (claim.launched_at or claim.created_at) + REST_AFTER_REFUSAL
        if claim.was_refused and state.situation.now < until:
            state.review_again_at(until)
            resting[claim.pool] = f"EC2 refused a replacement, so none grows until {until:%H:%M %Z}"
    return resting
