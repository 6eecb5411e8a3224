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
    taken = _first_fill(problem, room[rows], allowed[rows], prices)
    while True:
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
        if not (remaining.any() and len(rows)):
            return
        taken = fill_nodes(problem, room[rows], allowed[rows] * remaining, prices)


def _first_fill(problem: Problem, room: Floats, allowed: Flags, prices: Floats) -> Floats:
    """Returns the fills from all the pods, which strategies that differ only in costs share."""
    key = room.tobytes(), allowed.tobytes(), prices.tobytes()
    if key not in problem.first_fills:
        problem.first_fills[key] = fill_nodes(problem, room, allowed * problem.counts, prices)
    return problem.first_fills[key]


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
    # These have a line for each resource, as `free` has, which makes the sums over them quick.
    need = need.T.copy()
    squares, per_pod, has_limits = need**2, 1 / np.maximum(need, 1e-12), is_limited.any()
    largest = need.max(axis=1).tolist()
    # The slack covers rounding, and keeps a resource that has run out from dividing by zero.
    free, rows = room.T[problem.binding] + 0.01, np.arange(len(room))
    quota = limit + np.zeros(spare.shape)
    spare = np.ascontiguousarray(np.minimum(spare, quota))
    # The arrays keep only the `rows` that are not yet full, since small nodes are full early.
    fits, starts, steps = spare > 0, rows * len(sizes), []
    while True:
        for axis, least_free in enumerate(np.minimum.reduce(free, axis=1).tolist()):
            if least_free < largest[axis]:
                fits &= need[axis] <= free[axis, :, None]
        pick = (fits * priority / ((1 / (free * free)).T @ squares)).argmax(axis=1)
        going = fits.take(picked := starts + pick)
        if np.count_nonzero(going) < len(rows):
            rows, pick, free, fits = rows[going], pick[going], free[:, going], fits[going]
            if not len(rows):
                break
            spare, starts = spare[going], starts[: len(rows)]
            quota, picked = quota[going] if has_limits else quota, starts + pick
        left = spare.take(picked)
        count = np.ceil(np.floor(np.minimum.reduce(free * per_pod.take(pick, 1))) / STEPS)
        count = np.minimum(np.maximum(count, 1), left)
        free -= count * need.take(pick, 1)
        spare.put(picked, left - count)
        fits.put(picked, left > count)
        steps.append((rows, pick, count))
        if has_limits and is_limited[pick].any():
            quota -= count[:, None] * (limit_group == limit_group[pick][:, None])
            np.minimum(spare, quota, out=spare)
            fits &= spare > 0
    if steps:
        rows, pick, count = map(np.concatenate, zip(*steps, strict=True))
        np.add.at(taken, (rows, sizes[pick]), count)
    return taken
