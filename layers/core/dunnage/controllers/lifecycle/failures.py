"""Records how launches turn out, so that the next try differs and failures are bounded."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from dunnage.controllers.report import PassReport
from dunnage.controllers.state import PassState
from dunnage.ledger.launch_history import FAILURES_TO_OPEN
from dunnage.model.backoff import TRIAL_EVERY, Diagnosis
from dunnage.model.blame import Trait
from dunnage.model.claims import Claim, State
from dunnage.model.pods import Pod
from dunnage.model.resources import NOTHING
from dunnage.planning.feedback.backoff import after_failure
from dunnage.planning.feedback.blame import (
    blame_for,
    cleared_by,
    failures_differ,
    suspects_after_failure,
)


def without_demand(claim: Claim) -> Claim:
    """Returns the claim as it is stored once it has delivered or failed."""
    return replace(claim, demand={}, requests=NOTHING, deliver_by=None)


def is_of_current_class(state: PassState, claim: Claim) -> bool:
    """Whether the claim's class is unchanged since its launch, so that it says something of it."""
    node_class = state.config.classes.get(claim.node_class)
    return node_class is not None and node_class.digest == claim.class_digest


def record_failed_start(
    state: PassState, report: PassReport, claim: Claim, diagnosis: Diagnosis
) -> Claim:
    """Records a claim that never became ready. Returns it for the caller to store as leaving."""
    back_off(state, report, claim, dict.fromkeys(claim.demand), diagnosis)
    blame_and_count(state, claim, diagnosis.finding)
    return without_demand(claim)


def blame_and_count(state: PassState, claim: Claim, why: str) -> None:
    """Blames a launch that gave no node, and opens its class's breaker if nothing else can help."""
    blame(state, claim, why)
    may_open = failures_differ(claim, state.learned.suspects_of(claim.node_class))
    count_class_failure(state, claim, why, may_open=may_open)


def back_off(
    state: PassState,
    report: PassReport,
    claim: Claim,
    failed: Mapping[str, Pod | None],
    diagnosis: Diagnosis,
) -> None:
    """Counts a claim's failure against these workloads, each given with a pod if one is known."""
    if not failed:
        return
    report.telemetry.count("DeliveryFailures")
    report.claim_event(claim, state.node_of(claim), "DeliveryFailed", str(diagnosis), warning=True)
    if not is_of_current_class(state, claim) or claim.pool_digest != state.pool_of(claim).digest:
        return
    backoffs = state.learned.backoffs()
    for workload, pod in failed.items():
        previous = backoffs.get(workload)
        backoff = after_failure(
            previous,
            claim,
            diagnosis,
            example=pod.key if pod else previous.example if previous else claim.why,
            pool_digest=state.learned.pool_digest(claim.pool),
            now=state.now,
        )
        state.feedback.set_backoff(workload, backoff)


def end_backoffs(state: PassState, served: Collection[str]) -> None:
    """Ends these workloads' back-offs. Others with the same cause get a trial node at once."""
    backoffs = state.learned.backoffs()
    ended = [backoffs[workload] for workload in served if workload in backoffs]
    mended = {backoff.cause for backoff in ended if backoff.is_in_force}
    for workload, backoff in backoffs.items():
        if workload not in served and backoff.is_in_force and backoff.cause in mended:
            state.feedback.set_backoff(workload, replace(backoff, retry_at=state.now))
    for workload in sorted(served):
        state.feedback.set_backoff(workload, None)


def blame(state: PassState, claim: Claim, why: str) -> None:
    """Makes suspects of a failed claim's type, family, subnet, zone and other traits.

    If its class has changed since, only the zone is blamed, which no change to a class can mend.
    """
    node_class = state.config.classes.get(claim.node_class)
    if node_class is None:
        return
    if not is_of_current_class(state, claim):
        zone = tuple(trait for trait in claim.could_vary if trait == Trait.ZONE)
        claim = replace(claim, class_digest=node_class.digest, could_vary=zone)
    working = [
        other
        for other in state.ledger.having(State.READY)
        if not other.is_awaited and other.id != claim.id and _has_joined_since(state, other, claim)
    ]
    known = state.learned.suspects_of(claim.node_class)
    for suspect in suspects_after_failure(claim, blame_for(claim, working), known, why, state.now):
        state.feedback.set_suspect(suspect)


def record_success(state: PassState, claim: Claim) -> None:
    """Closes the breaker of a working claim's class, and clears the suspects that it disproves."""
    if is_of_current_class(state, claim):
        breaker = state.history.breaker(claim.node_class, claim.class_digest)
        state.history.set_breaker(claim.node_class, breaker.worked(claim.created_at))
        for suspect in cleared_by(claim, state.learned.suspects_of(claim.node_class)):
            state.feedback.clear_suspect(suspect)


def count_class_failure(state: PassState, claim: Claim, why: str, *, may_open: bool = True) -> None:
    """Counts toward the class's breaker, unless the class has changed since the launch.

    Any failure stops working nodes from being traded for the class's, even if it opens nothing.
    """
    if not is_of_current_class(state, claim):
        return
    breaker = state.learned.breaker(claim.node_class, claim.class_digest)
    if not (may_open or breaker.is_tripped):
        breaker = replace(breaker, failures=min(breaker.failures, FAILURES_TO_OPEN - 2))
    failed = breaker.failed(claim.created_at, why, state.now)
    if failed.open_until != breaker.open_until:
        # A class is tried as often as a workload that is backed off, so a mended cause is found.
        next_trial = max(state.now, claim.created_at + TRIAL_EVERY)
        failed = replace(failed, open_until=min(failed.open_until, next_trial))
    state.history.set_breaker(claim.node_class, failed)


def _has_joined_since(state: PassState, other: Claim, failed: Claim) -> bool:
    """Whether another claim's Node is Ready, and joined after the failed claim's launch.

    Claims of one plan can be launched minutes apart, and a fault can begin between them.
    """
    node, launched_at = state.node_of(other), failed.launched_at or failed.created_at
    return node is not None and node.ready and node.created_at >= launched_at
