"""Explains what a pod will get, from the plan that the reconciler would make."""

from dunnage.model.backoff import workload_of
from dunnage.model.claims import ARRIVING
from dunnage.model.plan import Plan
from dunnage.model.pods import Pod
from dunnage.model.resources import PODS
from dunnage.model.situation import Situation
from dunnage.planning import planner
from dunnage_cli.claims import age, claim_named, name_of
from dunnage_cli.explain.report import ExplainReport, Verdict, bare_report
from dunnage_cli.feedback import backoff_report, shortfall_reports, suspect_report
from dunnage_cli.shortages import shortage_reports
from dunnage_cli.times import clock_time


def pod_report(situation: Situation, pod: Pod) -> ExplainReport:
    """Returns a pod's report. That of a pending pod has all that steers launches for it."""
    plan = planner.plan(situation) if pod.pending else Plan()
    report = bare_report("Pod", pod.key, _verdict(situation, plan, pod), situation)
    for unplaced in plan.unplaced:
        if unplaced.pod.key == pod.key:
            report["cause"] = unplaced.cause
    requests = pod.shape.requests.quantities()
    report["requests"] = {name: amount for name, amount in requests.items() if name != PODS}
    if pod.unreadable:
        report["problems"].append(f"the pod cannot be read: {pod.unreadable}")
    if pod.pending:
        supply, workload = situation.supply, workload_of(pod)
        report["schedulerMessage"] = pod.scheduler_message
        report["refusedByScheduler"] = workload in supply.refused
        report["shortages"] = shortage_reports(supply.shortages)
        has_backoff = workload in supply.backoffs
        report["backoffs"] = [backoff_report(supply, workload)] if has_backoff else []
        report["suspects"] = [suspect_report(suspect) for suspect in supply.suspects]
        report["shortfalls"] = shortfall_reports(supply, situation.config)
    return report


def _verdict(situation: Situation, plan: Plan, pod: Pod) -> Verdict:
    if pod.node:
        return "Scheduled", f"is on node {pod.node}"
    if not pod.pending:
        return "NotUnschedulable", (
            "gets no node: it is a daemon's, is gated or preempting, or kube-scheduler has not yet "
            "found it unschedulable"
        )
    return _in_plan(situation, plan, pod)


def _in_plan(situation: Situation, plan: Plan, pod: Pod) -> Verdict:
    for unplaced in plan.unplaced:
        if unplaced.pod.key == pod.key:
            return unplaced.reason, f"gets no node ({unplaced.cause}): {unplaced.message}"
    for launch in plan.launches:
        if any(planned.key == pod.key for planned in launch.pods):
            kind = f"{launch.capacity_type} {launch.planned.instance_type.name}"
            instead = f", in place of {', '.join(launch.replaces)}" if launch.replaces else ""
            return "Launch", f"is due a new {kind} in {launch.zone} (pool {launch.pool}){instead}"
    for placed in plan.placed:
        if placed.pod.key == pod.key:
            return _on_existing_node(situation, pod, placed.node)
    return "LeftToKarpenter", "is left to Karpenter, one of whose pools could serve it"


def _on_existing_node(situation: Situation, pod: Pod, node: str) -> Verdict:
    claim, now = claim_named(situation.claims, node), situation.now
    if claim and claim.state in ARRIVING:
        since = age(claim.created_at.isoformat(), now)
        return "Arriving", f"waits for {name_of(claim)}, bought {since} ago ({claim.state})"
    if claim and claim.deliver_by and workload_of(pod) in claim.demand:
        deadline = clock_time(claim.deliver_by.isoformat(), now)
        return "Arriving", (
            f"waits for {name_of(claim)}, which was bought for it and is ready, and has until "
            f"{deadline} to take it"
        )
    return "Fits", (
        f"fits node {node}, so nothing is bought; if it stays pending, "
        "`kubectl describe pod` has kube-scheduler's objection"
    )
