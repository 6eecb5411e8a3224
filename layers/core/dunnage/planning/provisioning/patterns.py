"""Chooses what each node holds, by size of pod: the fill that is worth most for its price."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dunnage.planning.provisioning.axes import SCRATCH
from dunnage.planning.provisioning.problem import Problem
from dunnage.planning.provisioning.worth import Floats


class Pattern(NamedTuple):
    offer: int  # in the menu
    pods: dict[int, int]  # by size
    nodes: int


def patterns(problem: Problem) -> Iterator[Pattern]:
    left = problem.counts.copy()
    while left.any():
        taken = fill(problem, left)
        cost = problem.cost + problem.disk_cost(taken @ problem.need[:, SCRATCH])
        best = int(((taken @ problem.worth + 1e-9 * taken.sum(axis=1)) / cost).argmax())
        held = np.flatnonzero(taken[best])
        if not len(held):
            return
        nodes = (left[held] // taken[best, held]).min()
        left -= nodes * taken[best]
        pods = {int(size): int(taken[best, size]) for size in held}
        yield Pattern(problem.offers[best], pods, int(nodes))


def fill(problem: Problem, left: Floats) -> Floats:
    """Fills one node of every offer at once, each with the pods that best match its free room."""
    sizes = np.flatnonzero(left)
    need, room = problem.need[sizes], problem.room
    share = need[None, :, :] / np.maximum(room, 1e-9)[:, None, :]
    length = np.linalg.norm(share, axis=2)
    appeal = length**-0.8
    spare = np.where(problem.allowed[:, sizes], left[sizes], 0.0)
    quota = np.tile(problem.limit[sizes], (len(room), 1))
    family = problem.family[sizes]
    free, rows = room.copy(), np.arange(len(room))
    taken = np.zeros((len(room), len(left)))
    while True:
        fits = np.minimum(spare, quota)
        for axis in range(need.shape[1]):
            asks = need[:, axis] > 0
            fits[:, asks] = np.minimum(fits[:, asks], free[:, axis, None] // need[asks, axis])
        if not fits.any():
            return taken
        score = np.einsum("old,od->ol", share, free / np.maximum(room, 1e-9)) * appeal
        pick = np.where(fits > 0, score, -1.0).argmax(axis=1)
        count = np.ceil(fits[rows, pick] / 3)
        free -= count[:, None] * need[pick]
        spare[rows, pick] -= count
        quota -= count[:, None] * (family == family[pick][:, None])
        taken[rows, sizes[pick]] += count
