"""Packs batches into bins, ignoring caps, for the least cost once kube-scheduler has placed them.

The tightest packing is seldom that. kube-scheduler does not follow it, and the pods that it leaves
without room need a second purchase. So several packings are made, the scheduler is simulated on
each, and the one that is cheapest with its second purchase is kept. Guided pods do follow the plan,
and get the tightest packing.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from dunnage.planning.provisioning.offerings.bitsets import Bits, lowest, union
from dunnage.planning.provisioning.offerings.enumerate import NodeType
from dunnage.planning.provisioning.offerings.index import OfferingIndex
from dunnage.planning.provisioning.packing.assignment import Surcharge
from dunnage.planning.provisioning.packing.bins import Bin
from dunnage.planning.provisioning.packing.scheduler_simulation import stranded
from dunnage.planning.provisioning.packing.strategies import TIGHT, Packer, PackingStrategy
from dunnage.planning.provisioning.packing.tightest import tightest
from dunnage.planning.provisioning.pod_groups import PodBatch
from dunnage.planning.provisioning.vectors import CPU_AXIS, MEMORY_AXIS

# Fewer pods than this get the packing with the lowest planned cost. If some are stranded, a node is
# left empty or nearly so, and is soon removed; spare room bought against that would be paid for as
# long as they run.
MIN_PODS_TO_SIMULATE = 12
# For the same reason, no packing is chosen whose planned cost is above this times the lowest.
MAX_COST_RATIO = 1.15
# With more pods than this, the scheduler is simulated on a sample.
SAMPLE_PODS = 2500
# A sample of a varied problem is a poor guide, so it is taken only with more pods than this.
VARIED_SAMPLE_FROM = 2 * SAMPLE_PODS
# With more than MANY_PODS there is no simulation if per-node limits call for this share of the
# nodes, since the nodes then cannot be fewer and larger.
MANY_PODS, SET_BY_LIMITS = 300, 0.75
# Charges on each node for the room that kube-scheduler will leave unused on it, in multiples of a
# large pod's price.
SMALL_PENALTY, MEDIUM_PENALTY, LARGE_PENALTY, FEWEST_NODES = 0.3, 1.0, 3.0, 100.0
# How many types are each tried alone: as a rule, and for a varied problem.
SOLE_TYPES = 4
VARIED_SOLE_TYPES = 2
# A node that is less full than this is the tail of a packing.
FULL = 0.75
# With no more nodes than this, each is also tried a size larger.
FEW_NODES = 6
# A second purchase costs this many times its pods' prices: it is small, and is filled badly too.
SECOND_PURCHASE = 1.3
# The standard deviations of a second purchase that are added to its mean. Stranded pods also wait.
RISK_AVERSION = 0.5
# The share that a packing is expected to save before it displaces the first, whose planned cost is
# lower.
MARGIN = 0.005


class Packing(NamedTuple):
    """Bins, and the dollars an hour that guiding their pods is expected to save."""

    bins: list[Bin]
    guidance_saving: float = 0.0


def pack(
    index: OfferingIndex,
    counts: Mapping[PodBatch, int],
    offerings: Mapping[PodBatch, Bits],
    surcharge: Surcharge,
    *,
    simulate: bool,
) -> list[Bin]:
    """Returns bins for so many pods of each batch, each batch on its own `offerings`.

    Without `simulate` it returns the unbiased packing.
    """
    if simulate:
        return best_packing(index, counts, offerings, surcharge).bins
    packers = _packers(index, counts, offerings, surcharge)
    return [bin_ for packer in packers for bin_ in packer.bins(TIGHT)]


def best_packing(
    index: OfferingIndex,
    counts: Mapping[PodBatch, int],
    offerings: Mapping[PodBatch, Bits],
    surcharge: Surcharge,
) -> Packing:
    """Returns the packing that is expected to cost least once all its pods are bound."""
    parts = [
        Packing(tightest(packer))
        if all(batch.group.treatment.is_guided for batch in packer.counts)
        else _best_after_scheduling(packer)
        for packer in _packers(index, counts, offerings, surcharge)
    ]
    bins = [bin_ for part in parts for bin_ in part.bins]
    return Packing(bins, sum(part.guidance_saving for part in parts))


def _packers(
    index: OfferingIndex,
    counts: Mapping[PodBatch, int],
    offerings: Mapping[PodBatch, Bits],
    surcharge: Surcharge,
) -> Iterator[Packer]:
    """Yields a packer for each set of batches that shares no node with the others.

    A node is held only if all its pods are guided, so those keep to themselves unless they are few.
    """
    guided = sum(counts[batch] for batch in offerings if batch.group.treatment.is_guided)
    kinds: dict[tuple[bool, bool], dict[PodBatch, Bits]] = defaultdict(dict)
    for batch, subset in offerings.items():
        is_mixed = guided < MIN_PODS_TO_SIMULATE or not batch.group.treatment.is_guided
        kinds[batch.group.is_retry, is_mixed][batch] = subset
    for kind in sorted(kinds):
        for batches in _independent(kinds[kind]):
            yield Packer(index, {batch: counts[batch] for batch in batches}, offerings, surcharge)


def _independent(offerings: Mapping[PodBatch, Bits]) -> list[list[PodBatch]]:
    """Splits the batches into sets that share no offering, and so can be packed apart."""
    parts: list[Bits] = []
    for subset in dict.fromkeys(offerings.values()):
        joined = union(part for part in parts if part & subset) | subset
        parts = [*(part for part in parts if not part & subset), joined]
    return [[batch for batch, subset in offerings.items() if subset & part] for part in parts]


def _best_after_scheduling(packer: Packer) -> Packing:
    """Returns the packing that is expected to cost least, with its second purchase."""
    problem, pods = packer.problem, sum(packer.counts.values())
    if len(problem.sizes) == 1:
        return Packing(packer.bins(TIGHT))
    if pods > MANY_PODS and (bins := _set_by_limits(packer)):
        return Packing(bins)
    if pods > (VARIED_SAMPLE_FROM if problem.is_varied else SAMPLE_PODS):
        share = SAMPLE_PODS / pods
        strategy, saving = _best_strategy(packer.of(_sample(packer.counts, share)))
        return Packing(packer.bins(strategy), saving / share)
    strategy, saving = _best_strategy(packer)
    bins = packer.bins(strategy)
    if pods < MIN_PODS_TO_SIMULATE or not 1 < len(bins) <= FEW_NODES:
        return Packing(bins, saving)
    most = MAX_COST_RATIO * packer.cost(packer.bins(TIGHT))
    packings = [bins, *(packing for packing in _enlarged(bins) if packer.cost(packing) <= most)]
    position, expected_costs = _cheapest(packer, packings)
    saving += expected_costs[position] - expected_costs[0]
    return Packing(packings[position], max(0.0, saving))


def _set_by_limits(packer: Packer) -> list[Bin] | None:
    """Returns a packing without simulation if per-node limits set the node count, or else None.

    kube-scheduler fills like nodes best, so those are taken if they come near the lower bound.
    """
    problem = packer.problem
    total, largest = problem.counts @ problem.need, np.maximum(problem.room.max(axis=0), 1e-9)
    if not problem.min_nodes or problem.min_nodes < SET_BY_LIMITS * (total / largest).max():
        return None
    alike = PackingStrategy(0.0, frozenset(packer.best_single_types(1, 2)), FULL, is_quick=True)
    bound = problem.dual_prices @ problem.counts
    for strategy, most in ((alike, MAX_COST_RATIO * bound), (TIGHT, np.inf)):
        rows, _, nodes = map(np.array, zip(*packer.patterns(strategy), strict=True))
        if problem.min_nodes >= SET_BY_LIMITS * nodes.sum() and nodes @ problem.cost[rows] <= most:
            return packer.bins(strategy)
    return None


def _best_strategy(packer: Packer) -> tuple[PackingStrategy, float]:
    """Returns the strategy whose packing does best in the scheduler simulation.

    With it comes how much more that is expected to cost than the cheapest packing as planned.
    """
    if len(packer.bins(TIGHT)) <= 1:
        return TIGHT, 0.0
    distinct: dict[object, PackingStrategy] = {}
    for strategy in _strategies(packer):
        bins = packer.bins(strategy)
        if sum(bin_.pods for bin_ in bins) >= sum(bin_.pods for bin_ in packer.bins(TIGHT)):
            offerings = Counter((bin_.best_offering(), bin_.zones_open()) for bin_ in bins)
            distinct.setdefault(frozenset(offerings.items()), strategy)
    costs = {strategy: packer.cost(packer.bins(strategy)) for strategy in distinct.values()}
    strategies = sorted(costs, key=lambda strategy: round(costs[strategy], 9))
    if sum(packer.counts.values()) < MIN_PODS_TO_SIMULATE:
        return strategies[0], 0.0
    strategies = [
        strategy
        for strategy in strategies
        if costs[strategy] <= MAX_COST_RATIO * costs[strategies[0]]
    ]
    position, expected_costs = _cheapest(packer, [packer.bins(strategy) for strategy in strategies])
    return strategies[position], expected_costs[position] - costs[strategies[0]]


def _cheapest(packer: Packer, packings: Sequence[Sequence[Bin]]) -> tuple[int, list[float]]:
    """Returns the position of the packing that is cheapest with nodes for the pods it strands.

    With it comes the expected cost of each packing.
    """
    first = [packer.cost(packing) for packing in packings]
    if len(packings) == 1:
        return 0, first
    problem = packer.problem
    unscheduled = stranded(problem, packer.counts, packings)
    # That purchase is at least one whole node.
    alone = np.where(problem.allowed, problem.cost[:, None], np.inf).min(axis=0)
    second = np.maximum(
        SECOND_PURCHASE * unscheduled @ packer.corrected_prices,
        np.where(unscheduled, alone, 0).max(axis=2),
    )
    expected_costs = first + second.mean(axis=0)
    costs = expected_costs + RISK_AVERSION * second.std(axis=0)
    costs[0] *= 1 - MARGIN
    return int(costs.argmin()), expected_costs.tolist()


def _strategies(packer: Packer) -> Iterator[PackingStrategy]:
    """Yields the tightest strategy, then those with larger nodes and with fewer types."""
    if packer.problem.is_varied:
        yield from (TIGHT, PackingStrategy(MEDIUM_PENALTY), PackingStrategy(LARGE_PENALTY))
        for node_type in packer.best_single_types(1, VARIED_SOLE_TYPES):
            yield PackingStrategy(SMALL_PENALTY, frozenset([node_type]), FULL)
        return
    yield from (
        TIGHT,
        PackingStrategy(SMALL_PENALTY),
        PackingStrategy(MEDIUM_PENALTY),
        PackingStrategy(LARGE_PENALTY),
    )
    if len(packer.bins(TIGHT)) <= FEW_NODES:
        yield PackingStrategy(FEWEST_NODES)
    spent: Counter[NodeType] = Counter()
    for row, _, nodes in packer.patterns(PackingStrategy(MEDIUM_PENALTY)):
        spent[packer.node_types[row]] += nodes * packer.problem.cost[row]
    main = [node_type for node_type, _ in spent.most_common(3)]
    zones = sum(
        not is_free for is_free, *_ in {candidate.zones_open() for candidate in packer.bins(TIGHT)}
    )
    for node_types in (
        main[:1],
        main[:2],
        main,
        *([candidate] for candidate in packer.best_single_types(zones, SOLE_TYPES)),
    ):
        yield PackingStrategy(SMALL_PENALTY, frozenset(node_types), FULL)
        yield PackingStrategy(SMALL_PENALTY, frozenset(node_types), 0.0)


def _enlarged(bins: Sequence[Bin]) -> Iterator[list[Bin]]:
    """Yields copies of the packing in which one node has more cpu, or more memory."""
    for number, bin_ in enumerate(bins):
        index, offering = bin_.index, bin_.best_offering()
        no_smaller = bin_.fitting() & index.no_smaller_than(offering)
        more = (
            index.by_room[axis].above(1.2 * index.room[offering][axis])
            for axis in (CPU_AXIS, MEMORY_AXIS)
        )
        for larger in dict.fromkeys(
            lowest(no_smaller & subset) for subset in more if no_smaller & subset
        ):
            yield [*bins[:number], bin_.no_smaller_than(larger), *bins[number + 1 :]]


def _sample(counts: Mapping[PodBatch, int], share: float) -> dict[PodBatch, int]:
    """Returns this share of the pods, taken evenly from the batches."""
    marks = [round(total * share) for total in accumulate(counts.values(), initial=0)]
    return {
        batch: end - start
        for batch, (start, end) in zip(counts, pairwise(marks), strict=True)
        if end > start
    }
