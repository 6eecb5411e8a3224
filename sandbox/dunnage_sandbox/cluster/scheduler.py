"""Simulates kube-scheduler's filters, and its scores for room, preferred nodes and soft taints.

It does not preempt, provision volumes or weigh soft rules between pods.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from dunnage.kube.transport import Json
from dunnage_sandbox.cluster import reading
from dunnage_sandbox.cluster.reading import labels_of, node_of, selects
from dunnage_sandbox.cluster.store import Store

_CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}

Filter = Callable[["Host"], bool]


@dataclass(slots=True)
class Host:
    """A Node, with the pods on it and the resources that they use."""

    node: Json
    allocatable: Counter[str]
    used: Counter[str] = field(default_factory=Counter)
    pods: list[Json] = field(default_factory=list)

    def domain(self, key: str) -> str | None:
        """Returns the Node's topology domain for a label key, or None if it lacks the label."""
        return labels_of(self.node).get(key)


class Scheduler:
    """A scheduler that binds pending pods one at a time, in order of priority."""

    def __init__(self, store: Store) -> None:
        # By the label `app` of the pods: the nodes on which a filter of its own refuses them.
        self.refusals: dict[str, Callable[[Json], bool]] = {}
        self._store = store
        self._requests: dict[str, Counter[str]] = {}
        self._hosts: list[Host] = []
        self._with_anti_affinity: list[tuple[Json, Host]] = []  # pods with anti-affinity

    def run(self) -> None:
        """Binds every pod that it can, and marks the others unschedulable."""
        waiting = [
            pod
            for pod in self._store["pods"].values()
            if not node_of(pod) and not pod["spec"].get("schedulingGates")
        ]
        if not waiting:
            return
        self._snapshot()
        for pod in sorted(waiting, key=lambda pod: -pod["spec"].get("priority", 0)):
            hosts = self._feasible(pod)
            if hosts:
                best = max(hosts, key=lambda host: self._score(pod, host))
                self._assume(pod, best)
                self._mark(pod, {"nodeName": best.node["metadata"]["name"]}, status="True")
            elif "conditions" not in pod["status"]:
                message = f"0/{len(self._hosts)} nodes are available."
                self._mark(pod, {}, status="False", reason="Unschedulable", message=message)

    def _mark(self, pod: Json, spec: Json, **condition: str) -> None:
        condition |= {"type": "PodScheduled", "lastTransitionTime": self._store.timestamp()}
        status: Json = {"conditions": [condition]}
        if spec:
            status["nominatedNodeName"] = None
        self._store.patch(pod, {"spec": spec, "status": status})

    def _snapshot(self) -> None:
        hosts = {
            name: Host(node, reading.amounts(node["status"].get("allocatable")))
            for name, node in self._store["nodes"].items()
        }
        self._hosts, self._with_anti_affinity = list(hosts.values()), []
        for pod in self._store["pods"].values():
            if node_of(pod) in hosts and not reading.has_finished(pod):
                self._assume(pod, hosts[node_of(pod)])

    def _assume(self, pod: Json, host: Host) -> None:
        host.pods.append(pod)
        host.used.update(self._asked(pod))
        if reading.affinity(pod["spec"], "podAntiAffinity"):
            self._with_anti_affinity.append((pod, host))

    def _asked(self, pod: Json) -> Counter[str]:
        uid = pod["metadata"]["uid"]
        if uid not in self._requests:
            self._requests[uid] = reading.requests_of(pod)
        return self._requests[uid]

    def _feasible(self, pod: Json) -> list[Host]:
        spec, asked = pod["spec"], self._asked(pod).items()
        hosts = [
            host
            for host in self._hosts
            if all(host.used[name] + amount <= host.allocatable[name] for name, amount in asked)
            and reading.tolerates(spec, reading.taints_of(host.node))
            and (not host.node["spec"].get("unschedulable") or reading.tolerates(spec, [_CORDON]))
            and reading.wants(spec, host.node)
        ]
        if hosts:
            for allows in self._filters(pod):
                hosts = list(filter(allows, hosts))
        return hosts

    def _filters(self, pod: Json) -> Iterator[Filter]:
        spec = pod["spec"]
        if refuses := self.refusals.get(labels_of(pod).get("app", "")):
            yield lambda host: not refuses(host.node)
        if ports := _ports(pod):
            yield lambda host: all(ports.isdisjoint(_ports(other)) for other in host.pods)
        for claim in reading.claims_of(pod):
            yield self._near_volume(claim)
        for term in reading.affinity(spec, "podAffinity") or ():
            yield self._together(pod, term)
        for term in reading.affinity(spec, "podAntiAffinity") or ():
            yield _outside(term["topologyKey"], self._domains(pod, term))
        for other, host in self._with_anti_affinity:
            for term in reading.affinity(other["spec"], "podAntiAffinity"):
                if self._picks(other, term, pod):
                    yield _outside(term["topologyKey"], {host.domain(term["topologyKey"])})
        for rule in spec.get("topologySpreadConstraints") or ():
            if rule["whenUnsatisfiable"] == "DoNotSchedule":
                yield self._spread(pod, rule)

    def _near_volume(self, key: str) -> Filter:
        claim = self._store["persistentvolumeclaims"].get(key)
        if claim is None:
            return lambda _: False
        volume = self._store["persistentvolumes"].get(claim["spec"].get("volumeName", ""), {})
        required = volume.get("spec", {}).get("nodeAffinity", {}).get("required")
        return lambda host: reading.matches_any(required, host.node)

    def _picks(self, owner: Json, term: Json, pod: Json) -> bool:
        namespace = pod["metadata"]["namespace"]
        named, by_label = term.get("namespaces"), term.get("namespaceSelector")
        if not named and by_label is None:
            named = [owner["metadata"]["namespace"]]
        return (
            namespace in (named or ())
            or selects(by_label, labels_of(self._store["namespaces"][namespace]))
        ) and selects(term.get("labelSelector"), labels_of(pod))

    def _domains(self, pod: Json, term: Json) -> set[str | None]:
        return {
            host.domain(term["topologyKey"])
            for host in self._hosts
            if any(self._picks(pod, term, other) for other in host.pods)
        }

    def _together(self, pod: Json, term: Json) -> Filter:
        key, domains = term["topologyKey"], self._domains(pod, term) - {None}
        if not domains and self._picks(pod, term, pod):  # the first of its group
            return lambda host: host.domain(key) is not None
        return lambda host: host.domain(key) in domains

    def _spread(self, pod: Json, rule: Json) -> Filter:
        spec, key = pod["spec"], rule["topologyKey"]
        any_node = rule.get("nodeAffinityPolicy") == "Ignore"
        any_taint = rule.get("nodeTaintsPolicy") != "Honor"
        counts: Counter[str | None] = Counter()
        for host in self._hosts:
            if (
                host.domain(key) is not None
                and (any_node or reading.wants(spec, host.node))
                and (any_taint or reading.tolerates(spec, reading.taints_of(host.node)))
            ):
                counts[host.domain(key)] += sum(
                    not reading.is_terminating(other) and self._picks(pod, rule, other)
                    for other in host.pods
                )
        least = min(counts.values()) if len(counts) >= rule.get("minDomains", 1) else 0
        most = least + rule["maxSkew"] - self._picks(pod, rule, pod)
        return lambda host: host.domain(key) is not None and counts[host.domain(key)] <= most

    def _score(self, pod: Json, host: Host) -> float:
        asked = self._asked(pod)
        cpu, memory = (
            (host.used[name] + asked[name]) / max(host.allocatable[name], 1)
            for name in ("cpu", "memory")
        )
        preferred = reading.affinity(pod["spec"], "nodeAffinity", "preferred") or ()
        preference = sum(
            term["weight"]
            for term in preferred
            if reading.matches_term(term["preference"], host.node)
        ) / max(sum(term["weight"] for term in preferred), 1)
        emptiness, balance = 1 - (cpu + memory) / 2, 1 - abs(cpu - memory) / 2
        is_shunned = not reading.tolerates_soft_taints(pod["spec"], host.node)
        return float(emptiness + balance + 2 * preference - 3 * is_shunned)


def _outside(key: str, domains: set[str | None]) -> Filter:
    return lambda host: host.domain(key) is None or host.domain(key) not in domains


def _ports(pod: Json) -> set[tuple[int, str]]:
    return {
        (port["hostPort"], port.get("protocol", "TCP"))
        for container in pod["spec"]["containers"]
        for port in container.get("ports") or ()
        if port.get("hostPort")
    }
