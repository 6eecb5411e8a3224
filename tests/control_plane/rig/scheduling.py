"""Hands nodes and pods to the real kube-scheduler, and waits for its verdict."""

from collections.abc import Iterable
from http import HTTPStatus

from dunnage.model.labels import HOSTNAME
from dunnage.model.nodes import Node
from tests.control_plane.rig.api import Api, ApiError, Json, pod_path, wait_for

NOT_READY = "node.kubernetes.io/not-ready"


def lift_not_ready(api: Api, name: str) -> None:
    """The API server taints every new Node. This does the node lifecycle controller's part."""
    path = f"/api/v1/nodes/{name}"
    node = api.get(path)
    taints = [taint for taint in node["spec"].get("taints", ()) if taint["key"] != NOT_READY]
    version = {"resourceVersion": node["metadata"]["resourceVersion"]}
    try:
        api.send("PATCH", path, {"metadata": version, "spec": {"taints": taints}})
    except ApiError as error:
        if error.status != HTTPStatus.CONFLICT:  # that controller may be running too
            raise
        lift_not_ready(api, name)


def add_nodes(api: Api, nodes: Iterable[Json]) -> None:
    """Returns once the scheduler knows of them all, so that none has a head start."""
    for node in nodes:
        api.create([node])
        path = f"/api/v1/nodes/{node['metadata']['name']}"
        api.send("PATCH", path, {"spec": {"taints": node["spec"].get("taints", [])}})
    catch_up(api)


def catch_up(api: Api) -> None:
    """The scheduler sees changes to nodes in order, so once it uses a new one it has seen all."""
    name = "marker"
    marker = {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {HOSTNAME: name}},
        "spec": {"taints": [{"key": name, "effect": "NoSchedule"}]},
        "status": {"capacity": {"pods": "1"}},
    }
    probe = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {
            "containers": [{"name": name, "image": name}],
            "nodeSelector": {HOSTNAME: name},
            "tolerations": [{"operator": "Exists"}],
        },
    }
    api.create([marker, probe])
    wait_for(lambda: api.get(pod_path(probe))["spec"].get("nodeName"), "kube-scheduler")
    api.delete_pod(probe)
    api.send("DELETE", f"/api/v1/nodes/{name}")


def refusal(pod: Json) -> str:
    """Why the scheduler last found no node for an unbound pod. Empty while it has not tried."""
    for condition in pod["status"].get("conditions", ()):
        if condition["type"] == "PodScheduled" and condition.get("reason") == "Unschedulable":
            return str(condition["message"])
    return ""


def unbound(api: Api) -> list[Json]:
    return api.items("/api/v1/pods", "spec.nodeName=")


def refused(api: Api) -> list[Json]:
    """Waits until every pod is bound or has been refused, and returns the latter."""
    left: list[Json] = []

    def all_tried() -> bool:
        left[:] = unbound(api)
        return all(map(refusal, left))

    wait_for(all_tried, "a verdict on every pod")
    return left


def node_manifest(node: Node) -> Json:
    taints = [{"key": t.key, "value": t.value, "effect": t.effect} for t in node.taints]
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": node.name, "labels": dict(node.labels)},
        "spec": {"taints": taints},
        "status": {
            "capacity": node.capacity.quantities(),
            "allocatable": node.allocatable.quantities(),
        },
    }
