"""Puts the parts of the simulated cluster together."""

from collections.abc import Callable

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
    | {"capacitybuffers", "podtemplates", "leases"}
)
_REACTION_SECONDS = 0.05


class SimulatedCluster:
    """A Kubernetes cluster in memory, with methods for what `kubectl` would do to it."""

    def __init__(self, clock: Timeline) -> None:
        self.store = Store(clock)
        self.lifecycle = Lifecycle(self.store, clock)
        self._workloads = Workloads(self.store, self.lifecycle)
        self._scheduler = Scheduler(self.store)
        self.api = Api(self.store, clock, self.lifecycle, self._workloads)
        self._clock = clock
        self.is_up = True  # whether the API server answers
        self._when_up: list[Callable[[], object]] = []
        self._will_react = False
        self.store.listeners.append(self._notice)

    def apply(self, *manifests: Json) -> None:
        """Creates or replaces objects, and creates their namespaces."""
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
        """Sets the replicas of the workload whose key is `namespace/name`."""
        self.store.patch(self.store[resource_of(kind)][key], {"spec": {"replicas": replicas}})

    def delete(self, kind: str, key: str) -> None:
        """Deletes the object whose key is `namespace/name`. A pod gets its grace period."""
        api_object = self.store[resource_of(kind)][key]
        if kind == "Pod":
            self.lifecycle.delete(api_object)
        else:
            self.store.remove(api_object)

    def finish(self, pod: str) -> None:
        """Makes the pod whose key is `namespace/name` succeed."""
        self.lifecycle.finish(self.store["pods"][pod])

    def nominate(self, pod: str, node: str | None) -> None:
        """Sets or clears a pod's nominatedNodeName. The scheduler keeps no room for it."""
        self.store.patch(self.store["pods"][pod], {"status": {"nominatedNodeName": node}})

    def refuse(self, app: str, on: Callable[[Json], bool] = lambda _: True) -> None:
        """Makes the scheduler refuse the pods labelled `app` on some Nodes, or all of them.

        Nothing in the pods or the Nodes shows why, as with a scheduler plugin.
        """
        self._scheduler.refusals[app] = on

    def stop_refusing(self) -> None:
        """Undoes every `refuse`, and has the scheduler try the pending pods again."""
        self._scheduler.refusals.clear()
        self._react_soon()

    def set_up(self, is_up: bool) -> None:
        """Stops or resumes the scheduler and the controllers, which need the API server."""
        self.is_up = is_up
        while is_up and self._when_up:
            self._when_up.pop(0)()

    def when_up(self, action: Callable[[], object]) -> None:
        """Runs an action when the API server, which is down, next comes up."""
        self._when_up.append(action)

    @property
    def pods(self) -> list[Json]:
        """The pods that have not finished."""
        return [pod for pod in self.store["pods"].values() if not has_finished(pod)]

    @property
    def pending(self) -> list[Json]:
        """The pods that are bound to no node."""
        return [pod for pod in self.store["pods"].values() if not node_of(pod)]

    @property
    def nodes(self) -> list[Json]:
        return list(self.store["nodes"].values())

    @property
    def events(self) -> list[Json]:
        return list(self.store["events"].values())

    @property
    def evictions(self) -> list[Eviction]:
        """Every eviction and deletion of a pod that was asked of the API server."""
        return self.api.evictions

    def _notice(self, change: Change) -> None:
        if change.resource != "events":
            self._react_soon()

    def _react_soon(self) -> None:
        if not self._will_react:
            self._will_react = True
            self._clock.after(_REACTION_SECONDS, self._react)

    def _react(self) -> None:
        if not self.is_up:
            self.when_up(self._react)
            return
        self.lifecycle.mirror_cordons()
        self._workloads.run()
        self._scheduler.run()
        self._workloads.update_budgets()
        self._will_react = False
