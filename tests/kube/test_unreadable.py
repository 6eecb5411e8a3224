"""Tests that an object that cannot be read affects only what depends on it, and is named."""

from copy import deepcopy

import pytest

from dunnage.kube.reader import Reader
from dunnage.model.resources import CPU, MEMORY
from tests.kube.builders import (
    READY,
    Server,
    container,
    node,
    paths,
    pending,
    running,
    thing,
    workload,
)

SHOP = {"namespace": "shop"}
YEAR_ZERO = "0000-01-01T00:00:00Z"
USES_DATA = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
BAD_TERM = {"matchExpressions": [{"key": "rack", "operator": "Gt", "values": ["first"]}]}


def limit_range(namespace, **defaults):
    limits = [{"type": "Container", "defaultRequest": defaults}]
    return thing("LimitRange", "usual", {"namespace": namespace}, spec={"limits": limits})


def daemon_set(namespace="default", **template):
    template = {"containers": [container()]} | template
    return workload("DaemonSet", "agent", template, {"namespace": namespace})


def budget(**spec):
    return thing("PodDisruptionBudget", "web", SHOP, spec=spec, status={"disruptionsAllowed": 3})


def claim(meta=None, **spec):
    return thing(
        "PersistentVolumeClaim", "data", {"namespace": "default"} | (meta or {}), spec=spec
    )


def test_a_negative_limit_range_loses_only_that_field_in_only_its_namespace():
    cluster = Server(
        limit_range("shop", cpu="-1", memory="1Ki"),
        limit_range("default", cpu="1"),
        daemon_set("shop"),
        daemon_set(),
        pending("web", SHOP),
    ).read()
    requests = [(pod.shape.requests[CPU], pod.shape.requests[MEMORY]) for pod in cluster.daemons]
    assert requests == [(0, 1024), (1000, 0)]
    assert [pod.shape.unsupported for pod in cluster.pending] == [""]
    assert cluster.problems == (
        "Cannot use LimitRange shop/usual (spec.limits[0].defaultRequest.cpu: '-1' is negative),"
        " so the DaemonSets of its namespace are sized without those fields",
    )


@pytest.mark.parametrize(
    ("spec", "covered"),
    [
        ({"selector": {"matchLabels": {"app": "web"}}, "minAvailable": "150%"}, ["web"]),
        ({"selector": {"matchExpressions": [{"key": "app", "operator": "Like"}]}}, ["web", "db"]),
    ],
)
def test_an_unreadable_budget_allows_no_eviction_of_any_pod_that_it_may_cover(spec, covered):
    labelled = [running(app, SHOP | {"labels": {"app": app}}) for app in ("web", "db")]
    server = Server(budget(**spec), *labelled, running("outside", {"labels": {"app": "web"}}))
    cluster = server.read()
    (strict,) = Reader(server).budgets()
    assert (cluster.budgets, strict.allowed) == ((strict,), 0)
    assert [pod.name for pod in cluster.pods if strict.covers(pod)] == covered
    assert "PodDisruptionBudget shop/web" in cluster.problems[0]


def test_an_unreadable_node_is_still_there_and_is_protected():
    status = {"conditions": [READY | {"lastTransitionTime": YEAR_ZERO}]}
    cluster = Server(node("odd", None, status, providerID="aws:///a/i-1"), node()).read()
    odd, sound = cluster.nodes
    assert (odd.instance_id, odd.ready, odd.allocatable[CPU]) == ("i-1", True, 4000)
    assert (odd.protected, sound.protected) == (True, False)
    assert "Node odd (status.conditions[0].lastTransitionTime" in cluster.problems[0]


@pytest.mark.parametrize("size", [-1, 2**62])
def test_an_absurd_image_size_on_a_node_costs_only_that_nodes_sizes(size):
    def listing(name, size):
        return node(name, status={"images": [{"names": ["app"], "sizeBytes": size}]})

    cluster = Server(listing("odd", size), listing("sound", 7), running()).read()
    assert (cluster.image_sizes, cluster.nodes[0].protected) == ({"app": 7}, False)
    assert "Node odd (status.images[0].sizeBytes" in cluster.problems[0]


def test_unreadable_replicas_keep_their_sound_fields_and_share_one_problem():
    annotations = {"karpenter.sh/do-not-disrupt": "1h"}
    replicas = [
        running(f"web-{i}", {"annotations": annotations}, containers=[container("2", ports=ports)])
        for i, ports in enumerate([[{"hostPort": 80}]] * 3)
    ]
    for replica in replicas:
        replica["status"]["startTime"] = YEAR_ZERO
    server = Server(*replicas)
    cluster = server.read()
    assert Reader(server).pods_on("node-1") == cluster.pods_on("node-1") == cluster.pods
    for pod in cluster.pods:
        assert (pod.shape.requests[CPU], len(pod.shape.host_ports)) == (2000, 1)
        assert pod.is_protected(server.clock.now())
        assert pod.shape.unsupported.startswith("status.startTime")
    (problem,) = cluster.problems
    assert problem.startswith("Cannot use Pod default/web-0 and 2 more (status.startTime")


