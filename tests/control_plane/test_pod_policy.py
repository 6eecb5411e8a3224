"""The API server lets the reconciler add its one toleration to a pod, and change nothing else."""

from base64 import b64encode

import pytest

from dunnage.kube.actions import Actions
from dunnage.kube.https import connect
from dunnage.kube.reader import Reader
from dunnage.kube.transport import KubeError
from dunnage.model.supply import ClusterInfo
from dunnage_sandbox import manifests as m
from tests.control_plane.rig.stack import shipped_rbac

pytestmark = pytest.mark.control_plane

PODS = "/api/v1/namespaces/default/pods"
OURS = {"key": "dunnage/held-for", "operator": "Equal", "value": "abc-0", "effect": "NoSchedule"}
OWNER = {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": "1"}


def add(path, value):
    return {"op": "add", "path": path, "value": value}


def tolerate(**changes):
    toleration = {name: value for name, value in (OURS | changes).items() if value is not None}
    return add("/spec/tolerations/-", toleration)


def remove(path):
    return {"op": "remove", "path": path}


# The API server would take each of these from anyone else who may patch pods.
OTHER_CHANGES = {
    "image": add("/spec/containers/0/image", "other"),
    "init image": add("/spec/initContainers/0/image", "other"),
    "deadline": add("/spec/activeDeadlineSeconds", 1),
    "toleration seconds": add("/spec/tolerations/0/tolerationSeconds", 1),
    "no toleration seconds": remove("/spec/tolerations/0/tolerationSeconds"),
    "toleration order": {
        "op": "move",
        "from": "/spec/tolerations/0",
        "path": "/spec/tolerations/1",
    },
    "another toleration": tolerate(key="dedicated"),
    "scheduling gates": remove("/spec/schedulingGates"),
    "node selector": add("/spec/nodeSelector", {"a": "b"}),
    "new label": add("/metadata/labels/a", "b"),
    "changed label": add("/metadata/labels/app", "other"),
    "no labels": remove("/metadata/labels"),
    "annotations": add("/metadata/annotations", {"a": "b"}),
    "finalizers": add("/metadata/finalizers", ["example.com/keep"]),
    "owner references": add("/metadata/ownerReferences", [OWNER]),
    "generate name": add("/metadata/generateName", "other-"),
}
OTHER_TOLERATIONS = {
    "any value": [tolerate(operator="Exists", value=None)],
    "no value": [tolerate(value=None)],
    "any taint": [add("/spec/tolerations/-", {"operator": "Exists"})],
    "any effect": [tolerate(effect=None)],
    "eviction": [tolerate(effect="NoExecute")],
    "two at once": [tolerate(), tolerate(value="abc-1")],
    "not at the end": [add("/spec/tolerations/0", OURS)],
}


def transport_of(plane, user):
    certificate = b64encode(plane.certificate.encode()).decode()
    return connect(ClusterInfo("", plane.endpoint, certificate, "", ""), lambda: plane.token(user))


@pytest.fixture(scope="module")
def reconciler(plane):
    gated = m.pod(
        "gated",
        initContainers=[{"name": "init", "image": "init"}],
        schedulingGates=[{"name": "example.com/gate"}],
    )
    plane.api.create([gated])
    with shipped_rbac(plane):
        yield transport_of(plane, "reconciler")


def status_of(transport, body, path="gated", method="PATCH"):
    try:
        transport.request(method, f"{PODS}/{path}", query={"dryRun": "All"}, body=body)
    except KubeError as error:
        return error.status
    return 200


def test_the_toleration_alone_is_allowed(reconciler):
    assert status_of(reconciler, [tolerate()]) == 200


@pytest.mark.parametrize("name", OTHER_CHANGES)
def test_another_change_is_refused_alone_and_beside_the_toleration(plane, reconciler, name):
    for patch in ([OTHER_CHANGES[name]], [OTHER_CHANGES[name], tolerate()]):
        assert status_of(transport_of(plane, "admin"), patch) == 200
        assert status_of(reconciler, patch) == 403


@pytest.mark.parametrize("name", OTHER_TOLERATIONS)
def test_a_wider_toleration_is_refused(plane, reconciler, name):
    assert status_of(transport_of(plane, "admin"), OTHER_TOLERATIONS[name]) == 200
    assert status_of(reconciler, OTHER_TOLERATIONS[name]) == 403


def test_a_merge_patch_and_a_whole_update_are_refused(plane, reconciler):
    assert status_of(reconciler, {"metadata": {"labels": {"a": "b"}}}) == 403
    assert status_of(reconciler, plane.api.get(f"{PODS}/gated"), method="PUT") == 403


@pytest.mark.parametrize("subresource", ["status", "ephemeralcontainers", "resize"])
def test_no_subresource_may_be_patched(reconciler, subresource):
    assert status_of(reconciler, [tolerate()], f"gated/{subresource}") == 403


def test_no_pod_may_be_bound(reconciler):
    binding = {"metadata": {"name": "gated"}, "target": {"name": "node"}}
    assert status_of(reconciler, binding, "gated/binding", "POST") == 403


@pytest.mark.parametrize("function", ["watcher", "interruption"])
def test_the_other_functions_may_not_patch_at_all(plane, reconciler, function):
    assert status_of(transport_of(plane, function), [tolerate()]) == 403


def test_a_patch_keeps_the_shape_and_never_reaches_a_namesake(plane, reconciler):
    def read():
        return next(pod for pod in Reader(reconciler).cluster(()).pods if pod.name == "web")

    plane.api.create([m.pod("web")])
    first, actions = read(), Actions(reconciler)
    assert actions.tolerate_hold(first, "abc-0")
    assert actions.tolerate_hold(read(), "abc-1")
    assert (read().shape, read().reserved_node, read().times_reserved) == (first.shape, "abc-1", 2)

    plane.api.send("DELETE", f"{PODS}/web")
    assert actions.tolerate_hold(first, "abc-2")
    plane.api.create([m.pod("web")])
    assert actions.tolerate_hold(first, "abc-2")
    assert read().reserved_node == ""
