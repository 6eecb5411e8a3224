"""Runs `dunnage explain`, which plans afresh from what the reconciler sees, for a pod or node."""

from functools import partial

from dunnage.config.faults import suggestion
from dunnage.ledger.nodes import Nodes
from dunnage.ledger.status import read_status
from dunnage_cli.claims import claim_named
from dunnage_cli.deployment import Deployment, connect
from dunnage_cli.explain.nodes import claim_report
from dunnage_cli.explain.pods import pod_report
from dunnage_cli.explain.report import ExplainReport, bare_report
from dunnage_cli.explain.text import explain_lines
from dunnage_cli.failures import BAD_INPUT, Failure
from dunnage_cli.options import Format
from dunnage_cli.status.problems import troubles
from dunnage_cli.target import Target
from dunnage_cli.terminal import show_report, working


def run(target: Target, subject: str, namespace: str | None, output: Format) -> None:
    """Prints the report on the pod or node that `subject` names. It changes nothing."""
    deployment = connect(target)
    nodes = Nodes(deployment.table)
    with working("Reading the cluster and planning"):
        report = _explained(deployment, nodes, subject, namespace)
    now = deployment.clock.now()
    problems = [*troubles(read_status(deployment.table), now), *map(str, nodes.unreadable)]
    report["problems"] = list(dict.fromkeys([*report["problems"], *problems]))
    show_report(report, output, partial(explain_lines, now=now))


def _explained(
    deployment: Deployment, nodes: Nodes, subject: str, namespace: str | None
) -> ExplainReport:
    prefix, _, name = subject.rpartition("/")
    may_be_node = prefix == "node" or not (prefix or namespace)
    if may_be_node and (claim := claim_named(nodes.live(), name)):
        return claim_report(deployment, claim)
    situation = deployment.situation()
    cluster = situation.cluster
    if may_be_node and any(name in (node.name, node.instance_id) for node in cluster.nodes):
        if nodes.unreadable:
            return bare_report("Node", name, ("Unknown", "is in no row that can be read"))
        verdict = ("Foreign", "was not launched by Dunnage, which leaves it be")
        return bare_report("Node", name, verdict)
    if may_be_node and (claim := claim_named(nodes.gone(), name)):
        return claim_report(deployment, claim)
    scope = namespace if prefix in ("", "pod") else prefix
    pods = [pod for pod in cluster.pods if pod.name == name and scope in (None, pod.namespace)]
    if len(pods) > 1:
        raise Failure(f"say which: {', '.join(pod.key for pod in pods)}", BAD_INPUT)
    if not pods:
        known = [pod.name for pod in cluster.pending] + [node.name for node in cluster.nodes]
        hint = suggestion(name, known)
        raise Failure(f"there is no node or unfinished pod {subject}{hint}", BAD_INPUT)
    return pod_report(situation, pods[0])