def test_an_unreadable_daemon_set_still_takes_room_where_it_selects():
    faulty = daemon_set(
        containers=[container("1")],
        nodeSelector={"team": "a"},
        tolerations=[{"key": "sla", "operator": "Gt", "value": "9"}],
    )
    cluster = Server(faulty).read()
    (daemon,) = cluster.daemons
    assert (daemon.shape.requests[CPU], str(daemon.shape.node_terms[0])) == (1000, "team in [a]")
    assert "DaemonSet default/agent (in its template, spec.tolerations[0]" in cluster.problems[0]


@pytest.mark.parametrize("requests", [{CPU: "1e6"}, {MEMORY: "1e30"}])
def test_a_daemon_set_that_no_machine_could_run_is_left_out(requests):
    cluster = Server(daemon_set(containers=[container(resources={"requests": requests})])).read()
    assert cluster.daemons == ()
    assert "DaemonSet default/agent (no machine has" in cluster.problems[0]


@pytest.mark.parametrize(
    ("objects", "named"),
    [
        ([claim({"deletionTimestamp": YEAR_ZERO})], "PersistentVolumeClaim default/data"),
        (
            [
                claim(volumeName="pv"),
                thing(
                    "PersistentVolume",
                    "pv",
                    spec={"nodeAffinity": {"required": {"nodeSelectorTerms": [BAD_TERM]}}},
                ),
            ],
            "PersistentVolume pv",
        ),
        (
            [
                claim(storageClassName="gp3"),
                thing("StorageClass", "gp3", provisioner="ebs", volumeBindingMode="Someday"),
            ],
            "StorageClass gp3",
        ),
    ],
)
def test_unreadable_storage_strands_only_the_pods_that_use_it(objects, named):
    cluster = Server(*objects, pending("db", volumes=USES_DATA), pending()).read()
    db, web = cluster.pending
    assert db.shape.unsupported.endswith("cannot be read")
    assert not web.shape.unsupported
    assert named in cluster.problems[0]


def test_an_unreadable_karpenter_pool_is_still_left_its_pods():
    spec = {"template": {"spec": {"requirements": []}}, "limits": {"cpu": "-1"}}
    cluster = Server(thing("NodePool", "old", spec=spec)).read()
    assert [rival.name for rival in cluster.rivals] == ["old"]
    assert "Karpenter NodePool old (spec.limits.cpu" in cluster.problems[0]


def test_a_mended_object_is_no_longer_a_problem():
    server = Server(limit_range("shop", cpu="-1"), node(status={"images": [{"sizeBytes": -1}]}))
    reader = Reader(server)
    assert len(reader.cluster(reader.nodes()).problems) == 2
    server.put(limit_range("shop", cpu="1"), node())
    assert reader.cluster(reader.nodes()).problems == ()


NOON = "2026-01-01T12:00:00Z"
SPEC = {
    "containers": [container("1", ports=[{"hostPort": 80}])],
    "tolerations": [{"key": "a", "operator": "Exists", "tolerationSeconds": 1}],
    "topologySpreadConstraints": [{"topologyKey": "zone", "maxSkew": 1}],
    "terminationGracePeriodSeconds": 5,
    "priority": 1,
    "volumes": USES_DATA,
}
TIMED = {"conditions": [READY | {"lastTransitionTime": NOON}]}
SOUND = [
    running("a", {"deletionTimestamp": NOON, "annotations": {"dunnage/image-size": "1"}}, **SPEC)
    | {"status": TIMED | {"startTime": NOON}},
    node("a", None, TIMED | {"images": [{"names": ["a"], "sizeBytes": 1}]}),
    daemon_set(**SPEC),
    budget(selector={"matchExpressions": [{"key": "a", "operator": "Exists"}]}, minAvailable=1),
    limit_range("default", cpu="1"),
    claim({"generation": 1}, volumeName="pv"),
    thing("PersistentVolume", "pv", spec={"csi": {"driver": "ebs"}}),
    thing("StorageClass", "gp3", provisioner="ebs", volumeBindingMode="Immediate"),
    thing("RuntimeClass", "kata", overhead={"podFixed": {CPU: "1"}}),
    thing("CSINode", "a", spec={"drivers": [{"name": "ebs", "allocatable": {"count": 1}}]}),
    thing("Namespace", "shop", {"deletionTimestamp": NOON}),
]
ABSURD = {str: ["", "-1", "1e999", YEAR_ZERO], int: [-(2**63), 2**64]}


@pytest.mark.parametrize("sound", SOUND, ids=lambda sound: sound["kind"])
def test_no_absurd_value_fails_a_reading_or_hides_a_pod_a_node_or_a_budget(sound):
    others, reported = [raw for raw in SOUND if raw is not sound], 0
    for *above, last in paths(sound):
        if (*above, last) in [("kind",), ("metadata", "name")]:
            continue
        part = damaged = deepcopy(sound)
        for step in above:
            part = part[step]
        for absurd in ABSURD.get(type(part[last]), ()):
            part[last] = absurd
            cluster = Server(damaged, *others, pending()).read()
            assert (len(cluster.pods), len(cluster.nodes), len(cluster.budgets)) == (2, 1, 1)
            assert not cluster.pods[1].shape.unsupported
            assert all(sound["kind"] in problem for problem in cluster.problems)
            reported += bool(cluster.problems)
    assert reported
