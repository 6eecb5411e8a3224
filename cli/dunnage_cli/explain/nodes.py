"""Explains why a node was bought, and why it stays, is leaving or has left."""

from dunnage.aws.errors import AwsError
from dunnage.kube.transport import KubeError
from dunnage.model.claims import ARRIVING, Claim, State
from dunnage.model.plan import Removal
from dunnage.model.removal_policy import policy_for, policy_of
from dunnage.model.situation import Situation
from dunnage.planning import planner
from dunnage.planning.removal.planner import why_kept
from dunnage_cli.claims import claim_json, name_of
from dunnage_cli.deployment import Deployment
from dunnage_cli.explain.removal_rules import removal_rules
from dunnage_cli.explain.report import ExplainReport, Verdict, bare_report
from dunnage_cli.failures import Failure
from dunnage_cli.feedback import backoff_report, shortfall_reports, suspect_report


def claim_report(deployment: Deployment, claim: Claim) -> ExplainReport:
    """Returns a claim's report. It has what the ledger knows even if the cluster cannot be read."""
    try:
        situation, problems = deployment.situation(), []
    except (AwsError, Failure, KubeError) as error:
        situation, problems = None, [str(error)]
    due = _planned_removal(situation, claim) if situation else None
    report = bare_report("Node", name_of(claim), _verdict(situation, claim, due), situation)
    report["problems"] += problems
    report["node"] = claim_json(claim, situation.cluster if situation else None)

    policy = policy_for(due.reason, claim.notice) if due else policy_of(claim)
    if policy and claim.state not in (State.TERMINATING, State.GONE):
        config = situation.config if situation else deployment.config()
        if claim.leaving or not policy.setting_blocker(config.settings):
            report["removal"] = removal_rules(claim, policy, config.pool_of(claim))
    if situation:
        _add_feedback(report, situation, claim)
    return report


def _planned_removal(situation: Situation, claim: Claim) -> Removal | None:
    if claim.state is not State.READY:
        return None
    removals = planner.plan(situation).removals
    return next((removal for removal in removals if removal.claim == claim.id), None)


def _verdict(situation: Situation | None, claim: Claim, due: Removal | None) -> Verdict:
    if leaving := claim.leaving:
        why = f"({leaving.reason}): {leaving.message}"
        if claim.state is State.GONE:
            return "Gone", f"is gone {why}"
        return "Leaving", f"is {claim.state} {why}"
    if claim.state in ARRIVING:
        return "Arriving", f"is on its way ({claim.state})"
    if situation is None or claim.node is None:
        return "Unknown", f"is {claim.state}"
    if due:
        return "Due", f"is due to go ({due.reason}): {due.message}"
    return "Stays", f"stays: {why_kept(situation, claim.node) or 'its Node cannot be found'}"


def _add_feedback(report: ExplainReport, situation: Situation, claim: Claim) -> None:
    """Adds what is known against the claim's own workloads, traits and class."""
    supply = situation.supply
    workloads = sorted(claim.demand.keys() & supply.backoffs.keys())
    report["backoffs"] = [backoff_report(supply, workload) for workload in workloads]
    report["suspects"] = [
        suspect_report(suspect)
        for suspect in supply.suspects
        if suspect.covers(claim.node_class, claim.traits)
    ]
    report["shortfalls"] = [
        shortfall
        for shortfall in shortfall_reports(supply, situation.config)
        if shortfall["nodeClass"] == claim.node_class
    ]
    node = situation.cluster.node_of_instance.get(claim.instance_id or "")
    if node and node.unreadable:
        report["problems"].append(f"its Node cannot be read, so it stays: {node.unreadable}")
