"""Searches for the packing with the lowest planned cost, for pods that are guided to nodes."""

from collections import Counter
from collections.abc import Iterator, Sequence

from dunnage.planning.provisioning.packing.assignment import cost_of
from dunnage.planning.provisioning.packing.bins import Bin
from dunnage.planning.provisioning.packing.column_generation import whole_nodes
from dunnage.planning.provisioning.packing.strategies import TIGHT, Packer, PackingStrategy
from dunnage.planning.provisioning.pod_groups import PodBatch

# The search ends once a packing costs no more than this times the lower bound.
NEAR_BOUND = 1.01
# A charge on each node keeps small nodes from using up the pods that would fill gaps on large ones.
LARGER_NODES = tuple(PackingStrategy(penalty, is_cautious=False) for penalty in (0.15, 1.0))
# Column generation converges slowly with more size classes than this.
MAX_COLUMN_SIZES = 64
# This many of the most wasteful nodes are emptied, and their pods packed again.
REPACKED_BINS = 4


def tightest(packer: Packer) -> list[Bin]:
    """Returns the cheapest packing found. It is never dearer than the unbiased one."""
    problem = packer.problem
    enough = NEAR_BOUND * problem.dual_prices @ problem.counts
    best = packer.bins(TIGHT)
    others = _other_packings(packer)
    while packer.cost(best) > enough and (packing := next(others, None)) is not None:
        best = _better(packer, best, packing)
    if packer.cost(best) > enough and len(best) > REPACKED_BINS:
        best = _with_worst_repacked(packer, best)
    return best


def _other_packings(packer: Packer) -> Iterator[list[Bin]]:
    """Yields packings with like nodes, with larger nodes and from column generation."""
    problem = packer.problem
    if len(problem.sizes) == 1:
        return
    has_many_sizes = len(problem.sizes) > MAX_COLUMN_SIZES
    best_types = packer.best_single_types(1, 2)
    if any(batch.group.constraints.hostname_limits for batch in packer.counts):
        # Patterns know only each pod's tightest limit, and like nodes leave most room for the rest.
        alike = PackingStrategy(0.0, frozenset(best_types), is_quick=True, is_cautious=False)
        yield packer.bins(alike)
        if has_many_sizes:  # such packings are slow, and seldom beat that one
            yield packer.bins(LARGER_NODES[0]._replace(is_quick=problem.is_varied))
            return
    yield from map(packer.bins, LARGER_NODES)
    if has_many_sizes:
        for node_type in best_types:
            yield packer.bins(LARGER_NODES[0]._replace(node_types=frozenset([node_type])))
    elif len(packer.bins(TIGHT)) > 2:
        known = [
            pattern for strategy in (TIGHT, *LARGER_NODES) for pattern in packer.patterns(strategy)
        ]
        if patterns := whole_nodes(problem, known, packer.corrected_prices):
            yield packer.bins_from(patterns)


def _with_worst_repacked(packer: Packer, bins: Sequence[Bin]) -> list[Bin]:
    """Returns the packing with the pods of its most wasteful bins packed again, if that pays."""
    sizes = zip(packer.problem.sizes, packer.problem.dual_prices.tolist(), strict=True)
    prices = {batch: price for size, price in sizes for batch in size.batches}

    def waste(bin_: Bin) -> float:
        held = sum(prices[batch] * count for batch, count in bin_.batches.items())
        return cost_of(bin_, packer.surcharge) - held

    worst = best = sorted(bins, key=waste)[-REPACKED_BINS:]
    counts: Counter[PodBatch] = Counter()
    for bin_ in worst:
        counts.update(bin_.batches)
    smaller = packer.of(counts, tries=2)
    for strategy in (TIGHT, LARGER_NODES[-1]):
        best = _better(packer, best, smaller.bins(strategy))
    return list(bins) if best is worst else [bin_ for bin_ in bins if bin_ not in worst] + best


def _better(packer: Packer, best: list[Bin], other: list[Bin]) -> list[Bin]:
    """Returns the packing that holds more pods, or else costs less, or else has fewer nodes."""
    return min(
        best,
        other,
        key=lambda bins: (-sum(bin_.pods for bin_ in bins), round(packer.cost(bins), 9), len(bins)),
    )
