"""Tests reading and acting on a real API server, with only what rbac.yaml grants."""

from base64 import b64encode
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
import urllib3
import yaml

from dunnage.kube import lists
from dunnage.kube.actions import Actions
from dunnage.kube.arrivals import JOINED_NODES, Arrivals
from dunnage.kube.events import Events, Note
from dunnage.kube.https import connect
from dunnage.kube.reader import Reader
from dunnage.kube.throttling import retrying
from dunnage.kube.transport import KubeError
from dunnage.model.pods import EPOCH
from dunnage.model.supply import ClusterInfo
from dunnage.model.taints import DISRUPTED, UNREGISTERED
from dunnage_sandbox import manifests
from dunnage_sandbox.timeline import Timeline
from tests.control_plane.rig.api import wait_for
from tests.control_plane.rig.plane import control_plane
from tests.kube.builders import UNSCHEDULABLE, thing

pytestmark = pytest.mark.control_plane

RBAC = Path(__file__).parents[2] / "rbac.yaml"
FUNCTIONS = ("reconciler", "watcher")


@pytest.fixture(scope="module")
def plane():
    with control_plane({name: [f"dunnage:{name}"] for name in FUNCTIONS}, throttles=True) as plane:
        plane.api.create(yaml.safe_load_all(RBAC.read_text()))
        yield plane


def transport_of(plane, function):
    cluster = ClusterInfo(
        "", plane.endpoint, b64encode(plane.certificate.encode()).decode(), "", ""
    )
    return connect(cluster, lambda: plane.token(function))


@pytest.fixture
def transport(plane):
    return transport_of(plane, "reconciler")


def join(plane, name):
    taints = [{"key": UNREGISTERED.key, "effect": UNREGISTERED.effect}]
    plane.api.create([thing("Node", name, apiVersion="v1", spec={"taints": taints})])


def run(plane, name):
    plane.api.create([manifests.pod(name, nodeName=name)])
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    plane.api.send("PATCH", f"/api/v1/namespaces/default/pods/{name}/status", {"status": status})


def test_a_whole_cluster_is_read_page_by_page(plane, transport, monkeypatch):
    monkeypatch.setattr(lists, "PAGE_SIZE", 2)
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "missing"}}]
    plane.api.create(manifests.pod(f"web-{i}", volumes=volumes) for i in range(5))
    plane.api.create([manifests.daemon_set("agent")])
    reader = Reader(transport)
    cluster = reader.cluster(reader.nodes())
    assert len(cluster.pods) == reader.pod_count() == len(plane.api.items("/api/v1/pods"))
    assert ([daemon.name for daemon in cluster.daemons], cluster.rivals) == (["agent"], ())
    assert (reader.pending_uids(), reader.attached_volumes()) == (frozenset(), {})


def test_a_partial_reading_finds_tied_pods_and_named_claims(plane, transport):
    def labelled(name, tier, **spec):
        pod = manifests.pod(name, **spec)
        pod["metadata"]["labels"] = {"example.com/tier": tier}
        return pod

    expressions = [
        {"key": "example.com/tier", "operator": "In", "values": ["a", "b"]},
        {"key": "absent", "operator": "DoesNotExist"},
        {"key": "other", "operator": "NotIn", "values": ["x"]},
    ]
    term = {"topologyKey": "zone", "labelSelector": {"matchExpressions": expressions}}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    volumes = [
        {"name": f"data-{number}", "persistentVolumeClaim": {"claimName": name}}
        for number, name in enumerate(["kept", "odd,name=\\ a/b"])
    ]
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    join(plane, "open")
    plane.api.create(
        [
            thing(
                "PersistentVolumeClaim",
                "kept",
                {"namespace": "default"},
                apiVersion="v1",
                spec=spec,
            ),
            labelled("waits", "a", affinity=affinity, volumes=volumes),
            labelled("tied", "b", nodeName="elsewhere"),
            labelled("untied", "c", nodeName="elsewhere"),
            labelled("resident", "c", nodeName="open"),
        ]
    )
    status = {"status": {"conditions": [UNSCHEDULABLE]}}
    plane.api.send("PATCH", "/api/v1/namespaces/default/pods/waits/status", status)
    reader = Reader(transport)
    cluster = reader.partial_cluster(reader.nodes(), ["open"])
    assert {pod.name for pod in cluster.pods if pod.node} == {"tied", "resident"}
    assert cluster.pending == reader.cluster(()).pending
    assert "kept is not bound" in cluster.pending[0].shape.unsupported
    Actions(transport).delete_pod(cluster.pending[0], 0)


def test_a_node_is_registered_tainted_and_deleted(plane, transport):
    def listed():
        return [node for node in Reader(transport).nodes() if node.name == "life"]

    join(plane, "life")
    actions, (node,) = Actions(transport), listed()
    actions.register(node, {"node-role.kubernetes.io/ci": ""}, {"note": "a"})
    actions.taint(node, DISRUPTED)
    assert {taint.key for taint in listed()[0].taints} == {
        "node.kubernetes.io/not-ready",
        DISRUPTED.key,
    }
    assert "node-role.kubernetes.io/ci" in listed()[0].labels
    actions.delete_node(node)
    assert not listed()


