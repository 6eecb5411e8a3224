"""Checks that no pod waits long while EC2 sells a node that would run it within the caps."""

import math
from collections import Counter

from dunnage_sandbox.cluster import reading
from tests.simulation import caps
from tests.simulation.history import pool_of_pod
from tests.simulation.scenario import TYPES

LONGEST_WAIT = 30 * 60
LONGEST_WAIT_FOR_A_DEAD_ZONE = 20 * 60
# Dunnage may need this long to be sure that an instance has ended, if no listing shows it.
_PROOF_TAKES = 11 * 60
# It needs this long if they were two or more, all of one zone's, as docs/failures.md says.
_PROOF_FOR_A_WHOLE_ZONE_TAKES = 2 * 3600 + _PROOF_TAKES
_RESERVED_MILLICORES = 100  # kubelet keeps less than this on every type here


class WaitChecker:
    """Times how long each pending pod could have run, from the cluster's and EC2's own records."""

    def __init__(self, world, scenario, incidents, faults, report):
        self._world = world
        self._scenario = scenario
        self._incidents = incidents
        self._faults = faults
        self._report = report
        self._since = {}  # by pod uid: when it was first seen able to run
        self._checked_at = 0
        self._ended_at = {}  # by machine
        world.ec2.listeners.append(self._notice)

    def check(self):
        """Looks at the pending pods. A change in the faults in force restarts their clocks.

        A pod's clock stands still while its room is the slot of an instance whose end EC2's
        listings may not have shown.
        """
        now, faults = self._world.clock.elapsed, self._faults
        is_dead_zone = {fault.kind for fault in faults.in_force} == {"dead zone"}
        # At a cap, a slot is free only once a listing has shown its instance ended.
        is_prompt = self._scenario.profile.lag <= 20 and self._world.ec2.linger_seconds > 60
        longest = LONGEST_WAIT_FOR_A_DEAD_ZONE if is_dead_zone and is_prompt else LONGEST_WAIT
        earlier, self._since = self._since, {}
        interval, self._checked_at = now - self._checked_at, now
        unproven = list(self._unproven(now))
        if self._incidents.is_paused or self._world.outages.down:
            return
        for pod in self._world.cluster.pending:
            if offering := self.offering_for(pod):
                uid, name = pod["metadata"]["uid"], pod["metadata"]["name"]
                since = self._since[uid] = max(earlier.get(uid, now), faults.changed_at)
                if unproven and not is_prompt and not self.offering_for(pod, unproven):
                    self._since[uid] = min(now, since + interval)
                elif now - since > longest:
                    detail = f"{name} has had room for {offering} since {since:.0f} s"
                    self._report("pod left waiting", detail)

    def offering_for(self, pod, also_counted=()):
        """Returns an offering that would run a pending pod within the caps, or an empty string."""
        account, pool = self._world.account, pool_of_pod(pod)
        used, limits = (
            caps.used_by(dict.fromkeys([*self._slot_holders(), *also_counted])),
            caps.for_pods(self._incidents.limits),
        )
        if any(zone.by_zone == "fail" for zone in self._world.ec2.impaired.values()):
            # A launch there that got no answer rightly keeps its slots, and EC2 has no record of
            # one that never arrived. So only a pod that no cap applies to is sure to have room.
            limits = dict.fromkeys(limits, 0)
        millicores = reading.requests_of(pod)["cpu"] + _RESERVED_MILLICORES
        capacity_types = [
            capacity_type
            for capacity_type in self._scenario.capacity_types[pool]
            if capacity_type != "spot" or account.fleet.has_spot_role
        ]
        for name in TYPES[pool]:
            description = account.market.types[name]
            for subnet in account.network.subnets.values():
                zone = subnet.zone
                room = description["VCpuInfo"]["DefaultVCpus"] * 1000
                if room - self._faults.millicores_lost(name, zone) < millicores:
                    continue
                price = min(account.market.price(name, zone, kind) for kind in capacity_types)
                more = caps.weight(pool, description, zone, subnet.id, price, caps.SMALLEST_DISK)
                if all(used[cap] + more[cap] <= limits.get(cap, math.inf) for cap in more):
                    return f"a {name} in {zone}"
        return ""

    def _unproven(self, now):
        """Yields the instances that have ended, and whose slots Dunnage may rightly still keep."""
        live = {machine.zone for machine in self._world.ec2.live()}
        unasked = [m for m in self._ended_at if m.id in self._incidents.ended_by_others]
        by_zone = Counter(machine.zone for machine in unasked)
        for machine, at in self._ended_at.items():
            is_whole_zone = (
                machine in unasked and by_zone[machine.zone] > 1 and machine.zone not in live
            )
            if now < at + (_PROOF_FOR_A_WHOLE_ZONE_TAKES if is_whole_zone else _PROOF_TAKES):
                yield machine

    def _notice(self, machine):
        if machine.state == "terminated":
            self._ended_at[machine] = self._world.clock.elapsed

    def _slot_holders(self):
        """Yields the instances that rightly count against the caps.

        A useless node that runs no pod does not, since Dunnage can remove it. An instance that has
        ended in an impaired zone does, since Dunnage may have no proof of that.
        """
        ec2, lifecycle = self._world.ec2, self._world.cluster.lifecycle
        for machine in ec2.machines.values():
            is_removable = machine.id in self._faults.useless and all(
                map(reading.is_daemon, lifecycle.pods_on(machine.name))
            )
            if machine.zone in ec2.impaired or not (machine.state == "terminated" or is_removable):
                yield machine
