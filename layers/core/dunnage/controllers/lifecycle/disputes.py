"""Believes kube-scheduler when it keeps refusing a pod that seems to fit a ready node."""

from dataclasses import replace

from dunnage.controllers.lifecycle.departure import start_departure
from dunnage.controllers.lifecycle.failures import blame
from dunnage.controllers.report import PassReport
from dunnage.controllers.state import PassState
from dunnage.kube.events import Note
from dunnage.model.backoff import FREE_ROUNDS, Backoff, workload_of
from dunnage.model.claims import Reason, State
from dunnage.model.cluster import Cluster
from dunnage.model.plan import Plan
from dunnage.model.pods import Pod
from dunnage.model.situation import Situation
from dunnage.planning.feedback.delivery import refusal
from dunnage.planning.feedback.disputes import BELIEVED_AFTER, disputes_after, refused_workloads


def believe_the_scheduler(state: PassState, report: PassReport, cluster: Cluster) -> None:
    """Tells each pod that is refused so, and grants its workload one trial node.

    Whether a new node helps is not known, so the workload starts with its back-off in force.
    """
    refused = refused_workloads(state.status.disputed, state.now)
    if not refused:
        return
    backoffs = state.learned.backoffs()
    for pod in cluster.pending:
        workload = workload_of(pod)
        if workload not in refused or pod.created_at > state.status.disputed[workload]:
            continue
        diagnosis = refusal(pod)
        report.events.append(Note(pod, diagnosis.cause, str(diagnosis), warning=True))
        if workload not in backoffs or not backoffs[workload].is_in_force:
            backoffs[workload] = Backoff(
                diagnosis.cause,
                diagnosis.finding,
                diagnosis.remedy,
                pod.key,
                rounds=FREE_ROUNDS,
                failed_at=state.now,
                retry_at=state.now,
            )
            state.feedback.set_backoff(workload, backoffs[workload])
        _remove_useless_replacements(state, report, cluster, pod)


def _remove_useless_replacements(
    state: PassState, report: PassReport, cluster: Cluster, refused: Pod
) -> None:
    """Removes each empty node that a drain launched for pods like one that is refused.

    The drain would keep it from going as empty, and at a cap the trial node needs its slot.
    """
    drains = [claim.leaving for claim in state.ledger.having(State.DRAINING) if claim.leaving]
    replacements = {key for drain in drains if drain.evicting_since for key in drain.waits_for}
    for claim in state.ledger.having(State.READY):
        if claim.id not in replacements or refused.shape.digest not in claim.bought_for:
            continue
        node = state.node_of(claim)
        if node is None or node.name in cluster.closed_nodes or cluster.incoming(node.name):
            continue
        is_tried = state.now >= (claim.ready_at or state.now) + BELIEVED_AFTER
        if is_tried and all(pod.belongs_to_node for pod in cluster.pods_on(node.name)):
            diagnosis = refusal(refused, f"node {node.name}")
            blame(state, claim, diagnosis.finding)
            start_departure(
                state, report, claim, State.DRAINING, Reason.NEVER_JOINED, str(diagnosis)
            )


def record_disputes(report: PassReport, situation: Situation, plan: Plan) -> None:
    """Notes the unschedulable pods that this plan has put on ready nodes."""
    disputed = disputes_after(report.status.disputed, situation, plan)
    report.status = replace(report.status, disputed=disputed)
    for since in disputed.values():
        if situation.now < since + BELIEVED_AFTER:
            report.plan_again_at(since + BELIEVED_AFTER)
