"""Lets the real kube-scheduler place the sandbox's pods, on a copy of its nodes and bound pods."""

from dunnage.kube.transport import Json
from dunnage_sandbox.cluster.reading import has_finished, node_of
from dunnage_sandbox.cluster.scheduler import Scheduler
from dunnage_sandbox.cluster.simulated import SimulatedCluster
from dunnage_sandbox.cluster.store import Store
from tests.control_plane.rig.api import Api, pod_path
from tests.control_plane.rig.scheduling import catch_up, refused


class MirroredCluster(SimulatedCluster):
    """A simulated cluster whose scheduler can be exchanged for the real one."""

    def use_real_scheduler(self, api: Api) -> None:
        """Sends pods to wherever the kube-scheduler behind this API server puts their copies."""
        self._scheduler = _RealScheduler(self.store, api)


class _RealScheduler(Scheduler):
    def __init__(self, store: Store, api: Api) -> None:
        super().__init__(store)
        self._api = api
        self._nodes: dict[str, Json] = {}  # the copies, by name
        self._bound: dict[str, Json] = {}  # the copies, by uid

    def run(self) -> None:
        pods = [pod for pod in self._store["pods"].values() if not has_finished(pod)]
        waiting = [pod for pod in pods if not node_of(pod)]
        if not waiting:
            return
        has_changed = self._copy_nodes()
        self._copy_bound_pods([pod for pod in pods if node_of(pod)])
        if has_changed:
            catch_up(self._api)
        self._api.create(map(_copy_of_pod, waiting))
        refused(self._api)
        for pod in waiting:
            copy = self._api.get(pod_path(pod))
            if node := node_of(copy):
                self._bound[pod["metadata"]["uid"]] = copy
                self._mark(pod, {"nodeName": node}, status="True")
                continue
            self._api.delete_pod(copy)
            if "conditions" not in pod["status"]:
                self._mark(pod, {}, status="False", reason="Unschedulable", message="No node fits.")

    def _copy_nodes(self) -> bool:
        """Brings the copies of the Nodes up to date, and returns whether any has changed."""
        wanted = {name: _copy_of_node(node) for name, node in self._store["nodes"].items()}
        for name in self._nodes.keys() - wanted.keys():
            self._api.send("DELETE", f"/api/v1/nodes/{name}")
        for name, node in wanted.items():
            if name not in self._nodes:
                self._api.create([node])
            if node != self._nodes.get(name):
                self._api.send("PATCH", f"/api/v1/nodes/{name}", node)
                self._api.send("PATCH", f"/api/v1/nodes/{name}/status", {"status": node["status"]})
        has_changed, self._nodes = wanted != self._nodes, wanted
        return has_changed

    def _copy_bound_pods(self, pods: list[Json]) -> None:
        wanted = {pod["metadata"]["uid"]: pod for pod in pods}
        for uid in self._bound.keys() - wanted.keys():
            self._api.delete_pod(self._bound.pop(uid))
        for uid in wanted.keys() - self._bound.keys():
            self._bound[uid] = _copy_of_pod(wanted[uid])
            self._api.create([self._bound[uid]])


def _copy_of_node(node: Json) -> Json:
    spec, status = node["spec"], node["status"]
    taints = [
        {key: taint[key] for key in ("key", "value", "effect") if key in taint}
        for taint in spec.get("taints") or ()
    ]
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {key: node["metadata"][key] for key in ("name", "labels")},
        "spec": {"taints": taints, "unschedulable": bool(spec.get("unschedulable"))},
        "status": {"capacity": status["capacity"], "allocatable": status["allocatable"]},
    }


def _copy_of_pod(pod: Json) -> Json:
    metadata = {key: pod["metadata"][key] for key in ("name", "namespace", "labels")}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod["spec"]}
