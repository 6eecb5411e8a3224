"""Watches the cluster for a minute, and wakes the reconciler for waiting pods and joined nodes."""

from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from http import HTTPStatus

from dunnage.aws.errors import AwsError
from dunnage.controllers.telemetry import Telemetry
from dunnage.kube.arrivals import JOINED_NODES, UNSCHEDULABLE_PODS, Arrivals, WatchTarget
from dunnage.kube.throttling import retrying
from dunnage.kube.transport import KubeError, Transport
from dunnage.model.clock import Clock

LIFETIME = timedelta(seconds=60)
# Pods are gathered into a batch, which ends once none has come for QUIET, or after LONGEST_BATCH.
QUIET = timedelta(seconds=1)
LONGEST_BATCH = timedelta(seconds=2)
POLL_SECONDS = 0.25
# A new watcher reports whatever began to wait this recently. That covers the gap since the last
# watcher, even one that died at once. What has waited longer has met a scheduled pass.
LOOK_BACK = timedelta(seconds=60)

_BETWEEN_WAKE_UPS = timedelta(seconds=1)  # bounds what a wave of joining nodes costs
_LONGEST_PAUSE = timedelta(seconds=8)
_DENIED = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)


class _StopWatching(Exception):  # noqa: N818
    """The watcher's time is up, or it is not allowed to watch."""


@dataclass
class _Watch:
    """One watch, and when to poll it again after it has broken."""

    arrivals: Arrivals
    retry_at: datetime
    pause: timedelta = timedelta(0)  # a watch that breaks once is resumed at once


class Watcher:
    """Wakes the reconciler at once for a node that it must open, and in batches for pods.

    `wake` takes the reason, and may raise AwsError.
    """

    def __init__(
        self, transport: Transport, clock: Clock, wake: Callable[[str], None], telemetry: Telemetry
    ) -> None:
        # A throttled watch is paused by `_poll`, so that the other goes on meanwhile.
        self._transport = retrying(transport, can_wait=lambda seconds: False)
        self._clock = clock
        self._wake = wake
        self._telemetry = telemetry
        self._batch: Counter[str] = Counter()  # arrivals, by the name of their target
        self._quiet_at = self._batch_ends_at = self._may_wake_at = clock.now()
        self._can_wake = True
        self.watched_seconds = 0.0  # with both watches open and wake-ups getting through

    def run(self, until: datetime) -> None:
        """Watches until the given time, and then sends the batch that is left."""

        def check_time() -> None:
            if self._clock.now() >= until:
                raise _StopWatching

        start = self._clock.now()
        with ExitStack() as stack, suppress(_StopWatching):
            watches = []
            for target in (UNSCHEDULABLE_PODS, JOINED_NODES):
                arrivals = Arrivals(self._transport, target, start - LOOK_BACK, check_time)
                watches.append(_Watch(stack.enter_context(closing(arrivals)), retry_at=start))
            while True:
                for watch in watches:
                    self._poll(watch)
                due_at = max(min(self._quiet_at, self._batch_ends_at), self._may_wake_at)
                if self._clock.now() >= due_at:
                    self._send_batch()
                check_time()
                if not any(watch.arrivals.is_listing for watch in watches):
                    polled_at = self._clock.now()
                    self._clock.sleep(POLL_SECONDS)
                    if self._can_wake and all(watch.retry_at <= polled_at for watch in watches):
                        self.watched_seconds += POLL_SECONDS
        self._send_batch()

    def _poll(self, watch: _Watch) -> None:
        if self._clock.now() < watch.retry_at:
            return
        target = watch.arrivals.interest
        try:
            for _ in watch.arrivals.poll():
                self._add_arrival(target)
        except KubeError as error:
            if error.status in _DENIED:
                # Waiting out the minute would be paid for, and would not help.
                self._telemetry.warn(
                    "Not allowed to watch: is rbac.yaml applied?", error=str(error)
                )
                raise _StopWatching from error
            self._telemetry.warn("The watch broke", watching=target.name, error=str(error))
            asked_for = timedelta(seconds=error.retry_after or 0)
            watch.retry_at = self._clock.now() + max(watch.pause, asked_for)
            watch.pause = min(2 * watch.pause or timedelta(seconds=1), _LONGEST_PAUSE)

    def _add_arrival(self, target: WatchTarget) -> None:
        now = self._clock.now()
        if target is JOINED_NODES:  # no pod can use it until it has been opened
            self._batch_ends_at = now
        elif not self._batch:
            self._batch_ends_at = now + LONGEST_BATCH
        self._quiet_at = now + QUIET
        self._batch[target.name] += 1

    def _send_batch(self) -> None:
        """Wakes the reconciler if anything has arrived. If that fails, the batch is kept."""
        if not self._batch:
            return
        why = ", ".join(f"{target_name}: {count}" for target_name, count in self._batch.items())
        try:
            self._wake(why)
        except AwsError as error:
            self._telemetry.warn("Could not wake the reconciler", error=str(error))
            self._can_wake = False
        else:
            self._telemetry.log("Woke the reconciler", why=why)
            self._batch.clear()
            self._can_wake = True
        self._may_wake_at = self._clock.now() + _BETWEEN_WAKE_UPS
