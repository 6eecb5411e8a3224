"""Keeps virtual time, and runs tasks that take turns in it."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from heapq import heappop, heappush
from itertools import count

from greenlet import getcurrent, greenlet

START = datetime(2026, 3, 2, 9, 0, tzinfo=UTC)


class Killed(BaseException):
    """The end of a task's process. It is not an Exception, so no handler can clean up after it."""


class Task:
    """A coroutine that runs until it sleeps. One runs at a time, so every run can be repeated."""

    def __init__(self, body: Callable[[], None]) -> None:
        self.is_killed = False
        self.thread = greenlet(body)
        self.workers: dict[greenlet, Task] = {}  # the tasks that end when this one is killed

    def resume(self) -> None:
        """Runs the task until it next sleeps or ends."""
        if not self.thread.dead:
            self.thread.parent = getcurrent()
            self.thread.switch()

    def kill(self) -> None:
        """Ends the task and its workers by raising `Killed` where they sleep."""
        tasks = [*self.workers.values(), self]
        for task in tasks:
            task.is_killed = True
        if self.thread is getcurrent() or getcurrent() in self.workers:
            raise Killed
        for task in tasks:
            task.resume()


class Timeline:
    """A clock that jumps from one action to the next, so that idle time costs nothing."""

    def __init__(self, start: datetime = START) -> None:
        self.start = start
        self.elapsed = 0.0
        self._agenda: list[tuple[float, int, Callable[[], object]]] = []
        self._order = count()
        self._tasks: dict[greenlet, Task] = {}
        self._now = (0.0, start)  # the last answer of `now`, and its `elapsed`

    def now(self) -> datetime:
        if self._now[0] != self.elapsed:
            self._now = (self.elapsed, self.start + timedelta(seconds=self.elapsed))
        return self._now[1]

    def after(self, seconds: float, action: Callable[[], object]) -> None:
        """Schedules an action. Those due at the same moment run in the order they were given."""
        heappush(self._agenda, (self.elapsed + max(seconds, 0), next(self._order), action))

    def spawn(self, body: Callable[[], None], *, within: Task | None = None) -> Task:
        """Returns a new task, which starts when the clock next runs and is killed with `within`."""

        def run() -> None:
            try:
                body()
            finally:
                del self._tasks[task.thread]
                if within is not None:
                    del within.workers[task.thread]
                if task.workers:
                    self.after(0, task.kill)

        task = Task(run)
        if within is not None:
            within.workers[task.thread] = task
            task.is_killed = within.is_killed
        self._tasks[task.thread] = task
        self.after(0, task.resume)
        return task

    def sleep(self, seconds: float) -> None:
        """Suspends the calling task. Called outside a task, it runs the clock for that long."""
        task = self._tasks.get(getcurrent())
        if task is None:
            self.run_until(lambda: False, within=seconds)
            return
        if not task.is_killed:
            self.after(seconds, task.resume)
            assert task.thread.parent is not None
            task.thread.parent.switch()
        if task.is_killed:
            raise Killed

    def suspend(self, seconds: float, register: Callable[[Callable[[], None]], None]) -> None:
        """Sleeps like `sleep`, but first gives `register` an action that ends the sleep early."""
        task = self._tasks.get(getcurrent())
        is_over = False

        def wake() -> None:
            nonlocal is_over
            was_over, is_over = is_over, True
            if task is not None and not was_over:
                task.resume()

        register(wake)
        if task is None:
            self.run_until(lambda: is_over, within=seconds)
            return
        if not task.is_killed:
            self.after(seconds, wake)
            assert task.thread.parent is not None
            task.thread.parent.switch()
        is_over = True
        if task.is_killed:
            raise Killed

    def run_until(self, condition: Callable[[], object], *, within: float) -> bool:
        """Runs actions until the condition holds after one. Returns whether it did so in time."""
        end = self.elapsed + within
        while not condition():
            if not self._agenda or self._agenda[0][0] > end:
                self.elapsed = end
                return False
            self.elapsed, _, action = heappop(self._agenda)
            action()
        return True
