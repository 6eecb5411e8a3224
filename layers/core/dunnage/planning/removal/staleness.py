"""Cuts a plan that was made from an old reading down to what still holds.

A review of a large cluster takes minutes, and launches and urgent drains go on meanwhile. Pods need
no check here: a drain reads its node's pods afresh, and waits for a later plan to find them room.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from dunnage.model.caps import Charges, summed
from dunnage.model.claims import LEAVING, Claim, State
from dunnage.model.plan import Launch, Plan, Removal
from dunnage.model.removal_policy import is_urgent, policy_for
from dunnage.model.situation import Situation
from dunnage.planning.removal.budgets import allowance, budget_counts
from dunnage.planning.removal.commands import commands_of
from dunnage.planning.removal.outage_guard import outage_by_pool
from dunnage.planning.removal.surge import surge_room


def removals_that_hold(plan: Plan, then: Situation, now: Situation) -> Plan:
    """Returns the removals, with their replacements, that `now` allows as `then` did."""
    check = _Check(then, now)
    kept_removals: list[Removal] = []
    kept_launches: list[Launch] = []
    for command, launches in commands_of(plan):
        if check.admits(command, launches):
            kept_removals += command
            kept_launches += launches
    return replace(plan, removals=tuple(kept_removals), launches=tuple(kept_launches))


def provisioning_that_holds(plan: Plan, then: Situation, now: Situation) -> Plan:
    """Returns a plan's part for the pods of drains that are still waiting for room.

    Unschedulable pods are left out, since quick passes have bought for them from fresher readings.
    """
    waiting = {claim.node for claim in now.claims if _waits_for_room(claim)}
    closed = {claim.node for claim in now.claims if claim.state in LEAVING}
    closed |= {node.name for node in now.cluster.nodes if not node.ready or node.cordoned}
    check = _Check(then, now)
    launches = (
        replace(launch, pods=pods)
        for launch in plan.launches
        if (pods := tuple(pod for pod in launch.pods if pod.node and pod.node in waiting))
    )
    return Plan(
        launches=tuple(launch for launch in launches if check.admits((), [launch])),
        placed=tuple(placed for placed in plan.placed if placed.node not in closed),
        unplaced=plan.unplaced,
    )


def _waits_for_room(claim: Claim) -> bool:
    is_draining = claim.state is State.DRAINING and not is_urgent(claim)
    return is_draining and claim.leaving is not None and claim.leaving.evicting_since is None


class _Check:
    """Admits commands one by one, within what the budgets and the caps have left."""

    def __init__(self, then: Situation, now: Situation) -> None:
        self._then, self._now = then, now
        self._claims_then = {claim.id: claim for claim in then.claims}
        self._claims = {claim.id: claim for claim in now.claims}
        self._pending = {pod.uid for pod in now.cluster.pending}
        self._outages = outage_by_pool(now)
        self._nodes, self._disrupted = budget_counts(now)
        self._reserved: Charges = {}

    def admits(self, removals: Sequence[Removal], launches: Sequence[Launch]) -> bool:
        if not all(map(self._is_unchanged, removals)) or not all(map(self._is_wanted, launches)):
            return False
        claims = [self._claims[removal.claim] for removal in removals]
        leaving = Counter(claim.pool for claim in claims)
        if not all(self._is_in_budget(r, leaving) for r in removals):
            return False
        # A replacement at a cap needs only what it takes beyond its node's slot.
        freed = claims[0].charges if launches and launches[0].takes_slot_of else {}
        charges = summed([self._reserved, *(launch.charges for launch in launches)])
        freed = freed or surge_room(self._now, claims, self._reserved)
        for cap, amount in charges.items() if launches else ():
            room = self._now.room(cap)
            if room is not None and amount - freed.get(cap, 0) > room:
                return False
        self._reserved = charges
        self._disrupted += leaving
        return True

    def _is_unchanged(self, removal: Removal) -> bool:
        old, claim = self._claims_then[removal.claim], self._claims.get(removal.claim)
        if claim is None or claim.state is not State.READY:
            return False
        old_node = self._then.cluster.node_of_instance[old.instance_id or ""]
        node = self._now.cluster.node_of_instance.get(old.instance_id or "")
        is_ordered = policy_for(removal.reason, claim.notice).is_ordered
        return (
            node is not None
            and (node.ready, node.protected) == (old_node.ready, old_node.protected)
            and node.failed_conditions == old_node.failed_conditions
            and (claim.notice, claim.spared_until) == (old.notice, old.spared_until)
            and (is_ordered or claim.pool not in self._outages)
        )

    def _is_wanted(self, launch: Launch) -> bool:
        """Whether its unschedulable pods, as for growth at a cap, are still waiting."""
        node_class = self._now.config.pools[launch.pool].node_class
        is_waiting = all(pod.uid in self._pending for pod in launch.pods if pod.pending)
        return is_waiting and node_class not in self._now.supply.blocked

    def _is_in_budget(self, removal: Removal, leaving: Counter[str]) -> bool:
        claim = self._claims[removal.claim]
        pool = self._now.config.pools.get(claim.pool)
        if pool is None or not policy_for(removal.reason, claim.notice).is_voluntary:
            return True
        allowed = allowance(pool, removal.reason, self._nodes[pool.name], self._now.now)
        return allowed is None or self._disrupted[pool.name] + leaving[pool.name] <= allowed
