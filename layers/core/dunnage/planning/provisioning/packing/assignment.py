"""Turns patterns into bins of real pods, and merges the last few where that is cheaper."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, combinations
from operator import add

import numpy as np

from dunnage.planning.provisioning.offerings.bitsets import Bits, lowest
from dunnage.planning.provisioning.packing.bins import Bin
from dunnage.planning.provisioning.packing.patterns import Pattern
from dunnage.planning.provisioning.packing.problem import Problem, SizeClass
from dunnage.planning.provisioning.pod_groups import PodBatch

# How many batches of one size class may refuse a node before its places for that class stay empty.
MAX_REFUSALS = 24

Surcharge = Callable[[int], float]


def assign_pods(
    problem: Problem,
    patterns: Sequence[Pattern],
    remaining: dict[PodBatch, int],
    offerings: Mapping[PodBatch, Bits],
) -> Iterator[tuple[Bin, int]]:
    """Returns a bin for each node of the patterns, with that pattern's offering.

    Pods are taken from `remaining`. Their hostname rules and exact sizes may leave some there.
    """
    index = problem.index
    # Pods with per-node limits are assigned first, and to the nodes with the fewest pods.
    queues = [
        (
            _limited(size, remaining),
            deque(batch for batch in size.batches if not batch.group.constraints.hostname_limits),
        )
        for size in problem.sizes
    ]
    # A sum of limits can be reached only while each of its batches still has pods.
    taking_turns = {batch for size in problem.sizes if size.is_summed for batch in size.batches}

    def fill(
        bin_: Bin, offering: int, queue: deque[PodBatch], places: int, max_refusals: int
    ) -> int:
        """Adds up to `places` pods from the queue to the bin, and returns the places left empty."""
        refusals = 0
        while places and refusals < max_refusals and refusals < len(queue):
            batch = queue[0]
            if count := bin_.space_on(
                offering, offerings[batch], batch, min(places, remaining[batch])
            ):
                bin_.add(batch, count)
                bin_.offerings &= offerings[batch]
                remaining[batch] -= count
                places -= count
                if not remaining[batch]:
                    queue.popleft()
                elif batch in taking_turns:
                    queue.rotate(-1)
            else:
                queue.rotate(-1)
                refusals += 1
        return places

    filled: list[list[tuple[Bin, int]]] = [[] for _ in patterns]
    for number in sorted(range(len(patterns)), key=lambda number: patterns[number].pods.sum()):
        row, pods, nodes = patterns[number]
        offering = problem.offerings[row]
        wanted = [(*queues[size], int(pods[size])) for size in np.flatnonzero(pods).tolist()]
        for _ in range(nodes):
            bin_ = Bin(index, index.all)
            for limited, unlimited, places in wanted:
                if limited:
                    max_refusals = MAX_REFUSALS // 6 if unlimited else MAX_REFUSALS
                    places = fill(bin_, offering, limited, places, max_refusals)
                if places:
                    fill(bin_, offering, unlimited, places, MAX_REFUSALS)
            if bin_.batches:
                filled[number].append((bin_, offering))
    return chain.from_iterable(filled)


def _limited(size: SizeClass, remaining: Mapping[PodBatch, int]) -> deque[PodBatch]:
    """Returns the batches that have per-node limits, the largest first if those are summed."""
    batches = [batch for batch in size.batches if batch.group.constraints.hostname_limits]
    if size.is_summed:
        batches.sort(key=remaining.__getitem__, reverse=True)
    return deque(batches)


def cost_of(bin_: Bin, surcharge: Surcharge) -> float:
    """Returns the cost of a bin's best offering with its surcharge, or infinity if none."""
    offering = bin_.best_offering()
    return math.inf if offering < 0 else bin_.cost(offering) + surcharge(offering)


def merged(bins: Iterable[Bin], surcharge: Surcharge) -> list[Bin]:
    """Merges pairs of bins for as long as that costs no more, the pair that saves most first."""
    costs = {bin_: cost_of(bin_, surcharge) for bin_ in bins}
    savings: dict[tuple[Bin, Bin], tuple[float, Bin]] = {}

    def consider(first: Bin, second: Bin) -> None:
        apart = costs[first] + costs[second] + 1e-9
        fitting = first.offerings & second.offerings
        fitting = fitting and fitting & first.index.holding(list(map(add, first.load, second.load)))
        if not fitting or first.index.offerings[lowest(fitting)].cost > apart:
            return
        if (both := first.merged_with(second)) and (cost := cost_of(both, surcharge)) <= apart:
            savings[first, second] = apart - cost, both

    for pair in combinations(costs, 2):
        consider(*pair)
    while savings:
        (first, second), (_, both) = max(savings.items(), key=lambda item: item[1][0])
        del costs[first], costs[second]
        savings = {
            pair: saving
            for pair, saving in savings.items()
            if pair[0] in costs and pair[1] in costs
        }
        others, costs[both] = list(costs), cost_of(both, surcharge)
        for other in others:
            consider(other, both)
    return list(costs)
