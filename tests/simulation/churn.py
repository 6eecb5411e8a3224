"""Checks that launches and evictions stay bounded while demand is steady.

Launches are counted from EC2's machines, and evictions from the API server's record.
"""

from collections import defaultdict

from dunnage_sandbox.cluster import reading
from tests.simulation import caps
from tests.simulation.history import pool_of_pod

HOUR = 3600
# Five pods may cause 15 launches in the first hour, and 5 in any later one.
EACH_POD_AT_FIRST = 2
EACH_HOUR = 5
# A launch that was ordered for an earlier, larger demand may arrive this much later.
_ORDERS_LAST = 900


class ChurnChecker:
    """Bounds each pool's launches, and its evictions, since the world last changed."""

    def __init__(self, world, demand, report):
        self.is_on = True
        self._clock = world.clock
        self._demand = demand
        self._report = report
        self._steady_since = 0
        self._times = defaultdict(list)  # by what was counted and its pool
        world.ec2.listeners.append(self._notice)

    def restart(self):
        """Starts a new steady stretch, because a user, AWS or a fault has changed something."""
        self._steady_since = self._clock.elapsed
        self._times.clear()

    def count_eviction(self, pod):
        if not reading.is_daemon(pod):
            self._count("evictions", pool_of_pod(pod))

    def _notice(self, machine):
        if machine.state == "pending":
            self._count("launches", caps.pool_of(machine))

    def _count(self, what, pool):
        if not self.is_on:
            return
        now, first_hour_ends = self._clock.elapsed, self._steady_since + HOUR
        times = self._times[what, pool]
        times.append(now)
        pods = self._demand.peak(pool, self._steady_since - _ORDERS_LAST)
        if now < first_hour_ends:
            start, most = self._steady_since, EACH_POD_AT_FIRST * pods + EACH_HOUR
        else:
            start, most = max(first_hour_ends, now - HOUR), EACH_HOUR
        if (count := sum(at >= start for at in times)) > most:
            detail = f"{count} since {start:.0f} s for the {pods} pods of pool {pool}"
            self._report(f"too many {what}", detail)