def test_a_budget_stops_an_eviction_and_is_named(plane, transport):
    run(plane, "guarded")
    plane.api.create([manifests.pod_budget("guarded", minAvailable=1)])
    (pod,) = Reader(transport).pods_on("guarded")
    refusal = Actions(transport).request_eviction(pod)
    assert "disruption budget guarded" in str(refusal)
    assert (refusal.status, refusal.retry_after) == (429, None)
    Actions(transport).delete_pod(pod, 0)
    assert not Reader(transport).pods_on("guarded")


def test_a_pod_that_took_over_a_name_is_not_evicted_in_place_of_the_old(plane, transport):
    actions, reader = Actions(transport), Reader(transport)
    run(plane, "reused")
    (old,) = reader.pods_on("reused")
    actions.delete_pod(old, 0)
    run(plane, "reused")
    assert actions.evict(old) == ""
    (new,) = reader.pods_on("reused")
    assert not new.terminating
    assert actions.evict(new) == ""
    assert reader.pods_on("reused")[0].terminating


def test_a_finished_pod_and_a_nominated_one_are_found(plane, transport):
    def set_status(name, **status):
        path = f"/api/v1/namespaces/default/pods/{name}/status"
        plane.api.send("PATCH", path, {"status": status})

    plane.api.create([manifests.pod("job", nodeName="host", restartPolicy="Never")])
    ended = {"terminated": {"exitCode": 0, "finishedAt": "2026-01-01T12:00:00Z"}}
    set_status("job", phase="Succeeded", containerStatuses=[{"name": "main", "state": ended}])
    plane.api.create([manifests.pod("preemptor")])
    set_status("preemptor", nominatedNodeName="host")
    assert Reader(transport).cluster(()).last_finished["host"].hour == 12
    assert [pod.name for pod in Reader(transport).incoming("host")] == ["preemptor"]


def test_a_negative_limit_range_is_accepted_by_the_server_and_named_by_us(plane, transport):
    limits = [{"type": "Container", "defaultRequest": {"cpu": "-1"}}]
    meta = {"namespace": "kube-public"}
    plane.api.create([thing("LimitRange", "odd", meta, apiVersion="v1", spec={"limits": limits})])
    (problem,) = Reader(transport).cluster(()).problems
    assert "LimitRange kube-public/odd" in problem


def test_events_are_accepted_once_and_found_again(plane, transport, monkeypatch):
    join(plane, "told")
    run(plane, "told")
    subjects = [*Reader(transport).pods_on("told"), Reader(transport).nodes()[0]]
    for _ in range(2):
        Events(transport, Timeline()).publish(
            Note(subject, "Removing", "why") for subject in subjects
        )
    assert len(list(lists.Listing(transport, "/api/v1/events", "source=dunnage"))) == 2


@pytest.mark.parametrize("function", FUNCTIONS)
def test_our_requests_are_classed_under_our_flow_schema(plane, function):
    def uid_of(resource):
        items = plane.api.items(f"/apis/flowcontrol.apiserver.k8s.io/v1/{resource}")
        return next(raw["metadata"]["uid"] for raw in items if raw["metadata"]["name"] == "dunnage")

    def classed_under(path):
        bearer = {"Authorization": f"Bearer {plane.token(function)}"}
        headers = pool.request("GET", plane.endpoint + path, headers=bearer).headers
        return [headers[f"X-Kubernetes-PF-{kind}-UID"] for kind in ("FlowSchema", "PriorityLevel")]

    ours = [uid_of("flowschemas"), uid_of("prioritylevelconfigurations")]
    with urllib3.PoolManager(ca_cert_data=plane.certificate) as pool:
        wait_for(lambda: classed_under("/api/v1/nodes") == ours, "the flow schema", seconds=20)
        assert classed_under("/api/v1/namespaces/default/pods") == ours


def test_a_write_that_priority_and_fairness_turns_away_is_sent_again(plane, transport):
    path = "/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas/dunnage"
    closed = {"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0}
    limited = closed | {"limitResponse": {"type": "Reject"}}
    level = thing(
        "PriorityLevelConfiguration",
        "closed",
        apiVersion="flowcontrol.apiserver.k8s.io/v1",
        spec={"type": "Limited", "limited": limited},
    )
    plane.api.create([level])
    run(plane, "throttled")
    (pod,) = Reader(transport).pods_on("throttled")
    waits = []

    def move_to(name):
        plane.api.send("PATCH", path, {"spec": {"priorityLevelConfiguration": {"name": name}}})

    def is_throttled():
        impatient = retrying(transport, can_wait=lambda seconds: False)
        error = Actions(impatient).request_eviction(replace(pod, name="absent"))
        return error is not None and error.retry_after is not None

    def wait(seconds):
        waits.append(seconds)
        move_to("dunnage")
        wait_for(lambda: not is_throttled(), "the level to open", seconds=20)

    move_to("closed")
    wait_for(is_throttled, "the level to close", seconds=20)
    assert Actions(retrying(transport, wait)).evict(pod) == ""
    assert len(waits) == 1
    assert Reader(transport).pods_on("throttled")[0].terminating


def test_the_watcher_sees_a_node_join_and_can_change_nothing(plane):
    transport = transport_of(plane, "watcher")
    with closing(Arrivals(transport, JOINED_NODES, EPOCH, lambda: None)) as arrivals:
        assert "new" not in list(arrivals.poll())
        join(plane, "new")
        wait_for(lambda: "new" in list(arrivals.poll()), "the node", seconds=20)
    with pytest.raises(KubeError, match="forbidden"):
        Actions(transport).delete_node(Reader(transport).nodes()[0])
