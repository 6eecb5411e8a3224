"""`dunnage explain`: plans afresh from what the reconciler would see, for one pod or node."""

from collections.abc import Iterator
from typing import Any

from dunnage.config.faults import suggestion
from dunnage.kube.transport import KubeError
from dunnage.ledger.nodes import Nodes
from dunnage.ledger.status import read_status
from dunnage.model.claims import ARRIVING, Claim, State
from dunnage.model.plan import Plan
from dunnage.model.pods import Pod
from dunnage.model.resources import CPU, MEMORY, PODS
from dunnage.model.situation import Situation
from dunnage.planning import planner
from dunnage.planning.removal.planner import why_kept
from dunnage_cli.claims import age, claim_json, claim_named, name_of, percent, utilisation
from dunnage_cli.commands.status import troubles
from dunnage_cli.deployment import Deployment, connect
from dunnage_cli.failures import BAD_INPUT, Failure
from dunnage_cli.options import Format
from dunnage_cli.target import Target
from dunnage_cli.terminal import Cell, counted, plain, show, show_json, working

Report = dict[str, Any]
Verdict = tuple[str, str]  # a word for programs, and what follows the subject's name for people


def run(target: Target, subject: str, namespace: str | None, output: Format) -> None:
    deployment = connect(target)
    with working("Reading the cluster and planning"):
        report = _explained(deployment, subject, namespace)
    report["problems"] += troubles(read_status(deployment.table), deployment.clock.now())
    if output is Format.JSON:
        show_json(report)
    else:
        show(_lines(report, deployment))


def _explained(deployment: Deployment, subject: str, namespace: str | None) -> Report:
    prefix, _, name = subject.rpartition("/")
    may_be_node = prefix == "node" or not (prefix or namespace)
    nodes = Nodes(deployment.table)
    if may_be_node and (claim := claim_named(nodes.live(), name)):
        return _of_claim(deployment, claim)
    situation = deployment.situation()
    cluster = situation.cluster
    if may_be_node and any(name in (node.name, node.instance_id) for node in cluster.nodes):
        return _report("Node", name, ("Foreign", "was not launched by Dunnage, which leaves it be"))
    if may_be_node and (claim := claim_named(nodes.gone(), name)):
        return _of_claim(deployment, claim)
    scope = namespace if prefix in ("", "pod") else prefix
    pods = [pod for pod in cluster.pods if pod.name == name and scope in (None, pod.namespace)]
    if len(pods) > 1:
        raise Failure(f"say which: {', '.join(pod.key for pod in pods)}", BAD_INPUT)
    if not pods:
        known = [pod.name for pod in cluster.pending] + [node.name for node in cluster.nodes]
        hint = suggestion(name, known)
        raise Failure(f"there is no node or unfinished pod {subject}{hint}", BAD_INPUT)
    (pod,) = pods
    report = _report("Pod", pod.key, _pod_verdict(situation, pod), situation)
    requests = pod.shape.requests.quantities()
    return report | {"requests": {key: requests[key] for key in requests if key != PODS}}


def _report(kind: str, name: str, verdict: Verdict, situation: Situation | None = None) -> Report:
    is_shadow = situation and situation.config.settings.shadow
    return {
        "kind": kind,
        "name": name,
        "verdict": verdict[0],
        "message": verdict[1],
        "problems": ["the stack is in shadow mode, and acts on none of this"] if is_shadow else [],
    }


def _pod_verdict(situation: Situation, pod: Pod) -> Verdict:
    if pod.node:
        return "Scheduled", f"is on node {pod.node}"
    if not pod.pending:
        return "NotUnschedulable", (
            "gets no node: it is a daemon's, is gated or preempting, or kube-scheduler has not yet "
            "found it unschedulable"
        )
    return _in_plan(situation, planner.plan(situation), pod)


def _in_plan(situation: Situation, plan: Plan, pod: Pod) -> Verdict:
    for left in plan.unplaced:
        if left.pod.key == pod.key:
            return left.reason, f"gets no node ({left.reason}): {left.message}"
    for launch in plan.launches:
        if any(each.key == pod.key for each in launch.pods):
            kind = f"{launch.capacity_type} {launch.planned.instance_type.name}"
            instead = f", in place of {', '.join(launch.replaces)}" if launch.replaces else ""
            return "Launch", f"is due a new {kind} in {launch.zone} (pool {launch.pool}){instead}"
    for placed in plan.placed:
        if placed.pod.key == pod.key:
            claim = claim_named(situation.claims, placed.node)
            if claim and claim.state in ARRIVING:
                since = age(claim.created_at.isoformat(), situation.now)
                return "Arriving", f"waits for {name_of(claim)}, bought {since} ago ({claim.state})"
            return "Fits", (
                f"fits node {placed.node}, so nothing is bought; if it stays pending, "
                "`kubectl describe pod` has kube-scheduler's objection"
            )
    return "LeftToKarpenter", "is left to Karpenter, one of whose pools could serve it"


def _of_claim(deployment: Deployment, claim: Claim) -> Report:
    """What the ledger knows is told even when the cluster cannot be read."""
    try:
        situation, problems = deployment.situation(), []
    except (Failure, KubeError) as error:
        situation, problems = None, [str(error)]
    report = _report("Node", name_of(claim), _node_verdict(situation, claim), situation)
    report["problems"] += problems
    return report | {"node": claim_json(claim, situation.cluster if situation else None)}


def _node_verdict(situation: Situation | None, claim: Claim) -> Verdict:
    if leaving := claim.leaving:
        why = f"({leaving.reason}): {leaving.message}"
        if claim.state is State.GONE:
            return "Gone", f"is gone {why}"
        return "Leaving", f"is {claim.state} {why}"
    if claim.state in ARRIVING:
        return "Arriving", f"is on its way ({claim.state})"
    if situation is None or claim.node is None:
        return "Unknown", f"is {claim.state}"
    for removal in planner.plan(situation).removals:
        if removal.claim == claim.id:
            return "Due", f"is due to go ({removal.reason}): {removal.message}"
    return "Stays", f"stays: {why_kept(situation, claim.node) or 'its Node cannot be found'}"


def _lines(report: Report, deployment: Deployment) -> Iterator[Cell]:
    yield plain(f"{report['kind']} {report['name']} {report['message']}", "bold")
    if requests := report.get("requests"):
        yield "  Requests  " + ", ".join(f"{name} {amount}" for name, amount in requests.items())
    if node := report.get("node"):
        yield (
            f"  Is        {node['capacityType']} {node['instanceType']} in {node['zone']} with "
            f"{node['ephemeralGiB']}Gi, pool {node['pool']}, ${node['hourlyCost']:.3f} an hour"
        )
        yield f"  Bought    {age(node['createdAt'], deployment.clock.now())} ago: {node['why']}"
        if node["requested"]:
            cpu, memory = (percent(utilisation([node], name)) for name in (CPU, MEMORY))
            yield f"  Holds     {counted(node['pods'], 'pod')}: {cpu} of cpu, {memory} of memory"
        if waiting := node["leaving"] and node["leaving"]["waitingFor"]:
            yield f"  Held up   {waiting}"
    yield from (plain(f"Problem: {problem}", "red") for problem in report["problems"])
