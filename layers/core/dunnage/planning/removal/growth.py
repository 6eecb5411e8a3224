"""Grows a pool at its cap: a node gives its slot to a larger one that also holds waiting pods."""

from collections import Counter
from datetime import timedelta

from dunnage.model.claims import Reason
from dunnage.model.plan import Obstacle
from dunnage.planning.removal.blockers import restart_blocker
from dunnage.planning.removal.candidates import Candidate, rotated
from dunnage.planning.removal.replacement import replace_in_slot
from dunnage.planning.removal.state import Command, RemovalState

MOST_TRIALS = 8
# A node's pods are down before EC2 says whether it has the larger type, so a refusal is costly.
REST_AFTER_REFUSAL = timedelta(hours=1)


def grow_at_cap(state: RemovalState) -> None:
    """Replaces at most one node: the one that gains room for most pods, then disrupts least."""
    waiting = [
        unplaced.pod
        for unplaced in state.provisioned.unplaced
        if unplaced.reason is Obstacle.CAP_REACHED
    ]
    if not waiting:
        return
    best: Command | None = None
    best_score = (0, 0.0)
    for candidate in _ranked_candidates(state)[:MOST_TRIALS]:
        if not state.keep_going():
            break
        outcome = replace_in_slot(state, candidate, waiting, Reason.GROW_AT_CAP)
        if isinstance(outcome, str):
            state.keep(candidate, outcome, although="pods wait at a cap")
            continue
        (launch,) = outcome.plan.launches
        gained = sum(pod.node != candidate.name for pod in launch.pods)
        score = (gained, -candidate.disruption_cost)
        if score > best_score and (launch.takes_slot_of or state.surge_for([candidate])):
            best, best_score = outcome, score
    if best is not None:
        message = f"at the cap, a larger node in its slot seats {best_score[0]} of the waiting pods"
        state.accept(best, Reason.GROW_AT_CAP, message)


def _ranked_candidates(state: RemovalState) -> list[Candidate]:
    """Returns the nodes that may grow, the small ones first.

    One of each pool and zone comes before a second, since either may be what is capped.
    """
    refusals = _recent_refusals(state)
    ranks: dict[Candidate, int] = {}
    seen: Counter[tuple[str, str]] = Counter()
    by_size = sorted(state.staying, key=lambda candidate: (candidate.cost, len(candidate.moving)))
    for candidate in by_size:
        if not candidate.node.ready or candidate.pool.replicas is not None:
            continue
        if why := (
            candidate.consolidation_blocker
            or refusals.get(candidate.pool.name)
            or state.removal_blocker(candidate, Reason.GROW_AT_CAP)
            or restart_blocker(candidate.pods)
        ):
            state.keep(candidate, why, although="pods wait at a cap")
            continue
        place = (candidate.pool.name, candidate.claim.zone)
        ranks[candidate] = seen[place]
        seen[place] += 1
    return rotated(sorted(ranks, key=ranks.__getitem__), MOST_TRIALS // 2, state.situation.now)


def _recent_refusals(state: RemovalState) -> dict[str, str]:
    """Returns a message for each pool in which EC2 has lately refused a replacement."""
    refusals = {}
    for claim in state.situation.claims:
        until = (claim.launched_at or claim.created_at) + REST_AFTER_REFUSAL
        if claim.was_refused and state.situation.now < until:
            state.review_again_at(until)
            message = f"EC2 refused a replacement, so none grows until {until:%H:%M %Z}"
            refusals[claim.pool] = message
    return refusals
