"""With guided placement, the real scheduler puts each pod on the node that was bought for it."""

from base64 import b64encode
from datetime import UTC, datetime

import pytest

from benchmarks import workloads
from dunnage.kube.actions import Actions
from dunnage.kube.https import connect
from dunnage.kube.reader import Reader
from dunnage.ledger.ledger import Ledger
from dunnage.model.labels import INSTANCE_PREFIX
from dunnage.model.supply import ClusterInfo
from dunnage_sandbox import manifests as m
from tests.control_plane.rig.scheduling import refused, unbound
from tests.controllers.guidance.stages import GUIDED, marks_on, tolerated

pytestmark = pytest.mark.control_plane

NODES = "/api/v1/nodes"
ALLOWED = {
    f"{INSTANCE_PREFIX}category": ["c", "m", "r"],
    f"{INSTANCE_PREFIX}cpu": ["8", "16", "32"],
}


def taint_keys(node):
    return {taint["key"] for taint in node["spec"].get("taints", ())}


def is_mirrored(node):
    """Whether the node lifecycle controller's taints are in step with the Node."""
    is_ready = node["status"]["conditions"][0]["status"] == "True"
    return all(
        (f"node.kubernetes.io/{key}" in taint_keys(node)) == bool(is_due)
        for key, is_due in (
            ("unschedulable", node["spec"].get("unschedulable")),
            ("not-ready", not is_ready),
        )
    )


def test_nodes_that_join_one_by_one_get_their_own_pods_and_daemons(plane, stack):
    pods = [*workloads.draw(workloads.ci, 14, 0), *workloads.draw(workloads.web, 40, 0)]
    for pod in pods:
        pod["metadata"]["namespace"] = "default"
    stack.lambdas.configure([m.node_pool(allowed=ALLOWED), m.node_class(), GUIDED])
    stack.invoke("catalog", "tick")
    stack.api.create([m.daemon_set("agent"), *pods])
    assert len(refused(stack.api)) == len(pods)
    stack.kubelets.joins_at_once, stack.kubelets.starts_not_ready = 1, True
    stack.is_caught_up = lambda: all(map(is_mirrored, stack.api.items(NODES)))

    def is_done():
        return not unbound(stack.api) and not any(map(marks_on, stack.api.items(NODES)))

    with plane.controller_manager():
        stack.invoke("reconciler", "tick")
        bought = len(stack.account.ec2.machines)
        stack.run_until(is_done, minutes=3, step=2)

    assert len(stack.account.ec2.machines) == bought > 2
    node_of = {claim.short_id: claim.node for claim in Ledger(stack.lambdas.table).claims.values()}
    running = stack.api.items("/api/v1/pods")
    daemons = [
        pod for pod in running if pod["metadata"].get("ownerReferences") and not tolerated(pod)
    ]
    assert sorted(pod["spec"]["nodeName"] for pod in daemons) == sorted(node_of.values())
    own = [
        (node_of[tolerated(pod)[-1]], pod["spec"]["nodeName"]) for pod in running if tolerated(pod)
    ]
    assert len(own) == len(pods)
    # A pod may take spare room on a node whose hold has ended.
    assert sum(planned == actual for planned, actual in own) > len(pods) * 0.7
    assert not any(map(taint_keys, stack.api.items(NODES)))


def test_a_cordon_that_was_set_again_after_ours_was_lifted_stays(plane):
    certificate = b64encode(plane.certificate.encode()).decode()
    cluster = ClusterInfo("", plane.endpoint, certificate, "", "")
    transport = connect(cluster, lambda: plane.token("admin"))
    actions, reader, until = Actions(transport), Reader(transport), datetime.now(UTC)
    spec = {"taints": [{"key": "dunnage/unregistered", "effect": "NoExecute"}]}
    for name in ("ours", "theirs"):
        plane.api.create(
            [{"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "spec": spec}]
        )
        assert actions.register(reader.node(name), {}, {}, cordon_until=until)
    for is_cordoned in (None, True):
        plane.api.send("PATCH", f"{NODES}/theirs", {"spec": {"unschedulable": is_cordoned}})

    assert actions.keep_for_pods(reader.node("ours"), "abc-0", until)
    assert not actions.keep_for_pods(reader.node("theirs"), "abc-1", until)
    actions.end_hold(reader.node("ours"))
    assert marks_on(plane.api.get(f"{NODES}/ours")) == set()
    assert marks_on(plane.api.get(f"{NODES}/theirs")) == {"cordon"}
