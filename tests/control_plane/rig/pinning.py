"""Asks the real kube-scheduler whether each pod may run on the node that was chosen for it.

A pod is held to its node by a resource that only that node has. A node selector would not do:
it narrows the domains that a spread counts, and so would excuse the pod from its spread.
"""

from collections import Counter
from collections.abc import Mapping
from copy import deepcopy
from random import Random

from dunnage.model.labels import POOL, ZONE
from tests.control_plane.random_volumes import volume
from tests.control_plane.rig.api import Api, Json, collection_of, wait_for
from tests.control_plane.rig.plane import ControlPlane
from tests.control_plane.rig.scheduling import NOT_READY, catch_up, refusal, unbound

_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_CLAIM = "PersistentVolumeClaim"
_STORAGE = (_CLAIM, "PersistentVolume", "StorageClass", "CSINode")
# The API server taints every new Node. Tolerating that is cheaper than lifting it.
_STARTING = {"key": NOT_READY, "operator": "Exists"}
_CORDON = {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}


def key_of(thing: Json) -> str:
    return f"{thing['metadata']['namespace']}/{thing['metadata']['name']}"


def is_meant_for(daemon_set: Json, node: Json) -> bool:
    """Whether its controller makes a pod for the node. Here a daemon tolerates all or nothing."""
    spec = daemon_set["spec"]["template"]["spec"]
    taints = [taint for taint in node["spec"].get("taints", ()) if taint["key"] != NOT_READY]
    is_selected = spec.get("nodeSelector", {}).items() <= node["metadata"]["labels"].items()
    return is_selected and bool(spec["tolerations"] or not taints)


def refusals(
    plane: ControlPlane,
    objects: list[Json],
    added: list[Json],
    placements: Mapping[str, str],
    orders: int,
) -> dict[str, str]:
    """The scheduler's reason for each placement that it refuses. `placements` gives nodes by pod.

    `added` are the plan's Nodes and CSINodes. The cluster is taken as it will be once nodes have
    started, daemons have landed, and the pools' nodes that are being deleted have been drained.

    Whether a spread or an affinity admits a pod depends on who came before it, and a plan names
    no order. So after a refusal all start again in another order, the refused pods' kind first.
    """
    old_nodes, pods = _of_kind(objects, "Node"), _of_kind(objects, "Pod")
    drained = {_name(node) for node in old_nodes if _is_deleted(node) and _has_pool(node)}
    nodes = [node for node in old_nodes if _name(node) not in drained] + _of_kind(added, "Node")
    storage = [thing for thing in objects + added if thing["kind"] in _STORAGE]
    running = [pod for pod in pods if pod["spec"].get("nodeName") not in (None, *drained)]
    queue = [_pinned(pod, placements[key_of(pod)]) for pod in pods if key_of(pod) in placements]
    daemons = [
        pod
        for daemon_set in _of_kind(objects, "DaemonSet")
        for node in nodes
        if is_meant_for(daemon_set, node)
        and key_of(pod := _daemon_pod(daemon_set, _name(node))) not in map(key_of, running)
    ]
    if not any("volumes" in pod["spec"] for pod in queue):
        storage = []
    api, first = plane.api, queue
    for attempt in range(orders):
        scheduler = _Scheduler(api, queue)
        try:
            _create_as_they_are(api, storage + running)
            api.create(map(_with_pin, nodes))
            catch_up(api)
            scheduler.offer(daemons)  # a node need not have room for them
            refused = scheduler.offer_in_turn(first, [pod for pod in queue if pod not in first])
            wait_for(lambda: not unbound(api), "the pods whose volumes were made to be bound")
        finally:
            plane.erase([*running, *daemons, *queue, *storage, *scheduler.made_volumes, *nodes])
        if not refused:
            break
        queue.sort(key=lambda pod: Random(f"{attempt} {_kind_of(pod)}").random())
        kinds = {_kind_of(pod) for pod in queue if key_of(pod) in refused}
        first = [pod for pod in queue if _kind_of(pod) in kinds]
    deleted = (key_of(pod) for pod in queue if _is_deleted(pod))
    return refused | dict.fromkeys(deleted, "it is being deleted")


def _kind_of(pod: Json) -> str:
    """Pods of one kind have the same labels, and the same rules about other pods."""
    spec = pod["spec"]
    return str(
        (pod["metadata"]["labels"], spec.get("affinity"), spec.get("topologySpreadConstraints"))
    )


def _name(thing: Json) -> str:
    return str(thing["metadata"]["name"])


def _of_kind(things: list[Json], kind: str) -> list[Json]:
    return [thing for thing in things if thing["kind"] == kind]


def _is_deleted(thing: Json) -> bool:
    return "deletionTimestamp" in thing["metadata"]


def _has_pool(node: Json) -> bool:
    return POOL in node["metadata"]["labels"]


