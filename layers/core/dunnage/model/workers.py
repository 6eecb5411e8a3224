"""Runs independent calls side by side, on workers that are passed in like the clock."""

from collections import deque
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import Future
from typing import Any, Generic, Protocol, Self, TypeVar

K = TypeVar("K")
T = TypeVar("T")

MOST_CALLS = 64  # the largest limit of a pool, and so the size of a client's connection pool
_USUAL_LIMIT = 16
_CHECK_SECONDS = 5.0


class Workers(Protocol):
    """A way to run calls in the background. Use it through `run_all` or `CallPool`."""

    def start(self, call: Callable[[], T]) -> Future[T]:
        """Starts a call, and returns the future of its result or exception."""

    def wait(self, futures: Collection[Future[Any]], seconds: float) -> None:
        """Returns once one of the futures is done, or after the given seconds."""


def fulfil(future: Future[T], call: Callable[[], T]) -> Future[T]:
    """Makes a call, and returns the future with the call's result or exception in it."""
    try:
        future.set_result(call())
    except Exception as error:
        future.set_exception(error)
    return future


class SerialWorkers:
    """Workers that make each call at once, on the caller's thread."""

    def start(self, call: Callable[[], T]) -> Future[T]:
        return fulfil(Future(), call)

    def wait(self, futures: Collection[Future[Any]], seconds: float) -> None:
        """Returns at once, because every call has finished."""


SERIAL: Workers = SerialWorkers()


class CallPool(Generic[K, T]):
    """A queue of calls, of which at most `limit` are under way at once. One thread uses it.

    Calls start in the order given, and only inside `finished`. Leaving the `with` block drops those
    that have not started and waits for the rest, because Lambda freezes a thread that outlives its
    invocation.
    """

    def __init__(self, workers: Workers, limit: int = _USUAL_LIMIT) -> None:
        self._workers = workers
        self._limit = 1 if isinstance(workers, SerialWorkers) else min(limit, MOST_CALLS)
        self._queued: deque[tuple[K, Callable[[], T]]] = deque()
        self._started: dict[Future[T], K] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()
        while self:
            self.finished()

    def __len__(self) -> int:
        """Returns the number of calls that `finished` has yet to return."""
        return len(self._queued) + len(self._started)

    @property
    def is_full(self) -> bool:
        """Whether one more call would have to wait for another to finish."""
        return len(self) >= self._limit

    def submit(self, key: K, call: Callable[[], T]) -> None:
        """Queues a call. `finished` returns its future with the key."""
        self._queued.append((key, call))

    def cancel(self) -> list[K]:
        """Drops the calls that have not started, and returns their keys."""
        keys = [key for key, _ in self._queued]
        self._queued.clear()
        return keys

    def finished(self, seconds: float = _CHECK_SECONDS) -> list[tuple[K, Future[T]]]:
        """Starts queued calls, and returns those that are done, waiting up to `seconds` for one."""
        while self._queued and len(self._started) < self._limit:
            key, call = self._queued.popleft()
            self._started[self._workers.start(call)] = key
        if self._started:
            self._workers.wait(self._started, seconds)
        done = [future for future in self._started if future.done()]
        return [(self._started.pop(future), future) for future in done]


def run_all(
    workers: Workers,
    calls: Iterable[Callable[[], T]],
    *,
    limit: int = _USUAL_LIMIT,
    check: Callable[[], object] = lambda: None,
) -> list[Future[T]]:
    """Makes calls side by side, and returns their finished futures in the order of the calls.

    `check` runs on the caller's thread before calls start and every few seconds. If it raises, the
    calls under way are waited for, no other starts, and all results are lost.
    """
    futures: dict[int, Future[T]] = {}
    with CallPool[int, T](workers, limit) as pool:
        for position, call in enumerate(calls):
            pool.submit(position, call)
        while pool:
            check()
            futures.update(pool.finished())
    return [futures[position] for position in range(len(futures))]
