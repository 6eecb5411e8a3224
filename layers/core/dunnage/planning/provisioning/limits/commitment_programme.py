"""Chooses the nodes that use the commitments, by a small mixed-integer programme.

Its integer variables are the nodes of each pattern. Its continuous ones are how many nodes of each
kind each commitment covers, so the objective is the bill. A small problem gets every pattern, and
its solution is the best there is. A larger one gets greedy patterns for the committed offerings,
and the pods that those leave are charged at what they cost in an ordinary packing.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import highspy
import numpy as np

from dunnage.model.bill import BilledNode, idle_price
from dunnage.model.catalog import Catalog
from dunnage.model.pricing import Commitment
from dunnage.model.running_bill import RunningBill
from dunnage.planning.provisioning.packing.lp import Floats
from dunnage.planning.provisioning.packing.patterns import Pattern, Terms, fill_nodes, refined
from dunnage.planning.provisioning.packing.problem import Problem
from dunnage.planning.provisioning.vectors import STORAGE_AXIS

# A commitment is paid for anyway. A token price still makes a plan take no more than it needs.
TOKEN_SHARE = 0.01
# A problem is small if a node's pods can be mixed in at most so many ways, which make at most so
# many patterns that are full.
MAX_MIXES, MAX_PATTERNS = 4096, 400
# The search stops within this share of the pods' price of the optimum, or after so many branches.
# Neither depends on time, so equal input gives an equal plan.
GAP, MAX_BRANCHES = 0.001, 200
_OPTIONS: dict[str, bool | int | float] = {
    "mip_rel_gap": 0.0,
    "mip_max_nodes": MAX_BRANCHES,
    # On programmes this small, these steps of HiGHS take most of the time and find nothing better.
    "mip_allow_restart": False,
    "mip_pscost_minreliable": 0,
    "mip_heuristic_run_feasibility_jump": False,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_root_reduced_cost": False,
}


def best_patterns(problem: Problem, bill: RunningBill) -> tuple[list[Pattern], list[Pattern]]:
    """Returns the patterns that use a commitment, and the others, which give the least bill.

    Together they hold every pod only if the problem is small.
    """
    index, situation = problem.index, problem.index.situation
    billed = [index.billed(offering) for offering in problem.offerings]
    programme = _Programme()
    demand = [programme.constraint(least=count) for count in problem.counts]
    patterns = _every_full_pattern(problem, billed)
    if patterns is None:
        prices = _ordinary_prices(problem)
        patterns = list(_greedy_patterns(problem, billed, prices))
        for constraint, price in zip(demand, prices, strict=True):
            programme.variable(price, {constraint: 1})

    # No more nodes of a kind are covered than are bought, or than there are already.
    kinds = dict.fromkeys(billed[pattern.row] for pattern in patterns)
    bought = {kind: programme.constraint(least=0) for kind in kinds if kind.commitments}
    running = {kind: programme.constraint(least=-count) for kind, count in (+bill.nodes).items()}
    node_counts = []
    for row, pods, _ in patterns:
        takes = {demand[size]: pods[size] for size in np.flatnonzero(pods)}
        if billed[row] in bought:
            takes[bought[billed[row]]] = 1
        node_counts.append(programme.variable(_cost(problem, row, pods), takes, is_whole=True))
    covers = defaultdict(list)
    for commitment in situation.config.settings.commitments:
        size = programme.constraint(least=-commitment.size)
        for kind, supply in (*bought.items(), *running.items()):
            if commitment.name in kind.commitments:
                uses = {supply: -1.0, size: -commitment.use_by(kind.list_price)}
                gain = _gain(commitment, kind, situation.catalog)
                covers[supply].append(programme.variable(-gain, uses))

    values = programme.solve(GAP * float(problem.dual_prices @ problem.counts))
    if values is None:
        return [], []
    chosen = (
        pattern._replace(nodes=round(values[variable]))
        for pattern, variable in zip(patterns, node_counts, strict=True)
    )
    covered = {kind: math.ceil(values[covers[bought[kind]]].sum() - 1e-6) for kind in bought}
    return _split(chosen, billed, Counter(covered))


def _gain(commitment: Commitment, node: BilledNode, catalog: Catalog) -> float:
    """Returns the dollars an hour by which the bill falls when the commitment covers the node."""
    gain = (1 - TOKEN_SHARE) * node.coverable
    if commitment.count is None:
        return gain
    # A Reserved Instance that is used for a dearer type than its cheapest costs more.
    return gain - (node.list_price * (1 - commitment.discount) - idle_price(commitment, catalog))


def _split(
    patterns: Iterable[Pattern], billed: Sequence[BilledNode], covered: Counter[BilledNode]
) -> tuple[list[Pattern], list[Pattern]]:
    """Returns the patterns of as many nodes of each kind as are covered, and those of the rest."""
    within, beyond = [], []
    for pattern in patterns:
        nodes = min(pattern.nodes, covered[billed[pattern.row]])
        covered[billed[pattern.row]] -= nodes
        if nodes:
            within.append(pattern._replace(nodes=nodes))
        if nodes < pattern.nodes:
            beyond.append(pattern._replace(nodes=pattern.nodes - nodes))
    return within, beyond


def _cost(problem: Problem, row: int, pods: Floats) -> float:
    """Returns the cost of one node of this row, with the disk for these pods."""
    disk = problem.disk_cost(np.array([row]), pods @ problem.need[:, STORAGE_AXIS])
    return float(problem.cost[row] + disk[0])


def _every_full_pattern(problem: Problem, billed: Sequence[BilledNode]) -> list[Pattern] | None:
    """Returns all the patterns that an optimum may need, or None if they are too many.

    Among offerings with the same commitments, a mix of pods goes on the cheapest that holds it. It
    is left out if one more pod would go on that offering too.
    """
    with np.errstate(divide="ignore"):
        fit = np.where(problem.need > 0, (problem.room.max(axis=0) + 0.01) / problem.need, np.inf)
    most = np.minimum(np.minimum(problem.counts, problem.limit), fit.min(axis=1)).astype(int)
    if math.prod((most + 1).tolist()) > MAX_MIXES:
        return None
    mixes = np.indices(most + 1).reshape(len(most), -1).T.astype(float)
    holds = (mixes > 0) @ ~problem.allowed.T == 0
    for load, room in zip((mixes @ problem.need).T, problem.room.T, strict=True):
        holds &= load[:, None] <= room + 0.01
    for group in np.unique(problem.limit_group):
        holds &= (mixes @ ((problem.limit_group == group) / problem.limit) <= 1 + 1e-9)[:, None]
    holds[0] = False
    storage = mixes @ problem.need[:, STORAGE_AXIS]
    disks = problem.disk_cost(np.arange(len(billed)), storage[:, None])
    costs = np.where(holds, problem.cost + disks, np.inf)
    patterns = []
    for names in dict.fromkeys(node.commitments for node in billed):
        own = np.where([node.commitments == names for node in billed], costs, np.inf)
        rows = np.where(np.isfinite(own.min(axis=1)), own.argmin(axis=1), -1).reshape(most + 1)
        is_full = rows >= 0
        for size in range(len(most)):
            is_full &= np.diff(rows, axis=size, append=-1) != 0
        patterns += [Pattern(int(rows.flat[mix]), mixes[mix], 0) for mix in np.flatnonzero(is_full)]
    return patterns if len(patterns) <= MAX_PATTERNS else None


def _ordinary_prices(problem: Problem) -> Floats:
    """Returns what one pod of each size class costs in a packing that ignores the commitments."""
    terms = Terms(problem.allowed, problem.room, problem.cost)
    patterns, prices = refined(problem, terms, problem.dual_prices, tries=2)
    cost = sum(nodes * _cost(problem, row, pods) for row, pods, nodes in patterns)
    return prices * cost / float(prices @ problem.counts)


def _greedy_patterns(
    problem: Problem, billed: Sequence[BilledNode], prices: Floats
) -> Iterator[Pattern]:
    """Yields, for each commitment, its best nodes until no pod is left, and one of each size."""
    for name in sorted({name for node in billed for name in node.commitments}):
        is_covered = np.array([name in node.commitments for node in billed])
        allowed = problem.allowed & is_covered[:, None]
        terms = Terms(allowed, problem.room, problem.cost)
        yield from refined(problem, terms, prices, tries=1)[0]
        rows = np.flatnonzero(is_covered)
        fills = fill_nodes(problem, problem.room[rows], allowed[rows] * problem.counts, prices)
        yield from (Pattern(row, pods, 0) for row, pods in zip(rows.tolist(), fills, strict=True))


class _Programme:
    """A mixed-integer programme that minimises the cost of variables which are not negative."""

    def __init__(self) -> None:
        self._highs = highs = highspy.Highs()  # type: ignore[no-untyped-call]
        highs.silent()
        for option, value in _OPTIONS.items():
            highs.setOptionValue(option, value)

    def constraint(self, least: float) -> int:
        """Adds a weighted sum of variables that must be at least this, and returns its number."""
        self._highs.addRow(least, highspy.kHighsInf, 0, np.zeros(0, np.int32), np.zeros(0))
        return self._highs.getNumRow() - 1

    def variable(self, cost: float, weights: Mapping[int, float], *, is_whole: bool = False) -> int:
        """Adds a variable with these weights in the constraints, and returns its number."""
        highs = self._highs
        constraints, values = np.array(list(weights), np.int32), np.array(list(weights.values()))
        highs.addCol(cost, 0.0, highspy.kHighsInf, len(weights), constraints, values)
        if is_whole:
            highs.changeColIntegrality(highs.getNumCol() - 1, highspy.HighsVarType.kInteger)
        return highs.getNumCol() - 1

    def solve(self, gap: float) -> Floats | None:
        """Returns the best values found, within `gap` of the least cost, or None if none is."""
        self._highs.setOptionValue("mip_abs_gap", gap)
        self._highs.run()
        solution = self._highs.getSolution()
        return np.array(solution.col_value) if solution.value_valid else None
