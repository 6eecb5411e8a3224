"""Tests reading a live cluster, whole or not at all."""

import pytest

from dunnage.kube.reader import Reader
from dunnage.kube.transport import KubeError
from dunnage.model.resources import CPU
from tests.kube.builders import Server, node, owned_by, pending, pod, running, thing

IN_DEFAULT = {"namespace": "default"}
USES_DATA = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]


def karpenter_pool(name="old", **spec):
    return thing("NodePool", name, spec={"template": {"spec": {"requirements": []}}} | spec)


def test_a_list_is_read_to_its_last_page():
    server = Server(*(running(f"web-{i}") for i in range(7)))
    server.api.page_size = 2
    assert [pod.name for pod in server.read().pods] == [f"web-{i}" for i in range(7)]
    assert all("limit" in query for _, _, query in server.requests)


@pytest.mark.parametrize("status", [0, 403, 410, 500])
def test_a_reading_fails_whole_whichever_request_fails(status):
    server = Server(node(), running("a", volumes=USES_DATA), running("b"), karpenter_pool())
    server.api.page_size = 1
    server.read()
    needed = len(server.requests)
    assert needed > 10
    for failing in range(1, needed + 1):
        server.requests.clear()
        server.refuse(status, lambda *_, failing=failing: len(server.requests) == failing)
        with pytest.raises(KubeError):
            server.read()


def test_the_deadline_is_checked_between_pages():
    server = Server(*(node(f"node-{i}") for i in range(5)))
    server.api.page_size = 1

    def check_time():
        if len(server.requests) == 2:
            raise TimeoutError

    with pytest.raises(TimeoutError):
        Reader(server, check_time).nodes()


def test_only_pods_that_the_scheduler_gave_up_on_are_pending():
    preempting = pending("preempting")
    preempting["status"]["nominatedNodeName"] = "node-1"
    server = Server(
        pending("stuck"),
        preempting,
        pod("new", status={"phase": "Pending"}),
        pending("daemon", owned_by("DaemonSet", "agent")),
        running("fine"),
    )
    (stuck,) = server.read().pending
    assert stuck.name == "stuck"
    assert Reader(server).pending_uids() == {stuck.uid}


def test_looking_for_pending_pods_does_not_page_through_running_ones():
    server = Server(*(running(f"web-{i}") for i in range(9)))
    server.api.page_size = 2
    assert (Reader(server).pending_uids(), Reader(server).pod_count()) == (frozenset(), 9)
    assert len(server.requests) == 2


def test_a_pod_that_cannot_be_read_still_takes_room_and_stops_no_other():
    odd = running("odd", {"annotations": {"dunnage/image-size": "huge"}})
    first, second = Server(odd, pending()).read().pods
    assert "dunnage/image-size" in first.shape.unsupported
    assert first.shape.requests[CPU] == 1000
    assert second.pending
    assert not second.shape.unsupported


def test_volumes_are_listed_only_when_a_pod_has_claims():
    server = Server(running())
    server.read()
    assert not [path for path in server.sent("GET") if "persistentvolume" in path]


def test_a_nodes_pods_leave_out_the_finished():
    done = pod("done", status={"phase": "Succeeded"}, nodeName="node-1")
    server = Server(running("here"), running("there", node="node-2"), done)
    assert [pod.name for pod in Reader(server).pods_on("node-1")] == ["here"]


def test_a_node_is_known_by_its_instance_and_is_not_ready_until_it_says_so():
    drivers = [{"name": "ebs.csi.aws.com", "allocatable": {"count": 25}}, {"name": "efs"}]
    server = Server(
        node(status={"conditions": []}, providerID="aws:///us-east-1a/i-0abc"),
        thing("CSINode", "node-1", spec={"drivers": drivers}),
    )
    (joined,) = server.read().nodes
    assert (joined.instance_id, joined.ready) == ("i-0abc", False)
    assert joined.attachment_limits == (("ebs.csi.aws.com", 25),)


@pytest.mark.parametrize(("observed", "allowed"), [(1, 0), (2, 3)])
def test_a_budget_allows_nothing_until_its_status_has_caught_up(observed, allowed):
    status = {"observedGeneration": observed, "disruptionsAllowed": 3}
    budget = thing("PodDisruptionBudget", "web", IN_DEFAULT | {"generation": 2}, status=status)
    assert Reader(Server(budget)).budgets()[0].allowed == allowed


def test_a_karpenter_pool_is_a_rival_until_it_is_stopped_and_its_nodes_have_arrived():
    stopped = {"limits": {"cpu": "0"}}
    server = Server(
        karpenter_pool("live"),
        karpenter_pool("stopped", **stopped),
        karpenter_pool("stopping", **stopped),
        thing("NodeClaim", "coming", {"labels": {"karpenter.sh/nodepool": "stopping"}}),
    )
    assert [rival.name for rival in server.read().rivals] == ["live", "stopping"]


def test_one_node_is_read_by_name():
    server = Server(node("a"), node("b"))
    assert Reader(server).node("b") == server.read().nodes[1]
    with pytest.raises(KubeError, match="not found"):
        Reader(server).node("c")
