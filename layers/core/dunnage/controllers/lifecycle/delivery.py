"""Follows each claim until it has taken the pods that it was bought for, or has failed to."""

from dataclasses import replace

from dunnage.controllers.lifecycle.departure import start_departure
from dunnage.controllers.lifecycle.failures import (
    back_off,
    blame,
    count_class_failure,
    end_backoffs,
    is_of_current_class,
    record_success,
    without_demand,
)
from dunnage.controllers.report import PassReport
from dunnage.controllers.state import PassState
from dunnage.model.backoff import Cause, Diagnosis
from dunnage.model.blame import BROAD_TRAITS
from dunnage.model.claims import LEAVING, Claim, Reason, State
from dunnage.model.nodes import Node
from dunnage.model.situation import Situation
from dunnage.planning.feedback.delivery import DeliveryJudge, Verdict
from dunnage.planning.feedback.diagnosis import Comparison


def judge_deliveries(state: PassState, report: PassReport, situation: Situation) -> None:
    """Acts on the verdict on each claim that is ready and has yet to deliver.

    A node with a hold is judged once that has ended.
    """
    judge = DeliveryJudge(situation)
    for claim in state.ledger.having(State.READY):
        if claim.deliver_by and (node := state.node_of(claim)) and not node.hold:
            state.runtime.check_time()
            with report.isolating(f"check that node {node.name} took its pods"):
                verdict = judge.judge(claim, node)
                end_backoffs(state, verdict.served)
                if verdict.open_until:
                    report.plan_again_at(verdict.open_until)
                else:
                    _close(state, report, situation, claim, node, verdict)


def count_lost_claims(state: PassState, report: PassReport) -> None:
    """Counts a failure for each claim that has begun to leave before it delivered."""
    for claim in state.ledger.having(*LEAVING):
        count_if_lost(state, report, claim)


def count_if_lost(state: PassState, report: PassReport, claim: Claim) -> Claim:
    """Counts a leaving claim against its workloads if it has not delivered, whatever the reason.

    No claim gives up its slot without passing here or being judged, so the back-off also bounds
    causes that have no diagnosis.
    """
    if not claim.demand:
        return claim
    how = f" ({claim.leaving.reason}: {claim.leaving.message})" if claim.leaving else ""
    finding = f"{claim.instance_id} went before it took its pods{how}"
    diagnosis = Diagnosis(Cause.LOST, finding, "find what removes new nodes")
    back_off(state, report, claim, dict.fromkeys(claim.demand), diagnosis)
    return state.ledger.save(without_demand(claim))


def _close(
    state: PassState,
    report: PassReport,
    situation: Situation,
    claim: Claim,
    node: Node,
    verdict: Verdict,
) -> None:
    """Records a final verdict. The claim is written last, so a pass that dies repeats it all."""
    diagnosis = verdict.diagnosis
    is_too_small = diagnosis is not None and diagnosis.cause in (Cause.ROOM, Cause.DAEMON)
    has_taught = _learn_room(state, situation, claim, node, is_too_small=is_too_small)
    is_idle = all(pod.belongs_to_node for pod in situation.cluster.pods_on(node.name))
    _end_unused_trial(state, claim, verdict, has_worked=not is_idle)
    if diagnosis:
        back_off(state, report, claim, verdict.failed, diagnosis)
    closed = replace(without_demand(claim), allocatable=node.allocatable)
    if diagnosis is None or not is_idle:
        record_success(state, claim)
        state.ledger.save(closed)
        return
    if has_taught:
        # The shortfall may be one family's or one zone's, and only another can show that.
        narrow = tuple(trait for trait in claim.could_vary if trait not in BROAD_TRAITS)
        blame(state, replace(claim, could_vary=narrow), diagnosis.finding)
    else:
        blame(state, claim, diagnosis.finding)
        _count_toward_class(state, claim, diagnosis)
    start_departure(state, report, closed, State.DRAINING, Reason.NEVER_JOINED, str(diagnosis))


def _learn_room(
    state: PassState, situation: Situation, claim: Claim, node: Node, *, is_too_small: bool
) -> bool:
    """Learns a class's shortfall from a node that is too small, and keeps it true from later ones.

    Returns whether this node has changed it, so that the next plan differs.
    """
    known = state.feedback.shortfalls.get(claim.class_digest)
    if not is_of_current_class(state, claim) or not (is_too_small or known):
        return False
    seen = Comparison(situation, claim, node).shortfall()
    if seen and known and (seen.allocatable, seen.daemons) == (known.allocatable, known.daemons):
        return is_too_small and claim.created_at < known.learned_at
    state.feedback.set_shortfall(claim.class_digest, seen)
    return is_too_small and seen is not None


def _end_unused_trial(
    state: PassState, claim: Claim, verdict: Verdict, *, has_worked: bool
) -> None:
    """Uses up the turn of a workload that its trial neither served nor failed.

    If other pods took the node, the cause may well have gone, so another trial is due at once.
    """
    backoffs = state.learned.backoffs()
    for workload in sorted(claim.demand.keys() & backoffs.keys() - verdict.failed.keys()):
        launched_at = max(claim.created_at, backoffs[workload].launched_at)
        retry_at = state.now if has_worked else None
        used = replace(backoffs[workload], launched_at=launched_at, retry_at=retry_at)
        state.feedback.set_backoff(workload, used)


def _count_toward_class(state: PassState, claim: Claim, diagnosis: Diagnosis) -> None:
    """The node did start, so its class stays open to the pods that its nodes may well suit."""
    breaker = state.history.breaker(claim.node_class, claim.class_digest)
    if breaker.is_tripped and is_of_current_class(state, claim):
        state.history.set_breaker(claim.node_class, replace(breaker, failures=0, trips=0))
    if not claim.for_pending:
        count_class_failure(state, claim, diagnosis.finding, may_open=False)
