"""Plays a trace through the real handlers. Every figure comes from the simulated EC2 or cluster."""

from dataclasses import dataclass
from functools import partial

from benchmarks.bound import GIB_HOUR
from benchmarks.churn.traces import HOUR, Task, Trace
from benchmarks.setting import catalog_document, configuration, daemon_sets
from benchmarks.workloads import NAMESPACE
from dunnage.kube.transport import Json
from dunnage.model.labels import DO_NOT_DISRUPT
from dunnage.model.pools import Consolidation
from dunnage_sandbox import manifests
from dunnage_sandbox.account.account import Account
from dunnage_sandbox.account.machines import Machine
from dunnage_sandbox.cluster.lifecycle import RUNS_FOR
from dunnage_sandbox.cluster.reading import has_finished, node_of
from dunnage_sandbox.cluster.store import Change, key_of
from dunnage_sandbox.timeline import Timeline
from dunnage_sandbox.world import World

CONSOLIDATE_AFTER = "1m"  # as in Karpenter's getting-started guide
_LEAST_BILLED = 60
_TO_FINISH = 24 * HOUR


@dataclass(frozen=True, slots=True)
class Bill:
    """The cost of one instance and its volumes, from `running` until it begins to shut down."""

    start: float
    end: float
    hourly_cost: float

    def within(self, start: float, end: float) -> float:
        return self.hourly_cost * max(0.0, min(self.end, end) - max(self.start, start)) / HOUR


@dataclass(frozen=True, slots=True)
class Outcome:
    """What one replay cost, and how many evictions and how much waiting it caused."""

    bills: tuple[Bill, ...]
    evictions: int
    waits: tuple[float, ...]  # seconds from each pod's creation to its binding

    @property
    def cost(self) -> float:
        return sum(bill.within(bill.start, bill.end) for bill in self.bills)


class Replay:
    """A sandbox in which one trace is played."""

    def __init__(
        self, pool_size: str, policy: Consolidation, consolidate_after: str = CONSOLIDATE_AFTER
    ) -> None:
        clock = Timeline()
        self.world = World(clock, Account(clock, catalog_document()))
        disruption = {"consolidationPolicy": str(policy), "consolidateAfter": consolidate_after}
        pools = [
            document for document in configuration(pool_size) if document["kind"] == "NodePool"
        ]
        for pool in pools:
            pool["spec"]["disruption"] = disruption
        self.world.configure([*pools, manifests.node_class()])
        self.world.cluster.apply(*daemon_sets())
        self.world.ec2.listeners.append(self._bill)
        self.world.cluster.store.listeners.append(self._follow)
        self._billed_from: dict[str, float] = {}
        self._created_at: dict[str, float] = {}
        self._bills: list[Bill] = []
        self._waits: list[float] = []

    def play(self, trace: Trace) -> Outcome:
        """Plays the trace, and waits until every Job has finished and every instance has ended."""
        world, store = self.world, self.world.cluster.store
        for task in trace.tasks:
            world.clock.after(task.arrives, partial(self._submit, task))
        world.run(trace.hours * HOUR)
        if not world.run_until(lambda: not (store["jobs"] or world.ec2.live()), within=_TO_FINISH):
            raise RuntimeError(f"{len(store['jobs'])} Jobs never finished, or a node never went")
        return Outcome(tuple(self._bills), len(world.cluster.evictions), tuple(self._waits))

    def bills(self) -> list[Bill]:
        """Returns the bills so far, with one up to this moment for each instance that runs."""
        machines, now = self.world.ec2.machines, self.world.clock.elapsed
        return self._bills + [
            Bill(start, now, hourly_cost(machines[instance]))
            for instance, start in self._billed_from.items()
        ]

    def _submit(self, task: Task) -> None:
        workload = _workload(task)
        self.world.cluster.apply(workload)
        if task.is_service:
            delete = partial(self.world.cluster.delete, workload["kind"], key_of(workload))
            self.world.clock.after(task.lasts, delete)

    def _bill(self, machine: Machine) -> None:
        now = self.world.clock.elapsed
        if machine.state == "running":
            self._billed_from[machine.id] = now
        elif (start := self._billed_from.pop(machine.id, None)) is not None:
            end = max(now, start + _LEAST_BILLED)
            self._bills.append(Bill(start, end, hourly_cost(machine)))

    def _follow(self, change: Change) -> None:
        resource, old, pod = change
        if resource != "pods" or pod is None or pod["metadata"]["namespace"] != NAMESPACE:
            return
        clock, uid = self.world.clock, pod["metadata"]["uid"]
        if old is None:
            self._created_at[uid] = clock.elapsed
        elif node_of(pod) and not node_of(old):
            self._waits.append(clock.elapsed - self._created_at.pop(uid))
        elif has_finished(pod) and not has_finished(old):
            job = f"{NAMESPACE}/{pod['metadata']['ownerReferences'][0]['name']}"
            clock.after(0, partial(self.world.cluster.delete, "Job", job))


def hourly_cost(machine: Machine) -> float:
    """Returns what an instance and its volumes cost, in dollars an hour."""
    gib = sum(device["Ebs"]["VolumeSize"] for device in machine.template["BlockDeviceMappings"])
    return float(machine.price + gib * GIB_HOUR)


def _workload(task: Task) -> Json:
    annotations = {} if task.is_service else {RUNS_FOR: str(task.lasts)}
    if task.is_protected:
        annotations[DO_NOT_DISRUPT] = "true"
    own = task.pod["metadata"]
    metadata = {"labels": own["labels"], "annotations": annotations}
    return {
        "kind": "Deployment" if task.is_service else "Job",
        "metadata": {"name": own["name"], "namespace": NAMESPACE},
        "spec": {"template": {"metadata": metadata, "spec": task.pod["spec"]}},
    }
