"""Keeps several Fleet requests under way, within EC2's rate limits, and stores each reply."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

from dunnage.aws.fleet import FleetResult, Trouble, requested_count
from dunnage.controllers.launch.send import fleet_call, record_attempt, settle
from dunnage.controllers.report import PassReport
from dunnage.controllers.state import PassState
from dunnage.ledger.orders import Order
from dunnage.model.pods import EPOCH
from dunnage.model.workers import CallPool

_MOST_UNDER_WAY = 48
# Replays are a pass's first work, so they must leave it time for the rest.
_FOR_REPLAYS = timedelta(seconds=5)

Reply = Future[FleetResult]


@dataclass(frozen=True, slots=True)
class _Sent:
    order: Order
    on_reply: Callable[[Reply], object]


class Sender:
    """The Fleet requests under way. Only the calls run on workers; replies are stored in order.

    Leaving the `with` block waits for every reply and stores it, even after an error, which is then
    raised. A reply that cannot be stored is found again by its instances' tags.
    """

    def __init__(self, state: PassState) -> None:
        self._runtime = state.runtime
        self._pool = CallPool[_Sent, FleetResult](state.runtime.workers, _MOST_UNDER_WAY)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        with self._pool:
            if error is None:
                self._finish()
            elif isinstance(error, Exception):
                with suppress(Exception):  # the first error is the one that is raised
                    self._finish()

    def delay_for(self, instances: int) -> float:
        """Returns the seconds to wait before asking again, or 0 if such a request may go now."""
        limits, now = self._runtime.rate_limits, self._runtime.clock.now()
        if self._pool.is_full:
            return 1
        return max(limits.fleets.wait_for(1, now), limits.instances.wait_for(instances, now))

    def send(self, order: Order, on_reply: Callable[[Reply], object]) -> None:
        """Starts an attempt that has been recorded. `on_reply` is called on the caller's thread."""
        limits, now = self._runtime.rate_limits, self._runtime.clock.now()
        limits.fleets.take(1, now)
        limits.instances.take(requested_count(order.request), now)
        self._pool.submit(_Sent(order, on_reply), fleet_call(self._runtime, order))
        self.wait(0)

    def wait(self, seconds: float) -> None:
        """Stores the replies that have come, after waiting up to this long for one."""
        if not self._pool:
            self._runtime.clock.sleep(seconds)
        errors = []
        for sent, reply in self._pool.finished(seconds):
            try:
                self._adjust_limits(sent.order, reply)
                sent.on_reply(reply)
            except Exception as error:
                errors.append(error)
        if errors:
            raise errors[0]

    def _finish(self) -> None:
        # The lease is not renewed here, so a request that hangs does not shut out every other pass.
        errors = []
        while self._pool:
            try:
                self.wait(60)
            except Exception as error:
                errors.append(error)
        if errors:
            raise errors[0]

    def _adjust_limits(self, order: Order, reply: Reply) -> None:
        if reply.exception():
            return
        limits, result = self._runtime.rate_limits, reply.result()
        limits.instances.give_back(requested_count(order.request) - len(result.instances))
        if any(refusal.kind is Trouble.THROTTLED for refusal in result.refusals):
            limits.fleets.empty(self._runtime.clock.now())


def send_all_again(state: PassState, report: PassReport, orders: Iterable[Order]) -> None:
    """Records another attempt at each stored order, and sends them side by side.

    Those that the rate limits hold back for more than a few seconds are left to the next pass.
    """

    def storing(order: Order, others_until: datetime) -> Callable[[Reply], object]:
        return lambda reply: settle(state, report, order, reply, others_until)

    stop_at = state.now + _FOR_REPLAYS
    with Sender(state) as sender:
        for order in orders:
            while seconds := sender.delay_for(requested_count(order.request)):
                if state.now >= stop_at:
                    report.again_in(0)
                    return
                sender.wait(min(seconds, 1))
            state.runtime.check_time()
            if recorded := record_attempt(state, order):
                sender.send(recorded, storing(recorded, order.senders_until or EPOCH))
