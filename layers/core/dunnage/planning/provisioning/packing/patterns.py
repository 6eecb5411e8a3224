"""Chooses what each node holds, by size of pod: the fill that is worth most for its price."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dunnage.planning.provisioning.packing.lp import Flags, Floats
from dunnage.planning.provisioning.packing.problem import Problem
from dunnage.planning.provisioning.vectors import STORAGE_AXIS

# An offer's fill seldom improves as pods run out, so only the best so far are filled again.
REFILLED = 16
# Fills this close to the best are taken with it, for as long as their pods last.
NEAR = 0.995
# Above 1, large pods go first, which leaves small ones for the gaps.
LARGE_FIRST = 1.2
# One step of a fill takes one in so many of the pods of its size that would still fit.
STEPS = 4


class Pattern(NamedTuple):
    row: int  # of its offer in the problem
    pods: Floats  # by size
    nodes: int


class Terms(NamedTuple):
    """The offers, as one packing is to see them."""

    allowed: Flags  # by offer and size
    room: Floats
    cost: Floats
    crowding: float = 0.0  # what a zone that had all the nodes would add to their cost, as a share


def refined(
    problem: Problem, terms: Terms, worth: Floats, tries: int
) -> tuple[list[Pattern], Floats]:
    """The cheapest of some tries, and the worth that led to it.

    After each, a size's worth moves towards what it came to cost, so awkward pods choose first."""
    results = []
    for _ in range(tries if len(problem.sizes) > 1 else 1):
        found = list(_patterns(problem, terms, worth))
        rows, nodes = np.array([(one.row, one.nodes) for one in found]).T
        pods = np.array([one.pods for one in found])
        disks = problem.disk_cost(rows, pods @ problem.need[:, STORAGE_AXIS])
        results.append((nodes @ (terms.cost[rows] + disks), found, worth))
        markup = nodes * (problem.cost[rows] + disks) / (pods @ worth) @ pods / problem.counts
        worth = worth * (1 + markup) / 2
    _, found, worth = min(results, key=lambda result: result[0])
    return found, worth


def _patterns(problem: Problem, terms: Terms, worth: Floats) -> Iterator[Pattern]:
    allowed, room, cost, crowding = terms
    spent = np.zeros(problem.zone.max() + 1)
    crowding = crowding / float(worth @ problem.counts) if len(spent) > 1 else 0.0
    left = problem.counts.copy()
    yields = np.where(allowed.any(axis=1), np.inf, 0.0)
    rows = np.flatnonzero(yields)
    while left.any() and len(rows):
        taken = _fill(problem, room[rows], allowed[rows] * left, worth)
        disks = problem.disk_cost(rows, taken @ problem.need[:, STORAGE_AXIS])
        crowded = 1 + crowding * (spent[problem.zone[rows]] + problem.cost[rows] / 2)
        yields[rows] = taken @ worth / (cost[rows] * crowded + disks)
        least = max(yields.max() * NEAR, 1e-300)
        for place in np.argsort(-yields[rows], kind="stable"):
            if yields[rows[place]] < least:
                break
            pods = taken[place]
            held = pods > 0
            if nodes := int((left[held] // pods[held]).min()):
                left -= nodes * pods
                spent[problem.zone[rows[place]]] += nodes * problem.cost[rows[place]]
                yield Pattern(int(rows[place]), pods, nodes)
        rows = np.argsort(-yields, kind="stable")[: min(REFILLED, np.count_nonzero(yields))]


def _fill(problem: Problem, room: Floats, spare: Floats, worth: Floats) -> Floats:
    """Fills one node of each offer, all at once. Each takes the pod that is worth most for its
    share of the room that is still free, so a resource that runs low weighs more and more."""
    taken = np.zeros(spare.shape)
    sizes = np.flatnonzero(spare.any(axis=0))
    if not len(sizes):
        return taken
    spare, need = spare[:, sizes], problem.need[sizes][:, problem.binding]
    family, limit = problem.family[sizes], problem.limit[sizes]
    is_limited = np.isfinite(limit)
    appeal = worth[sizes] ** (2 * LARGE_FIRST)
    by_axis, squares = need.T.copy(), need.T**2
    per_pod = 1 / np.maximum(need, 1e-12)
    # The slack covers rounding, and keeps a resource that has run out from dividing by zero.
    free, each = room[:, problem.binding] + 0.01, np.arange(len(room))
    quota = limit + np.zeros(spare.shape)
    np.minimum(spare, quota, out=spare)
    while True:
        fits = spare > 0
        for axis, amounts in enumerate(by_axis):
            fits &= amounts <= free[:, axis, None]
        pick = (fits * appeal / (1 / (free * free) @ squares)).argmax(axis=1)
        going = fits[each, pick]
        if not np.count_nonzero(going):
            return taken
        count = np.ceil(np.floor((free * per_pod[pick]).min(axis=1)) / STEPS)
        count = np.minimum(np.maximum(count, 1), spare[each, pick]) * going
        free -= count[:, None] * need[pick]
        spare[each, pick] -= count
        taken[each, sizes[pick]] += count
        if np.count_nonzero(is_limited[pick]):
            quota -= count[:, None] * (family == family[pick][:, None])
            np.minimum(spare, quota, out=spare)
