"""Tests reading only what buying nodes for unschedulable pods depends on."""

import random
from dataclasses import replace

import pytest

from dunnage.kube.label_queries import EVERY_POD, MAX_QUERIES, queries_for
from dunnage.kube.reader import Reader
from dunnage.kube.transport import KubeError
from dunnage.model.claims import State
from dunnage.model.constraints import PodSelector
from dunnage.model.labels import ZONE
from dunnage.model.requirements import UNCONSTRAINED, Requirements, ValueSet
from dunnage.model.resources import CPU
from dunnage.planning.provisioning.provisioner import Provisioner
from tests import builders as model
from tests.kube.builders import Server, container, node, owned_by, pending, running, thing, workload


def app(name, namespace="default"):
    return {"labels": {"app": name}, "namespace": namespace}


def spread_of(name):
    selector = {"matchLabels": {"app": name}}
    return {
        "topologySpreadConstraints": [
            {"topologyKey": ZONE, "maxSkew": 1, "labelSelector": selector}
        ]
    }


def using(claim):
    return {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]}


def bound_claim(name):
    return (
        thing("PersistentVolumeClaim", name, {"namespace": "default"}, spec={"volumeName": name}),
        thing("PersistentVolume", name, {"labels": {ZONE: name}}, spec={"csi": {"driver": "ebs"}}),
    )


def read(server, *open_nodes, leaving=()):
    reader = Reader(server)
    return reader.partial_cluster(reader.nodes(), open_nodes, leaving)


def names(cluster):
    return {pod.name for pod in cluster.pods}


def test_it_holds_unbound_pods_pods_of_open_nodes_and_the_pods_that_they_are_tied_to():
    server = Server(
        node("old"),
        node("new"),
        pending("web-1", app("web"), **spread_of("web")),
        running("web-0", app("web"), node="old"),
        running("namesake", app("web", "other"), node="old"),
        running("stranger", app("db"), node="old"),
        running("resident", app("db"), node="new", **spread_of("db")),
    )
    cluster = read(server, "new", "gone")
    assert names(cluster) == {"web-1", "web-0", "resident"}
    assert (cluster.closed_nodes, server.read().closed_nodes) == ({"old"}, frozenset())
    assert names(read(server, leaving=["new"])) == {"web-1", "web-0", "resident", "stranger"}


def test_a_pod_that_is_bound_between_two_lists_is_held_once_as_bound():
    server = Server(node("old"), pending("web", app("web"), **spread_of("web")))

    def bind(method, path, query):
        if "labelSelector" in query:
            server.put(running("web", app("web"), node="old", **spread_of("web")))

    server.before = bind
    assert [(pod.node, pod.pending) for pod in read(server).pods] == [("old", False)]


def test_hundreds_of_selectors_take_a_few_lists():
    server = Server(node(), running("stranger", app("db")))
    for number in range(300):
        meta, rules = app(f"a{number}", f"team-{number % 40}"), spread_of(f"a{number}")
        server.put(pending(f"waits-{number}", meta, **rules), running(f"runs-{number}", meta))
    cluster = read(server)
    assert len(cluster.pods) == 600
    assert sum("labelSelector" in query for _, _, query in server.requests) == 2


