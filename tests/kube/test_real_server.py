"""Tests reading and acting on a real API server, with only what rbac.yaml grants."""

import ssl
import time
from base64 import b64encode
from contextlib import closing
from datetime import UTC, datetime
from http.client import HTTPSConnection
from pathlib import Path

import pytest
import urllib3
import yaml

from dunnage.kube import lists
from dunnage.kube.actions import Actions
from dunnage.kube.arrivals import JOINED_NODES, UNSCHEDULABLE_PODS, Arrivals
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
FLOW_CONTROL = "flowcontrol.apiserver.k8s.io/v1"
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


def classed_under(plane, function, path="/api/v1/nodes"):
    """Returns the names of the flow schema and priority level that the server gives a request."""
    bearer = {"Authorization": f"Bearer {plane.token(function)}"}
    with urllib3.PoolManager(ca_cert_data=plane.certificate) as pool:
        headers = pool.request("GET", plane.endpoint + path, headers=bearer).headers
    names = {
        raw["metadata"]["uid"]: raw["metadata"]["name"]
        for resource in ("flowschemas", "prioritylevelconfigurations")
        for raw in plane.api.items(f"/apis/{FLOW_CONTROL}/{resource}")
    }
    return [names[headers[f"X-Kubernetes-PF-{of}-UID"]] for of in ("FlowSchema", "PriorityLevel")]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_our_requests_are_classed_under_our_flow_schema(plane, function):
    wait_for(lambda: classed_under(plane, function) == ["dunnage"] * 2, "the schema", seconds=20)
    assert classed_under(plane, function, "/api/v1/namespaces/default/pods") == ["dunnage"] * 2


@pytest.fixture
def one_seat(plane):
    """Puts our requests in a priority level that serves one at a time and refuses the rest."""

    def move_to(level):
        spec = {"priorityLevelConfiguration": {"name": level}}
        plane.api.send("PATCH", f"/apis/{FLOW_CONTROL}/flowschemas/dunnage", {"spec": spec})
        wait_for(lambda: classed_under(plane, "reconciler")[1] == level, level, seconds=20)

    limited = {
        "nominalConcurrencyShares": 0,
        "borrowingLimitPercent": 0,
        "limitResponse": {"type": "Reject"},
    }
    spec = {"type": "Limited", "limited": limited}
    kind = "PriorityLevelConfiguration"
    plane.api.create([thing(kind, "one-seat", apiVersion=FLOW_CONTROL, spec=spec)])
    move_to("one-seat")
    yield
    move_to("dunnage")


@pytest.mark.usefixtures("one_seat")
def test_a_write_that_priority_and_fairness_turns_away_is_sent_again(plane, transport):
    run(plane, "throttled")
    (pod,) = Reader(transport).pods_on("throttled")
    context, waits = ssl.create_default_context(cadata=plane.certificate), []
    with closing(HTTPSConnection("127.0.0.1", plane.port, context=context)) as unfinished:
        # The server asks for a request's body once the request has the seat.
        unfinished.putrequest("POST", "/api/v1/namespaces/default/events")
        unfinished.putheader("Authorization", f"Bearer {plane.token('reconciler')}")
        unfinished.putheader("Content-Length", "2")
        unfinished.putheader("Expect", "100-continue")
        time.sleep(0.2)  # the last request's seat is freed just after its reply
        unfinished.endheaders()
        assert b"100 Continue" in unfinished.sock.recv(1024)

        def wait(seconds):
            waits.append(seconds)
            unfinished.close()
            time.sleep(seconds)

        assert Actions(retrying(transport, wait)).evict(pod) == ""
    assert waits
    assert Reader(transport).pods_on("throttled")[0].terminating


def test_the_watcher_sees_a_node_join_and_can_change_nothing(plane):
    transport = transport_of(plane, "watcher")
    with closing(Arrivals(transport, JOINED_NODES, EPOCH, lambda: None)) as arrivals:
        assert "new" not in list(arrivals.poll())
        join(plane, "new")
        wait_for(lambda: "new" in list(arrivals.poll()), "the node", seconds=20)
    with pytest.raises(KubeError, match="forbidden"):
        Actions(transport).delete_node(Reader(transport).nodes()[0])


def test_a_new_watcher_finds_a_pod_that_was_refused_lately_under_an_old_transition_time(plane):
    plane.api.create([manifests.pod("ungated")])
    refusal = UNSCHEDULABLE | {"lastTransitionTime": "2020-01-01T00:00:00Z"}
    path = "/api/v1/namespaces/default/pods/ungated/status"
    plane.api.send("PATCH", path, {"status": {"conditions": [refusal]}})
    transport, horizon = transport_of(plane, "watcher"), datetime(2021, 1, 1, tzinfo=UTC)
    with closing(Arrivals(transport, UNSCHEDULABLE_PODS, horizon, lambda: None)) as arrivals:
        assert "ungated" in list(arrivals.poll())
