"""Draws and applies the faults that stay in force for minutes or hours."""

import math
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial

from dunnage_sandbox.account.fleet import TypePolicy
from dunnage_sandbox.account.machines import Impairment
from dunnage_sandbox.cluster import reading
from dunnage_sandbox.joining import Boot
from dunnage_sandbox.lambdas import TIMEOUTS
from tests.simulation.history import POOL

_TAINTS = ("example.com/agent=starting:NoSchedule",)
# What each kind changes in the boot of the instances that it covers.
_BOOTS = {
    "taint": {"taints": _TAINTS},
    "cordon": {"cordoned": True},
    "less room": {"short": {"cpu": "1"}},
    "surprise daemon": {"static_pod": {"cpu": "1"}},
    "missing label": {"labels": {POOL: None}},
    "missing device": {"gpus_after": None},
    "never joins": {"joins_after": None},
}
_OUTAGES = {
    f"{service} outage": service
    for service in ("kubernetes", "dynamodb", "ec2", "node writes", "create_fleet")
}
_ZONAL = ("dead zone", "impaired zone")
_ON_NEW_NODES = (*_BOOTS, "brief taint", "scheduler refuses", "rebalance notices")
PERSISTENT_FAULTS = (*_ON_NEW_NODES, *_ZONAL, "denied types", "no spot role", *_OUTAGES)

_LONGEST_BRIEF_TAINT = 295
_NOTICE_AFTER = 120
# The share of all seeds that get faults of each length, and that length's bounds in minutes.
_LENGTHS = ((0.10, (4, 15)), (0.04, (20, 45)), (0.015, (60, 80)), (0.005, (125, 135)))


@dataclass(frozen=True)
class PersistentFault:
    """A fault of one kind, over the instance types and zones that match its two patterns."""

    kind: str
    starts_at: float
    seconds: float
    types: str = "*"
    zone: str = "*"
    manner: str | None = None  # of denying types
    impairment: Impairment | None = None  # how EC2 shows the zone

    def covers(self, instance_type, zone):
        return fnmatchcase(instance_type, self.types) and self.zone in ("*", zone)


def draw_faults(random, types_by_pool, zones):
    """Returns no fault for most seeds, since a long run costs as much as many short ones."""
    roll = random.random()
    for share, minutes in _LENGTHS:
        if roll < share:
            kinds = [k for k in PERSISTENT_FAULTS if k != "missing device"]
            kinds += [*_ZONAL * 2, *["missing device"] * 4 * ("gpu" in types_by_pool)]
            types = random.choice(list(types_by_pool.values()))
            chosen = dict.fromkeys(random.sample(kinds, random.choice((1, 1, 1, 2))))
            if all(kind in chosen for kind in _ZONAL):
                del chosen["impaired zone"]  # a dead zone has an impairment of its own
            return tuple(_draw_fault(random, kind, minutes, types, zones) for kind in chosen)
        roll -= share
    return ()


def _draw_fault(random, kind, minutes, types, zones):
    seconds = 60 * random.uniform(*minutes)
    # A fault of launches matters most if it is there for the first ones.
    at_once = kind not in _OUTAGES and kind not in _ZONAL and random.random() < 0.7
    fault = PersistentFault(kind, 0 if at_once else random.uniform(0, 300), seconds)
    family = types[0].partition(".")[0] + ".*"
    if kind in _ZONAL:
        answers = (random.choice(("answer", "fail")) for _ in range(3))
        impairment = Impairment(random.choice(("omit", "fail")), *answers)
        is_shown = kind == "impaired zone" or random.random() < 0.5
        return replace(
            fault, zone=random.choice(zones), impairment=impairment if is_shown else None
        )
    if kind == "denied types":
        manner = random.choice(("skip", "stop", "refuse"))
        return replace(fault, types=random.choice((types[0], family, "*")), manner=manner)
    if kind == "missing device":
        return replace(fault, types="g*", zone=random.choice(("*", *zones)))
    if kind in _ON_NEW_NODES:
        scopes = ({}, {}, {"types": family}, {"zone": random.choice(zones)})
        return replace(fault, **random.choice(scopes))
    return fault


