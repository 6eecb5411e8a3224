"""Reserves slots for planned nodes, and only then asks Fleet to launch them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta
from functools import partial
from itertools import groupby

from dunnage.aws.errors import AwsError
from dunnage.aws.fleet import Refusal, Trouble, refusal_before_sending
from dunnage.controllers.launch.orders import OrderBuilder
from dunnage.controllers.launch.refusals import PASSING
from dunnage.controllers.launch.requests import Batch, with_address
from dunnage.controllers.launch.send import KEPT_FOR, attempted, settle
from dunnage.controllers.launch.sender import Reply, Sender
from dunnage.controllers.launch.window import LaunchWindow
from dunnage.controllers.lifecycle.failures import count_class_failure
from dunnage.controllers.report import PassReport
from dunnage.controllers.state import PassState
from dunnage.kube.events import Note
from dunnage.ledger.ledger import Preconditions
from dunnage.ledger.orders import Order
from dunnage.model.claims import ARRIVING, Claim
from dunnage.model.situation import Situation

# Until an offering has given an instance, no more requests than this are under way for it.
_MOST_UNPROVEN = 3
_PROVEN_FOR = timedelta(minutes=1)
_LONGEST_WAIT_SECONDS = 0.5

_Offering = tuple[str, str, str, str]  # class, subnet, capacity type and instance type


def authority(state: PassState, situation: Situation) -> Preconditions:
    """Returns what a reservation checks: the lease, the settings and the limits of its plan."""
    return Preconditions((state.runtime.lease.check(), state.switches.check()), situation.limit)


def launch(
    state: PassState,
    report: PassReport,
    situation: Situation,
    batches: Iterable[Batch],
    window: LaunchWindow | None = None,
) -> list[tuple[Claim, Refusal]]:
    """Launches batches side by side, until `window` closes. They come highest priority first.

    Returns a claim and a cause for each batch that got less than it asked for.
    """
    with Sender(state) as sender:
        launcher = _Launcher(state, report, situation, sender)
        for _, of_one_priority in groupby(batches, lambda batch: batch.priority):
            if not launcher.launch_all(list(of_one_priority), window):
                break
    return launcher.refused


class _Launcher:
    """Reserves and sends the batches of one plan, leaving out those like any that was refused."""

    def __init__(
        self, state: PassState, report: PassReport, situation: Situation, sender: Sender
    ) -> None:
        self._state, self._report, self._situation, self._sender = state, report, situation, sender
        self._builder = OrderBuilder(state, situation)
        self.refused: list[tuple[Claim, Refusal]] = []
        self._refused_offerings: set[_Offering] = set()
        self._denied: set[tuple[str, str]] = set()  # class and instance type
        self._under_way = Counter[_Offering]()
        self._has_begun = False
        self._is_throttled = False
        self._proven = {
            _offering(claim)
            for claim in state.ledger.claims.values()
            if claim.launched_at and state.now - claim.launched_at < _PROVEN_FOR
        }

    def launch_all(self, waiting: list[Batch], window: LaunchWindow | None) -> bool:
        """Sends batches of one priority. Returns False if the window or EC2 has ended the round."""
        while waiting:
            if self._is_throttled:
                return False  # or less important launches would use up what EC2 still allows
            position = next((n for n, batch in enumerate(waiting) if self._is_due(batch)), None)
            batch = None if position is None else self._allowed(waiting[position])
            if position is not None and batch is None:
                del waiting[position]  # The next round plans it afresh.
                continue
            seconds = self._sender.delay_for(len(batch.claims)) if batch else _LONGEST_WAIT_SECONDS
            # However long its plan took, a round sends something.
            if window and (self._has_begun or seconds) and not window.is_open():
                return False
            if position is None or batch is None or seconds:
                self._sender.wait(min(seconds, _LONGEST_WAIT_SECONDS))
                self._state.runtime.check_time()
            else:
                del waiting[position]
                self._launch(batch)
        return True

    def _is_due(self, batch: Batch) -> bool:
        """Whether a batch need not wait to see what becomes of others like it."""
        offering = _offering(batch.claims[0])
        return offering in self._proven or self._under_way[offering] < _MOST_UNPROVEN

    def _allowed(self, batch: Batch) -> Batch | None:
        return None if self._is_like_refused(batch) else _within_breaker(self._state, batch)

    def _is_like_refused(self, batch: Batch) -> bool:
        first = batch.claims[0]
        is_denied = (first.node_class, first.instance_type) in self._denied
        return is_denied or _offering(first) in self._refused_offerings

    def _launch(self, batch: Batch) -> None:
        state, self._has_begun = self._state, True
        order = _prepare_order(state, self._report, self._builder, batch)
        if isinstance(order, Refusal):
            self._note_refusal(batch, order)
            return
        state.runtime.check_time()
        order = attempted(state, order)
        state.ledger.reserve(order, batch.claims, authority(state, self._situation))
        self._under_way[_offering(batch.claims[0])] += 1
        self._sender.send(order, partial(self._on_reply, batch, order))

    def _on_reply(self, batch: Batch, order: Order, reply: Reply) -> None:
        first = batch.claims[0]
        self._under_way[_offering(first)] -= 1
        # One that would not have been sent, had an earlier reply come first, adds no evidence.
        breaker = self._state.learned.breaker(first.node_class, first.class_digest)
        is_news = not self._is_like_refused(batch) and self._state.now >= breaker.open_until
        if refusals := settle(self._state, self._report, order, reply, is_news=is_news):
            self._note_refusal(batch, refusals[0])
            self._is_throttled |= refusals[0].kind is Trouble.THROTTLED
            if refusals[0].is_denial:
                self._denied.update((first.node_class, name) for name in order.variants)
                _tell_of_denial(self._report, batch, refusals[0])
        elif not reply.exception():
            self._proven.add(_offering(first))
        _tell_pods(self._state, self._report, batch)

    def _note_refusal(self, batch: Batch, refusal: Refusal) -> None:
        self.refused.append((batch.claims[0], refusal))
        self._refused_offerings.add(_offering(batch.claims[0]))


def hold(
    state: PassState, report: PassReport, situation: Situation, batch: Batch, leaving: Claim
) -> bool:
    """Starts a drain together with the claim that inherits its slot. Returns whether it could."""
    (successor,) = batch.claims
    addresses = situation.supply.classes[successor.node_class].addresses
    if addresses is not None:
        others = {claim.address for claim in state.ledger.claims.values() if claim.id != leaving.id}
        others |= state.ledger.set_aside_addresses
        free = [address for address in addresses if address not in others]
        if not free:
            return False
        successor = with_address(successor, leaving.address if leaving.address in free else free[0])
    order = _prepare_order(state, report, OrderBuilder(state, situation), batch)
    if isinstance(order, Refusal):
        return False
    order = replace(order, keep_until=state.now + KEPT_FOR)
    state.ledger.hold(order, successor, leaving, authority(state, situation))
    return True


def _prepare_order(
    state: PassState, report: PassReport, builder: OrderBuilder, batch: Batch
) -> Order | Refusal:
    try:
        return builder.order_for(batch)
    except AwsError as error:
        refusal = refusal_before_sending(error)
        report.telemetry.warn("Cannot make a launch template", error=str(error))
        if refusal.kind not in PASSING:
            count_class_failure(state, batch.claims[0], f"cannot make a launch template: {error}")
        return refusal


def _within_breaker(state: PassState, batch: Batch) -> Batch | None:
    """Returns what the class's breaker lets through: all, one trial node, or nothing."""
    first = batch.claims[0]
    breaker = state.learned.breaker(first.node_class, first.class_digest)
    if not breaker.is_tripped:
        return batch
    if state.now < breaker.open_until or is_on_trial(state, first.node_class, first.class_digest):
        return None
    return Batch(batch.id, batch.launches[:1], batch.claims[:1])


