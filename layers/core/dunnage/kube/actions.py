"""Makes every change to nodes and pods. Names get reused, so each change checks the uid."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from http import HTTPStatus

from dunnage.kube.holds import FIELD_MANAGER, ending_patch, has_our_cordon, marks, toleration_of
from dunnage.kube.lists import NODES, Listing
from dunnage.kube.transport import Json, KubeError, Transport
from dunnage.model.holds import HOLD_LABEL, HOLD_TAINT_KEY, Stage
from dunnage.model.labels import EXCLUDE_FROM_LOAD_BALANCERS
from dunnage.model.nodes import Node
from dunnage.model.pods import Pod
from dunnage.model.taints import (
    DISRUPTED,
    KARPENTER_UNREGISTERED,
    NO_SCHEDULE,
    UNREGISTERED,
    Taint,
)

# A node that has just joined is written by kubelet and several controllers at once.
_ATTEMPTS = 6
_GONE = (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT)  # a conflict is a failed uid precondition

# The API server gives up on a pod's patch after this long, as when a webhook does not answer.
_POD_PATCH_TIMEOUT = "3s"

# The value that tells our load balancer exclusion from one that someone else has set.
_OUR_EXCLUSION = "dunnage"

# From a Node's raw taints and labels to its new taints and the patch for its metadata.
_NodeEdit = Callable[[list[Json], Json], tuple[list[Json], Json]]


class Actions:
    """The writes to Nodes and pods.

    A change to a Node raises KubeError with status 404 if it has gone or been replaced.
    """

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def register(
        self,
        node: Node,
        labels: Mapping[str, str],
        annotations: Mapping[str, str],
        taints: Sequence[Taint] = (),
        cordon_until: datetime | None = None,
    ) -> bool:
        """Sets labels and annotations, adds `taints`, and lifts the unregistered taints.

        It is one write, so no pod can land on a node that is only partly set up. Given
        `cordon_until`, it begins a hold, unless the node is cordoned or open already. Returns
        whether it has.
        """

        def patch_for(current: Json) -> Json:
            old_taints = _taints_of(current)
            kept = [raw for raw in old_taints if raw["key"] != KARPENTER_UNREGISTERED.key]
            kept = _without(kept, UNREGISTERED)
            is_closed_by_us = kept != old_taints and not current["spec"].get("unschedulable")
            for taint in taints:
                kept = _with(kept, taint)
            metadata = {"labels": dict(labels), "annotations": dict(annotations)}
            if not (cordon_until and is_closed_by_us):
                return {"metadata": metadata, "spec": {"taints": kept}}
            for part, values in marks(Stage.CORDON, cordon_until).items():
                metadata[part] |= values
            return {"metadata": metadata, "spec": {"taints": kept, "unschedulable": True}}

        return "unschedulable" in self._patch(node, patch_for)["spec"]

    def keep_for_pods(self, node: Node, short_id: str, until: datetime) -> bool:
        """Swaps a hold's cordon for its taint, in one write, and returns whether it could.

        If someone has lifted the cordon meanwhile, the hold ends instead.
        """

        def patch_for(current: Json) -> Json:
            patch = ending_patch(current)
            if has_our_cordon(current):
                taint = Taint(HOLD_TAINT_KEY, NO_SCHEDULE, short_id)
                patch["spec"]["taints"] = _with(patch["spec"]["taints"], taint)
                patch["metadata"] = marks(Stage.TAINT, until)
            return patch

        return self._patch(node, patch_for)["metadata"]["labels"][HOLD_LABEL] is not None

    def end_hold(self, node: Node) -> None:
        """Takes every mark of a hold off a node. A cordon that someone else has set stays."""
        self._patch(node, ending_patch)

    def tolerate_hold(self, pod: Pod, short_id: str, *, dry_run: bool = False) -> bool:
        """Lets a pod onto a held node. Returns whether it now has the toleration, or has gone."""
        toleration = toleration_of(short_id)
        addition: Json = {"op": "add", "path": "/spec/tolerations/-", "value": toleration}
        if not (pod.shape.tolerations or pod.times_reserved):
            addition = {"op": "add", "path": "/spec/tolerations", "value": [toleration]}
        patch = [{"op": "test", "path": "/metadata/uid", "value": pod.uid}, addition]
        query = {"timeout": _POD_PATCH_TIMEOUT} | ({"dryRun": "All"} if dry_run else {})
        try:
            patched = self._transport.request("PATCH", _pod_path(pod), query=query, body=patch)
        except KubeError as error:
            # A failed test of the uid has the same status as a patch that is found invalid.
            may_be_replaced = error.status == HTTPStatus.UNPROCESSABLE_ENTITY
            if error.status == HTTPStatus.NOT_FOUND or (
                may_be_replaced and self.is_known_gone(pod)
            ):
                return True
            raise
        return toleration in (patched["spec"].get("tolerations") or ())

    def taint(self, node: Node, taint: Taint, *, exclude_from_load_balancers: bool = True) -> None:
        """Adds a taint. By default, DISRUPTED also takes the node out of load balancers."""
        excludes = exclude_from_load_balancers and taint == DISRUPTED
        self._edit(
            node,
            lambda taints, labels: (_with(taints, taint), _exclusion(labels) if excludes else {}),
        )

    def relabel(self, node: Node, labels: Mapping[str, str | None]) -> None:
        """Sets a node's labels, and removes those whose value is None."""
        self._edit(node, lambda taints, _: (taints, {"labels": dict(labels)}))

    def exclude_from_load_balancers(self, node: Node) -> None:
        """Takes a node out of load balancers, until `untaint` lifts its DISRUPTED taint."""
        self._edit(node, lambda taints, labels: (taints, _exclusion(labels)))

    def untaint(self, node: Node, taint: Taint) -> None:
        """Lifts a taint. A node left without DISRUPTED is put back into load balancers.

        An exclusion from load balancers that someone else has set stays.
        """

        def edit(taints: list[Json], labels: Json) -> tuple[list[Json], Json]:
            kept = _without(taints, taint)
            is_draining = kept != _without(kept, DISRUPTED)
            if is_draining or labels.get(EXCLUDE_FROM_LOAD_BALANCERS) != _OUR_EXCLUSION:
                return kept, {}
            return kept, {"labels": {EXCLUDE_FROM_LOAD_BALANCERS: None}}

        self._edit(node, edit)

    def evict(self, pod: Pod) -> str:
        """Evicts a pod. Returns why it was refused, or "" if the pod is leaving or has gone."""
        error = self.request_eviction(pod)
        return str(error) if error else ""

    def request_eviction(self, pod: Pod) -> KubeError | None:
        """Evicts a pod. Returns the refusal or failure, or None if the pod is leaving or gone."""
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name, "namespace": pod.namespace},
            "deleteOptions": {"preconditions": {"uid": pod.uid}},
        }
        try:
            self._transport.request("POST", f"{_pod_path(pod)}/eviction", body=eviction)
        except KubeError as error:
            # A conflict is a failed uid precondition, or a budget that other evictions changed.
            is_replaced = error.status == HTTPStatus.CONFLICT and self.is_known_gone(pod)
            if error.status != HTTPStatus.NOT_FOUND and not is_replaced:
                return error
        return None

    def delete_pod(self, pod: Pod, grace_seconds: int) -> None:
        """Deletes a pod whatever its PodDisruptionBudget says. It may have gone already."""
        self._delete(_pod_path(pod), pod.uid, {"gracePeriodSeconds": grace_seconds})

    def delete_node(self, node: Node) -> None:
        """Deletes a Node object, which may have gone already."""
        self._delete(f"{NODES}/{node.name}", node.uid, {})

    def is_known_gone(self, pod: Pod) -> bool:
        """Returns whether a pod has been deleted, and False if that cannot be told."""
        # The reconciler may list pods, but not get one.
        namesakes = Listing(self._transport, _pods_path(pod), f"metadata.name={pod.name}")
        try:
            return all(raw["metadata"]["uid"] != pod.uid for raw in namesakes)
        except KubeError:
            return False

    def _delete(self, path: str, uid: str, options: Json) -> None:
        try:
            self._transport.request("DELETE", path, body={**options, "preconditions": {"uid": uid}})
        except KubeError as error:
            if error.status not in _GONE:
                raise

    def _edit(self, node: Node, edit: _NodeEdit) -> None:
        """Changes a Node's taints and metadata, unless they are as wanted already."""

        def patch_for(current: Json) -> Json:
            old_taints = _taints_of(current)
            new_taints, changes = edit(old_taints, current["metadata"].get("labels") or {})
            if new_taints == old_taints and not changes:
                return {}
            return {"metadata": changes, "spec": {"taints": new_taints}}

        self._patch(node, patch_for)

    def _patch(self, node: Node, patch_for: Callable[[Json], Json]) -> Json:
        """Reads a Node and patches it, again if another writer came in between. Returns the patch.

        A patch replaces the whole list of taints, so it is conditional on the version read.
        """
        path, attempts_left = f"{NODES}/{node.name}", _ATTEMPTS
        while True:
            current = self._transport.request("GET", path)
            metadata = current["metadata"]
            if metadata.get("uid", "") != node.uid:
                raise KubeError(HTTPStatus.NOT_FOUND, f"node {node.name} has been replaced")
            if not (patch := patch_for(current)):
                return patch
            patch["metadata"]["resourceVersion"] = metadata["resourceVersion"]
            query = {"fieldManager": FIELD_MANAGER}
            try:
                self._transport.request("PATCH", path, query=query, body=patch)
                return patch
            except KubeError as error:
                attempts_left -= 1
                if error.status != HTTPStatus.CONFLICT or not attempts_left:
                    raise


def _taints_of(node: Json) -> list[Json]:
    return node.get("spec", {}).get("taints") or []


def _exclusion(labels: Json) -> Json:
    """Returns the metadata patch that takes a node out of load balancers, if it is in them."""
    if EXCLUDE_FROM_LOAD_BALANCERS in labels:
        return {}
    return {"labels": {EXCLUDE_FROM_LOAD_BALANCERS: _OUR_EXCLUSION}}


def _with(taints: list[Json], taint: Taint) -> list[Json]:
    """Returns raw taints that include `taint`. A Node may hold one value for a key and effect."""
    if any(Taint(raw["key"], raw["effect"], raw.get("value") or "") == taint for raw in taints):
        return taints
    value = {"value": taint.value} if taint.value else {}
    return [*_without(taints, taint), {"key": taint.key, "effect": taint.effect, **value}]


def _without(taints: list[Json], taint: Taint) -> list[Json]:
    return [raw for raw in taints if (raw["key"], raw["effect"]) != (taint.key, taint.effect)]


def _pods_path(pod: Pod) -> str:
    return f"/api/v1/namespaces/{pod.namespace}/pods"


def _pod_path(pod: Pod) -> str:
    return f"{_pods_path(pod)}/{pod.name}"
