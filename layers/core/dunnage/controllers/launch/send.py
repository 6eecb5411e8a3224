"""Sends an order to Fleet, and stores what is certain of the outcome."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from dunnage.aws import fleet
from dunnage.aws.fleet import Doubt, FleetResult, Launched, Refusal, Trouble
from dunnage.controllers.launch.refusals import learn
from dunnage.controllers.report import PassReport
from dunnage.controllers.runtime import Runtime
from dunnage.controllers.state import PassState
from dunnage.ledger.orders import Order
from dunnage.model.claims import Claim, State
from dunnage.model.pods import EPOCH

# AWS does not say how long it remembers a client token. No send may begin later than this.
TOKEN_LIFE = timedelta(minutes=10)
MOST_ATTEMPTS = 3
# An attempt is sent within this time of being recorded, or not at all.
SEND_WITHIN = timedelta(minutes=5)
_TO_CONNECT = timedelta(seconds=15)  # from a worker's last look at the clock to its first byte
_NOT_SENT = Refusal(Trouble.THROTTLED, "NotSent", "the time for sending the request had passed")
# How long the slot of a node that was replaced at a cap is kept for its replacement.
KEPT_FOR = timedelta(minutes=30)
_BETWEEN_TRIES = timedelta(seconds=30)
_MAX_ERROR = 500


def replayed(order: Order) -> dict[str, Any]:
    """Returns an order's request with its stored token, so that EC2 acts on one attempt at most."""
    return {**order.request, "ClientToken": order.token}


def attempted(state: PassState, order: Order) -> Order:
    """Returns the order as it must be stored before it is sent once more."""
    return replace(
        order,
        attempt=order.attempt + 1,
        first_sent_at=order.first_sent_at or state.now,
        senders_until=max(order.senders_until or EPOCH, _send_by(state)),
    )


def may_send(state: PassState, order: Order) -> bool:
    """Whether an order is due to be sent, or replayed while EC2 still knows its token."""
    if order.first_sent_at is None:
        return not order.attempt and state.now >= (order.retry_at or EPOCH)
    in_time = _send_by(state) <= order.first_sent_at + TOKEN_LIFE
    return in_time and not order.answered and order.attempt < MOST_ATTEMPTS


def record_attempt(state: PassState, order: Order) -> Order | None:
    """Stores one more attempt at an order and returns it, or None if it may not be sent."""
    if not may_send(state, order):
        return None
    return _record(state, order)


def fleet_call(runtime: Runtime, order: Order) -> Callable[[], FleetResult]:
    """Returns the call that sends a recorded attempt, which a worker may make.

    It sends nothing once `senders_until` is near, since slots are freed on the strength of that.
    """
    ec2, request = runtime.client("ec2", retries=False), replayed(order)

    def call() -> FleetResult:
        latest = min(order.senders_until or EPOCH, runtime.deadline)
        if runtime.clock.now() + _TO_CONNECT >= latest:
            return FleetResult(refusals=(_NOT_SENT,))
        return fleet.send(ec2, request)

    return call


def settle(
    state: PassState,
    report: PassReport,
    order: Order,
    reply: Future[FleetResult],
    others_until: datetime = EPOCH,
    *,
    is_news: bool = True,
) -> tuple[Refusal, ...]:
    """Stores the outcome of an attempt. Returns the refusals, if they freed any claim.

    Without `is_news` nothing is learned from refusals, so that one cause is counted once.
    """
    claim = state.ledger.unbound(order)[0]
    try:
        result = reply.result()
    except Doubt as doubt:
        report.telemetry.warn("No answer from Fleet", launch=order.id, error=str(doubt))
        until, error = max(others_until, state.now), str(doubt)[:_MAX_ERROR]
        state.ledger.revise(order, replace(order, senders_until=until, last_error=error))
        report.again_in(2**order.attempt)
        return ()
    bind(state, report, order, result.instances)
    unfilled = state.ledger.unbound(order)
    if not unfilled:
        state.ledger.close(order)
    elif order.attempt == 1:
        give_up(state, report, order)
    else:
        # A refusal now says nothing of an earlier attempt, which may yet arrive.
        answered = any(refusal.kind is not Trouble.THROTTLED for refusal in result.refusals)
        done = replace(order, answered=answered, senders_until=max(others_until, state.now))
        state.ledger.revise(order, done)
    if is_news:
        learn(state, report, claim, replayed(order), result)
    return result.refusals if unfilled and order.attempt == 1 else ()


def bind(state: PassState, report: PassReport, order: Order, instances: Iterable[Launched]) -> None:
    """Gives the order's open claims those of these instances that have no claim yet."""
    known = state.ledger.instance_ids
    new = [instance for instance in instances if instance.id not in known]
    pairs = zip(state.ledger.unbound(order), new, strict=False)
    claims = [_launched(claim, order, instance, state.now) for claim, instance in pairs]
    state.ledger.bind(claims)
    report.telemetry.count("Launched", len(claims))
    for claim in claims:
        what = f"{claim.instance_type}, {claim.capacity_type}, in {claim.zone}"
        report.claim_event(claim, state.node_of(claim), "Launched", f"{what}: {claim.why}")


def give_up(state: PassState, report: PassReport, order: Order) -> None:
    """Closes an order that is proven to launch no more. One for a kept slot is tried again."""
    if order.keep_until is None or state.now >= order.keep_until:
        state.ledger.close(order)
        return
    token = f"dunnage-{state.runtime.new_id()}"
    pause = _BETWEEN_TRIES if order.refusals else timedelta(0)
    fresh = Order(
        id=order.id,
        token=token,
        request={**(order.other_request or order.request), "ClientToken": token},
        other_request=order.other_request and order.request,
        variants=order.variants,
        templates=order.templates,
        refusals=order.refusals + 1,
        retry_at=state.now + pause,
        keep_until=order.keep_until,
    )
    state.ledger.revise(order, fresh)
    if not pause:
        report.again_in(0)


def _send_by(state: PassState) -> datetime:
    return min(state.runtime.deadline, state.now + SEND_WITHIN)


def _record(state: PassState, order: Order) -> Order:
    recorded = attempted(state, order)
    if order.keep_until and not order.attempt and not order.refusals:
        recorded = replace(recorded, keep_until=state.now + KEPT_FOR)
    return state.ledger.revise(order, recorded)


def _launched(claim: Claim, order: Order, instance: Launched, now: datetime) -> Claim:
    claim = replace(
        claim,
        state=State.LAUNCHED,
        instance_id=instance.id,
        instance_type=instance.instance_type,
        launched_at=now,
        was_refused=order.refusals > 0,
    )
    if (variant := order.variants.get(instance.instance_type)) is None:
        return claim
    return replace(
        claim.charged(variant.charges),
        hourly_cost=variant.hourly_cost,
        disk_gib=variant.disk_gib,
        image=variant.image,
        allocatable=variant.allocatable,
    )