class PersistentFaults:
    """Switches a scenario's persistent faults on and off, and decides how each instance boots."""

    def __init__(self, world, scenario, checker, random, log):
        self.in_force = []
        self.changed_at = 0
        self.useless = set()  # instances that a fault has kept from taking some or all pods
        self.never_join_share = scenario.profile.never_join_share
        self._world = world
        self._scenario = scenario
        self._checker = checker
        self._random = random
        self._log = log
        world.kubelets.boot = self._boot
        world.ec2.listeners.append(self._notice)
        for fault in scenario.persistent_faults:
            world.clock.after(fault.starts_at, partial(self._switch, fault, True))
            world.clock.after(fault.starts_at + fault.seconds, partial(self._switch, fault, False))

    def is_pending(self):
        """Returns whether a fault is in force, or has yet to begin."""
        now = self._world.clock.elapsed
        return any(now <= f.starts_at + f.seconds for f in self._scenario.persistent_faults)

    def millicores_lost(self, instance_type, zone):
        """Returns the CPU that pods lose on a new node: all of it, if it cannot serve at all."""
        harmless = ("brief taint", "rebalance notices", "no spot role")
        lost = dict.fromkeys(harmless, 0) | {"less room": 1000, "surprise daemon": 1000}
        return sum(lost.get(fault.kind, math.inf) for fault in self._covering(instance_type, zone))

    def _covering(self, instance_type, zone):
        return [fault for fault in self.in_force if fault.covers(instance_type, zone)]

    def _switch(self, fault, is_on):
        world, fleet = self._world, self._world.account.fleet
        self._log(f"{fault.kind} {'begins' if is_on else 'ends'}")
        (self.in_force.append if is_on else self.in_force.remove)(fault)
        self.changed_at = world.clock.elapsed
        self._checker.churn.restart()
        if fault.kind in _OUTAGES:
            (world.outages.begin if is_on else world.outages.end)(_OUTAGES[fault.kind])
        elif fault.kind == "denied types":
            fleet.policy = TypePolicy([fault.types], manner=fault.manner) if is_on else TypePolicy()
        elif fault.kind == "no spot role":
            fleet.has_spot_role = not is_on
        elif fault.kind == "scheduler refuses":
            self._switch_refusal(fault, is_on)
        elif fault.kind == "dead zone":
            self._switch_zone(fault.zone, is_dead=is_on)
        if fault.impairment:
            world.ec2.impaired = {fault.zone: fault.impairment} if is_on else {}
        for machine in world.ec2.live():
            self._mark(machine)

    def _switch_refusal(self, fault, is_on):
        def is_covered(node):
            machine = self._world.ec2.machines[reading.instance_of(node)]
            return fault.covers(machine.instance_type, machine.zone)

        self._world.cluster.stop_refusing()
        for workload in self._scenario.workloads if is_on else ():
            self._world.cluster.refuse(workload.name, on=is_covered)

    def _switch_zone(self, zone, is_dead):
        if is_dead:
            self._world.kubelets.fail_zone(zone)
        else:
            self._world.kubelets.recover_zone(zone)
            # An invocation that saw the zone dead may still be at work.
            self._world.clock.after(TIMEOUTS["reconciler"], self._checker.cut_off.clear)

    def _notice(self, machine):
        if machine.state in ("pending", "running"):
            self._mark(machine)

    def _mark(self, machine):
        """Tells the checker of an instance that a fault spoils whenever it may have booted."""
        for fault in self._covering(machine.instance_type, machine.zone):
            if fault.kind == "dead zone":
                self._checker.replaceable.add(machine.id)
                self._checker.cut_off.add(machine.id)
            elif fault.impairment and fault.impairment.by_zone == "fail":
                if machine.name not in self._world.cluster.store["nodes"]:
                    # If Fleet's reply is lost, Dunnage cannot learn that the instance exists.
                    self._checker.replaceable.add(machine.id)
            elif fault.kind == "scheduler refuses":
                self._mark_useless(machine)

    def _mark_useless(self, machine):
        self.useless.add(machine.id)
        self._checker.replaceable.add(machine.id)

    def _boot(self, machine):
        if self._random.random() < self.never_join_share:
            self._mark_useless(machine)
            return Boot(joins_after=None)
        boot = Boot(joins_after=self._random.uniform(5, 60))
        for fault in self._covering(machine.instance_type, machine.zone):
            if fault.kind in _BOOTS:
                self._mark_useless(machine)
                boot = replace(boot, **_BOOTS[fault.kind])
            elif fault.kind == "brief taint":
                # It gives no cause to buy another node.
                seconds = self._random.uniform(10, _LONGEST_BRIEF_TAINT)
                boot = replace(boot, taints=_TAINTS, taints_lifted_after=seconds)
            elif fault.kind == "rebalance notices" and machine.capacity_type == "spot":
                self._world.clock.after(_NOTICE_AFTER, lambda: self._recommend_rebalance(machine))
        return boot

    def _recommend_rebalance(self, machine):
        self._checker.replaceable.add(machine.id)
        self._world.recommend_rebalance(machine.id)
