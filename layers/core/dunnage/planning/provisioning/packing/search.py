"""Packs lots into bins, as if there were no caps, for the least cost once the pods have settled.

The tightest packing is seldom that. kube-scheduler does not follow it, and the pods that it leaves
without room need a second purchase. So a few packings are made, each is rehearsed, and the one
that is cheapest with that second purchase is kept.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise

import numpy as np

from dunnage.planning.provisioning.offerings.bitsets import Bits, lowest, union
from dunnage.planning.provisioning.offerings.enumerate import NodeType
from dunnage.planning.provisioning.offerings.index import OfferingIndex
from dunnage.planning.provisioning.packing.assignment import Surcharge, cost_of
from dunnage.planning.provisioning.packing.bins import Bin
from dunnage.planning.provisioning.packing.scheduler_simulation import stranded
from dunnage.planning.provisioning.packing.strategies import TIGHT, Packer, PackingStrategy
from dunnage.planning.provisioning.pod_groups import PodBatch
from dunnage.planning.provisioning.vectors import CPU_AXIS, MEMORY_AXIS

# Fewer pods than this get the cheapest packing on paper. If they strand, a node is left empty or
# nearly so, and is soon removed; room bought against that would be paid for as long as they run.
HANDFUL = 12
# For the same reason, no packing is chosen that is dearer on paper than this times the cheapest.
DEAREST = 1.15
# More pods than this are rehearsed by a sample.
SAMPLE = 2500
# More than CROWD are not rehearsed if limits on pods a node call for this share of their nodes,
# since the nodes then cannot be fewer and larger.
CROWD, SET_BY_LIMITS = 300, 0.75
# Charges on each node for the gap that scatter leaves on it, as multiples of a large pod's worth.
SMALL_GAP, GAP, LARGE_GAP, FEWEST_NODES = 0.3, 1.0, 3.0, 100.0
# How many types are each tried alone.
SOLE_TYPES = 4
# A node that is less full than this is the tail of a packing.
FULL = 0.75
# With no more nodes than this, each is also tried a size larger.
FEW_NODES = 6
# A second purchase costs so many times its pods' worth: it is small, and it scatters too.
SECOND_PURCHASE = 1.3
# A certain cost is preferred to a gamble, by so many standard deviations. Stranded pods also wait.
CAUTION = 0.5
# What a packing must promise to save over the first, which is the cheaper on paper.
MARGIN = 0.005


def pack(
    menu: OfferingIndex,
    counts: Mapping[PodBatch, int],
    offers: Mapping[PodBatch, Bits],
    surcharge: Surcharge,
    *,
    rehearse: bool,
) -> list[Bin]:
    """`offers` are those that each lot is to keep to."""
    bins = []
    for is_retry in (False, True):
        alike = {lot: bits for lot, bits in offers.items() if lot.group.is_retry == is_retry}
        for lots in _independent(alike):
            packer = Packer(menu, {lot: counts[lot] for lot in lots}, offers, surcharge)
            bins += _settling_best(packer) if rehearse else packer.bins(TIGHT)
    return bins


def _independent(offers: Mapping[PodBatch, Bits]) -> list[list[PodBatch]]:
    """Lots that could never share a node are packed apart."""
    parts: list[Bits] = []
    for bits in dict.fromkeys(offers.values()):
        joined = union(part for part in parts if part & bits) | bits
        parts = [*(part for part in parts if not part & bits), joined]
    return [[lot for lot, bits in offers.items() if bits & part] for part in parts]


def _settling_best(packer: Packer) -> list[Bin]:
    problem, pods = packer.problem, sum(packer.counts.values())
    if len(problem.sizes) == 1:
        return packer.bins(TIGHT)
    if pods > CROWD and (bins := _set_by_limits(packer)):
        return bins
    if pods > SAMPLE:
        return packer.bins(_best_recipe(packer.of(_sample(packer.counts, SAMPLE / pods))))
    bins = packer.bins(_best_recipe(packer))
    if pods < HANDFUL or not 1 < len(bins) <= FEW_NODES:
        return bins
    most = DEAREST * _on_paper(packer, packer.bins(TIGHT))
    fleets = [bins, *(fleet for fleet in _enlarged(bins) if _on_paper(packer, fleet) <= most)]
    return fleets[_cheapest(packer, fleets)]


def _set_by_limits(packer: Packer) -> list[Bin] | None:
    """Like nodes settle best. The tightest packing is not made if they come near the bound."""
    problem = packer.problem
    if not problem.least_nodes:
        return None
    alike = PackingStrategy(0.0, frozenset(_all_rounders(packer, 1)[:2]), FULL, is_quick=True)
    bound = problem.worth @ problem.counts
    for recipe, most in ((alike, DEAREST * bound), (TIGHT, np.inf)):
        rows, _, nodes = map(np.array, zip(*packer.patterns(recipe), strict=True))
        if (
            problem.least_nodes >= SET_BY_LIMITS * nodes.sum()
            and nodes @ problem.cost[rows] <= most
        ):
            return packer.bins(recipe)
    return None


def _best_recipe(packer: Packer) -> PackingStrategy:
    if len(packer.bins(TIGHT)) <= 1:
        return TIGHT
    distinct: dict[object, PackingStrategy] = {}
    for recipe in _recipes(packer):
        bins = packer.bins(recipe)
        if sum(one.pods for one in bins) >= sum(one.pods for one in packer.bins(TIGHT)):
            offers = Counter((one.best_offer(), one.zones_open()) for one in bins)
            distinct.setdefault(frozenset(offers.items()), recipe)
    costs = {recipe: _on_paper(packer, packer.bins(recipe)) for recipe in distinct.values()}
    recipes = sorted(costs, key=lambda recipe: round(costs[recipe], 9))
    if sum(packer.counts.values()) < HANDFUL:
        return recipes[0]
    recipes = [recipe for recipe in recipes if costs[recipe] <= DEAREST * costs[recipes[0]]]
    return recipes[_cheapest(packer, [packer.bins(recipe) for recipe in recipes])]


def _on_paper(packer: Packer, fleet: Sequence[Bin]) -> float:
    return sum(cost_of(one, packer.surcharge) for one in fleet)


def _cheapest(packer: Packer, fleets: Sequence[Sequence[Bin]]) -> int:
    """With what would have to be bought for the pods that it strands."""
    if len(fleets) == 1:
        return 0
    problem = packer.problem
    left = stranded(problem, packer.counts, fleets)
    # That purchase is at least one whole node.
    alone = np.where(problem.allowed, problem.cost[:, None], np.inf).min(axis=0)
    second = np.maximum(SECOND_PURCHASE * left @ packer.worth, np.where(left, alone, 0).max(axis=2))
    first = [_on_paper(packer, fleet) for fleet in fleets]
    costs = first + second.mean(axis=0) + CAUTION * second.std(axis=0)
    costs[0] *= 1 - MARGIN
    return int(costs.argmin())


def _recipes(packer: Packer) -> Iterator[PackingStrategy]:
    """After the tightest, larger nodes and fewer types, which the scheduler fills better."""
    yield from (TIGHT, PackingStrategy(SMALL_GAP), PackingStrategy(GAP), PackingStrategy(LARGE_GAP))
    if len(packer.bins(TIGHT)) <= FEW_NODES:
        yield PackingStrategy(FEWEST_NODES)
    spent: Counter[NodeType] = Counter()
    for row, _, nodes in packer.patterns(PackingStrategy(GAP)):
        spent[packer.models[row]] += nodes * packer.problem.cost[row]
    main = [model for model, _ in spent.most_common(3)]
    zones = sum(not is_free for is_free, *_ in {one.zones_open() for one in packer.bins(TIGHT)})
    for models in (main[:1], main[:2], main, *([one] for one in _all_rounders(packer, zones))):
        yield PackingStrategy(SMALL_GAP, frozenset(models), FULL)
        yield PackingStrategy(SMALL_GAP, frozenset(models), 0.0)


def _all_rounders(packer: Packer, zones: int) -> list[NodeType]:
    """The types that would hold the average mix most cheaply, with a node in each zone."""
    problem = packer.problem
    load = (problem.counts @ problem.need / np.maximum(problem.room, 1e-9)).max(axis=1)
    nodes = np.maximum(np.ceil(load * 1.02), max(zones, problem.least_nodes))
    costs = nodes * (problem.cost + SMALL_GAP * packer.large_pod)
    ranked = (packer.models[row] for row in np.argsort(costs, kind="stable"))
    return list(dict.fromkeys(ranked))[:SOLE_TYPES]


def _enlarged(bins: Sequence[Bin]) -> Iterator[list[Bin]]:
    """The fleet with one node given more cpu, or more memory, for each node in turn."""
    for number, one in enumerate(bins):
        menu, offer = one.menu, one.best_offer()
        roomy = one.fitting() & menu.no_smaller_than(offer)
        more = (
            menu.ladders[axis].above(1.2 * menu.room[offer][axis])
            for axis in (CPU_AXIS, MEMORY_AXIS)
        )
        for larger in dict.fromkeys(lowest(roomy & bits) for bits in more if roomy & bits):
            yield [*bins[:number], one.no_smaller_than(larger), *bins[number + 1 :]]


def _sample(counts: Mapping[PodBatch, int], share: float) -> dict[PodBatch, int]:
    marks = [round(total * share) for total in accumulate(counts.values(), initial=0)]
    return {lot: b - a for lot, (a, b) in zip(counts, pairwise(marks), strict=True) if b > a}
