"""Checks what must hold at every step. Counts come from EC2's machines, never from the ledger."""

import math
from dataclasses import dataclass

from dunnage.model.taints import DISRUPTED
from dunnage_sandbox.cluster import reading
from dunnage_sandbox.cluster.reading import instance_of
from dunnage_sandbox.cluster.workloads import covers
from dunnage_sandbox.lambdas import TIMEOUTS
from tests.simulation import caps
from tests.simulation.churn import ChurnChecker
from tests.simulation.history import Demand, History
from tests.simulation.surge import SurgeChecker

PROTECTION = "karpenter.sh/do-not-disrupt"
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Violation:
    """An invariant that was broken, and the second of the run in which that was seen."""

    rule: str
    at: float
    detail: str

    def __str__(self):
        return f"{self.rule} at {self.at:.1f} s: {self.detail}"


class InvariantChecker:
    """Watches EC2, the cluster and the calls that arrive, and keeps the first violation."""

    def __init__(self, world, *, counts_purchases):
        self.violation = None
        self._limits = History(world.clock)
        self._surge = SurgeChecker(world, self._limits, self.report)
        self._demand = Demand(world)
        self.churn = ChurnChecker(world, self._demand, self.report)
        self.replaceable = set()  # instances that have given cause to buy another
        # The pods of these instances are lost whatever Dunnage does.
        self.silenced = set()  # for good
        self.cut_off = set()  # while their zone is dead
        self.drifted_at = -1  # what was ordered before then is due for replacement
        self._world = world
        self._counts_purchases = counts_purchases
        self._used = History(world.clock)
        self._retries_dropped_at = -1
        self._ordered_at = {}  # by launch
        self._launches = []  # when each instance came, and when it had been ordered
        world.ec2.listeners.append(self._notice)
        world.cluster.store.listeners.append(self._notice_cluster)

    def report(self, rule, detail):
        self.violation = self.violation or Violation(rule, self._world.clock.elapsed, detail)

    def note_apply(self, limits):
        """Records the limits of a new configuration, which may drop the retries under way."""
        self._limits.set(limits)
        if self.replaceable:  # Only after a failure is there a retry.
            self._retries_dropped_at = self._world.clock.elapsed

    def __call__(self, call, send):
        """Checks a call. As the innermost gate, it sees only the calls that arrive."""
        if call.operation == "terminate_instances":
            for instance_id in call.arguments["InstanceIds"]:
                self._check_ending(self._world.ec2.machines[instance_id])
        evictions = self._world.cluster.evictions
        before = len(evictions)
        reply = send()
        for eviction in evictions[before:]:
            self._check_eviction(eviction)
        for action in call.arguments.get("TransactItems", ()):
            item = action.get("Put", {}).get("Item", {})
            if item.get("kind") == {"S": "launch"}:
                self._ordered_at.setdefault(item["id"]["S"], self._world.clock.elapsed)
                self._surge.note_order(item["id"]["S"])
            elif item.get("kind") == {"S": "instance"}:
                self._check_rows(item["id"]["S"])
        return reply

    def _check_rows(self, instance_id):
        """Checks that one instance takes one slot. Here the ledger is the thing judged."""
        rows = self._world.table.rows("node")
        holders = [row["id"] for row in rows if row.get("instance_id") == instance_id]
        if len(holders) > 1:
            self.report("two rows", f"{holders} both hold {instance_id}")

    def _ordered(self, machine):
        return self._ordered_at.get(machine.tags["dunnage:launch"], self._world.clock.elapsed)

    def _notice(self, machine):
        used = caps.used_by(self._world.ec2.live())
        if machine.state == "pending":
            ordered = self._ordered(machine)
            self._launches.append((self._world.clock.elapsed, ordered))
            # Earlier orders that were still under way then count as part of that moment.
            since = min(order for came, order in self._launches if came >= ordered)
            self._check_caps(machine, used, since)
            self._surge.check(machine, since)
            if self._counts_purchases and caps.pool_of(machine) == "solo":
                self._check_purchase(machine, since - TIMEOUTS["reconciler"])
        elif machine.state != "running":
            self.replaceable.add(machine.id)
        if machine.state == "terminated":
            self._surge.note_end(machine)
        self._used.set(used)

    def _check_caps(self, machine, used, since):
        """Checks the caps at a launch. Nothing else adds to a count, so this covers every step.

        A lowered cap stops growth: it does not undo an order that was placed before, and a node
        may still be replaced in its own slot.
        """
        for cap in caps.weight_of(machine):
            limit = max(limits.get(cap, math.inf) for limits in self._limits.since(since))
            peak = max((earlier[cap] for earlier in self._used.since(since)), default=0)
            if used[cap] > max(limit, peak) + _ROUNDING:
                self.report("cap", f"with {machine.id}, {cap} is {used[cap]:g} of {limit:g}")

    def _check_purchase(self, machine, since):
        """Checks that pool `solo`, where each pod needs a node, has no sound node too many."""
        pods_on = self._world.cluster.lifecycle.pods_on
        fresh = [
            other.id
            for other in self._world.ec2.live()
            if caps.pool_of(other) == "solo"
            and other.id not in self.replaceable
            and self._ordered(other) > self.drifted_at
            and (self._ordered(other) > self._retries_dropped_at or pods_on(other.name))
        ]
        pods = self._demand.peak("solo", since)
        if len(fresh) > pods:
            self.report("bought twice", f"with {machine.id}, {pods} pods have the nodes {fresh}")

    def _notice_cluster(self, change):
        """Marks a node that lost its pod or is draining: it may go before the next pod comes."""
        if change.resource == "nodes" and change.new:
            if any(taint["key"] == DISRUPTED.key for taint in reading.taints_of(change.new)):
                self.replaceable.add(instance_of(change.new))
        elif change.resource == "pods" and change.old and not change.new:
            node = self._world.cluster.store["nodes"].get(reading.node_of(change.old))
            if node and not reading.is_daemon(change.old):
                self.replaceable.add(instance_of(node))

    def _is_lost(self, instance_id):
        return instance_id in self.silenced or instance_id in self.cut_off

    def _check_eviction(self, eviction):
        self.churn.count_eviction(eviction.pod)
        pod, store = eviction.pod, self._world.cluster.store
        node = store["nodes"].get(reading.node_of(pod))
        if node is None or self._is_lost(instance_of(node)):
            return
        name = pod["metadata"]["name"]
        if pod["metadata"].get("annotations", {}).get(PROTECTION) == "true":
            self.report("protected pod", f"{name} was evicted in spite of its annotation")
        if eviction.forced and any(
            covers(pdb, pod) for pdb in store["poddisruptionbudgets"].values()
        ):
            self.report("protected pod", f"{name} was deleted past its PodDisruptionBudget")

    def _check_ending(self, machine):
        if machine.state != "running" or self._is_lost(machine.id):
            return
        cluster = self._world.cluster
        for pod in cluster.lifecycle.pods_on(machine.name):
            if not reading.is_daemon(pod):
                name = pod["metadata"]["name"]
                self.report("protected pod", f"{machine.id} was terminated under pod {name}")
        for attachment in cluster.store["volumeattachments"].values():
            if attachment["spec"]["nodeName"] == machine.name:
                self.report("attached volume", f"{machine.id} was terminated before the detach")
