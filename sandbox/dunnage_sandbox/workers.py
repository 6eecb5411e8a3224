"""Runs an invocation's concurrent calls as tasks on the timeline."""

from collections.abc import Callable, Collection
from concurrent.futures import Future
from typing import Any

from dunnage.model.workers import T, fulfil
from dunnage_sandbox.timeline import Killed, Task, Timeline


class TimelineWorkers:
    """Workers whose calls take turns in virtual time, so that a run can be repeated.

    They share the fate of `process`, as threads do: when one of them is killed, all are.
    """

    def __init__(self, clock: Timeline, process: Task | None = None) -> None:
        self._clock = clock
        self._process = process
        self._waiting: dict[Future[Any], Callable[[], None]] = {}  # what wakes each one's waiter

    def start(self, call: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()

        def work() -> None:
            try:
                if not task.is_killed:
                    fulfil(future, call)
            except Killed:
                if self._process is not None:
                    self._clock.after(0, self._process.kill)
            else:
                if wake := self._waiting.pop(future, None):
                    self._clock.after(0, wake)

        task = self._clock.spawn(work, within=self._process)
        return future

    def wait(self, futures: Collection[Future[Any]], seconds: float) -> None:
        if not any(future.done() for future in futures):
            self._clock.suspend(
                seconds, lambda wake: self._waiting.update(dict.fromkeys(futures, wake))
            )
