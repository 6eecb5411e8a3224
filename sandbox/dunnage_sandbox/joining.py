"""How instances become Nodes, and how they fall silent."""

from collections.abc import Callable
from dataclasses import dataclass

from dunnage.kube.transport import Json
from dunnage.model.resources import ACCELERATORS, MEMORY, parse_amount
from dunnage_sandbox import kubelet
from dunnage_sandbox.account.machines import Machine
from dunnage_sandbox.cluster.simulated import SimulatedCluster
from dunnage_sandbox.cluster.store import merged
from dunnage_sandbox.timeline import Timeline

_NOT_READY = {"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}
_SILENCE_NOTICED_AFTER = 40


@dataclass(frozen=True, slots=True)
class Boot:
    """Seconds, each from the step before."""

    joins_after: float | None = 30  # from `running`; None for never
    ready_after: float = 10
    gpus_after: float = 5
    memory_short: int = 0  # bytes that the node offers less than the stand-in kubelet would


class Kubelets:
    """A Node outlives its instance here, so that Dunnage has to delete it."""

    def __init__(self, clock: Timeline, cluster: SimulatedCluster) -> None:
        self.boot: Callable[[Machine], Boot] = lambda _: Boot()
        self.failures: dict[str, str] = {}  # instance id: why its user data cannot work
        # The keys of the taints that some daemon lifts once a node is ready.
        self.startup_taints: set[str] = set()
        self._clock = clock
        self._cluster = cluster
        self._nodes: dict[str, Json] = {}

    def notice(self, machine: Machine) -> None:
        if machine.state == "running":
            boot = self.boot(machine)
            if boot.joins_after is not None:
                self._clock.after(boot.joins_after, lambda: self._join(machine, boot))
        elif node := self._nodes.pop(machine.id, None):
            lifecycle = self._cluster.lifecycle
            self._clock.after(_SILENCE_NOTICED_AFTER, lambda: lifecycle.set_ready(node, False))

    def set_ready(self, name: str, ready: bool) -> None:
        self._cluster.lifecycle.set_ready(self._cluster.store["nodes"][name], ready)

    def _join(self, machine: Machine, boot: Boot) -> None:
        store = self._cluster.store
        if machine.state != "running":
            return
        if machine.name in store["nodes"]:
            # A Node that an earlier instance left under this name. Its providerID cannot change.
            self._clock.after(10, lambda: self._join(machine, boot))
            return
        try:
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
        except kubelet.BootFailure as failure:
            self.failures[machine.id] = str(failure)
            return
        self._nodes[machine.id] = store.put(merged(node, self._just_joined(node, boot)))
        self._clock.after(boot.ready_after, lambda: self._become_ready(machine, node, boot))

    def _just_joined(self, node: Json, boot: Boot) -> Json:
        since = self._cluster.store.timestamp()
        status: Json = {
            "conditions": [{"type": "Ready", "status": "False", "lastTransitionTime": since}]
        }
        for part in ("capacity", "allocatable"):
            status[part] = dict.fromkeys(ACCELERATORS)
            if boot.memory_short:
                memory = parse_amount(MEMORY, node["status"][part][MEMORY])
                status[part][MEMORY] = str(memory - boot.memory_short)
        return {"spec": {"taints": [*node["spec"]["taints"], _NOT_READY]}, "status": status}

    def _become_ready(self, machine: Machine, complete: Json, boot: Boot) -> None:
        store = self._cluster.store
        node = store.current(self._nodes[machine.id]) if machine.id in self._nodes else None
        if node is None:
            return
        taints = [t for t in node["spec"].get("taints", ()) if t["key"] not in self.startup_taints]
        store.patch(node, {"spec": {"taints": taints}})
        self._cluster.lifecycle.set_ready(node, True)
        if gpus := {k: v for k, v in complete["status"]["capacity"].items() if k in ACCELERATORS}:
            status = {"capacity": gpus, "allocatable": gpus}
            self._clock.after(boot.gpus_after, lambda: store.patch(node, {"status": status}))
