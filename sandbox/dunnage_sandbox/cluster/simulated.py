"""The parts of the cluster, put together, and what `kubectl` would do to it."""

from dunnage.kube.transport import Json
from dunnage_sandbox.cluster.api import Api, Eviction
from dunnage_sandbox.cluster.lifecycle import Lifecycle
from dunnage_sandbox.cluster.reading import has_finished, node_of
from dunnage_sandbox.cluster.scheduler import Scheduler
from dunnage_sandbox.cluster.store import Change, Store, merged, resource_of
from dunnage_sandbox.cluster.workloads import WORKLOADS, Workloads
from dunnage_sandbox.timeline import Timeline

_NAMESPACED = frozenset(
    {*WORKLOADS, "pods", "poddisruptionbudgets", "persistentvolumeclaims", "limitranges"}
)
_REACTION_SECONDS = 0.05


class SimulatedCluster:
    def __init__(self, clock: Timeline) -> None:
        self.store = Store(clock)
        self.lifecycle = Lifecycle(self.store, clock)
        self._workloads = Workloads(self.store, self.lifecycle)
        self._scheduler = Scheduler(self.store)
        self.api = Api(self.store, clock, self.lifecycle, self._workloads)
        self._clock = clock
        self._will_react = False
        self.store.listeners.append(self._notice)

    def apply(self, *manifests: Json) -> None:
        for manifest in manifests:
            if resource_of(manifest["kind"]) in _NAMESPACED:
                namespace = manifest["metadata"].get("namespace") or "default"
                manifest = merged(manifest, {"metadata": {"namespace": namespace}})
                if namespace not in self.store["namespaces"]:
                    metadata = {
                        "name": namespace,
                        "labels": {"kubernetes.io/metadata.name": namespace},
                    }
                    self.store.put({"kind": "Namespace", "metadata": metadata})
            if manifest["kind"] == "Pod":
                self.lifecycle.create(manifest)
            else:
                self.store.put({"spec": {}, "status": {}} | manifest)

    def scale(self, key: str, replicas: int, kind: str = "Deployment") -> None:
        self.store.patch(self.store[resource_of(kind)][key], {"spec": {"replicas": replicas}})

    def delete(self, kind: str, key: str) -> None:
        thing = self.store[resource_of(kind)][key]
        if kind == "Pod":
            self.lifecycle.delete(thing)
        else:
            self.store.remove(thing)

    def finish(self, pod: str) -> None:
        self.lifecycle.finish(self.store["pods"][pod])

    @property
    def pods(self) -> list[Json]:
        """Those that have not finished."""
        return [pod for pod in self.store["pods"].values() if not has_finished(pod)]

    @property
    def pending(self) -> list[Json]:
        return [pod for pod in self.store["pods"].values() if not node_of(pod)]

    @property
    def nodes(self) -> list[Json]:
        return list(self.store["nodes"].values())

    @property
    def events(self) -> list[Json]:
        return list(self.store["events"].values())

    @property
    def evictions(self) -> list[Eviction]:
        return self.api.evictions

    def _notice(self, change: Change) -> None:
        if change.resource != "events" and not self._will_react:
            self._will_react = True
            self._clock.after(_REACTION_SECONDS, self._react)

    def _react(self) -> None:
        self._workloads.run()
        self._scheduler.run()
        self._workloads.update_budgets()
        self._will_react = False
