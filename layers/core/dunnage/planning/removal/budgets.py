"""Reads a pool's disruption budgets, which say how many of its nodes may be leaving at once."""

import math
from datetime import datetime

from dunnage.model.claims import Reason
from dunnage.model.pools import Budget, Pool
from dunnage.model.removal_policy import policy_for
from dunnage.model.schedules import window_end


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
