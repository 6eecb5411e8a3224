"""Turns running instances into Nodes, and marks Nodes NotReady when their kubelets fall silent."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial
from typing import Literal

from dunnage.kube.transport import Json
from dunnage.model.resources import ACCELERATORS, MEMORY, Resources
from dunnage_sandbox import kubelet
from dunnage_sandbox.account.machines import Machine
from dunnage_sandbox.cluster.reading import labels_of, taints_of
from dunnage_sandbox.cluster.simulated import SimulatedCluster
from dunnage_sandbox.cluster.store import Change, merged
from dunnage_sandbox.kubelet_settings import parse_taint
from dunnage_sandbox.timeline import Timeline

_NOT_READY = {"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}
_UNREGISTERED = "dunnage/unregistered"
_KARPENTER_UNREGISTERED = {"key": "karpenter.sh/unregistered", "effect": "NoExecute"}
_SILENCE_NOTICED_AFTER = 40
_RETRY_SECONDS = 20  # from the API server's return to a kubelet's next try


@dataclass(frozen=True, slots=True)
class Boot:
    """How one instance becomes a Node, and how that Node differs from its launch template.

    Each delay is in seconds from the step before, and None means never.
    """

    joins_after: float | None = 30  # from `running`
    ready_after: float = 10
    gpus_after: float | None = 5  # until the device plugins advertise the accelerators
    memory_short: int = 0  # bytes that the node offers less than the stand-in kubelet would
    taints: Sequence[str] = ()  # extra ones, each as `key=value:Effect`
    taints_lifted_after: float | None = None  # from Ready
    cordoned: bool = False
    short: Mapping[str, str] = field(default_factory=dict)  # quantities taken off allocatable
    # An agent restores these values whenever they change. None keeps a label off the node.
    labels: Mapping[str, str | None] = field(default_factory=dict)
    labels_restored_after: float = 0  # at 0 the scheduler never sees another value
    static_pod: Mapping[str, str] = field(default_factory=dict)  # its requests
    # Whether user data registers karpenter.sh/unregistered beside Dunnage's taint, or instead.
    karpenter_taint: Literal["beside", "instead"] | None = None


class Kubelets:
    """The kubelets of all instances. A Node outlives its instance, so Dunnage has to delete it."""

    def __init__(self, clock: Timeline, cluster: SimulatedCluster) -> None:
        self.boot: Callable[[Machine], Boot] = lambda _: Boot()
        self.failures: dict[str, str] = {}  # instance id: why its user data cannot work
        # The keys of the taints that some daemon lifts once a node is ready.
        self.startup_taints: set[str] = set()
        self.never_join: set[str] = set()  # instance types, or patterns such as `m5.*`
        self.dead_zones: set[str] = set()
        self._clock = clock
        self._cluster = cluster
        self._nodes: dict[str, Json] = {}  # by instance id
        self._machines: dict[str, Machine] = {}  # those that have joined
        self._boots: dict[str, Boot] = {}  # by the uid of each Node whose labels an agent keeps
        self._on_recovery: dict[str, list[Callable[[], object]]] = defaultdict(list)  # by zone
        cluster.store.listeners.append(self._notice_change)

    def notice(self, machine: Machine) -> None:
        """Starts or stops the kubelet of an instance that has changed state."""
        if machine.state == "running":
            boot = self.boot(machine)
            is_broken = any(fnmatchcase(machine.instance_type, name) for name in self.never_join)
            if boot.joins_after is not None and not is_broken:
                self._clock.after(boot.joins_after, lambda: self._join(machine, boot))
        elif node := self._nodes.pop(machine.id, None):
            lifecycle = self._cluster.lifecycle
            self._clock.after(_SILENCE_NOTICED_AFTER, lambda: lifecycle.set_ready(node, False))

    def set_ready(self, name: str, ready: bool) -> None:
        """Marks the named Node Ready or unreachable at once."""
        self._cluster.lifecycle.set_ready(self._cluster.store["nodes"][name], ready)

    def fail_zone(self, zone: str) -> None:
        """Cuts a zone off: its Nodes turn NotReady in 40 seconds, and no instance there joins."""
        self.dead_zones.add(zone)
        self._clock.after(_SILENCE_NOTICED_AFTER, lambda: self._silence_zone(zone))

    def recover_zone(self, zone: str) -> None:
        """Reconnects a zone: the instances that still run there turn Ready, or go on to join."""
        self.dead_zones.discard(zone)
        for step in self._on_recovery.pop(zone, ()):
            self._clock.after(0, step)

    def _silence_zone(self, zone: str) -> None:
        if zone not in self.dead_zones:
            return
        for instance_id, node in self._nodes.items():
            machine = self._machines[instance_id]
            if machine.zone == zone and self._cluster.lifecycle.is_ready(node):
                self._cluster.lifecycle.set_ready(node, False)
                self._on_recovery[zone].append(partial(self._reconnect, machine))

    def _reconnect(self, machine: Machine) -> None:
        if machine.id in self._nodes and not self._defer(machine, lambda: self._reconnect(machine)):
            self._cluster.lifecycle.set_ready(self._nodes[machine.id], True)

    def _defer(self, machine: Machine, step: Callable[[], object]) -> bool:
        """Returns whether the kubelet cannot reach the API server, and if so retries the step."""
        if machine.zone in self.dead_zones:
            self._on_recovery[machine.zone].append(step)
        elif not self._cluster.is_up:
            self._cluster.when_up(lambda: self._clock.after(_RETRY_SECONDS, step))
        else:
            return False
        return True

    def _join(self, machine: Machine, boot: Boot) -> None:
        store = self._cluster.store
        if machine.state != "running" or self._defer(machine, lambda: self._join(machine, boot)):
            return
        if machine.name in store["nodes"]:
            # A Node that an earlier instance left under this name. Its providerID cannot change.
            self._clock.after(10, lambda: self._join(machine, boot))
            return
        try:
            complete = kubelet.node_for(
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
        complete = _as_booted(complete, boot)
        node = store.put(_just_joined(complete, store.timestamp()))
        self._nodes[machine.id], self._machines[machine.id] = node, machine
        if boot.labels:
            self._boots[node["metadata"]["uid"]] = boot
        if boot.static_pod:
            self._cluster.apply(_mirror_pod(node, boot.static_pod))
        self._clock.after(boot.ready_after, lambda: self._become_ready(machine, complete, boot))

    def _become_ready(self, machine: Machine, complete: Json, boot: Boot) -> None:
        store = self._cluster.store
        node = store.current(self._nodes[machine.id]) if machine.id in self._nodes else None
        if not node or self._defer(machine, lambda: self._become_ready(machine, complete, boot)):
            return
        self._lift(node, self.startup_taints)
        self._cluster.lifecycle.set_ready(node, True)
        if boot.taints and boot.taints_lifted_after is not None:
            keys = {parse_taint(text).key for text in boot.taints}
            self._clock.after(boot.taints_lifted_after, lambda: self._lift(node, keys))
        devices = {
            part: {name: n for name, n in complete["status"][part].items() if name in ACCELERATORS}
            for part in ("capacity", "allocatable")
        }
        if devices["capacity"] and boot.gpus_after is not None:
            self._clock.after(boot.gpus_after, lambda: store.patch(node, {"status": devices}))

    def _lift(self, node: Json, keys: set[str]) -> None:
        if current := self._cluster.store.current(node):
            taints = [taint for taint in taints_of(current) if taint["key"] not in keys]
            self._cluster.store.patch(node, {"spec": {"taints": taints}})

    def _notice_change(self, change: Change) -> None:
        """Plays the agent that restores a node's labels."""
        if change.resource != "nodes" or not (node := change.new):
            return
        boot = self._boots.get(node["metadata"]["uid"])
        if boot and any(labels_of(node).get(key) != value for key, value in boot.labels.items()):
            patch = {"metadata": {"labels": dict(boot.labels)}}
            store = self._cluster.store
            self._clock.after(boot.labels_restored_after, lambda: store.patch(node, patch))


