"""Generates patterns: how many pods of each size class one node of an offering holds."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dunnage.planning.provisioning.packing.lp import Flags, Floats
from dunnage.planning.provisioning.packing.problem import Problem
from dunnage.planning.provisioning.vectors import STORAGE_AXIS

# An offering's fill seldom improves as pods run out, so only this many of the best are filled
# again.
REFILLED_OFFERINGS = 16
# Fills this close to the best are taken with it, for as long as their pods last.
NEAR_BEST = 0.995
# Above 1, large pods go first, which leaves small ones for the gaps.
LARGE_FIRST = 1.2
# One step of a fill takes one in so many of the pods of its size that would still fit.
STEPS = 4


class Pattern(NamedTuple):
    """One way to fill a node, and how many nodes are to be filled that way."""

    row: int  # its offering's position in the problem
    pods: Floats  # how many of each size class one node holds
    nodes: int


class Terms(NamedTuple):
    """The offerings' eligibility, room and cost, as one packing strategy alters them."""

    allowed: Flags  # by offering and size class
    room: Floats
    cost: Floats
    zone_penalty: float = 0.0  # the share that a zone with all the nodes would add to their cost


def refined(
    problem: Problem, terms: Terms, prices: Floats, tries: int
) -> tuple[list[Pattern], Floats]:
    """Returns the cheapest patterns of some tries, and the pod prices that led to them.

    This is sequential value correction. After each try a size class's price moves towards what its
    pods came to cost, so pods that pack badly are placed earlier in the next.
    """
    results = []
    for _ in range(tries if len(problem.sizes) > 1 else 1):
        patterns = list(_patterns(problem, terms, prices))
        rows, nodes = np.array([(pattern.row, pattern.nodes) for pattern in patterns]).T
        pods = np.array([pattern.pods for pattern in patterns])
        disks = problem.disk_cost(rows, pods @ problem.need[:, STORAGE_AXIS])
        results.append((nodes @ (terms.cost[rows] + disks), patterns, prices))
        markup = nodes * (problem.cost[rows] + disks) / (pods @ prices) @ pods / problem.counts
        prices = prices * (1 + markup) / 2
    _, patterns, prices = min(results, key=lambda result: result[0])
    return patterns, prices


def _patterns(problem: Problem, terms: Terms, prices: Floats) -> Iterator[Pattern]:
    """Yields patterns until no pod remains, each time those with most pod value for their cost."""
    allowed, room, cost, zone_penalty = terms
    spent = np.zeros(problem.zone.max() + 1)
    zone_penalty = zone_penalty / float(prices @ problem.counts) if len(spent) > 1 else 0.0
    remaining = problem.counts.copy()
    yields = np.where(allowed.any(axis=1), np.inf, 0.0)
    rows = np.flatnonzero(yields)
    while remaining.any() and len(rows):
        taken = fill_nodes(problem, room[rows], allowed[rows] * remaining, prices)
        disks = problem.disk_cost(rows, taken @ problem.need[:, STORAGE_AXIS])
        zone_factor = 1 + zone_penalty * (spent[problem.zone[rows]] + problem.cost[rows] / 2)
        yields[rows] = taken @ prices / (cost[rows] * zone_factor + disks)
        least = max(yields.max() * NEAR_BEST, 1e-300)
        for position in np.argsort(-yields[rows], kind="stable"):
            if yields[rows[position]] < least:
                break
            pods = taken[position]
            held = pods > 0
            if nodes := int((remaining[held] // pods[held]).min()):
                remaining -= nodes * pods
                spent[problem.zone[rows[position]]] += nodes * problem.cost[rows[position]]
                yield Pattern(int(rows[position]), pods, nodes)
        rows = np.argsort(-yields, kind="stable")[
            : min(REFILLED_OFFERINGS, np.count_nonzero(yields))
        ]


def fill_nodes(problem: Problem, room: Floats, spare: Floats, prices: Floats) -> Floats:
    """Returns a greedy knapsack fill of one node of each offering, all computed at once.

    Each step takes the pod with the highest price for its share of the room that is still free, so
    a resource weighs more as it runs low.
    """
    taken = np.zeros(spare.shape)
    sizes = np.flatnonzero(spare.any(axis=0))
    if not len(sizes):
        return taken
    spare, need = spare[:, sizes], problem.need[sizes][:, problem.binding]
    limit_group, limit = problem.limit_group[sizes], problem.limit[sizes]
    is_limited = np.isfinite(limit)
    priority = prices[sizes] ** (2 * LARGE_FIRST)
    by_axis, squares = need.T.copy(), need.T**2
    per_pod, has_limits = 1 / np.maximum(need, 1e-12), is_limited.any()
    # The slack covers rounding, and keeps a resource that has run out from dividing by zero.
    free, rows = room[:, problem.binding] + 0.01, np.arange(len(room))
    quota = limit + np.zeros(spare.shape)
    np.minimum(spare, quota, out=spare)
    # The arrays keep only the `rows` that are not yet full, since small nodes are full early.
    fits, each = spare > 0, np.arange(len(rows))
    while True:
        for axis, amounts in enumerate(by_axis):
            fits &= amounts <= free[:, axis, None]
        pick = (fits * priority / (1 / (free * free) @ squares)).argmax(axis=1)
        going = fits[each, pick]
        if not going.all():
            rows, pick, free, fits = rows[going], pick[going], free[going], fits[going]
            spare, quota, each = spare[going], quota[going], np.arange(len(rows))
            if not len(rows):
                return taken
        left = spare[each, pick]
        count = np.ceil(np.floor((free * per_pod[pick]).min(axis=1)) / STEPS)
        count = np.minimum(np.maximum(count, 1), left)
        free -= count[:, None] * need[pick]
        spare[each, pick] = left - count
        fits[each, pick] = left > count
        taken[rows, sizes[pick]] += count
        if has_limits and is_limited[pick].any():
            quota -= count[:, None] * (limit_group == limit_group[pick][:, None])
            np.minimum(spare, quota, out=spare)
            fits &= spare > 0
