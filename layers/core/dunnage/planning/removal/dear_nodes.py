"""Finds the nodes that consolidation would still replace after it had moved pods to them."""

from collections.abc import Callable

from dunnage.model.claims import Reason
from dunnage.model.resources import Resources
from dunnage.planning.removal.blockers import annotation_blocker, pod_blocker, restart_blocker
from dunnage.planning.removal.candidates import Candidate
from dunnage.planning.removal.state import RemovalState

MOSTLY_IDLE = 0.5  # of the resource that a node's pods request most of


class DearNodes:
    """The mostly idle nodes that would be worth replacing even if full of pods like their own.

    A pod that is moved to one is soon evicted again.
    """

    def __init__(self, state: RemovalState, utilisation: Callable[[Candidate], float]) -> None:
        self._state, self._utilisation = state, utilisation
        self._known: dict[str, bool] = {}

    def __contains__(self, name: str) -> bool:
        if name not in self._known:
            node = self._state.candidates.get(name)
            self._known[name] = node is not None and self._is_dear(node) and self._may_go(node)
        return self._known[name]

    def _is_dear(self, candidate: Candidate) -> bool:
        state, offered = self._state, candidate.node.allocatable
        if not (candidate.moving and candidate.cost > 0):
            return False
        asked = Resources.total(pod.shape.requests for pod in candidate.moving)
        used = max((asked[name] / offered[name] for name in asked if offered[name]), default=0)
        if not 0 < used < MOSTLY_IDLE or state.prices.discount_gain([candidate.claim]):
            return False
        utilisation_if_full = self._utilisation(candidate) / used
        return utilisation_if_full < 1 - state.situation.config.settings.minimum_saving

    def _may_go(self, candidate: Candidate) -> bool:
        policy, now = candidate.policy(Reason.UNDERUTILIZED), self._state.situation.now
        pod_budgets = self._state.budgets.pod_budgets(candidate)
        return not (
            candidate.consolidation_blocker
            or annotation_blocker(policy, candidate.pool, candidate.node)
            or pod_blocker(policy, candidate.pool, candidate.pods, pod_budgets, now)
            or restart_blocker(candidate.pods)
        )