def _as_booted(node: Json, boot: Boot) -> Json:
    """Returns the Node with the differences that its boot calls for."""
    taints = list(taints_of(node))
    if boot.karpenter_taint == "instead":
        taints = [taint for taint in taints if taint["key"] != _UNREGISTERED]
    if boot.karpenter_taint:
        taints.append(_KARPENTER_UNREGISTERED)
    taints += [kubelet.taint_json(parse_taint(text)) for text in boot.taints]
    status = dict(node["status"])
    if boot.memory_short or boot.short:
        missing_memory = Resources({MEMORY: boot.memory_short})
        status["capacity"] = _less(status["capacity"], missing_memory)
        missing = missing_memory + Resources.parse(boot.short)
        status["allocatable"] = _less(status["allocatable"], missing)
    spec = {"taints": taints, "unschedulable": boot.cordoned or None}
    patch = {"metadata": {"labels": dict(boot.labels)}, "spec": spec}
    return merged(node, patch) | {"status": status}


def _less(quantities: Mapping[str, str], missing: Resources) -> dict[str, str]:
    offered = Resources.parse(quantities)
    remaining = Resources({name: max(0, offered[name] - missing[name]) for name in quantities})
    return dict.fromkeys(quantities, "0") | remaining.quantities()


def _just_joined(node: Json, timestamp: str) -> Json:
    """Returns the Node as it first registers: NotReady, and with no accelerators."""
    status = {
        "conditions": [{"type": "Ready", "status": "False", "lastTransitionTime": timestamp}],
        "capacity": dict.fromkeys(ACCELERATORS),
        "allocatable": dict.fromkeys(ACCELERATORS),
    }
    return merged(node, {"spec": {"taints": [*taints_of(node), _NOT_READY]}, "status": status})


def _mirror_pod(node: Json, requests: Mapping[str, str]) -> Json:
    """Returns the pod by which a kubelet shows its static pod."""
    name, uid = node["metadata"]["name"], node["metadata"]["uid"]
    container = {"name": "main", "image": "agent", "resources": {"requests": dict(requests)}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": f"agent-{name}",
            "namespace": "kube-system",
            "annotations": {"kubernetes.io/config.mirror": uid},
            "ownerReferences": [{"kind": "Node", "name": name, "uid": uid, "controller": True}],
        },
        "spec": {
            "nodeName": name,
            "containers": [container],
            "tolerations": [{"operator": "Exists", "effect": "NoExecute"}],
        },
    }
