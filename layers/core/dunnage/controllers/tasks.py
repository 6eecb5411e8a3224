"""Interleaves the work on many nodes, so that their calls go out side by side.

The work on one node is a coroutine that awaits `call`, `call_all` and `save`. All of its own code
runs on the pass's thread, so it may report and write to the ledger. Only the calls go to workers.
There is no asyncio, because the sandbox runs the workers on its own timeline.
"""

from collections.abc import Callable, Coroutine, Generator, Iterable, Sequence
from concurrent.futures import Future
from functools import partial
from types import coroutine
from typing import Any, TypeVar

from dunnage.controllers.state import PassState
from dunnage.model.claims import Claim
from dunnage.model.workers import MOST_CALLS, CallPool, fulfil

T = TypeVar("T")
Task = Coroutine[Any, Any, None]
_Request = Claim | Sequence[Callable[[], Any]]


async def call(function: Callable[[], T]) -> T:
    """Has a worker make a call, and returns its result or raises its exception."""
    (future,) = await call_all([function])
    return future.result()


async def call_all(functions: Sequence[Callable[[], T]]) -> list[Future[T]]:
    """Has workers make calls side by side, and returns their finished futures in order."""
    return list(await _ask(functions)) if functions else []


async def save(claim: Claim) -> Claim:
    """Acts as `Ledger.save`, in one transaction with the claims that other tasks are saving."""
    saving: Future[Claim] = await _ask(claim)
    return saving.result()


def run_tasks(state: PassState, tasks: Iterable[Task], at_once: int = MOST_CALLS) -> None:
    """Runs tasks to their ends. Each is taken from `tasks` only once there is room to start it.

    If one raises, the calls under way are waited for and all other tasks are dropped.
    """
    with CallPool[tuple[Task, int], Any](state.runtime.workers, MOST_CALLS) as pool:
        _Scheduler(state, pool).run(tasks, at_once)


@coroutine
def _ask(request: _Request) -> Generator[_Request, Any, Any]:
    return (yield request)


class _Scheduler:
    """The tasks that have started, each of which waits for its calls or for a claim to be saved."""

    def __init__(self, state: PassState, pool: CallPool[tuple[Task, int], Any]) -> None:
        self._state = state
        self._pool = pool
        self._calling: dict[Task, list[Future[Any] | None]] = {}
        self._saving: dict[Task, Claim] = {}

    def run(self, tasks: Iterable[Task], at_once: int) -> None:
        unstarted = iter(tasks)
        while True:
            while len(self._calling) + len(self._saving) < at_once and not self._pool.is_full:
                if (task := next(unstarted, None)) is None:
                    break
                self._resume(task, None)
            if not (self._calling or self._saving):
                return
            self._state.runtime.check_time()
            self._collect_calls()
            self._save_claims()

    def _resume(self, task: Task, reply: object) -> None:
        try:
            request: _Request = task.send(reply)
        except StopIteration:
            return
        if isinstance(request, Claim):
            self._saving[task] = request
            return
        self._calling[task] = [None] * len(request)
        for position, function in enumerate(request):
            self._pool.submit((task, position), function)

    def _collect_calls(self) -> None:
        finished = self._pool.finished(0) if self._saving else self._pool.finished()
        for (task, position), future in finished:
            self._calling[task][position] = future
            if all(self._calling[task]):
                self._resume(task, self._calling.pop(task))

    def _save_claims(self) -> None:
        ledger = self._state.ledger
        saving, self._saving = self._saving, {}
        written = fulfil(Future[None](), partial(ledger.save_all, list(saving.values())))

        def as_saved(claim: Claim) -> Claim:
            written.result()
            return ledger.claims[claim.id]

        for task, claim in saving.items():
            self._resume(task, fulfil(Future(), partial(as_saved, claim)))
