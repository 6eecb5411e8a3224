"""Reads a pool's disruption budgets, which say how many of its nodes may be leaving at once."""

import math
from collections import Counter
from datetime import datetime

from dunnage.model.claims import ARRIVING, LEAVING, Claim, Reason, State
from dunnage.model.pools import Budget, Pool
from dunnage.model.removal_policy import policy_for
from dunnage.model.schedules import window_end
from dunnage.model.situation import Situation


def allowance(pool: Pool, reason: Reason, nodes: int, now: datetime) -> int | None:
    """Returns the tightest budget in force for a pool of that many nodes, or None if none is."""
    return min(
        (
            math.ceil(nodes * budget.nodes / 100) if budget.is_percentage else budget.nodes
            for budget in pool.budgets
            if _covers(budget, reason) and (budget.schedule is None or _window_end(budget, now))
        ),
        default=None,
    )


def budget_counts(situation: Situation) -> tuple[Counter[str], Counter[str]]:
    """Returns, by pool, the nodes that a budget is a share of, and those that are using it."""
    nodes, disrupted = Counter[str](), Counter[str]()
    for claim in situation.claims:
        if claim.state not in ARRIVING and claim.state is not State.GONE:
            node = situation.cluster.node_of_instance.get(claim.instance_id or "")
            is_down = claim.state in LEAVING or not (node and node.ready)
            nodes[claim.pool] += 1
            disrupted[claim.pool] += is_down and not is_stuck_for_good(claim, situation.now)
    return nodes, disrupted


def is_stuck_for_good(claim: Claim, now: datetime) -> bool:
    """Returns whether a drain is stuck with no deadline, and so would hold up its pool for ever."""
    return claim.leaving is not None and claim.leaving.is_stuck(now) and not claim.leaving.deadline


def next_easing(pool: Pool, reason: Reason, now: datetime) -> datetime | None:
    """Returns when the first of the scheduled budgets now in force lapses, if any is."""
    ends = (_window_end(budget, now) for budget in pool.budgets if _covers(budget, reason))
    return min(filter(None, ends), default=None)


def _covers(budget: Budget, reason: Reason) -> bool:
    names = {reason, policy_for(reason).also_budgeted_as}
    return not budget.reasons or not budget.reasons.isdisjoint(names)


def _window_end(budget: Budget, now: datetime) -> datetime | None:
    """Returns the end of the budget's scheduled window, if `now` is in one."""
    if budget.schedule is None or budget.duration is None:
        return None
    return window_end(budget.schedule, budget.duration, budget.time_zone, now)
