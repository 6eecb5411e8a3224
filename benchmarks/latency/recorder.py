"""Records when pods, Nodes and Fleet calls reach each stage, and works out the waits between."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any
from unittest import mock

from dunnage.kube.admission import Admission
from dunnage.kube.pods import PodParser
from dunnage.ledger.nodes import Nodes
from dunnage.model.backoff import workload_of
from dunnage.model.plan import Plan
from dunnage.model.taints import UNREGISTERED
from dunnage.planning.provisioning import Provisioner
from dunnage_sandbox.cluster.reading import has_condition, node_of, taints_of
from dunnage_sandbox.cluster.store import Change
from dunnage_sandbox.gates import Call, Invocation
from dunnage_sandbox.world import World


@dataclass
class WaitingPod:
    """A pod that the scheduler has refused. Times are seconds on the timeline."""

    name: str
    workload: str
    refused_at: float
    settled_at: float = math.inf  # when it was bound or deleted
    node: str = ""
    had_room: bool | None = None  # whether its first plan put it on a node that was already bought
    planned_at: float = 0  # when that plan was made


@dataclass
class NewNode:
    """An instance that Fleet has launched. Times are seconds on the timeline."""

    called_at: float
    demand: dict[str, int] = field(default_factory=dict)  # its claim's pods, by workload
    joined_at: float | None = None
    ready_at: float | None = None
    opened_at: float = math.inf  # when Dunnage lifted its taint


def percentile(values: Iterable[float], share: float) -> float:
    """Returns the least value that at least this share of the values do not exceed."""
    ordered = sorted(values)
    return ordered[math.ceil(share * len(ordered)) - 1]


def longest_gap(times: Iterable[float], start: float, end: float) -> float:
    """Returns the longest stretch from `start` to `end` that holds none of the times."""
    inside = sorted(time for time in times if start <= time <= end)
    return max(later - earlier for earlier, later in pairwise([start, *inside, end]))


def waits_for_fleet(pods: Sequence[WaitingPod], nodes: dict[str, NewNode]) -> dict[str, float]:
    """Returns each pod's seconds from the scheduler's refusal to its Fleet call, by pod name.

    A call is for the longest-waiting pods of the workloads that its claims name, among those that
    have been planned, and last for those that had room. Failing that, a pod's call is the one for
    the node that took it, and a pod that still waits has waited for ever. Only a pod that took a
    node which was bought before it was refused is left out.
    """
    waits: dict[str, float] = {}
    by_workload = defaultdict(list)
    for pod in pods:
        by_workload[pod.workload].append(pod)
    for node in sorted(nodes.values(), key=lambda node: node.called_at):
        for workload, count in node.demand.items():
            waiting = [
                pod
                for pod in by_workload[workload]
                if pod.name not in waits
                and max(pod.refused_at, pod.planned_at) <= node.called_at < pod.settled_at
            ]
            waiting.sort(key=lambda pod: bool(pod.had_room))
            waits |= {pod.name: node.called_at - pod.refused_at for pod in waiting[:count]}
    for pod in pods:
        if pod.settled_at == math.inf:
            waits.setdefault(pod.name, math.inf)
        elif pod.node in nodes and nodes[pod.node].called_at >= pod.refused_at:
            waits.setdefault(pod.name, nodes[pod.node].called_at - pod.refused_at)
    return waits


class Recorder:
    """Follows a world from the time that it is made."""

    def __init__(self, world: World) -> None:
        self.pods: dict[str, WaitingPod] = {}  # by name, in order of refusal
        self.nodes: dict[str, NewNode] = {}  # by name
        self.warned_at: dict[str, float] = {}  # by node name
        self.metrics_at: list[float] = []
        self.passes_at: list[float] = []  # those metrics that count a pass that succeeded
        self._world = world
        self._lines_read: dict[Invocation, int] = {}
        self._invocations_seen = len(world.lambdas.invocations)
        world.cluster.store.listeners.append(self._notice)
        # After the CPU's wait and before the call's own time, which is when a request is sent.
        world.gates.insert(world.gates.index(world.delay_gate or self), self)
        self._lines_read = {i: len(i.lines) for i in world.lambdas.invocations if i.ended is None}
        self._read_logs()

    def __call__(self, call: Call, send: Callable[[], Any]) -> Any:
        called_at = self._world.clock.elapsed
        reply = send()
        if call.operation == "create_fleet":
            for instance_id in (i for group in reply["Instances"] for i in group["InstanceIds"]):
                name = self._world.ec2.machines[instance_id].name
                self._read_demand(instance_id, self.nodes.setdefault(name, NewNode(called_at)))
        return reply

    @contextmanager
    def following_plans(self) -> Iterator[None]:
        """Returns a context in which each pod's first plan is noted. No call shows it."""
        make_plan = Provisioner.plan

        def plan(provisioner: Provisioner) -> Plan:
            made = make_plan(provisioner)
            with_room = [(placed.pod, True) for placed in made.placed]
            bought_for = [(pod, False) for launch in made.launches for pod in launch.pods]
            for pod, had_room in (*with_room, *bought_for):
                if (waiting := self.pods.get(pod.name)) and waiting.had_room is None:
                    waiting.had_room, waiting.planned_at = had_room, self._world.clock.elapsed
            return made

        with mock.patch.object(Provisioner, "plan", plan):
            yield

    def warn(self, instance_id: str) -> None:
        """Sends a spot interruption warning, and notes when."""
        self.warned_at[self._world.ec2.machines[instance_id].name] = self._world.clock.elapsed
        self._world.reclaim(instance_id)

    def waits_for_eviction(self) -> list[float]:
        """Returns each warned node's seconds to its first eviction, or infinity if it had none."""
        waits = dict.fromkeys(self.warned_at, math.inf)
        for eviction in self._world.cluster.evictions:
            if (name := node_of(eviction.pod)) in waits:
                at = (eviction.at - self._world.clock.start).total_seconds()
                if at >= self.warned_at[name]:
                    waits[name] = min(waits[name], at - self.warned_at[name])
        return list(waits.values())

    def _read_demand(self, instance_id: str, node: NewNode) -> None:
        if claim := Nodes(self._world.table).amend(instance_id, lambda claim: claim):
            node.demand = dict(claim.demand) if claim.for_pending else {}
        else:
            self._world.clock.after(2, lambda: self._read_demand(instance_id, node))

    def _notice(self, change: Change) -> None:
        resource, old, new = change
        name, now = (new or old or {})["metadata"]["name"], self._world.clock.elapsed
        if resource == "pods":
            if pod := self.pods.get(name):
                if pod.settled_at == math.inf and (not new or node_of(new)):
                    pod.settled_at, pod.node = now, node_of(new) if new else ""
            elif new and not node_of(new) and "conditions" in new["status"]:
                workload = workload_of(PodParser(Admission()).parse(new))
                self.pods[name] = WaitingPod(name, workload, now)
        elif resource == "nodes" and new and (node := self.nodes.get(name)):
            node.joined_at = node.joined_at or now
            if has_condition(new, "Ready"):
                node.ready_at = node.ready_at or now
            # The taint of a hold, which follows its cordon, lets the node's own pods in.
            is_registered = all(taint["key"] != UNREGISTERED.key for taint in taints_of(new))
            if is_registered and not new["spec"].get("unschedulable"):
                node.opened_at = min(node.opened_at, now)

    def _read_logs(self) -> None:
        invocations, now = self._world.lambdas.invocations, self._world.clock.elapsed
        self._lines_read |= dict.fromkeys(invocations[self._invocations_seen :], 0)
        self._invocations_seen = len(invocations)
        for invocation, count in self._lines_read.items():
            for line in invocation.lines[count:]:
                if invocation.function == "reconciler" and "Passes" in (facts := json.loads(line)):
                    self.metrics_at.append(now)
                    self.passes_at += [now] if sum(facts["Passes"]) else []
        self._lines_read = {i: len(i.lines) for i in self._lines_read if i.ended is None}
        self._world.clock.after(1, self._read_logs)
