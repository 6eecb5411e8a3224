"""Tests that a pod's requests are those that Kubernetes computes."""

import pytest

from dunnage.kube.manifests import cluster_from
from dunnage.model.resources import CPU, MEMORY, NVIDIA_GPU, PODS
from tests.kube.builders import container, owned_by, running, shape, thing, workload

SIDECAR = container("1", "proxy", restartPolicy="Always")
SETUP = container("3", "setup")


def limit_range(**limit):
    return thing("LimitRange", "usual", spec={"limits": [{"type": "Container", **limit}]})


def limited(**resources):
    return [container(resources=resources)]


def test_containers_add_up_and_the_pod_takes_one_slot():
    requests = shape(containers=[container("250m"), container(0.5), container()]).requests
    assert dict(requests) == {CPU: 750, PODS: 1}


@pytest.mark.parametrize(("order", "cpu"), [([SIDECAR, SETUP], 4000), ([SETUP, SIDECAR], 3500)])
def test_an_init_container_runs_beside_the_sidecars_before_it(order, cpu):
    assert shape(initContainers=order, containers=[container("2.5")]).requests[CPU] == cpu


def test_a_limit_stands_in_for_a_missing_request_but_not_for_zero():
    containers = limited(limits={CPU: "2", MEMORY: "1Ki", NVIDIA_GPU: 1}, requests={CPU: "0"})
    assert dict(shape(containers=containers).requests) == {MEMORY: 1024, NVIDIA_GPU: 1, PODS: 1}


def test_fractions_of_a_byte_are_rounded_once_for_the_pod():
    assert shape(containers=limited(requests={MEMORY: "400m"}) * 2).requests[MEMORY] == 1


@pytest.mark.parametrize(
    ("whole_pod", "expected"),
    [
        ({"requests": {CPU: "4"}}, {CPU: 4000}),
        ({"limits": {CPU: "4", MEMORY: "1Ki"}}, {CPU: 1000, MEMORY: 1024}),
    ],
)
def test_pod_level_resources_replace_the_containers(whole_pod, expected):
    assert dict(shape(resources=whole_pod).requests) == expected | {PODS: 1}


def test_a_runtime_classs_overhead_counts_once():
    kata = thing("RuntimeClass", "kata", overhead={"podFixed": {CPU: "250m"}})
    assert shape(kata, runtimeClassName="kata").requests[CPU] == 1250
    assert shape(kata, runtimeClassName="kata", overhead={CPU: "250m"}).requests[CPU] == 1250


@pytest.mark.parametrize(
    ("asked", "actual", "reason", "held"),
    [("2", "1", "Deferred", 2000), ("1", "2", None, 2000), ("99", "1", "Infeasible", 1000)],
)
def test_a_pod_being_resized_holds_the_larger_size_it_can_have(asked, actual, reason, held):
    status = {
        "conditions": [{"type": "PodResizePending", "reason": reason}],
        "containerStatuses": [{"name": "main", "resources": {"requests": {CPU: actual}}}],
    }
    assert shape(containers=[container(asked)], status=status).requests[CPU] == held


@pytest.mark.parametrize("source", ["defaultRequest", "default", "max"])
def test_a_limit_range_fills_in_a_daemons_requests(source):
    agent = workload("DaemonSet", template={"containers": [container()]})
    (daemon,) = cluster_from([agent, limit_range(**{source: {CPU: "1"}})]).daemons
    assert daemon.shape.requests[CPU] == 1000


def test_a_limit_range_leaves_admitted_pods_and_other_namespaces_alone():
    usual = limit_range(defaultRequest={MEMORY: "1Ki"})
    assert shape(usual).requests[MEMORY] == 1024
    assert shape(usual, meta={"uid": "1"}).requests[MEMORY] == 0
    assert shape(usual, meta={"namespace": "shop"}).requests[MEMORY] == 0


@pytest.mark.parametrize(
    ("generation", "live", "cpu"), [("2", "100m", 100), ("1", "100m", 1000), ("1", "3", 3000)]
)
def test_a_daemon_asks_what_its_live_pod_does_unless_that_is_outdated(generation, live, cpu):
    annotations = {"deprecated.daemonset.template.generation": "2"}
    agent = workload("DaemonSet", "agent", meta={"annotations": annotations})
    meta = owned_by("DaemonSet", "agent") | {"labels": {"pod-template-generation": generation}}
    (daemon,) = cluster_from([agent, running("a", meta, containers=[container(live)])]).daemons
    assert daemon.shape.requests[CPU] == cpu
