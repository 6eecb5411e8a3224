"""Gets the pods off a node, and knows when its instance may end."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from functools import cache

from dunnage.controllers.state import PassState
from dunnage.model.claims import Departure
from dunnage.model.labels import DO_NOT_DISRUPT
from dunnage.model.nodes import Node
from dunnage.model.pods import Pod
from dunnage.model.taints import DISRUPTED, untolerated
from dunnage.planning.removal.blockers import budget_blocker, movable

_CRITICAL = 2_000_000_000  # the priority of system-cluster-critical
_PAST_GRACE = timedelta(seconds=60)  # a pod that is still there by then has a dead kubelet
_TO_DETACH = timedelta(minutes=5)


class Evictor:
    """For one pass, in which all drains share one reading of budgets and of attachments."""

    def __init__(self, state: PassState) -> None:
        self._state = state
        self.budgets = cache(state.reader.budgets)
        self._attached = cache(state.reader.attached_volumes)

    def empty(
        self, node: Node, pods: Sequence[Pod], leaving: Departure, *, spare_bare: bool
    ) -> Departure:
        """Evicts what may be evicted. The result has no blocker once the instance may end."""
        now = self._state.now
        if leaving.deadline and now >= leaving.deadline:
            return replace(leaving, blocker="")
        returners = [pod for pod in movable(pods) if _has_come_back(pod, leaving)]
        moving = [pod for pod in movable(pods) if pod not in returners]
        # Critical pods serve the others, so they go last.
        ordinary = any(_is_ordinary(pod) and not self._is_overdue(pod, leaving) for pod in pods)
        refusals = [
            self._remove(pod, leaving, spare_bare, is_its_turn=_is_ordinary(pod) or not ordinary)
            for pod in moving
        ]
        if not all(refusals):
            leaving = replace(leaving, evicted_at=now)
        protected = [pod for pod in pods if not pod.terminating and pod.is_protected(now)]
        refusals += [f"pod {pod.key} is annotated {DO_NOT_DISRUPT}" for pod in protected]
        if returners:
            refusals.append(budget_blocker(returners, self.budgets(), all_at_once=True))
        if why := next(filter(None, refusals), ""):
            return replace(leaving, blocker=why, emptied_at=None)
        now = self._state.now  # grace periods run from the evictions, however long those took
        leaving = replace(leaving, emptied_at=now if moving else leaving.emptied_at or now)
        ending = [pod for pod in pods if pod.terminating and not pod.belongs_to_node]
        return replace(leaving, blocker=self._remains(node, moving + ending, leaving))

    def _remove(self, pod: Pod, leaving: Departure, spare_bare: bool, *, is_its_turn: bool) -> str:
        """Why the pod stays; empty when it is on its way out."""
        state = self._state
        state.runtime.check_time()
        if leaving.deadline:
            # The last pass that can still give it its whole grace period.
            left = int((leaving.deadline - state.now).total_seconds())
            if left <= pod.grace_seconds + _PAST_GRACE.seconds:
                state.runtime.actions.delete_pod(pod, max(1, min(left, pod.grace_seconds)))
                return ""
        if pod.is_protected(state.now):
            return f"pod {pod.key} is annotated {DO_NOT_DISRUPT}"
        if spare_bare and not pod.owner_kind:
            return f"pod {pod.key} has no controller to recreate it"
        if not is_its_turn:
            return f"critical pod {pod.key} goes after the others"
        refusal = state.runtime.actions.evict(pod)
        return refusal and f"pod {pod.key} cannot be evicted: {refusal}"

    def _is_overdue(self, pod: Pod, leaving: Departure) -> bool:
        grace = timedelta(seconds=pod.grace_seconds) + _PAST_GRACE
        return (
            pod.terminating and self._state.now >= (leaving.evicting_since or leaving.since) + grace
        )

    def _remains(self, node: Node, ending: Sequence[Pod], leaving: Departure) -> str:
        waited = self._state.now - (leaving.emptied_at or self._state.now)
        for pod in ending:
            if waited < timedelta(seconds=pod.grace_seconds) + _PAST_GRACE:
                return f"pod {pod.key} is shutting down"
        if waited < _TO_DETACH and (volumes := self._attached().get(node.name)):
            return f"{volumes} of its volumes are still attached"
        return ""


def _is_ordinary(pod: Pod) -> bool:
    return not pod.belongs_to_node and pod.shape.priority < _CRITICAL


def _has_come_back(pod: Pod, leaving: Departure) -> bool:
    """One that tolerates the taint can land here again and again. It goes with the node."""
    is_new = (
        leaving.evicting_since is not None
        and pod.created_at >= leaving.evicting_since.replace(microsecond=0)
    )
    return is_new and bool(pod.owner_kind) and not untolerated((DISRUPTED,), pod.shape.tolerations)
