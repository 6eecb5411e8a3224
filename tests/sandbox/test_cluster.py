"""The simulated cluster schedules, evicts, lists and watches as Kubernetes does."""

from collections import Counter

import pytest

from dunnage.kube.transport import KubeError
from dunnage_sandbox.cluster.reading import node_of, requests_of
from dunnage_sandbox.cluster.simulated import SimulatedCluster
from dunnage_sandbox.manifests import (
    daemon_set,
    deployment,
    ebs_volume,
    job,
    pod,
    pod_budget,
)
from dunnage_sandbox.timeline import Timeline

PODS = "/api/v1/pods"
UNBOUND = {"fieldSelector": "spec.nodeName=,status.phase=Pending"}


def node(name, *, cpu="4", zone="a", taints=()):
    return {
        "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, "zone": zone}},
        "spec": {"taints": list(taints)},
        "status": {
            "allocatable": {"cpu": cpu, "memory": "16Gi", "pods": "30"},
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


@pytest.fixture
def clock():
    return Timeline()


@pytest.fixture
def cluster(clock):
    return SimulatedCluster(clock)


@pytest.fixture
def settle(clock, cluster):
    """Applies manifests, and gives the number of pods on each node a minute later."""

    def apply(*manifests):
        cluster.apply(*manifests)
        clock.sleep(60)
        return Counter(map(node_of, cluster.pods))

    return apply


def status_of(call, *arguments, **named):
    with pytest.raises(KubeError) as caught:
        call(*arguments, **named)
    return caught.value.status


def evict(cluster, name):
    cluster.api.request("POST", f"/api/v1/namespaces/default/pods/{name}/eviction", body={})


def test_pods_spread_to_the_emptiest_nodes_and_the_rest_stay_pending(cluster, settle):
    assert settle(node("a"), node("b"), deployment("web", 4)) == {"a": 2, "b": 2}
    assert settle(deployment("web", 9)) == {"a": 4, "b": 4, "": 1}
    assert cluster.pending[0]["status"]["conditions"][0]["reason"] == "Unschedulable"


def test_the_pod_of_higher_priority_gets_the_last_room(cluster, settle):
    settle(node("a", cpu="1"), pod("low"), pod("high", priority=5))
    assert [waiting["metadata"]["name"] for waiting in cluster.pending] == ["low"]


def test_taints_and_selectors_keep_pods_off_nodes(settle):
    tainted = node("a", taints=[{"key": "gpu", "effect": "NoSchedule"}])
    picky = pod("picky", nodeSelector={"zone": "a"})
    tolerant = pod("tolerant", nodeSelector={"zone": "a"}, tolerations=[{"operator": "Exists"}])
    assert settle(tainted, node("b", zone="b"), picky, tolerant) == {"a": 1, "": 1}


def test_anti_affinity_works_in_both_directions(settle):
    lookalike = pod("other")
    lookalike["metadata"]["labels"] = {"app": "solo"}
    assert settle(node("a"), node("b"), deployment("solo", 3, alone=True)) == {
        "a": 1,
        "b": 1,
        "": 1,
    }
    assert settle(lookalike)[""] == 2


def test_a_full_zone_holds_back_a_spread_deployment(settle):
    rule = {
        "topologyKey": "zone",
        "maxSkew": 1,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "web"}},
    }
    web = deployment("web", 4, topologySpreadConstraints=[rule])
    assert settle(node("a"), node("b", cpu="1", zone="b"), web) == {"a": 2, "b": 1, "": 1}


@pytest.mark.parametrize(("order", "millicores"), [(1, 4000), (-1, 3500)])
def test_a_sidecar_adds_to_the_init_containers_that_follow_it(order, millicores):
    sidecar = {"restartPolicy": "Always", "resources": {"limits": {"cpu": "1"}}}
    setup = {"resources": {"requests": {"cpu": "3"}}}
    made = pod("app", cpu="2500m", initContainers=[sidecar, setup][::order])
    assert requests_of(made)["cpu"] == millicores


def test_a_job_runs_to_completion_and_daemons_stay(settle):
    batch = job("batch", 5, runs_for=40)
    assert settle(node("a"), daemon_set("logs"), batch) == {"a": 3}
    assert settle() == {"a": 1}


def test_a_budget_allows_the_next_eviction_once_the_replacement_is_ready(cluster, settle):
    settle(node("a"), deployment("web", 3), pod_budget("web", maxUnavailable=1))

    evict(cluster, "web-0")
    assert status_of(evict, cluster, "web-1") == 429
    assert settle() == {"a": 3}
    evict(cluster, "web-1")

    assert [eviction.pod["metadata"]["name"] for eviction in cluster.evictions] == [
        "web-0",
        "web-1",
    ]


def test_a_volume_detaches_some_time_after_its_pod_has_gone(clock, cluster, settle):
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    settle(node("a"), *ebs_volume("data"), pod("db", volumes=volumes))

    evict(cluster, "db")
    assert clock.run_until(lambda: not cluster.pods, within=30)
    assert len(cluster.store["volumeattachments"]) == 1
    settle()
    assert not cluster.store["volumeattachments"]


def test_pods_of_a_silent_node_are_replaced_but_linger_until_it_is_deleted(clock, cluster, settle):
    settle(node("a"), deployment("web", 1))
    cluster.lifecycle.set_ready(cluster.nodes[0], False)

    assert settle(node("b")) == {"a": 1}
    clock.sleep(300)
    assert settle() == {"a": 1, "b": 1}
    cluster.api.request("DELETE", "/api/v1/nodes/a")
    assert settle() == {"b": 1}


def test_the_pages_of_a_list_show_one_moment(cluster, settle):
    settle(deployment("web", 3))
    first = cluster.api.request("GET", PODS, query={"limit": "2"})
    settle(deployment("web", 0))
    rest = cluster.api.request("GET", PODS, query={"continue": first["metadata"]["continue"]})

    assert (len(first["items"]), first["metadata"]["remainingItemCount"]) == (2, 1)
    assert len(rest["items"]) == 1
    assert "continue" not in rest["metadata"]


def test_a_watch_reports_what_followed_its_list_until_a_pod_is_bound(cluster, settle):
    listed = cluster.api.request("GET", PODS, query=UNBOUND)["metadata"]
    settle(pod("web"))
    watch = cluster.api.watch(PODS, UNBOUND | listed)
    settle(node("a"))

    assert [event["type"] for event in watch.take()] == ["ADDED", "MODIFIED", "DELETED"]
    assert watch.take() == []


def test_a_patch_on_a_stale_version_is_a_conflict(cluster):
    cluster.apply(node("a"))
    version = cluster.nodes[0]["metadata"]["resourceVersion"]
    patch = {"metadata": {"resourceVersion": version, "labels": {"zone": None}}}

    patched = cluster.api.request("PATCH", "/api/v1/nodes/a", body=patch)

    assert patched["metadata"]["labels"] == {"kubernetes.io/hostname": "a"}
    assert status_of(cluster.api.request, "PATCH", "/api/v1/nodes/a", body=patch) == 409
