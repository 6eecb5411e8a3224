"""Finds the nodes that consolidation would still replace after it had moved pods to them."""

from collections.abc import Callable

from dunnage.model.claims import Reason
from dunnage.model.resources import Resources
from dunnage.planning.removal.blockers import annotation_blocker, pod_blocker, restart_blocker
from dunnage.planning.removal.candidates import Candidate
from dunnage.planning.removal.state import RemovalState

MOSTLY_IDLE = 0.5  # of the resource that a node's pods request most of


def dear_nodes(state: RemovalState, utilisation: Callable[[Candidate], float]) -> frozenset[str]:
    """Returns the mostly idle nodes that would be worth replacing even if full of like pods.

    A pod that is moved to one is soon evicted again.
    """
    least = 1 - state.situation.config.settings.minimum_saving
    return frozenset(
        name
        for name, candidate in state.candidates.items()
        if candidate.cost > 0
        and 0 < (used := _share_used(candidate)) < MOSTLY_IDLE
        and utilisation(candidate) / used < least
        and not state.prices.discount_gain([candidate.claim])
        and _may_go(state, candidate)
    )


def _share_used(candidate: Candidate) -> float:
    offered = candidate.node.allocatable
    asked = Resources.total(pod.shape.requests for pod in candidate.moving)
    return max((asked[name] / offered[name] for name in asked if offered[name]), default=0)


def _may_go(state: RemovalState, candidate: Candidate) -> bool:
    policy, now = candidate.policy(Reason.UNDERUTILIZED), state.situation.now
    pod_budgets = state.budgets.pod_budgets(candidate)
    return not (
        candidate.consolidation_blocker
        or annotation_blocker(policy, candidate.pool, candidate.node)
        or pod_blocker(policy, candidate.pool, candidate.pods, pod_budgets, now)
        or restart_blocker(candidate.pods)
    )
