"""Gives up on claims that do not become ready, counting only time in which they could have."""

from dataclasses import replace
from datetime import datetime, timedelta

from dunnage.controllers.lifecycle.adoption import is_adopted
from dunnage.controllers.lifecycle.departure import start_departure
from dunnage.controllers.lifecycle.failures import (
    back_off,
    blame,
    record_failed_start,
    without_demand,
)
from dunnage.controllers.lifecycle.instance_sync import proven_unfilled
from dunnage.controllers.lifecycle.registration import lacks_address, what_it_lacks
from dunnage.controllers.report import PassReport
from dunnage.controllers.state import PassState
from dunnage.model.backoff import Cause, Diagnosis
from dunnage.model.blame import Trait
from dunnage.model.claims import Claim, Reason, State
from dunnage.model.nodes import Node
from dunnage.model.resources import NOTHING
from dunnage.model.taints import UNREGISTERED

JOIN_WITHIN = timedelta(minutes=15)
# Drivers for accelerators can take a while. Any longer, and a cause that is mended just after a
# launch would keep its pods waiting for over half an hour.
READY_WITHIN = timedelta(minutes=24)
_READY_AFTER_REGISTRATION = timedelta(minutes=10)


def give_up_on_overdue_claims(state: PassState, report: PassReport) -> None:
    """Starts the removal of each claim that has not joined, or become ready, in time."""
    _stop_awaiting_unconfirmed(state, report)
    for claim in state.ledger.having(State.LAUNCHED, State.REGISTERED):
        node = state.node_of(claim)
        if claim.state is State.LAUNCHED and node and not lacks_address(state, claim, node):
            continue  # It has joined, and waits only for our own write to its Node.
        # A Node that is still NotReady waits for no driver. Its zone may have died.
        is_starting = claim.state is State.REGISTERED and node is not None and node.ready
        allowed = READY_WITHIN if is_starting else JOIN_WITHIN
        start = max(claim.created_at, claim.launched_at or claim.created_at, state.usable_since)
        due = max(start + allowed, (claim.registered_at or start) + _READY_AFTER_REGISTRATION)
        if state.now >= max(due, claim.spared_until or due):
            state.runtime.check_time()
            diagnosis = _diagnose(state, claim, node, allowed // timedelta(minutes=1))
            if not is_adopted(claim):
                claim = record_failed_start(state, report, claim, diagnosis)
            _remove(state, report, claim, diagnosis.finding)


def give_up_on_outdated_trials(state: PassState, report: PassReport) -> None:
    """Drops retries and trials that an `apply` has overtaken, so that their pods need not wait."""
    for claim in state.ledger.having(State.LAUNCHED, State.REGISTERED, State.READY):
        applied = state.applied
        if not (
            claim.is_trial and claim.demand and applied and claim.created_at < applied.applied_at
        ):
            continue
        if _may_be_taking_pods(state, claim, applied.applied_at):
            continue
        stored = filter(None, map(state.feedback.backoffs.get, claim.demand))
        if any(state.learned.is_outdated(backoff) for backoff in stored):
            why = "its pool or class was changed before it took its pods"
            _remove(state, report, without_demand(claim), why)


def _may_be_taking_pods(state: PassState, claim: Claim, applied_at: datetime) -> bool:
    """Whether a claim's node has turned ready since an `apply`, with nothing to keep pods off.

    Its pods may be on it already, so it is judged like any other.
    """
    node = state.node_of(claim)
    if node is None or not node.ready or node.cordoned:
        return False
    expected = (UNREGISTERED, *state.pool_of(claim).taints)
    is_open = all(taint in expected for taint in node.taints)
    return is_open and (claim.ready_at is None or claim.ready_at > applied_at)


def _stop_awaiting_unconfirmed(state: PassState, report: PassReport) -> None:
    """Lets pods go elsewhere when their launch is in doubt and EC2 cannot list its zone.

    Only that keeps a launch open once its time is up. Its claims keep their slots, since the
    instances may exist, but are given no room, so that no plan counts on them.
    """
    for order in list(state.ledger.orders.values()):
        for claim in state.ledger.unbound(order) if proven_unfilled(order, state.listed_at) else ():
            if claim.allocatable:
                state.runtime.check_time()
                diagnosis = Diagnosis(
                    Cause.NEVER_READY,
                    f"EC2 has not confirmed launch {order.id}, and cannot list {claim.zone}",
                    "look for an event in that zone in AWS Health",
                )
                back_off(state, report, claim, dict.fromkeys(claim.demand), diagnosis)
                zone = tuple(trait for trait in claim.could_vary if trait == Trait.ZONE)
                blame(state, replace(claim, could_vary=zone), diagnosis.finding)
                state.ledger.save(replace(without_demand(claim), allocatable=NOTHING))


def _remove(state: PassState, report: PassReport, claim: Claim, why: str) -> None:
    to = State.DRAINING if state.node_of(claim) else State.TERMINATING
    start_departure(state, report, claim, to, Reason.NEVER_JOINED, why)


def _diagnose(state: PassState, claim: Claim, node: Node | None, minutes: int) -> Diagnosis:
    if node is None:
        return Diagnosis(
            Cause.NEVER_READY,
            f"{claim.instance_id} has no Node {minutes} minutes after its launch",
            f"check the role, security groups, image and user data of class {claim.node_class}",
        )
    if lacks_address(state, claim, node):
        lack, remedy = "it has no Elastic IP", "check that the addresses of its class are free"
    else:
        lack = what_it_lacks(state, claim, node) or "it is unlabelled"
        remedy = f"check the network plugin, device plugins and other daemons on {node.name}"
    return Diagnosis(Cause.NEVER_READY, f"after {minutes} minutes {lack}", remedy)
