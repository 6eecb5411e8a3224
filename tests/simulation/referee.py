"""What must hold at every step. Counts come from EC2's machines, never from the ledger."""

import math
from dataclasses import dataclass

from dunnage.model.taints import DISRUPTED
from dunnage_sandbox.cluster import reading
from dunnage_sandbox.cluster.workloads import covers
from dunnage_sandbox.lambdas import TIMEOUTS
from tests.simulation import caps

PROTECTION = "karpenter.sh/do-not-disrupt"
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Violation:
    rule: str
    at: float
    detail: str

    def __str__(self):
        return f"{self.rule} at {self.at:.1f} s: {self.detail}"


class History:
    """The values that something has had."""

    def __init__(self, clock):
        self._clock = clock
        self._values = []

    def set(self, value):
        self._values.append((self._clock.elapsed, value))

    def since(self, start):
        """The one in force at that time, and the later ones."""
        earlier = [value for at, value in self._values if at < start]
        return earlier[-1:] + [value for at, value in self._values if at >= start]


class Referee:
    def __init__(self, world, *, counts_purchases):
        self.violation = None
        self.limits = History(world.clock)
        self.demand = History(world.clock)  # the replicas that each need a node of pool `solo`
        self.spent = set()  # instances that have given cause to buy another
        self.broken = set()  # instances whose pods are lost whatever Dunnage does
        self.drifted_at = -1  # what was ordered before then is due for replacement
        self._world = world
        self._counts_purchases = counts_purchases
        self._used = History(world.clock)
        self._ordered_at = {}  # by launch
        self._launches = []  # when each instance came, and when it had been ordered
        world.ec2.listeners.append(self._notice)
        world.cluster.store.listeners.append(self._notice_cluster)

    def blow(self, rule, detail):
        self.violation = self.violation or Violation(rule, self._world.clock.elapsed, detail)

    def __call__(self, call, send):
        """The innermost gate, which sees only the calls that arrive."""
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
            elif item.get("kind") == {"S": "instance"}:
                self._check_rows(item["id"]["S"])
        return reply

    def _check_rows(self, instance_id):
        """One instance takes one slot. Here the ledger is the thing judged."""
        rows = self._world.table.rows("node")
        holders = [row["id"] for row in rows if row.get("instance_id") == instance_id]
        if len(holders) > 1:
            self.blow("two rows", f"{holders} both hold {instance_id}")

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
            if self._counts_purchases and caps.pool_of(machine) == "solo":
                self._check_purchase(machine, since - TIMEOUTS["reconciler"])
        elif machine.state != "running":
            self.spent.add(machine.id)
        self._used.set(used)

    def _check_caps(self, machine, used, since):
        """Only a launch adds to a count, so this covers every step.

        A lowered cap stops growth: it does not undo an order that was placed before, and a node
        may still be replaced in its own slot.
        """
        for cap in caps.weight_of(machine):
            limit = max(limits.get(cap, math.inf) for limits in self.limits.since(since))
            peak = max((earlier[cap] for earlier in self._used.since(since)), default=0)
            if used[cap] > max(limit, peak) + _ROUNDING:
                self.blow("cap", f"with {machine.id}, {cap} is {used[cap]:g} of {limit:g}")

    def _check_purchase(self, machine, since):
        fresh = [
            each.id
            for each in self._world.ec2.live()
            if caps.pool_of(each) == "solo"
            and each.id not in self.spent
            and self._ordered(each) > self.drifted_at
        ]
        pods = max(self.demand.since(since), default=0)
        if len(fresh) > pods:
            self.blow("bought twice", f"with {machine.id}, {pods} pods have the nodes {fresh}")

    def _notice_cluster(self, change):
        """A node that lost its pod, or is being drained, may be gone before the next pod comes."""
        if change.resource == "nodes" and change.new:
            if any(taint["key"] == DISRUPTED.key for taint in reading.taints_of(change.new)):
                self.spent.add(instance_of(change.new))
        elif change.resource == "pods" and change.old and not change.new:
            node = self._world.cluster.store["nodes"].get(reading.node_of(change.old))
            if node and not reading.is_daemon(change.old):
                self.spent.add(instance_of(node))

    def _check_eviction(self, eviction):
        pod, store = eviction.pod, self._world.cluster.store
        node = store["nodes"].get(reading.node_of(pod))
        if node is None or instance_of(node) in self.broken:
            return
        name = pod["metadata"]["name"]
        if pod["metadata"]["annotations"].get(PROTECTION) == "true":
            self.blow("protected pod", f"{name} was evicted in spite of its annotation")
        if eviction.forced and any(covers(b, pod) for b in store["poddisruptionbudgets"].values()):
            self.blow("protected pod", f"{name} was deleted past its PodDisruptionBudget")

    def _check_ending(self, machine):
        if machine.state != "running" or machine.id in self.broken:
            return
        cluster = self._world.cluster
        for pod in cluster.lifecycle.pods_on(machine.name):
            if not reading.is_daemon(pod):
                name = pod["metadata"]["name"]
                self.blow("protected pod", f"{machine.id} was terminated under pod {name}")
        for attachment in cluster.store["volumeattachments"].values():
            if attachment["spec"]["nodeName"] == machine.name:
                self.blow("attached volume", f"{machine.id} was terminated before the detach")


def instance_of(node):
    return node["spec"]["providerID"].rsplit("/", 1)[1]
