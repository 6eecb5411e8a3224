"""Evicts a node's pods, and says when its instance may end."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from functools import cache
from http import HTTPStatus
from typing import NamedTuple

from dunnage.controllers.removal.deadline import suspended
from dunnage.controllers.state import PassState
from dunnage.kube.transport import KubeError
from dunnage.model.claims import Departure
from dunnage.model.labels import DO_NOT_DISRUPT
from dunnage.model.nodes import Node
from dunnage.model.pods import Pod
from dunnage.model.taints import DISRUPTED, untolerated
from dunnage.planning.removal.blockers import budget_blocker, movable

_CRITICAL = 2_000_000_000  # the priority of system-cluster-critical
_PAST_GRACE = timedelta(seconds=60)  # a pod that is still there by then has a dead kubelet
_TO_DETACH = timedelta(minutes=5)
# No answer at all, or one that says that we may not ask.
_OUR_FAILURES = (0, HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)


class _Refusal(NamedTuple):
    """Why a pod stays on the node."""

    why: str
    is_our_failure: bool = False  # the call failed, and nothing that protects the pod has spoken


class Evictor:
    """Evicts for one pass, in which all drains share one reading of budgets and of attachments."""

    def __init__(self, state: PassState) -> None:
        self._state = state
        self.budgets = cache(state.reader.budgets)
        self._attached = cache(state.reader.attached_volumes)

    def empty(
        self, node: Node, pods: Sequence[Pod], leaving: Departure, *, spare_bare: bool
    ) -> Departure:
        """Evicts what may be evicted, and returns the departure with what it still waits for.

        The result has no blocker once the instance may end, and has its clocks stopped if an
        eviction failed. With `spare_bare`, a pod with no controller stays until the deadline.
        """
        now = self._state.now
        if leaving.deadline and now >= leaving.deadline:
            return replace(leaving, blocker="")
        moving = to_evict(pods, leaving)
        # Critical pods serve the others, so they go last.
        has_ordinary = any(_is_ordinary(pod) and not self._is_overdue(pod, leaving) for pod in pods)
        outcomes = [
            self._remove(pod, leaving, spare_bare, must_wait=has_ordinary and not _is_ordinary(pod))
            for pod in moving
        ]
        if None in outcomes:
            leaving = replace(leaving, evicted_at=now)
        refusals = [refusal for refusal in outcomes if refusal]
        if failure := next((refusal for refusal in refusals if refusal.is_our_failure), None):
            return replace(suspended(leaving, now), blocker=failure.why, emptied_at=None)
        if why := refusals[0].why if refusals else self._protection_of_others(pods, leaving):
            return replace(leaving, blocker=why, emptied_at=None)
        now = self._state.now  # grace periods run from the evictions, however long those took
        leaving = replace(leaving, emptied_at=now if moving else leaving.emptied_at or now)
        ending = [pod for pod in pods if pod.terminating and not pod.belongs_to_node]
        return replace(leaving, blocker=self._what_remains(node, moving + ending, leaving))

    def _remove(
        self, pod: Pod, leaving: Departure, spare_bare: bool, *, must_wait: bool
    ) -> _Refusal | None:
        """Evicts a pod, or deletes it near the deadline. Returns None if it is on its way out."""
        state = self._state
        state.runtime.check_time()
        if leaving.deadline:
            # This is the last pass that can still give it its whole grace period.
            seconds_left = int((leaving.deadline - state.now).total_seconds())
            if seconds_left <= pod.grace_seconds + _PAST_GRACE.seconds:
                state.runtime.actions.delete_pod(pod, max(1, min(seconds_left, pod.grace_seconds)))
                return None
        if pod.is_protected(state.now):
            return _Refusal(f"pod {pod.key} is annotated {DO_NOT_DISRUPT}")
        if spare_bare and not pod.owner_kind:
            return _Refusal(f"pod {pod.key} has no controller to recreate it")
        if must_wait:
            return _Refusal(f"critical pod {pod.key} goes after the others")
        error = state.runtime.actions.request_eviction(pod)
        if error is None:
            return None
        return _Refusal(f"pod {pod.key} cannot be evicted: {error}", self._has_failed(pod, error))

    def _has_failed(self, pod: Pod, error: KubeError) -> bool:
        """Returns whether an error is a failure of the call, and not a refusal to evict the pod.

        The API server answers 500 for a pod under several PodDisruptionBudgets, which is a refusal.
        """
        if error.status == HTTPStatus.INTERNAL_SERVER_ERROR:
            return sum(budget.covers(pod) for budget in self.budgets()) < 2
        return error.status in _OUR_FAILURES or error.status > HTTPStatus.INTERNAL_SERVER_ERROR

    def _protection_of_others(self, pods: Sequence[Pod], leaving: Departure) -> str:
        """Returns what protects a pod that is not evicted but would end with the node, or ""."""
        for pod in pods:
            if not pod.terminating and pod.is_protected(self._state.now):
                return f"pod {pod.key} is annotated {DO_NOT_DISRUPT}"
        returned = [pod for pod in movable(pods) if _has_come_back(pod, leaving)]
        return budget_blocker(returned, self.budgets(), all_at_once=True) if returned else ""

    def _is_overdue(self, pod: Pod, leaving: Departure) -> bool:
        began_at = leaving.evicting_since or leaving.since
        return pod.terminating and self._state.now >= began_at + _longest_stop(pod)

    def _what_remains(self, node: Node, ending: Sequence[Pod], leaving: Departure) -> str:
        """Names a pod that is still stopping, or volumes that are still attached, or returns ""."""
        waited = self._state.now - (leaving.emptied_at or self._state.now)
        for pod in ending:
            if waited < _longest_stop(pod):
                return f"pod {pod.key} is shutting down"
        if waited < _TO_DETACH and (volumes := self._attached().get(node.name)):
            return f"{volumes} of its volumes are still attached"
        return ""


def to_evict(pods: Sequence[Pod], leaving: Departure) -> list[Pod]:
    """Returns the pods of a draining node that have yet to be told to go."""
    return [pod for pod in movable(pods) if not _has_come_back(pod, leaving)]


def _longest_stop(pod: Pod) -> timedelta:
    return timedelta(seconds=pod.grace_seconds) + _PAST_GRACE


def _is_ordinary(pod: Pod) -> bool:
    return not pod.belongs_to_node and pod.shape.priority < _CRITICAL


def _has_come_back(pod: Pod, leaving: Departure) -> bool:
    """Returns whether a pod was recreated on the node in spite of the taint, which it tolerates.

    Evicted, it could land here again and again, so it ends with the node.
    """
    is_new = (
        leaving.evicting_since is not None
        and pod.created_at >= leaving.evicting_since.replace(microsecond=0)
    )
    return is_new and bool(pod.owner_kind) and not untolerated((DISRUPTED,), pod.shape.tolerations)
