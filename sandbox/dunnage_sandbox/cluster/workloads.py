"""Simulates the controllers that make pods, and the one that updates PodDisruptionBudgets.

A changed template applies to new pods only: nothing is rolled out.
"""

import math
from collections import Counter, defaultdict

from dunnage.kube.transport import Json
from dunnage_sandbox.cluster import reading
from dunnage_sandbox.cluster.lifecycle import Lifecycle
from dunnage_sandbox.cluster.reading import has_condition, is_terminating, node_of, owner_of
from dunnage_sandbox.cluster.store import Change, Store, key_of, merged

WORKLOADS = ("deployments", "statefulsets", "jobs", "daemonsets")

_DAEMON_TOLERATIONS = [
    {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": effect}
    for key, effect in (
        ("not-ready", "NoExecute"),
        ("unreachable", "NoExecute"),
        ("unschedulable", "NoSchedule"),
    )
]


class Workloads:
    """The controllers of Deployments, StatefulSets, Jobs, DaemonSets and disruption budgets."""

    def __init__(self, store: Store, lifecycle: Lifecycle) -> None:
        self._store = store
        self._lifecycle = lifecycle
        self._made: Counter[str] = Counter()  # by workload key
        self._succeeded: Counter[str] = Counter()  # by workload uid
        store.listeners.append(self._notice)

    def run(self) -> None:
        """Creates and deletes pods until each workload has those that it should."""
        owned = defaultdict(list)
        for pod in self._store["pods"].values():
            if not reading.has_finished(pod):
                owned[owner_of(pod).get("uid")].append(pod)
        for resource in WORKLOADS:
            for workload in self._store[resource].values():
                pods = owned[workload["metadata"]["uid"]]
                if resource == "daemonsets":
                    self._cover_nodes(workload, pods)
                elif resource == "statefulsets":
                    self._keep_ordinals(workload, pods)
                else:
                    self._keep_count(workload, [pod for pod in pods if not is_terminating(pod)])

    def update_budgets(self) -> None:
        """Recomputes the status of every PodDisruptionBudget."""
        for budget in list(self._store["poddisruptionbudgets"].values()):
            pods = [pod for pod in self._store["pods"].values() if covers(budget, pod)]
            healthy = sum(has_condition(pod, "Ready") and not is_terminating(pod) for pod in pods)
            desired = self._desired_healthy(budget["spec"], pods)
            status = {
                "currentHealthy": healthy,
                "desiredHealthy": desired,
                "disruptionsAllowed": max(0, healthy - desired),
            }
            if status != budget.get("status"):
                self._store.put(budget | {"status": status})

    def _desired_healthy(self, spec: Json, pods: list[Json]) -> int:
        if isinstance(least := spec.get("minAvailable"), int):
            return least
        owners = {owner_of(pod).get("uid") for pod in pods}
        expected = sum(
            self._wanted(workload)
            for resource in WORKLOADS
            for workload in self._store[resource].values()
            if workload["metadata"]["uid"] in owners
        )
        if least is not None:
            return _share(least, expected)
        return max(0, expected - _share(spec.get("maxUnavailable", 0), expected))

    def _notice(self, change: Change) -> None:
        resource, old, new = change
        if resource in WORKLOADS and old and not new:
            for pod in list(self._store["pods"].values()):
                if owner_of(pod).get("uid") == old["metadata"]["uid"]:
                    self._lifecycle.delete(pod)
        elif resource == "pods" and old and new:
            finished = reading.has_finished(new) and not reading.has_finished(old)
            self._succeeded[owner_of(new).get("uid", "")] += finished

    def _wanted(self, workload: Json) -> int:
        spec = workload["spec"]
        if workload["kind"] != "Job":
            return int(spec.get("replicas", 1))
        parallelism = spec.get("parallelism", 1)
        remaining = (
            spec.get("completions", parallelism) - self._succeeded[workload["metadata"]["uid"]]
        )
        return 0 if spec.get("suspend") else int(min(parallelism, remaining))

    def _keep_count(self, workload: Json, pods: list[Json]) -> None:
        surplus = len(pods) - self._wanted(workload)
        for _ in range(-surplus):
            self._create(workload)
        if surplus > 0:
            # As a ReplicaSet chooses: unbound, then unready, then crowded, then newest.
            pods_by_node = Counter(map(node_of, pods))
            pods.reverse()
            pods.sort(
                key=lambda pod: (
                    node_of(pod) != "",
                    has_condition(pod, "Ready"),
                    -pods_by_node[node_of(pod)],
                )
            )
            for pod in pods[:surplus]:
                self._lifecycle.delete(pod)

    def _keep_ordinals(self, workload: Json, pods: list[Json]) -> None:
        names = [f"{workload['metadata']['name']}-{n}" for n in range(self._wanted(workload))]
        for name in names:
            if f"{workload['metadata']['namespace']}/{name}" not in self._store["pods"]:
                self._create(workload, name)
        for pod in pods:
            if pod["metadata"]["name"] not in names and not is_terminating(pod):
                self._lifecycle.delete(pod)

    def _cover_nodes(self, workload: Json, pods: list[Json]) -> None:
        spec = workload["spec"]["template"]["spec"]
        spec = spec | {"tolerations": [*(spec.get("tolerations") or ()), *_DAEMON_TOLERATIONS]}
        covered = set(map(node_of, pods))
        for name, node in self._store["nodes"].items():
            if (
                name not in covered
                and reading.wants(spec, node)
                and reading.tolerates(spec, reading.taints_of(node))
            ):
                self._create(workload, spec=spec | {"nodeName": name})

    def _create(self, workload: Json, name: str = "", spec: Json | None = None) -> None:
        own, template, kind = workload["metadata"], workload["spec"]["template"], workload["kind"]
        owner = {
            "kind": "ReplicaSet" if kind == "Deployment" else kind,
            "name": own["name"],
            "uid": own["uid"],
            "controller": True,
        }
        metadata = {
            "name": name or f"{own['name']}-{self._made[key_of(workload)]}",
            "namespace": own["namespace"],
            "ownerReferences": [owner],
        }
        self._made[key_of(workload)] += 1
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec or {}}
        self._lifecycle.create(merged(template, pod))


def covers(budget: Json, pod: Json) -> bool:
    """Returns whether a PodDisruptionBudget applies to a pod."""
    return (
        budget["metadata"]["namespace"] == pod["metadata"]["namespace"]
        and not reading.has_finished(pod)
        and reading.selects(budget["spec"].get("selector"), reading.labels_of(pod))
    )


def _share(amount: int | str, total: int) -> int:
    return amount if isinstance(amount, int) else math.ceil(int(amount.rstrip("%")) * total / 100)