def is_on_trial(state: PassState, node_class: str, digest: str) -> bool:
    """Whether a class that has tripped its breaker has a trial node on its way."""
    breaker = state.learned.breaker(node_class, digest)
    return breaker.is_tripped and any(
        claim.node_class == node_class and claim.created_at >= breaker.open_until
        for claim in state.ledger.having(*ARRIVING)
    )


def _offering(claim: Claim) -> _Offering:
    return claim.node_class, claim.subnet, claim.capacity_type, claim.instance_type


def _tell_of_denial(report: PassReport, batch: Batch, refusal: Refusal) -> None:
    """Adds an event on a batch's first pod, which gets no other while more types remain to try."""
    if pods := batch.launches[0].pods:
        message = f"A policy has denied a launch for it ({refusal.code}); others are being tried"
        report.events.append(Note(pods[0], "LaunchFailed", message, warning=True))


def _tell_pods(state: PassState, report: PassReport, batch: Batch) -> None:
    """Adds one event for each launch, on the first of its pods."""
    for planned, reserved in zip(batch.launches, batch.claims, strict=True):
        claim = state.ledger.claims.get(reserved.id)
        if claim and claim.instance_id and planned.pods:
            message = (
                f"Launched {claim.instance_id} ({claim.instance_type}, {claim.disk_gib}Gi)"
                f" in pool {claim.pool}: {claim.why}"
            )
            report.events.append(Note(planned.pods[0], "Launched", message))
