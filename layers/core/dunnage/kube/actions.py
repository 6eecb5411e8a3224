"""Every change that Dunnage makes to nodes and pods. Names get reused, so each checks the uid."""

from collections.abc import Callable, Mapping
from http import HTTPStatus

from dunnage.kube.lists import NODES
from dunnage.kube.transport import Json, KubeError, Transport
from dunnage.model.nodes import Node
from dunnage.model.pods import Pod
from dunnage.model.taints import DISRUPTED, UNREGISTERED, Taint

# A node that has just joined is written by kubelet and several controllers at once.
_ATTEMPTS = 6
_GONE = (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT)  # a conflict is a failed uid precondition

# Load balancers send no new connections to a node with this label, whatever its value.
_OUT_OF_SERVICE = "node.kubernetes.io/exclude-from-external-load-balancers"
_OURS = "dunnage"


class Actions:
    """Changes to a Node raise KubeError with status 404 if it has gone or been replaced."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def register(
        self, node: Node, labels: Mapping[str, str], annotations: Mapping[str, str]
    ) -> None:
        """One write, so that no pod can land between the taint going and the labels coming."""
        metadata = {"labels": dict(labels), "annotations": dict(annotations)}
        self._edit(node, lambda taints: _without(taints, UNREGISTERED), metadata)

    def taint(self, node: Node, taint: Taint) -> None:
        """DISRUPTED also takes the node out of load balancers, until it is lifted."""
        added = {"key": taint.key, "effect": taint.effect}
        if taint.value:
            added["value"] = taint.value
        self._edit(node, lambda now: now if added in now else [*_without(now, taint), added], {})

    def untaint(self, node: Node, taint: Taint) -> None:
        self._edit(node, lambda taints: _without(taints, taint), {})

    def evict(self, pod: Pod) -> str:
        """Why the pod was not evicted; empty when it was, or has gone already."""
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name, "namespace": pod.namespace},
            "deleteOptions": {"preconditions": {"uid": pod.uid}},
        }
        try:
            self._transport.request("POST", f"{_pod_path(pod)}/eviction", body=eviction)
        except KubeError as error:
            # A conflict may also be a budget that other evictions kept changing.
            replaced = error.status == HTTPStatus.CONFLICT and "uid" in str(error).lower()
            if error.status != HTTPStatus.NOT_FOUND and not replaced:
                return str(error)
        return ""

    def delete_pod(self, pod: Pod, grace_seconds: int) -> None:
        self._delete(_pod_path(pod), pod.uid, {"gracePeriodSeconds": grace_seconds})

    def delete_node(self, node: Node) -> None:
        self._delete(f"{NODES}/{node.name}", node.uid, {})

    def _delete(self, path: str, uid: str, options: Json) -> None:
        try:
            self._transport.request("DELETE", path, body={**options, "preconditions": {"uid": uid}})
        except KubeError as error:
            if error.status not in _GONE:
                raise

    def _edit(
        self, node: Node, retaint: Callable[[list[Json]], list[Json]], metadata: Json
    ) -> None:
        """A patch replaces the whole list of taints, so it is conditional on the version read."""
        path = f"{NODES}/{node.name}"
        for attempt in range(1, _ATTEMPTS + 1):
            current = self._transport.request("GET", path)
            if current["metadata"].get("uid", "") != node.uid:
                raise KubeError(HTTPStatus.NOT_FOUND, f"node {node.name} has been replaced")
            before = current.get("spec", {}).get("taints") or []
            after = retaint(before)
            changes = metadata or _service_label(current, after)
            if after == before and not changes:
                return
            patch = {
                "metadata": {**changes, "resourceVersion": current["metadata"]["resourceVersion"]},
                "spec": {"taints": after},
            }
            try:
                self._transport.request("PATCH", path, body=patch)
                return
            except KubeError as error:
                if error.status != HTTPStatus.CONFLICT or attempt == _ATTEMPTS:
                    raise


def _service_label(node: Json, taints: list[Json]) -> Json:
    """The change, if any, that keeps the label in step with the taints. Another's label stays."""
    value = (node["metadata"].get("labels") or {}).get(_OUT_OF_SERVICE)
    is_leaving = taints != _without(taints, DISRUPTED)
    if is_leaving and value is None:
        return {"labels": {_OUT_OF_SERVICE: _OURS}}
    return {"labels": {_OUT_OF_SERVICE: None}} if value == _OURS and not is_leaving else {}


def _without(taints: list[Json], taint: Taint) -> list[Json]:
    return [t for t in taints if (t["key"], t["effect"]) != (taint.key, taint.effect)]


def _pod_path(pod: Pod) -> str:
    return f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}"
