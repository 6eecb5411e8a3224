"""Measures settled cost: all that the real handlers buy until kube-scheduler has bound every pod.

The pods wait first. Nodes then join one after another, and the scheduler fills each as it opens.
"""

from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from random import Random
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from benchmarks.churn.replay import hourly_cost
from benchmarks.setting import all_daemons_as_one, catalog_document, configuration
from benchmarks.stepped_plane import SteppedPlane
from benchmarks.workloads import NAMESPACE
from dunnage.kube.transport import Json
from dunnage.ledger.catalogs import Catalogs
from dunnage.model.plan import Plan
from dunnage.model.situation import Situation
from dunnage.model.supply import ClusterInfo
from dunnage_sandbox import kubelet, manifests
from dunnage_sandbox.account.account import Account
from dunnage_sandbox.account.machines import Machine
from dunnage_sandbox.gates import KUBERNETES, Call
from dunnage_sandbox.timeline import Timeline
from tests.control_plane.rig.programs import VERSION
from tests.control_plane.rig.scheduling import unbound
from tests.control_plane.rig.stack import Stack

Planner = Callable[[Situation], Plan]

_BOOT_SECONDS = 40
# The nodes of a purchase join over about 20 s, in which kube-scheduler at its default pace tries
# 1,000 pods. So it goes through the waiting pods that many times while they join, within bounds.
_TRIES_WHILE_JOINING = 1000
_LEAST_LAPS, _MOST_LAPS = 2, 8
_TICK_SECONDS = 60
_GIVE_UP_SECONDS = 3600
_UNSCHEDULABLE = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
# The API server's admission plugins give these to every pod.
_DEFAULT_TOLERATIONS = [
    {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
    for key in ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
]


@dataclass(frozen=True, slots=True)
class Settled:
    """What one planner had bought by the time no more pods could be placed."""

    cost: float
    nodes: int
    rounds: int  # a launch begins a new round if a node of the last one has joined
    stranded: int  # pods that never got a node
    first_plan: float = 0.0  # the cost of the first plan that the handlers made


def settle(
    plane: SteppedPlane, planner: Planner, pods: Sequence[Json], pool_size: str, *, is_guided: bool
) -> Settled:
    """Runs the handlers with this planner until every pod is bound, or for a virtual hour."""
    plans: list[Plan] = []

    def provisioner(situation: Situation) -> SimpleNamespace:
        plans.append(plan := planner(situation))
        return SimpleNamespace(plan=lambda: plan)

    with plane.fresh_cluster(), patch("dunnage.controllers.launch.rounds.Provisioner", provisioner):
        burst = _Burst(plane, pool_size, is_guided)
        burst.run(pods)
        machines = burst.stack.account.ec2.machines.values()
        if burst.stack.denied:
            raise RuntimeError(f"the shipped RBAC refused a call: {burst.stack.denied[0]}")
        return Settled(
            sum(map(hourly_cost, machines)),
            len(machines),
            burst.rounds,
            len(unbound(plane.api)),
            plans[0].hourly_cost,
        )


class _Burst:
    """Dunnage on an empty cluster, with stand-ins for the kubelets and for the watcher."""

    def __init__(self, plane: SteppedPlane, pool_size: str, is_guided: bool) -> None:
        certificate = b64encode(plane.certificate.encode()).decode()
        cluster = ClusterInfo("demo", plane.endpoint, certificate, "10.100.0.0/16", VERSION)
        self._plane, self._clock = plane, Timeline(datetime.now(UTC))
        account = Account(self._clock, catalog_document(), cluster=cluster)
        self.stack = Stack(plane, self._clock, account, dynamodb=None)
        Catalogs(self.stack.lambdas.table).put(account.document)
        pools = [item for item in configuration(pool_size) if item["kind"] == "NodePool"]
        for pool in pools:
            pool["spec"]["disruption"] = {"consolidateAfter": "Never"}
        settings = manifests.settings(placement="Guided" if is_guided else "Scheduler")
        self.stack.lambdas.configure([*pools, manifests.node_class(), settings])
        self.stack.lambdas.gates += (self._note_node_write, _from_watch_cache)
        account.ec2.listeners.append(self._boot)
        self.rounds = 0
        self._random = Random(0)
        self._laps = _MOST_LAPS
        self._unused_laps: list[int] = []
        self._is_round_over = True
        self._has_joined = self._has_written = False  # since the last step

    def run(self, pods: Sequence[Json]) -> None:
        """Creates the pods, and advances a second at a time until none waits."""
        self._plane.api.create([all_daemons_as_one(), *_replica_sets(pods)])
        condition = _UNSCHEDULABLE | {"lastTransitionTime": self._timestamp}
        for pod in pods:
            status = {"phase": "Pending", "conditions": [condition]}
            tolerations = [*pod["spec"].get("tolerations", ()), *_DEFAULT_TOLERATIONS]
            spec = pod["spec"] | {"priority": 0, "tolerations": tolerations}
            self._plane.store(pod | {"spec": spec, "status": status}, self._timestamp)
        waiting = len(pods)
        self._laps = min(_MOST_LAPS, max(_LEAST_LAPS, _TRIES_WHILE_JOINING // waiting))
        # The scheduler queues the pods in the order of their creation, before any is patched.
        self._plane.schedule()
        while waiting and self._clock.elapsed < _GIVE_UP_SECONDS:
            if self._has_joined or self._clock.elapsed % _TICK_SECONDS == 0:
                self._wake_reconciler()
            self._has_joined = False
            self._clock.sleep(1)
            if self._has_written:
                self._has_written = False
                before, waiting = waiting, self._plane.schedule()
                self._has_joined |= waiting < before
        self.stack.stop()

    @property
    def _timestamp(self) -> str:
        return f"{self._clock.now():%Y-%m-%dT%H:%M:%SZ}"

    def _wake_reconciler(self) -> None:
        event = {"source": "dunnage", "detail-type": "Wake-up", "detail": {"why": "benchmark"}}
        self.stack.lambdas.invoke("reconciler", event)

    def _note_node_write(self, call: Call, send: Callable[[], Any]) -> Any:
        if call.service == KUBERNETES and not call.is_read:
            self._has_written |= call.arguments["path"].startswith("/api/v1/nodes/")
        return send()

    def _boot(self, machine: Machine) -> None:
        if machine.state != "pending":
            return
        self.rounds += self._is_round_over
        self._is_round_over = False
        # A lap takes one step of the clock, and gets no second node until each lap has one.
        self._unused_laps = self._unused_laps or self._random.sample(range(self._laps), self._laps)
        self._clock.after(_BOOT_SECONDS + self._unused_laps.pop(), lambda: self._join(machine))

    def _join(self, machine: Machine) -> None:
        """Adds the instance's Node, Ready, with its daemon running."""
        if machine.state != "running":
            return
        node = kubelet.node_for(
            kubelet.Machine(
                machine.id,
                machine.name,
                machine.zone,
                machine.zone_id,
                machine.template,
                machine.description,
            )
        )
        node["status"]["conditions"][0]["lastTransitionTime"] = self._timestamp
        self._plane.store(node, self._timestamp)
        self._plane.store(_daemon_on(machine.name), self._timestamp)
        self._has_joined = self._is_round_over = True


def _from_watch_cache(call: Call, send: Callable[[], Any]) -> Any:
    """Has one node's pods read from the API server's cache, as they are from Kubernetes 1.31.

    The rig's etcd is too old for that, and would be scanned for each node. The cache is up to date,
    since each step ends only when kube-scheduler has seen its own bindings there.
    """
    query = call.arguments.get("query") if call.service == KUBERNETES else None
    if query and query.get("fieldSelector", "").startswith("spec.nodeName=ip-"):
        query["resourceVersion"] = "0"
    return send()


def _daemon_on(node_name: str) -> Json:
    daemon_set = all_daemons_as_one()
    template, name = daemon_set["spec"]["template"], daemon_set["metadata"]["name"]
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": name, "uid": name}
    metadata = {
        "name": f"{name}-{node_name}",
        "namespace": daemon_set["metadata"]["namespace"],
        "ownerReferences": [owner | {"controller": True}],
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": template["metadata"] | metadata,
        "spec": template["spec"] | {"nodeName": node_name},
        "status": {"phase": "Running"},
    }


def _replica_sets(pods: Sequence[Json]) -> list[Json]:
    """Returns the pods' owners, without which kube-scheduler does not spread them by default."""
    owners = {}
    for pod in pods:
        for owner in pod["metadata"].get("ownerReferences", ()):
            labels = pod["metadata"]["labels"]
            owners[owner["name"]] = {
                "apiVersion": owner["apiVersion"],
                "kind": owner["kind"],
                "metadata": {"name": owner["name"], "namespace": NAMESPACE},
                "spec": {
                    "selector": {"matchLabels": labels},
                    "template": {"metadata": {"labels": labels}, "spec": pod["spec"]},
                },
            }
    return list(owners.values())
