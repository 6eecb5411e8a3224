"""Evicts a node's pods, and says when its instance may end."""

from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache, partial
from http import HTTPStatus
from typing import TypeVar

from dunnage.controllers.removal.deadline import suspended
from dunnage.controllers.removal.eviction_round import (
    has_come_back,
    longest_stop,
    plan_round,
    take_step,
)
from dunnage.controllers.state import PassState
from dunnage.controllers.tasks import call_all, run_tasks
from dunnage.kube.transport import KubeError
from dunnage.model.claims import Departure
from dunnage.model.labels import DO_NOT_DISRUPT
from dunnage.model.nodes import Node
from dunnage.model.pods import EPOCH, Pod
from dunnage.model.workers import fulfil
from dunnage.planning.removal.blockers import budget_blocker, movable

T = TypeVar("T")

_TO_DETACH = timedelta(minutes=5)
# No answer at all, or one that says that we may not ask.
_OUR_FAILURES = (0, HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)


class Evictor:
    """Evicts for one pass, in which all drains share each list that spans the cluster."""

    def __init__(self, state: PassState) -> None:
        self._state = state
        self.budgets = _read_once(state.reader.budgets)
        self._attached = _read_once(state.reader.attached_volumes)
        self._incoming: Callable[[], Mapping[str, tuple[Pod, ...]]] | None = None
        self._incoming_at = EPOCH

    def incoming(self, node: Node, since: datetime) -> Sequence[Pod]:
        """Returns the pods that kube-scheduler is putting on a node, read after `since`."""
        if self._incoming is None or self._incoming_at < since:
            self._incoming = _read_once(self._state.reader.incoming_by_node)
            self._incoming_at = self._state.now
        return self._incoming().get(node.name, ())

    def empty(
        self, node: Node, pods: Sequence[Pod], leaving: Departure, *, spare_bare: bool
    ) -> Departure:
        """Acts as `make_round`, for a caller that is not a task."""

        async def task() -> None:
            nonlocal leaving
            leaving = await self.make_round(node, pods, leaving, spare_bare=spare_bare)

        run_tasks(self._state, [task()])
        return leaving

    async def make_round(
        self,
        node: Node,
        pods: Sequence[Pod],
        leaving: Departure,
        *,
        spare_bare: bool,
        not_yet: Collection[str] = (),
    ) -> Departure:
        """Evicts what may be evicted, and returns the departure with what it still waits for.

        The result has no blocker once the instance may end, and has its clocks stopped if an
        eviction failed. With `spare_bare`, a pod with no controller stays until the deadline.
        The pods whose uids are in `not_yet` wait for a later wave.
        """
        runtime, now = self._state.runtime, self._state.now
        if leaving.deadline and now >= leaving.deadline:
            return replace(leaving, blocker="")
        steps = plan_round(pods, leaving, now, spare_bare=spare_bare, not_yet=not_yet)
        due = [step for step in steps if not step.stays_because]
        replies = await call_all(
            [partial(take_step, runtime.actions, runtime.clock, step) for step in due]
        )
        errors = {step.pod.key: reply.result() for step, reply in zip(due, replies, strict=True)}
        if None in errors.values():
            leaving = replace(leaving, evicted_at=now)
        evicted = {key for key, error in errors.items() if error is None}
        leaving = _with_moves_left(leaving, pods, evicted)
        refusals = []
        for pod, why, _ in steps:
            if error := errors.get(pod.key):
                refusals.append(f"pod {pod.key} cannot be evicted: {error}")
                if self._has_failed(pod, error):
                    return replace(suspended(leaving, now), blocker=refusals[-1], emptied_at=None)
            elif why:
                refusals.append(why)
        if why := refusals[0] if refusals else self._protection_of_others(pods, leaving):
            return replace(leaving, blocker=why, emptied_at=None)
        now = self._state.now  # grace periods run from the evictions, however long those took
        leaving = replace(leaving, emptied_at=now if steps else leaving.emptied_at or now)
        ending = [step.pod for step in steps]
        ending += [pod for pod in pods if pod.terminating and not pod.belongs_to_node]
        return replace(leaving, blocker=self._what_remains(node, ending, leaving))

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
        returned = [pod for pod in movable(pods) if has_come_back(pod, leaving)]
        return budget_blocker(returned, self.budgets(), all_at_once=True) if returned else ""

    def _what_remains(self, node: Node, ending: Sequence[Pod], leaving: Departure) -> str:
        """Names a pod that is still stopping, or volumes that are still attached, or returns ""."""
        waited = self._state.now - (leaving.emptied_at or self._state.now)
        for pod in ending:
            if waited < longest_stop(pod):
                return f"pod {pod.key} is shutting down"
        if waited < _TO_DETACH and (volumes := self._attached().get(node.name)):
            return f"{volumes} of its volumes are still attached"
        return ""


def _with_moves_left(
    leaving: Departure, pods: Sequence[Pod], evicted: Collection[str]
) -> Departure:
    """Drops the moves of the pods that are being recreated. `evicted` holds keys of pods.

    A StatefulSet's pod keeps its move until it has gone, since only then is it made again.
    """
    left = {
        pod.uid
        for pod in pods
        if pod.owner_kind == "StatefulSet" or not (pod.terminating or pod.key in evicted)
    }
    return replace(leaving, moves=tuple(move for move in leaving.moves if move.pod in left))


def _read_once(read: Callable[[], T]) -> Callable[[], T]:
    """Returns a function that reads on first use, and then repeats that result or that failure."""
    reading = cache(lambda: fulfil(Future[T](), read))
    return lambda: reading().result()
