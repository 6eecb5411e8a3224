"""Reserves slots for planned nodes, and only then asks Fleet to launch them."""

from collections.abc import Iterable
from dataclasses import replace

from dunnage.aws.errors import AwsError
from dunnage.aws.fleet import Refusal, refusal_before_sending
from dunnage.controllers.launch.refusals import PASSING
from dunnage.controllers.launch.requests import Batch, order_for, with_address
from dunnage.controllers.launch.send import KEPT_FOR, attempted, send
from dunnage.controllers.lifecycle.failures import count_class_failure
from dunnage.controllers.report import PassReport
from dunnage.controllers.state import PassState
from dunnage.kube.events import Note
from dunnage.ledger.ledger import Preconditions
from dunnage.ledger.orders import Order
from dunnage.model.claims import ARRIVING, Claim
from dunnage.model.situation import Situation


def authority(state: PassState, situation: Situation) -> Preconditions:
    """Returns what a reservation checks: the lease, the settings and the limits of its plan."""
    return Preconditions((state.runtime.lease.check(), state.switches.check()), situation.limit)


def launch(
    state: PassState, report: PassReport, situation: Situation, batches: Iterable[Batch]
) -> list[tuple[Claim, Refusal]]:
    """Launches each batch. Returns a claim and a cause for each that got less than it asked for."""
    refused: list[tuple[Claim, Refusal]] = []
    denied: set[tuple[str, str]] = set()  # class and instance type
    for planned in batches:
        batch = _within_breaker(state, planned)
        if batch is None:
            continue
        first = batch.claims[0]
        if (first.node_class, first.instance_type) in denied or any(
            _is_same_offering(first, claim) for claim, _ in refused
        ):
            continue  # The next round plans it afresh.
        order = _prepare_order(state, report, situation, batch)
        if isinstance(order, Refusal):
            refused.append((first, order))
            continue
        state.runtime.check_time()
        order = attempted(state, order)
        state.ledger.reserve(order, batch.claims, authority(state, situation))
        if refusals := send(state, report, order):
            refused.append((first, refusals[0]))
            if refusals[0].is_denial:
                denied.update((first.node_class, name) for name in order.variants)
                _tell_of_denial(report, batch, refusals[0])
        _tell_pods(state, report, batch)
    return refused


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
    order = _prepare_order(state, report, situation, batch)
    if isinstance(order, Refusal):
        return False
    order = replace(order, keep_until=state.now + KEPT_FOR)
    state.ledger.hold(order, successor, leaving, authority(state, situation))
    return True


def _prepare_order(
    state: PassState, report: PassReport, situation: Situation, batch: Batch
) -> Order | Refusal:
    try:
        return order_for(state, situation, batch)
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


def _is_same_offering(claim: Claim, other: Claim) -> bool:
    return all(
        getattr(claim, name) == getattr(other, name)
        for name in ("node_class", "subnet", "capacity_type", "instance_type")
    )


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
