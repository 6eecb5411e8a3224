"""Packs lots into bins, as if there were no caps."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from itertools import combinations

from dunnage.planning.provisioning.axes import SCRATCH
from dunnage.planning.provisioning.bins import Bin
from dunnage.planning.provisioning.bitsets import Bits
from dunnage.planning.provisioning.demand import Lot
from dunnage.planning.provisioning.menu import Menu
from dunnage.planning.provisioning.patterns import patterns
from dunnage.planning.provisioning.problem import Problem

# How many lots of one size may refuse a node before its seats for that size stay empty.
PATIENCE = 24
# Only the last few bins of a packing have room to spare.
MERGED = 16

Surcharge = Callable[[int], float]


def pack(
    menu: Menu, counts: Mapping[Lot, int], offers: Mapping[Lot, Bits], surcharge: Surcharge
) -> list[Bin]:
    """`offers` are those that each lot is to keep to."""
    bins: list[Bin] = []
    left = dict(counts)
    while left:
        problem = Problem(menu, left, offers, lambda one: menu.offers[one].cost + surcharge(one))
        dealt = list(_deal(problem, left, offers))
        left = {lot: count for lot, count in left.items() if count}
        if not dealt:
            break
        bins += dealt
    return bins[:-MERGED] + _merged(bins[-MERGED:], surcharge)


def _deal(problem: Problem, left: dict[Lot, int], offers: Mapping[Lot, Bits]) -> Iterator[Bin]:
    """Gives the patterns' seats to real pods, whose rules and exact sizes may refuse some."""
    menu = problem.menu
    queues = [deque(size.lots) for size in problem.sizes]
    for offer, pods, nodes in patterns(problem):
        for _ in range(nodes):
            one = Bin(menu, menu.all)
            for size, seats in pods.items():
                queue, refusals = queues[size], 0
                while seats and refusals < min(PATIENCE, len(queue)):
                    lot = queue[0]
                    if count := one.space_on(offer, lot, min(seats, left[lot])):
                        one.add(lot, count)
                        one.offers &= offers[lot]
                        left[lot] -= count
                        seats -= count
                    else:
                        queue.rotate(-1)
                        refusals += 1
                    if not left[lot]:
                        queue.popleft()
            if one.lots:
                yield one


def _cost(one: Bin | None, surcharge: Surcharge) -> float:
    if one is None or not (fitting := one.fitting()):
        return float("inf")
    offer = one.menu.cheapest(fitting, one.load[SCRATCH])
    return one.cost(offer) + surcharge(offer)


def _merged(bins: list[Bin], surcharge: Surcharge) -> list[Bin]:
    """Joins pairs for as long as that costs no more, the pair that saves most first."""
    costs = {one: _cost(one, surcharge) for one in bins}
    joined: dict[tuple[Bin, Bin], tuple[float, Bin | None]] = {}
    while len(costs) > 1:
        pairs = list(combinations(costs, 2))
        for first, second in pairs:
            if (first, second) not in joined:
                both = first.with_(second) if first.offers & second.offers else None
                joined[first, second] = costs[first] + costs[second] - _cost(both, surcharge), both
        first, second = max(pairs, key=lambda pair: joined[pair][0])
        saving, both = joined[first, second]
        if both is None or not saving >= -1e-9:
            break
        costs[both] = costs.pop(first) + costs.pop(second) - saving
    return list(costs)
