"""Pending pods become instances, instances become nodes, and the real scheduler fills them."""

from copy import deepcopy

import pytest

from benchmarks import workloads
from dunnage.model.labels import CAPACITY_TYPE, INSTANCE_PREFIX
from dunnage.model.taints import UNREGISTERED
from dunnage_sandbox import manifests as m
from tests.control_plane.rig.scheduling import refused, unbound

pytestmark = pytest.mark.control_plane

GENERAL = {f"{INSTANCE_PREFIX}category": ["c", "m", "r"], CAPACITY_TYPE: ["spot", "on-demand"]}


def own_pods():
    sizes = {
        workloads.web: 120,
        workloads.ci: 30,
        workloads.spark: 20,
        workloads.disk_heavy: 10,
        workloads.five_way: 30,
    }
    return [pod for workload, size in sizes.items() for pod in workloads.draw(workload, size, 0)]


def go_pending(stack, pods, allowed=GENERAL, **pool):
    stack.lambdas.configure([m.node_pool(allowed=allowed, **pool), m.node_class()])
    stack.invoke("catalog", "tick")
    for pod in map(deepcopy, pods):
        pod["metadata"]["namespace"] = "default"
        stack.api.create([pod])
    assert len(refused(stack.api)) == len(pods)


def check_all_get_nodes(stack, pods, allowed=GENERAL):
    go_pending(stack, pods, allowed)
    stack.invoke("reconciler", "wake-up")
    in_moto = stack.account.backend.client("ec2").describe_instances(MaxResults=1000)
    assert len(in_moto["Reservations"]) == len(stack.account.ec2.live()) > 0

    stack.run_until(lambda: not unbound(stack.api), minutes=10)
    nodes = stack.api.items("/api/v1/nodes")
    hosts = [pod["spec"]["nodeName"] for pod in stack.api.items("/api/v1/pods")]
    assert len(hosts) == len(pods)
    assert set(hosts) <= stack.kubelets.running()
    for node in nodes:
        if node["metadata"]["name"] in hosts:
            assert UNREGISTERED.key not in [
                taint["key"] for taint in node["spec"].get("taints", ())
            ]
            assert node["metadata"]["labels"][f"{INSTANCE_PREFIX}category"] in ("c", "m", "r")

    launched = len(stack.account.ec2.machines)
    stack.invoke("reconciler", "tick")
    assert len(stack.account.ec2.machines) == launched


def test_a_mixed_workload_is_bound_and_another_pass_launches_nothing(stack):
    check_all_get_nodes(stack, own_pods())


def test_the_openb_trace_is_bound_and_another_pass_launches_nothing(shared_data, stack):
    rows = [row for row in workloads.openb_rows() if row["num_gpu"] == "0"]
    assert len(rows) == 1088
    # Large nodes, since moto takes a few milliseconds an instance for every listing.
    large = GENERAL | {f"{INSTANCE_PREFIX}cpu": ["96", "128", "192"]}
    check_all_get_nodes(stack, [workloads.openb_pod(row["name"], row) for row in rows], large)


def test_the_watcher_alone_gets_a_pending_pod_a_node(stack):
    go_pending(stack, [m.pod("web")])
    stack.invoke("watcher", "tick")
    assert len(stack.account.ec2.live()) == 1


@pytest.mark.parametrize("stack", ["moto-table"], indirect=True)
def test_the_pods_past_a_cap_are_told_of_it(stack):
    pods = [m.pod("web", alone=True) for _ in range(20)]
    for number, pod in enumerate(pods):
        pod["metadata"]["name"] += f"-{number}"
    go_pending(stack, pods, limits={"nodes": "6"})
    stack.run_until(lambda: len(unbound(stack.api)) == 14, minutes=5)
    stack.invoke("reconciler", "tick")

    assert len(stack.account.ec2.machines) == 6
    events = stack.api.items("/api/v1/events", "involvedObject.kind=Pod")
    told = {event["involvedObject"]["name"] for event in events if "6 of 6" in event["message"]}
    assert told >= {pod["metadata"]["name"] for pod in unbound(stack.api)}
