"""Reduces batches and offerings to the few small arrays that the optimiser works on."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from operator import mul

import numpy as np
from numpy.typing import NDArray

from dunnage.planning.provisioning.offerings.bitsets import Bits, lowest, union
from dunnage.planning.provisioning.offerings.index import OfferingIndex
from dunnage.planning.provisioning.packing.lp import Flags, Floats, dual_prices
from dunnage.planning.provisioning.pod_groups import PodBatch
from dunnage.planning.provisioning.topology.constraints import PodConstraints, Rule
from dunnage.planning.provisioning.vectors import STORAGE_AXIS, Vector

# With more size classes than this, near ones are merged.
MAX_SIZES = 160
# With more than this before merging, a problem is varied, and the search spends less on it.
VARIED_SIZES = 320
# A per-node limit is left to the assignment step if another limit needs this many times as many
# nodes.
MINOR_LIMIT_RATIO = 4
# If there are too many size classes and more per-node limits than this, the limits are summed.
MAX_LIMITS = 32

_Limit = Rule | bool | None  # True stands for any of the limits that are summed
_Part = tuple[list[PodBatch], Bits, _Limit]


@dataclass(frozen=True, slots=True, eq=False)
class SizeClass:
    """Batches whose requests, offerings and per-node limit the optimiser does not tell apart."""

    batches: Sequence[PodBatch]
    pods: int
    need: Vector  # the mean of its pods' requests
    offerings: Bits
    limit_group: Hashable  # one node takes at most `limit` pods of the classes that share it
    limit: float
    is_summed: bool = False  # whether `limit` is the sum of its batches' separate limits


class Problem:
    """A bin packing problem as arrays, by size class and by undominated offering.

    An offering's position in these arrays is called its row. A `relaxed` problem is no harder than
    the real one, so that it can give a lower bound.
    """

    def __init__(
        self,
        index: OfferingIndex,
        counts: Mapping[PodBatch, int],
        offerings: Mapping[PodBatch, Bits],
        cost: Callable[[int], float],
        *,
        relaxed: bool = False,
        apart: Iterable[Bits] = (),  # sets whose offerings only their own members can dominate
    ) -> None:
        self.index = index
        self.sizes, unmerged = _sizes(counts, offerings, relaxed)
        self.is_varied = unmerged > VARIED_SIZES
        self.need: Floats = np.array([size.need for size in self.sizes])
        self.counts: Floats = np.array([size.pods for size in self.sizes], dtype=float)
        total = self.counts @ self.need
        allowed_sets = {size.offerings for size in self.sizes}.union(apart)
        if relaxed:  # the index is ordered by cost to a plan, which is not always the billed cost
            allowed_sets.update(index.targets.by(lambda target: target.pool.node_cost).values())
            allowed_sets.add(index.all & ~index.reserved)
            allowed_sets.update(index.in_list_order)
        wanted = union(size.offerings for size in self.sizes)
        self.offerings = undominated(
            index, [subset & wanted for subset in allowed_sets], total.tolist()
        )
        self.room: Floats = np.minimum([index.room[offering] for offering in self.offerings], total)
        self.cost: Floats = np.array([cost(offering) for offering in self.offerings])
        node_types = [index.offerings[offering].node_type for offering in self.offerings]
        self.included_bytes: Floats = np.array(
            [node_type.included_bytes for node_type in node_types], dtype=float
        )
        self.byte_cost: Floats = np.array([node_type.byte_cost for node_type in node_types])
        admitted = {
            subset: [bool(subset >> offering & 1) for offering in self.offerings]
            for subset in {size.offerings for size in self.sizes}
        }
        self.allowed: Flags = np.array([admitted[size.offerings] for size in self.sizes]).T
        limit_groups: dict[Hashable, int] = {}
        self.limit_group = np.array(
            [limit_groups.setdefault(size.limit_group, len(limit_groups)) for size in self.sizes]
        )
        self.limit: Floats = np.array([size.limit for size in self.sizes], dtype=float)

        zones = [index.offerings[offering].target.zone for offering in self.offerings]
        self.zone = np.unique(zones, return_inverse=True)[1]
        self.binding = np.flatnonzero(total)
        self.first_fills: dict[Hashable, Floats] = {}  # a cache for the generation of patterns

    def disk_cost(self, rows: NDArray[np.intp], storage: Floats) -> Floats:
        """Returns what each of these rows pays, beyond its smallest disk, for `storage` bytes."""
        return self.byte_cost[rows] * np.maximum(0.0, storage - self.included_bytes[rows])

    @property
    def min_nodes(self) -> float:
        """The fewest nodes that hostname spreads, anti-affinities and host ports allow."""
        return float(np.bincount(self.limit_group, self.counts / self.limit).max())

    @cached_property
    def dual_prices(self) -> Floats:
        """The dual price of one pod of each size class, in dollars an hour.

        The per-node limit that needs the most nodes is priced as one more resource.
        """
        nodes = np.bincount(self.limit_group, self.counts / self.limit)
        share = (self.limit_group == nodes.argmax()) / self.limit
        need = np.column_stack([self.need, share])
        room = np.column_stack([self.room, np.ones(len(self.offerings))])
        # Every byte is charged at the lowest rate, and offerings are credited with the bytes that
        # they include.
        rate = min(self.byte_cost.min(), (self.cost / np.maximum(1, self.included_bytes)).min() / 2)
        is_worthwhile = self.counts @ self.need[:, STORAGE_AXIS] > self.included_bytes.min()
        rate = rate if is_worthwhile else 0.0
        prices = dual_prices(
            need, self.counts, room, self.cost - rate * self.included_bytes, self.allowed
        )
        return np.maximum(prices + rate * need[:, STORAGE_AXIS], 1e-12)


def undominated(
    index: OfferingIndex, allowed_sets: Iterable[Bits], total: Sequence[float]
) -> list[int]:
    """Returns the offerings that no other dominates, cheapest first.

    One dominates another if it is no dearer, is in each of the same `allowed_sets`, and has as much
    room. Room beyond the `total` demand does not count.
    """
    allowed_sets = list(allowed_sets)
    candidates, kept = union(allowed_sets), []
    while candidates:
        kept.append(offering := lowest(candidates))
        better = union(subset for subset in allowed_sets if not subset >> offering & 1)
        for by_amount, room, wanted in zip(index.by_room, index.room[offering], total, strict=True):
            if room < wanted:
                better |= by_amount.above(room)
        if total[STORAGE_AXIS] > (
            included_bytes := index.offerings[offering].node_type.included_bytes
        ):
            better |= index.included_bytes.above(included_bytes)
        candidates &= better
    return kept


def _sizes(
    counts: Mapping[PodBatch, int], offerings: Mapping[PodBatch, Bits], relaxed: bool
) -> tuple[list[SizeClass], int]:
    """Returns the size classes, merged while they are too many, and their number before that."""
    limit_groups = _limit_groups(counts, relaxed)
    exact = _exact_sizes(counts, offerings, limit_groups)
    unmerged = len(exact)
    if unmerged > MAX_SIZES and len(set(limit_groups.values())) > MAX_LIMITS:
        exact = _exact_sizes(counts, offerings, dict.fromkeys(limit_groups, True))
    parts = [(batches, subset, rule) for (_, subset, rule), batches in exact.items()]
    if len(parts) > MAX_SIZES:
        parts = _rounded_together(parts, relaxed)
    sizes = []
    for batches, subset, rule in parts:
        pods = [counts[batch] for batch in batches]
        need = batches[0].group.own_need
        if any(batch.group.own_need != need for batch in batches):
            by_axis = zip(*(batch.group.own_need for batch in batches), strict=True)
            need = tuple(sum(map(mul, amounts, pods)) / sum(pods) for amounts in by_axis)
        size = partial(SizeClass, batches, sum(pods), need, subset)
        if isinstance(rule, Rule):
            sizes.append(size(rule.topology_group, rule.limit))
        elif rule:
            rules = {limit_groups[batch] for batch in batches}
            sizes.append(size(batches[0], sum(rule.limit for rule in rules), is_summed=True))
        else:
            sizes.append(size(None, math.inf))
    return sizes, unmerged


def _exact_sizes(
    batches: Iterable[PodBatch],
    offerings: Mapping[PodBatch, Bits],
    limits: Mapping[PodBatch, _Limit],
) -> dict[tuple[Vector, Bits, _Limit], list[PodBatch]]:
    """Groups the batches whose requests, offerings and per-node limit are equal."""
    exact = defaultdict(list)
    for batch in batches:
        exact[batch.group.own_need, offerings[batch], limits.get(batch)].append(batch)
    return exact


def _rounded_together(parts: Sequence[_Part], relaxed: bool) -> list[_Part]:
    """Merges near size classes, if the largest offerings suit both, until they are few enough."""
    logarithms = np.log1p([batches[0].group.own_need for batches, _, _ in parts])
    numbers: dict[object, int] = {}
    kinds = [
        numbers.setdefault(
            (subset.bit_length(), batches[0].group.shape.node_terms, rule), len(numbers)
        )
        for batches, subset, rule in parts
    ]
    ratio = 1.1
    while True:
        keys = list(zip(kinds, *(logarithms // math.log(ratio)).T.tolist(), strict=True))
        ratio **= 1.5
        if len(set(keys)) <= MAX_SIZES or ratio >= 4:
            break
    near: dict[object, _Part] = {}
    for key, (batches, subset, rule) in zip(keys, parts, strict=True):
        joined, shared, _ = near.get(key, ([], subset, rule))
        joined += batches
        near[key] = joined, shared | subset if relaxed else shared & subset, rule
    return list(near.values())


def _limit_groups(counts: Mapping[PodBatch, int], relaxed: bool) -> dict[PodBatch, Rule]:
    """Returns each batch's tightest per-node limit on pods like its own, unless that is minor."""
    tightest = {}
    nodes: Counter[Rule] = Counter()

    @cache
    def tightest_of(constraints: PodConstraints) -> Rule | None:
        on_itself = (
            rule
            for rule in constraints.hostname_limits
            if rule.counts_itself and not (relaxed and rule.soft)
        )
        return min(on_itself, key=lambda rule: rule.limit, default=None)

    for batch, count in counts.items():
        if rule := tightest_of(batch.group.constraints):
            tightest[batch] = rule
            nodes[rule] += math.ceil(count / rule.limit)
    most = max(nodes.values(), default=0)
    return {
        batch: rule for batch, rule in tightest.items() if nodes[rule] * MINOR_LIMIT_RATIO > most
    }
