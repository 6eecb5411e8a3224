"""Counts the CPU time that the functions spend between their calls as time on the timeline."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any
from weakref import WeakKeyDictionary

from greenlet import getcurrent, greenlet, settrace

from dunnage.handlers.dependencies import Dependencies
from dunnage.kube.transport import Json, Stream
from dunnage_sandbox.delays import resource_in, returned_by
from dunnage_sandbox.gates import Call, Invocation
from dunnage_sandbox.lambdas import Lambdas
from dunnage_sandbox.timeline import Timeline


@dataclass(frozen=True)
class CpuCosts:
    """The CPU seconds that real clients spend and the sandbox's, which decode nothing, do not."""

    per_call: Mapping[str, float] = field(default_factory=dict)  # by operation, or else service
    per_item: Mapping[str, float] = field(default_factory=dict)  # by what `returned_by` names
    vcpus: Mapping[str, float] = field(default_factory=dict)  # by function; 1 if it is not named
    read_cpu: Callable[[], float] = time.thread_time


@dataclass
class _Account:
    """The CPU time of one task that has yet to be charged to its invocation."""

    invocation: Invocation | None = None  # unknown until the task's first call
    seconds: float = 0
    is_in_sandbox: bool = False


class CpuMeter:
    """A gate that holds a call until its invocation's CPU has done the work that came before it.

    The tasks of one invocation share one CPU. A run that is metered cannot be repeated exactly, and
    only the newest meter of a thread counts.
    """

    def __init__(self, costs: CpuCosts, clock: Timeline) -> None:
        self.spent: dict[Invocation, float] = defaultdict(float)  # seconds of this machine's CPU
        self._costs = costs
        self._clock = clock
        self._accounts: WeakKeyDictionary[greenlet, _Account] = WeakKeyDictionary()
        self._busy_until: dict[Invocation, float] = defaultdict(float)
        self._read_at = costs.read_cpu()
        settrace(lambda _event, tasks: self._settle(tasks[0]))

    def stop(self) -> None:
        """Stops following the switches between tasks."""
        settrace(None)

    def start(self, invocation: Invocation) -> "MeteredClock":
        """Starts counting for the calling task, and returns the clock that its handler sees."""
        self._read_at = self._costs.read_cpu()
        self._accounts[getcurrent()] = _Account(invocation)
        return MeteredClock(self, self._clock, invocation)

    def __call__(self, call: Call, send: Callable[[], Any]) -> Any:
        invocation, per_call = call.invocation, self._costs.per_call
        self.charge(invocation, per_call.get(call.operation, per_call.get(call.service, 0)))
        self._clock.sleep(self.backlog(invocation))
        with self.in_sandbox():
            reply = send()
        if call.operation == "WATCH":
            return _MeteredStream(reply, self, invocation, resource_in(call))
        self.charge_items(invocation, *returned_by(call, reply))
        return reply

    def backlog(self, invocation: Invocation) -> float:
        """Returns the seconds by which an invocation's CPU is ahead of the timeline."""
        self._settle(getcurrent(), invocation)
        return max(self._busy_until[invocation] - self._clock.elapsed, 0)

    def charge(self, invocation: Invocation, seconds: float) -> None:
        """Gives an invocation's CPU that much more work."""
        self.spent[invocation] += seconds
        seconds /= self._costs.vcpus.get(invocation.function, 1)
        starts_at = max(self._busy_until[invocation], self._clock.elapsed)
        self._busy_until[invocation] = starts_at + seconds

    def charge_items(self, invocation: Invocation, listed: str, count: int) -> None:
        """Charges an invocation for decoding the items of a list, or the events of a watch."""
        per_item = self._costs.per_item
        self.charge(invocation, count * per_item.get(listed, per_item.get("", 0)))

    @contextmanager
    def in_sandbox(self) -> Iterator[None]:
        """Returns a context in which the calling task's CPU time is the sandbox's own."""
        account = self._settle(getcurrent())
        account.is_in_sandbox = True
        try:
            yield
        finally:
            self._settle(getcurrent())
            account.is_in_sandbox = False

    def _settle(self, task: greenlet, invocation: Invocation | None = None) -> _Account:
        """Puts the CPU time since the last reading down to a task."""
        read_before, self._read_at = self._read_at, self._costs.read_cpu()
        account = self._accounts.setdefault(task, _Account())
        account.invocation = account.invocation or invocation
        if not account.is_in_sandbox:
            account.seconds += self._read_at - read_before
        if account.invocation:
            self.charge(account.invocation, account.seconds)
            account.seconds = 0
        return account


@dataclass(frozen=True)
class MeteredClock:
    """An invocation's clock, which its CPU time advances even while it makes no call."""

    meter: CpuMeter
    timeline: Timeline
    invocation: Invocation

    def now(self) -> datetime:
        return self.timeline.now() + timedelta(seconds=self.meter.backlog(self.invocation))

    def sleep(self, seconds: float) -> None:
        self.timeline.sleep(self.meter.backlog(self.invocation) + seconds)


@dataclass(frozen=True)
class _MeteredStream:
    stream: Stream
    meter: CpuMeter
    invocation: Invocation
    resource: str

    def take(self) -> list[Json]:
        with self.meter.in_sandbox():
            events = self.stream.take()
        self.meter.charge_items(self.invocation, self.resource, len(events))
        return events

    def close(self) -> None:
        self.stream.close()


class MeteredLambdas(Lambdas):
    """The stack's functions, each with a clock that its CPU time advances."""

    meter: CpuMeter

    def _dependencies(self, invocation: Invocation) -> Dependencies:
        return replace(super()._dependencies(invocation), clock=self.meter.start(invocation))
