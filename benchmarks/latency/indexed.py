"""A simulated cluster whose work follows what has changed, so that it can hold 150,000 pods.

The sandbox's own controllers and scheduler look at every pod after each change. These know only
what the benchmark uses: Deployments, DaemonSets and budgets that are named as their label `app`,
and spreads and anti-affinities that select a pod's own Deployment.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from dunnage.kube.transport import Json
from dunnage.model.holds import HOLD_TAINT_KEY
from dunnage_sandbox.cluster import reading
from dunnage_sandbox.cluster.api import Api
from dunnage_sandbox.cluster.lifecycle import Lifecycle
from dunnage_sandbox.cluster.reading import has_condition, is_terminating, labels_of, node_of
from dunnage_sandbox.cluster.scheduler import Scheduler
from dunnage_sandbox.cluster.simulated import SimulatedCluster
from dunnage_sandbox.cluster.store import Change, Store, key_of
from dunnage_sandbox.cluster.workloads import Workloads
from dunnage_sandbox.timeline import Timeline

_RESOURCES = ("cpu", "memory", "ephemeral-storage", "pods")
_MOST_NODES = 8000


def app_of(pod: Json) -> str:
    return labels_of(pod)["app"]


class PodIndex:
    """The pods by node and by app. Unbound pods are under the empty name."""

    def __init__(self, store: Store) -> None:
        self.by_node: dict[str, dict[str, Json]] = defaultdict(dict)
        self.by_app: dict[str, dict[str, Json]] = defaultdict(dict)
        store.listeners.insert(0, self._notice)

    def _notice(self, change: Change) -> None:
        resource, old, new = change
        if resource != "pods":
            return
        if old:
            del self.by_node[node_of(old)][key_of(old)], self.by_app[app_of(old)][key_of(old)]
        if new:
            self.by_node[node_of(new)][key_of(new)] = self.by_app[app_of(new)][key_of(new)] = new


class _Lifecycle(Lifecycle):
    index: PodIndex

    def pods_on(self, node: str) -> list[Json]:
        return list(self.index.by_node[node].values())

    def _notice(self, change: Change) -> None:
        is_seeded = not change.old and change.new and has_condition(change.new, "Ready")
        if not is_seeded:
            super()._notice(change)


class _Workloads(Workloads):
    def __init__(self, store: Store, lifecycle: Lifecycle, index: PodIndex) -> None:
        super().__init__(store, lifecycle)
        self._index = index
        self._to_count: dict[str, None] = {}  # apps, in a repeatable order
        self._to_budget: dict[str, None] = {}
        self._has_new_nodes = False

    def _notice(self, change: Change) -> None:
        resource, old, new = change
        changed = new or old or {}
        if resource in ("pods", "deployments"):
            app = app_of(changed) if resource == "pods" else changed["metadata"]["name"]
            self._to_count[app] = self._to_budget[app] = None
        self._has_new_nodes |= resource == "nodes" and not old

    def run(self) -> None:
        apps, self._to_count = self._to_count, {}
        for app in apps:
            if deployment := self._store["deployments"].get(f"default/{app}"):
                pods = self._index.by_app[app].values()
                self._keep_count(deployment, [pod for pod in pods if not is_terminating(pod)])
        if self._has_new_nodes:
            self._has_new_nodes = False
            for daemon_set in self._store["daemonsets"].values():
                pods = self._index.by_app[daemon_set["metadata"]["name"]].values()
                self._cover_nodes(daemon_set, list(pods))

    def update_budgets(self) -> None:
        apps, self._to_budget = self._to_budget, {}
        for app in apps:
            if budget := self._store["poddisruptionbudgets"].get(f"default/{app}"):
                pods = self._index.by_app[app].values()
                healthy = sum(has_condition(p, "Ready") and not is_terminating(p) for p in pods)
                replicas = self._store["deployments"][f"default/{app}"]["spec"]["replicas"]
                desired = replicas - budget["spec"]["maxUnavailable"]
                status = {
                    "currentHealthy": healthy,
                    "desiredHealthy": desired,
                    "disruptionsAllowed": max(0, healthy - desired),
                }
                if status != budget["status"]:
                    self._store.put(budget | {"status": status})


class _Scheduler(Scheduler):
    """A scheduler that binds each pod to the allowed node with the most free CPU."""

    def __init__(self, store: Store, index: PodIndex) -> None:
        super().__init__(store)
        self._index = index
        self._rows: dict[str, int] = {}  # by node name
        self._names: list[str] = []
        self._free = np.zeros((len(_RESOURCES), _MOST_NODES), dtype=np.int64)
        self._is_open = np.zeros(_MOST_NODES, dtype=bool)
        self._held: dict[int, str] = {}  # by row: the value of a hold's taint, if it has no other
        self._needs: dict[str, np.ndarray] = {}  # by app
        self._domains: dict[str, set[str]] = defaultdict(set)  # by label key
        store.listeners.append(self._notice)

    def run(self) -> None:
        refused: set[tuple[str, str]] = set()  # apps, each with the hold that its pod tolerates
        waiting = self._index.by_node[""].values()
        for pod in sorted(waiting, key=lambda pod: -pod["spec"].get("priority", 0)):
            kind = app_of(pod), _hold_tolerated_by(pod)
            if kind not in refused and (name := self._best_node(pod)):
                self._mark(pod, {"nodeName": name}, status="True")
                continue
            refused.add(kind)
            if "conditions" not in pod["status"]:
                message = f"0/{len(self._store['nodes'])} nodes are available."
                self._mark(pod, {}, status="False", reason="Unschedulable", message=message)

    def _best_node(self, pod: Json) -> str | None:
        count, nodes, spec = len(self._names), self._store["nodes"], pod["spec"]
        has_room = (self._free[:, :count] >= self._needed(pod)[:, None]).all(axis=0)
        admits, tolerated = self._is_open[:count].copy(), _hold_tolerated_by(pod)
        admits[[row for row, value in self._held.items() if value == tolerated]] = True
        rows = np.flatnonzero(has_room & admits)
        if not len(rows):
            return None
        hosts = [
            nodes[node_of(other)]
            for other in self._index.by_app[app_of(pod)].values()
            if node_of(other) in nodes and not is_terminating(other)
        ]
        barred: set[tuple[str, str]] = set()  # labels
        for term in reading.affinity(spec, "podAntiAffinity") or ():
            barred |= {(term["topologyKey"], labels_of(n)[term["topologyKey"]]) for n in hosts}
        for rule in spec.get("topologySpreadConstraints", ()):
            key = rule["topologyKey"]
            counts = Counter(labels_of(host)[key] for host in hosts)
            most = min(counts[domain] for domain in self._domains[key]) + rule["maxSkew"]
            barred |= {(key, domain) for domain in counts if counts[domain] >= most}
        for row in rows[np.argsort(-self._free[0, rows], kind="stable")]:
            node = nodes[self._names[row]]
            if barred.isdisjoint(labels_of(node).items()) and reading.wants(spec, node):
                return self._names[row]
        return None

    def _needed(self, pod: Json) -> np.ndarray:
        if app_of(pod) not in self._needs:
            self._needs[app_of(pod)] = _vector(reading.requests_of(pod))
        return self._needs[app_of(pod)]

    def _notice(self, change: Change) -> None:
        resource, old, new = change
        if resource == "pods":
            was_on, is_on = (node_of(pod) if pod else "" for pod in (old, new))
            if was_on != is_on:
                needed = self._needed(new or old or {})
                self._free[:, self._rows[was_on or is_on]] += needed if was_on else -needed
        elif resource == "nodes":
            name = (new or old or {})["metadata"]["name"]
            if new and not old:
                self._rows[name] = len(self._names)
                self._names.append(name)
                offered = reading.amounts(new["status"]["allocatable"])
                self._free[:, self._rows[name]] = _vector(offered)
                for key, value in labels_of(new).items():
                    self._domains[key].add(value)
            self._is_open[self._rows[name]] = bool(
                new and not reading.taints_of(new) and not new["spec"].get("unschedulable")
            )
            self._held.pop(self._rows[name], None)
            taints = reading.taints_of(new) if new else ()
            if [taint["key"] for taint in taints] == [HOLD_TAINT_KEY]:
                self._held[self._rows[name]] = taints[0]["value"]


def _hold_tolerated_by(pod: Json) -> str:
    """Returns the value of the last hold that a pod was given a toleration for, or ""."""
    last = (pod["spec"].get("tolerations") or [{}])[-1]
    return str(last["value"]) if last.get("key") == HOLD_TAINT_KEY else ""


def _vector(amounts: Counter[str]) -> np.ndarray:
    return np.array([amounts[name] for name in _RESOURCES], dtype=np.int64)


class _Api(Api):
    index: PodIndex

    def _candidates(self, resource: str, query: Mapping[str, str]) -> Iterable[Json]:
        if resource == "pods":
            if node := re.search(r"spec\.nodeName=([^,]*)", query.get("fieldSelector", "")):
                return self.index.by_node[node[1]].values()
            if apps := re.search(r"(?:^|,)app in \(([^)]*)\)", query.get("labelSelector", "")):
                by_app = self.index.by_app
                return [pod for app in apps[1].split(",") for pod in by_app[app].values()]
        elif resource == "nodes" and (
            named := re.fullmatch(r"metadata\.name=(.*)", query.get("fieldSelector", ""))
        ):
            return filter(None, [self._store[resource].get(named[1])])
        return self._store[resource].values()


class IndexedCluster(SimulatedCluster):
    """A simulated cluster with the indexed controllers, scheduler and API server."""

    def __init__(self, clock: Timeline) -> None:
        super().__init__(clock)
        self.store.listeners[:] = [self._notice]
        self.index = PodIndex(self.store)
        self.lifecycle = lifecycle = _Lifecycle(self.store, clock)
        self._workloads = _Workloads(self.store, lifecycle, self.index)
        self._scheduler = _Scheduler(self.store, self.index)
        self.api = api = _Api(self.store, clock, lifecycle, self._workloads)
        lifecycle.index = api.index = self.index

    @property
    def pending(self) -> list[Json]:
        return list(self.index.by_node[""].values())
