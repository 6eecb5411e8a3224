"""Lives for a minute, and wakes the reconciler when pods need nodes or nodes have joined."""

from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from http import HTTPStatus

from dunnage.aws.errors import AwsError
from dunnage.controllers.telemetry import Telemetry
from dunnage.kube.arrivals import JOINED_NODES, UNSCHEDULABLE_PODS, Arrivals
from dunnage.kube.transport import KubeError, Transport
from dunnage.model.clock import Clock

LIFETIME = timedelta(seconds=60)
QUIET = timedelta(seconds=1)
LONGEST_BATCH = timedelta(seconds=10)
POLL_SECONDS = 0.25
# Covers the gap since the last watcher, even one that died at once. What has waited longer has
# met one of the reconciler's own ticks.
LOOK_BACK = timedelta(seconds=60)

_LONGEST_PAUSE = timedelta(seconds=8)
_DENIED = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)


class _StopWatching(Exception):  # noqa: N818
    pass


@dataclass
class _Source:
    arrivals: Arrivals
    retry_at: datetime
    pause: timedelta = timedelta(0)  # a watch that breaks once is resumed at once


class Watcher:
    """`wake` takes the reason, and may raise AwsError."""

    def __init__(
        self, transport: Transport, clock: Clock, wake: Callable[[str], None], telemetry: Telemetry
    ) -> None:
        self._transport = transport
        self._clock = clock
        self._wake = wake
        self._telemetry = telemetry
        self._batch: Counter[str] = Counter()
        self._quiet_at = self._full_at = clock.now()

    def run(self, until: datetime) -> None:
        def check_time() -> None:
            if self._clock.now() >= until:
                raise _StopWatching

        start = self._clock.now()
        with ExitStack() as stack, suppress(_StopWatching):
            sources = []
            for interest in (UNSCHEDULABLE_PODS, JOINED_NODES):
                arrivals = Arrivals(self._transport, interest, start - LOOK_BACK, check_time)
                sources.append(_Source(stack.enter_context(closing(arrivals)), retry_at=start))
            while True:
                for source in sources:
                    self._poll(source)
                if self._clock.now() >= min(self._quiet_at, self._full_at):
                    self._send_batch()
                check_time()
                self._clock.sleep(POLL_SECONDS)
        self._send_batch()

    def _poll(self, source: _Source) -> None:
        if self._clock.now() < source.retry_at:
            return
        interest = source.arrivals.interest.name
        try:
            for _ in source.arrivals.poll():
                self._add(interest)
        except KubeError as error:
            if error.status in _DENIED:
                # Waiting out the minute would be paid for, and would not help.
                self._telemetry.warn(
                    "Not allowed to watch: is rbac.yaml applied?", error=str(error)
                )
                raise _StopWatching from error
            self._telemetry.warn("The watch broke", watching=interest, error=str(error))
            source.retry_at = self._clock.now() + source.pause
            source.pause = min(2 * source.pause or timedelta(seconds=1), _LONGEST_PAUSE)

    def _add(self, interest: str) -> None:
        now = self._clock.now()
        if not self._batch:
            self._full_at = now + LONGEST_BATCH
        self._quiet_at = now + QUIET
        self._batch[interest] += 1

    def _send_batch(self) -> None:
        if not self._batch:
            return
        why = ", ".join(f"{interest}: {count}" for interest, count in self._batch.items())
        try:
            self._wake(why)
        except AwsError as error:
            self._telemetry.warn("Could not wake the reconciler", error=str(error))
            self._quiet_at = self._full_at = self._clock.now() + QUIET
        else:
            self._telemetry.log("Woke the reconciler", why=why)
            self._batch.clear()
