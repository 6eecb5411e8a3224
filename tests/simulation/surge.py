"""Checks that only a drain's replacement takes a slot of `limits.surge`."""

import math

from tests.simulation import caps


class SurgeChecker:
    """Counts EC2's instances against each node cap less its surge.

    The ledger is asked only which launches a drain waits for, at the moment they are ordered.
    """

    def __init__(self, world, limits, report):
        self._world = world
        self._limits = limits
        self._report = report
        self._replaced = {}  # by launch: the instances whose drains wait for it
        self._in_slot = set()  # launches that take over the slot of an instance that has ended
        self._ended_at = {}

    def note_order(self, launch):
        for row in self._world.table.rows("node"):
            if any(launch in claim for claim in row.get("leaving_waits_for", ())):
                self._replaced.setdefault(launch, []).append(row["instance_id"])
            elif launch in row.get("leaving_successor", ""):
                self._in_slot.add(launch)

    def note_end(self, machine):
        self._ended_at[machine.id] = self._world.clock.elapsed

    def check(self, machine, since):
        """Checks a new instance. `since` is when the oldest order that may count was placed."""
        launch = machine.tags["dunnage:launch"]
        if launch in self._replaced or launch in self._in_slot:
            return
        for pool in ("", caps.pool_of(machine)):
            counted = [m for m in self._world.ec2.live() if pool in ("", caps.pool_of(m))]
            ordinary = sum(not self._was_replacing(other, since) for other in counted)
            limit = max(
                caps.for_pods(limits).get((pool, "nodes"), math.inf)
                for limits in self._limits.since(since)
            )
            has_surge = any((pool, "surge") in limits for limits in self._limits.since(since))
            if has_surge and ordinary > limit:
                detail = f"with {machine.id}, {ordinary} nodes replace none, and {limit:g} may"
                self._report("surge", detail)

    def _was_replacing(self, machine, since):
        replaced = self._replaced.get(machine.tags["dunnage:launch"], ())
        return any(self._ended_at.get(old, math.inf) >= since for old in replaced)