def _path(thing: Json) -> str:
    return f"{collection_of(thing)}/{_name(thing)}"


def _create_as_they_are(api: Api, things: list[Json]) -> None:
    """The API server drops a new object's status and deletion, so each takes a further call.

    With no kubelet to confirm it, a bound pod stays terminating. A claim needs a finalizer.
    """
    api.create(things)
    for thing in things:
        if "status" in thing:
            api.send("PATCH", f"{_path(thing)}/status", {"status": thing["status"]})
        if _is_deleted(thing):
            if thing["kind"] == _CLAIM:
                api.send("PATCH", _path(thing), {"metadata": {"finalizers": ["example.com/keep"]}})
            api.send("DELETE", _path(thing))


def _pin(node: str) -> dict[str, str]:
    return {f"pin.example.com/{node}": "1"}


def _with_pin(node: Json) -> Json:
    """The scheduler would use a node that is being deleted. No plan may, so that gets no pin."""
    node = deepcopy(node)
    pins = _pin(f"daemons-{_name(node)}") | ({} if _is_deleted(node) else _pin(_name(node)))
    for part in ("capacity", "allocatable"):
        node["status"][part] |= dict.fromkeys(pins, "1000")
    return node


def _pinned(pod: Json, node: str) -> Json:
    pod = deepcopy(pod)
    pod["spec"].pop("nodeName", None)
    pod["spec"].setdefault("tolerations", []).append(_STARTING)
    pod["spec"]["containers"][0]["resources"].setdefault("limits", {}).update(_pin(node))
    return pod


def _daemon_pod(daemon_set: Json, node: str) -> Json:
    template, owner = daemon_set["spec"]["template"], daemon_set["metadata"]
    metadata = template["metadata"] | owner | {"name": f"{owner['name']}-{node}"}
    spec = template["spec"] | {"tolerations": [*template["spec"].get("tolerations", ()), _CORDON]}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
    return _pinned(pod, f"daemons-{node}")


def _claim_of(pod: Json) -> str:
    """The key of the pod's claim, or "". No pod here has two."""
    for mount in pod["spec"].get("volumes", ()):
        if claim := mount.get("persistentVolumeClaim"):
            return f"{pod['metadata']['namespace']}/{claim['claimName']}"
    return ""


class _Scheduler:
    """Offers pods to kube-scheduler. Each method returns the reasons of those that it refuses."""

    def __init__(self, api: Api, pods: list[Json]) -> None:
        self._api = api
        self._mounts = Counter(map(_claim_of, pods))
        self.made_volumes: list[Json] = []

    def offer_in_turn(self, first: list[Json], rest: list[Json]) -> dict[str, str]:
        """While some pod is held back the rest come one by one, as any of them may let it in."""
        refused = self._offer_until_stuck(first)
        waiting = first
        while rest:
            count = 1 if refused else len(rest)
            waiting = rest[:count] + [pod for pod in waiting if key_of(pod) in refused]
            refused, rest = self._offer_until_stuck(waiting), rest[count:]
        return refused

    def _offer_until_stuck(self, queue: list[Json]) -> dict[str, str]:
        """Offering a pod anew is what the scheduler's own retry does, without its back-off."""
        refused = self.offer(queue)
        while 0 < len(refused) < len(queue):
            queue = [pod for pod in queue if key_of(pod) in refused]
            refused = self.offer(queue)
        return refused

    def offer(self, pods: list[Json]) -> dict[str, str]:
        left: list[Json] = []

        def all_tried() -> bool:
            left[:] = unbound(self._api)
            if any(map(_claim_of, left)):
                accepted = self._provision()
                left[:] = [pod for pod in left if _claim_of(pod) not in accepted]
            return all(map(refusal, left))

        self._api.create(pods)
        if pods:
            wait_for(all_tried, "a verdict on every pod")
        for pod in left:
            self._api.delete_pod(pod)
        return {key_of(pod): refusal(pod) for pod in left}

    def _provision(self) -> set[str]:
        """Makes the volumes whose nodes are chosen, and returns their claims that one pod names.

        The scheduler takes a second to notice a volume. Such a pod is accepted without that wait.
        """
        unshared = set()
        for claim in self._api.items("/api/v1/persistentvolumeclaims"):
            node = claim["metadata"].get("annotations", {}).get(_SELECTED_NODE)
            if node and self._mounts[key_of(claim)] == 1:
                unshared.add(key_of(claim))
            if node and "volumeName" not in claim["spec"]:
                zone = self._api.get(f"/api/v1/nodes/{node}")["metadata"]["labels"][ZONE]
                self.made_volumes.append(volume(_name(claim), ZONE, zone))
                self._api.create(self.made_volumes[-1:])
                bound = {
                    "metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
                    "spec": {"volumeName": _name(claim)},
                }
                self._api.send("PATCH", _path(claim | {"apiVersion": "v1", "kind": _CLAIM}), bound)
        return unshared
