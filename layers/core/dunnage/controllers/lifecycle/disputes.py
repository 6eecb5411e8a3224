"""Believes kube-scheduler when it keeps refusing a pod that seems to fit a ready node."""

from dataclasses import replace

from dunnage.controllers.report import PassReport
from dunnage.controllers.state import PassState
from dunnage.kube.events import Note
from dunnage.model.backoff import FREE_ROUNDS, Backoff, workload_of
from dunnage.model.cluster import Cluster
from dunnage.model.plan import Plan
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


def record_disputes(report: PassReport, situation: Situation, plan: Plan) -> None:
    """Notes the unschedulable pods that this plan has put on ready nodes."""
    disputed = disputes_after(report.status.disputed, situation, plan)
    report.status = replace(report.status, disputed=disputed)
    for since in disputed.values():
        if situation.now < since + BELIEVED_AFTER:
            report.plan_again_at(since + BELIEVED_AFTER)