@pytest.mark.parametrize("count", [1, 5, 30, 200])
def test_the_lists_hold_every_pod_that_any_selector_picks(count):
    rng = random.Random(count)
    values, spaces = ["a", "b", "c", "d", "", "not valid!"], {"x": {"t": "a"}, "y": {}, "z": {}}

    def term(key):
        operator = rng.choice(["In"] * 6 + ["NotIn", "Exists", "DoesNotExist"])
        return key, ValueSet.of(operator, rng.choices(values, [9, 9, 9, 9, 1, 1], k=2))

    def selector():
        by_label = rng.choice([None] * 8 + [Requirements.from_labels({"t": "a"}), UNCONSTRAINED])
        labels = Requirements.of(map(term, rng.choices("klm", k=rng.randint(2, 3))))
        return PodSelector(labels, frozenset(rng.sample(sorted(spaces), 1)), by_label)

    server = Server()
    for number in range(80):
        labels = {key: rng.choice(values[:5]) for key in rng.sample("klm", rng.randint(0, 3))}
        server.put(running(f"p{number}", {"labels": labels, "namespace": rng.choice("xyz")}))
    pods = server.read().pods
    for _ in range(10):
        selectors = [selector() for _ in range(count)]
        queries, listed = queries_for(selectors, spaces), set()
        for namespace, labels in queries:
            path = f"/api/v1/namespaces/{namespace}/pods" if namespace else "/api/v1/pods"
            page = server.request("GET", path, query={"labelSelector": labels})
            listed |= {raw["metadata"]["name"] for raw in page["items"]}
        assert len(queries) <= MAX_QUERIES
        for pod in pods:
            facts = pod.namespace, pod.labels, spaces[pod.namespace]
            assert pod.name in listed or not any(rule.matches(*facts) for rule in selectors)


def test_an_empty_selector_over_all_namespaces_lists_every_pod():
    assert queries_for([PodSelector(UNCONSTRAINED, frozenset(), UNCONSTRAINED)], {}) == [EVERY_POD]


@pytest.mark.parametrize("count", [2, 40])
def test_volumes_shape_pods_as_in_a_full_reading(count):
    limit = {"drivers": [{"name": "ebs", "allocatable": {"count": 9}}]}
    server = Server(node(), thing("CSINode", "node-1", spec=limit), pending("lost", **using("no")))
    for number in range(count):
        server.put(pending(f"db-{number}", **using(f"v{number}")), *bound_claim(f"v{number}"))
    cluster = read(server, "node-1")
    lists = [query for _, path, query in server.requests if "persistentvolume" in path]
    assert len(lists) == (5 if count == 2 else 2)
    assert (cluster.pods, cluster.nodes) == (server.read().pods, server.read().nodes)


def test_a_daemon_is_sized_by_a_live_pod_on_a_node_that_it_runs_on():
    gpu = {"nodeSelector": {"gpu": "yes"}}
    server = Server(
        node("a", {"labels": {"gpu": "yes"}}),
        node("b"),
        workload("DaemonSet", "agent", gpu),
        running("agent-0", owned_by("DaemonSet", "agent"), "a", containers=[container("3")]),
    )
    assert [daemon.shape.requests[CPU] for daemon in read(server).daemons] == [3000]


def test_a_partial_reading_fails_whole_whichever_request_fails():
    waiting = pending("web", app("web"), **spread_of("web"), **using("data"))
    server = Server(node(), waiting, *bound_claim("data"), workload("DaemonSet", "agent"))
    read(server, "node-1")
    for failing in range(1, len(server.requests) + 1):
        server.requests.clear()
        server.refuse(500, lambda *_, failing=failing: len(server.requests) == failing)
        with pytest.raises(KubeError):
            read(server, "node-1")


def plans_when_open_and_closed(situation):
    closed = replace(situation.cluster, closed_nodes=frozenset({"node-1"}))
    return Provisioner(situation).plan(), Provisioner(replace(situation, cluster=closed)).plan()


def test_no_pod_is_put_on_a_closed_node():
    host = model.node()
    situation = model.situation([model.pod()], nodes=[host], claims=[model.claim(host)])
    opened, closed = plans_when_open_and_closed(situation)
    assert (len(opened.launches), len(closed.launches)) == (0, 1)


def test_nothing_is_bought_for_the_pods_of_a_closed_node_that_is_leaving():
    host = model.node()
    claims = [model.claim(host, State.DRAINING)]
    situation = model.situation([model.pod(node="node-1")], nodes=[host], claims=claims)
    opened, closed = plans_when_open_and_closed(situation)
    assert (len(opened.launches), len(closed.launches)) == (1, 0)
