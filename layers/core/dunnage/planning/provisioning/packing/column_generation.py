"""Chooses patterns all at once, by column generation on the cutting-stock linear programme.

A greedy packing spends the pods that fit anywhere early, and is left with those that fit badly.
The programme sees which pods must be kept to fill the nodes of others.
"""

from collections.abc import Sequence

import highspy
import numpy as np
from numpy.typing import NDArray

from dunnage.planning.provisioning.packing.lp import Floats
from dunnage.planning.provisioning.packing.patterns import Pattern, fill_nodes
from dunnage.planning.provisioning.packing.problem import Problem
from dunnage.planning.provisioning.vectors import STORAGE_AXIS

# Each round solves the programme, and fills a node of every offering at its dual prices.
ROUNDS = 14
# The share of the last round's prices that is kept. The programme's own swing too widely.
SMOOTHING = 0.6
# A pattern is added only if its pods are priced at this many times its cost.
MIN_YIELD = 1.001


def whole_nodes(problem: Problem, known: Sequence[Pattern], prices: Floats) -> list[Pattern]:
    """Returns the programme's solution, rounded down to whole nodes. It leaves some pods over.

    The `known` patterns must hold all the pods, and `prices` are a first guess at the dual prices.
    """
    programme = _Programme(problem)
    programme.add(
        np.array([pattern.row for pattern in known]), np.array([pattern.pods for pattern in known])
    )
    rows = np.arange(len(problem.cost))
    for _ in range(ROUNDS):
        duals = programme.solve()
        prices = SMOOTHING * prices + (1 - SMOOTHING) * duals
        pods = fill_nodes(problem, problem.room, problem.allowed * problem.counts, prices)
        is_gain = pods @ duals > MIN_YIELD * _costs(problem, rows, pods)
        programme.add(rows[is_gain], pods[is_gain])
    programme.solve()
    return programme.rounded_down()


def _costs(problem: Problem, rows: NDArray[np.intp], pods: Floats) -> Floats:
    """Returns the cost of a node of each row, with the disk for its pods."""
    return problem.cost[rows] + problem.disk_cost(rows, pods @ problem.need[:, STORAGE_AXIS])


class _Programme:
    """The cheapest way to cover every pod with the patterns so far, in fractions of nodes."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._columns: list[tuple[int, Floats]] = []
        self._highs = highs = highspy.Highs()  # type: ignore[no-untyped-call]
        highs.silent()
        highs.setOptionValue("presolve", "off")
        # Added columns leave the last solution feasible, which suits the primal simplex method.
        highs.setOptionValue("simplex_strategy", highspy.simplex_constants.kSimplexStrategyPrimal)
        sizes, none = len(problem.sizes), np.zeros(0, dtype=np.int32)
        highs.addRows(sizes, problem.counts, np.full(sizes, np.inf), 0, none, none, np.zeros(0))

    def add(self, rows: NDArray[np.intp], pods: Floats) -> None:
        """Adds a pattern for each of these rows."""
        columns, sizes = np.nonzero(pods)
        self._columns += zip(rows.tolist(), pods, strict=True)
        self._highs.addCols(
            len(rows),
            _costs(self._problem, rows, pods),
            np.zeros(len(rows)),
            np.full(len(rows), np.inf),
            len(sizes),
            np.searchsorted(columns, np.arange(len(rows))).astype(np.int32),
            sizes.astype(np.int32),
            pods[columns, sizes],
        )

    def solve(self) -> Floats:
        """Solves the programme, and returns the dual price of a pod of each size class."""
        self._highs.run()
        duals: Floats = np.maximum(self._highs.getSolution().row_dual, 0.0)
        return duals

    def rounded_down(self) -> list[Pattern]:
        """Returns the patterns of which the solution has at least one whole node."""
        shares = self._highs.getSolution().col_value
        return [
            Pattern(row, pods, nodes)
            for (row, pods), share in zip(self._columns, shares, strict=True)
            if (nodes := int(share + 1e-6))
        ]
