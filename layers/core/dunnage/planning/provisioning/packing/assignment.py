"""Turns patterns into bins of real pods, and joins the last few where that is cheaper."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, combinations
from operator import add

import numpy as np

from dunnage.planning.provisioning.offerings.bitsets import Bits, lowest
from dunnage.planning.provisioning.packing.bins import Bin
from dunnage.planning.provisioning.packing.patterns import Pattern
from dunnage.planning.provisioning.packing.problem import Problem
from dunnage.planning.provisioning.pod_groups import PodBatch

# How many lots of one size may refuse a node before its seats for that size stay empty.
PATIENCE = 24

Surcharge = Callable[[int], float]


def assign_pods(
    problem: Problem,
    patterns: Sequence[Pattern],
    left: dict[PodBatch, int],
    offers: Mapping[PodBatch, Bits],
) -> Iterator[tuple[Bin, int]]:
    """Each bin with its pattern's offer. Pods' rules and exact sizes may leave some in `left`."""
    menu = problem.menu
    # Pods that limit their company are dealt first, and to the nodes with the fewest pods.
    queues = [
        (
            deque(lot for lot in size.lots if lot.group.ties.limits),
            deque(lot for lot in size.lots if not lot.group.ties.limits),
        )
        for size in problem.sizes
    ]

    def seat(one: Bin, offer: int, queue: deque[PodBatch], seats: int, patience: int) -> int:
        """Returns the seats that stay empty."""
        refusals = 0
        while seats and refusals < patience and refusals < len(queue):
            lot = queue[0]
            if count := one.space_on(offer, offers[lot], lot, min(seats, left[lot])):
                one.add(lot, count)
                one.offers &= offers[lot]
                left[lot] -= count
                seats -= count
                if not left[lot]:
                    queue.popleft()
            else:
                queue.rotate(-1)
                refusals += 1
        return seats

    dealt: list[list[tuple[Bin, int]]] = [[] for _ in patterns]
    for number in sorted(range(len(patterns)), key=lambda number: patterns[number].pods.sum()):
        row, pods, nodes = patterns[number]
        offer = problem.offers[row]
        wanted = [(*queues[size], int(pods[size])) for size in np.flatnonzero(pods).tolist()]
        for _ in range(nodes):
            one = Bin(menu, menu.all)
            for choosy, plain, seats in wanted:
                if choosy:
                    seats = seat(one, offer, choosy, seats, PATIENCE // 6 if plain else PATIENCE)
                if seats:
                    seat(one, offer, plain, seats, PATIENCE)
            if one.lots:
                dealt[number].append((one, offer))
    return chain.from_iterable(dealt)


def cost_of(one: Bin, surcharge: Surcharge) -> float:
    offer = one.best_offer()
    return math.inf if offer < 0 else one.cost(offer) + surcharge(offer)


def merged(bins: Iterable[Bin], surcharge: Surcharge) -> list[Bin]:
    """Joins pairs for as long as that costs no more, the pair that saves most first."""
    costs = {one: cost_of(one, surcharge) for one in bins}
    savings: dict[tuple[Bin, Bin], tuple[float, Bin]] = {}

    def consider(first: Bin, second: Bin) -> None:
        apart = costs[first] + costs[second] + 1e-9
        fitting = first.offers & second.offers
        fitting = fitting and fitting & first.menu.holding(list(map(add, first.load, second.load)))
        if not fitting or first.menu.offers[lowest(fitting)].cost > apart:
            return
        if (both := first.with_(second)) and (cost := cost_of(both, surcharge)) <= apart:
            savings[first, second] = apart - cost, both

    for pair in combinations(costs, 2):
        consider(*pair)
    while savings:
        (first, second), (_, both) = max(savings.items(), key=lambda item: item[1][0])
        del costs[first], costs[second]
        savings = {pair: v for pair, v in savings.items() if pair[0] in costs and pair[1] in costs}
        others, costs[both] = list(costs), cost_of(both, surcharge)
        for other in others:
            consider(other, both)
    return list(costs)
