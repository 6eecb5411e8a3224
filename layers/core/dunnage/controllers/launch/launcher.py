"""Reserve, then launch."""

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
from dunnage.ledger.ledger import Authority
from dunnage.ledger.orders import Order
from dunnage.model.claims import ARRIVING, Claim
from dunnage.model.situation import Situation


def authority(state: PassState, situation: Situation) -> Authority:
    return Authority((state.runtime.lease.check(), state.switches.check()), situation.limit)


def launch(
    state: PassState, report: PassReport, situation: Situation, batches: Iterable[Batch]
) -> list[tuple[Claim, Refusal]]:
    """Returns a claim and a cause for each batch that came to less than it asked for."""
    refused: list[tuple[Claim, Refusal]] = []
    for planned in batches:
        batch = _within_breaker(state, planned)
        if batch is None:
            continue
        sample = batch.claims[0]
        if any(_shares_fate(sample, claim) for claim, _ in refused):
            continue  # the next round plans it afresh
        order = _ordered(state, report, situation, batch)
        if isinstance(order, Refusal):
            refused.append((sample, order))
            continue
        state.runtime.check_time()
        order = attempted(state, order)
        state.ledger.reserve(order, batch.claims, authority(state, situation))
        if refusals := send(state, report, order):
            refused.append((sample, refusals[0]))
        _tell_pods(state, report, batch)
    return refused


def hold(
    state: PassState, report: PassReport, situation: Situation, batch: Batch, leaving: Claim
) -> bool:
    """Starts a drain together with the claim that inherits its slot; False if that cannot be."""
    (heir,) = batch.claims
    addresses = situation.supply.classes[heir.node_class].addresses
    if addresses is not None:
        others = {c.address for c in state.ledger.claims.values() if c.id != leaving.id}
        free = [address for address in addresses if address not in others]
        if not free:
            return False
        heir = with_address(heir, leaving.address if leaving.address in free else free[0])
    order = _ordered(state, report, situation, batch)
    if isinstance(order, Refusal):
        return False
    order = replace(order, keep_until=state.now + KEPT_FOR)
    state.ledger.hold(order, heir, leaving, authority(state, situation))
    return True


def _ordered(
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
    """A class that has tripped its breaker proves itself with one node."""
    sample = batch.claims[0]
    breaker = state.history.breaker(sample.node_class, sample.class_digest)
    if not breaker.is_tripped:
        return batch
    if state.now < breaker.open_until or is_on_trial(state, sample.node_class, sample.class_digest):
        return None
    return Batch(batch.id, batch.launches[:1], batch.claims[:1])


def is_on_trial(state: PassState, node_class: str, digest: str) -> bool:
    breaker = state.history.breaker(node_class, digest)
    return breaker.is_tripped and any(
        claim.node_class == node_class and claim.created_at >= breaker.open_until
        for claim in state.ledger.having(*ARRIVING)
    )


def _shares_fate(one: Claim, other: Claim) -> bool:
    return all(
        getattr(one, name) == getattr(other, name)
        for name in ("node_class", "subnet", "capacity_type", "instance_type")
    )


def _tell_pods(state: PassState, report: PassReport, batch: Batch) -> None:
    """One event a launch, on the first of its pods."""
    for planned, reserved in zip(batch.launches, batch.claims, strict=True):
        claim = state.ledger.claims.get(reserved.id)
        if claim and claim.instance_id and planned.pods:
            message = (
                f"Launched {claim.instance_id} ({claim.instance_type}, {claim.disk_gib}Gi)"
                f" in pool {claim.pool}: {claim.why}"
            )
            report.events.append(Note(planned.pods[0], "Launched", message))
