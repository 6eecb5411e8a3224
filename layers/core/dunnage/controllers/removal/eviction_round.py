"""Decides what one round of a drain does to each pod, and makes the call for one pod.

The reconciler and the interruption function share it, so it needs nothing of a pass.
"""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from http import HTTPStatus
from typing import NamedTuple

from dunnage.kube.actions import Actions
from dunnage.kube.transport import KubeError
from dunnage.model.claims import Departure
from dunnage.model.clock import Clock
from dunnage.model.labels import DO_NOT_DISRUPT
from dunnage.model.pods import Pod
from dunnage.model.taints import DISRUPTED, untolerated
from dunnage.planning.removal.blockers import is_critical, movable

_PAST_GRACE = timedelta(seconds=60)  # a pod that is still there by then has a dead kubelet
_AFTER_CONFLICTS = (0.2, 0.5)  # seconds before each further attempt


class PodStep(NamedTuple):
    """What a round does to one pod. With neither of the optional fields, it evicts the pod."""

    pod: Pod
    stays_because: str = ""
    delete_within: int | None = None  # seconds; a deletion heeds no PodDisruptionBudget


def plan_round(
    pods: Sequence[Pod],
    leaving: Departure,
    now: datetime,
    *,
    spare_bare: bool,
    not_yet: Collection[str] = (),
) -> list[PodStep]:
    """Returns a step for each of a node's pods that has yet to be told to go.

    No step depends on another. With `spare_bare`, a pod with no controller stays until the
    deadline. The pods whose uids are in `not_yet` stay too, and their steps come last.
    """
    has_ordinary = any(_is_ordinary(pod) and not _is_overdue(pod, leaving, now) for pod in pods)

    def step_for(pod: Pod) -> PodStep:
        if leaving.deadline:
            # This is the last pass that can still give it its whole grace period.
            seconds_left = int((leaving.deadline - now).total_seconds())
            if seconds_left <= pod.grace_seconds + _PAST_GRACE.seconds:
                return PodStep(pod, delete_within=max(1, min(seconds_left, pod.grace_seconds)))
        if pod.is_protected(now):
            return PodStep(pod, f"pod {pod.key} is annotated {DO_NOT_DISRUPT}")
        if spare_bare and not pod.owner_kind:
            return PodStep(pod, f"pod {pod.key} has no controller to recreate it")
        if pod.uid in not_yet:
            return PodStep(pod, f"pod {pod.key} moves in a later wave")
        # Critical pods serve the others, so they go last.
        if has_ordinary and not _is_ordinary(pod):
            return PodStep(pod, f"critical pod {pod.key} goes after the others")
        return PodStep(pod)

    in_turn = sorted(to_evict(pods, leaving), key=lambda pod: pod.uid in not_yet)
    return [step_for(pod) for pod in in_turn]


def take_step(actions: Actions, clock: Clock, step: PodStep) -> KubeError | None:
    """Evicts or deletes a pod, and returns the error if an eviction was refused or failed.

    A deletion that fails raises KubeError. A worker may run this.
    """
    if step.delete_within is not None:
        actions.delete_pod(step.pod, step.delete_within)
        return None
    error = actions.request_eviction(step.pod)
    # Evictions under one PodDisruptionBudget all update its status, and so may conflict.
    for pause in _AFTER_CONFLICTS:
        if error and error.status == HTTPStatus.CONFLICT:
            clock.sleep(pause)
            error = actions.request_eviction(step.pod)
    return error


def to_evict(pods: Sequence[Pod], leaving: Departure) -> list[Pod]:
    """Returns the pods of a draining node that have yet to be told to go."""
    return [pod for pod in movable(pods) if not has_come_back(pod, leaving)]


def longest_stop(pod: Pod) -> timedelta:
    """Returns how long a drain waits for a pod that has been told to go."""
    return timedelta(seconds=pod.grace_seconds) + _PAST_GRACE


def has_come_back(pod: Pod, leaving: Departure) -> bool:
    """Returns whether a pod was recreated on the node in spite of the taint, which it tolerates.

    Evicted, it could land here again and again, so it ends with the node.
    """
    is_new = (
        leaving.evicting_since is not None
        and pod.created_at >= leaving.evicting_since.replace(microsecond=0)
    )
    return is_new and bool(pod.owner_kind) and not untolerated((DISRUPTED,), pod.shape.tolerations)


def _is_ordinary(pod: Pod) -> bool:
    return not (pod.belongs_to_node or is_critical(pod))


def _is_overdue(pod: Pod, leaving: Departure, now: datetime) -> bool:
    began_at = leaving.evicting_since or leaving.since
    return pod.terminating and now >= began_at + longest_stop(pod)
