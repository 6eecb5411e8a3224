"""Lots and offers reduced to a few small arrays, for the optimiser."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from dunnage.planning.provisioning.offerings.bitsets import Bits, grouped, lowest, union
from dunnage.planning.provisioning.offerings.index import OfferingIndex
from dunnage.planning.provisioning.packing.lp import Flags, Floats, dual_prices
from dunnage.planning.provisioning.pod_groups import PodBatch
from dunnage.planning.provisioning.topology.constraints import PodConstraints, Rule, TopologyGroup
from dunnage.planning.provisioning.vectors import STORAGE_AXIS, Vector

# With more sizes than this, near ones are treated as one.
MOST_SIZES = 160
# A limit on pods a node is left to dealing when another needs this many times as many nodes.
MINOR = 4


@dataclass(frozen=True, slots=True, eq=False)
class Size:
    """Lots that the optimiser does not tell apart."""

    lots: Sequence[PodBatch]
    pods: int
    need: Vector  # on average
    offers: Bits
    family: TopologyGroup | None  # of pods of which a node takes only so many
    limit: float


class Problem:
    def __init__(
        self,
        menu: OfferingIndex,
        counts: Mapping[PodBatch, int],
        offers: Mapping[PodBatch, Bits],
        cost: Callable[[int], float],
        *,
        relaxed: bool = False,
    ) -> None:
        """A `relaxed` problem is no harder than the real one, so that it can give a bound."""
        self.menu = menu
        self.sizes = _sizes(counts, offers, relaxed)
        self.need: Floats = np.array([size.need for size in self.sizes])
        self.counts: Floats = np.array([size.pods for size in self.sizes], dtype=float)
        total = self.counts @ self.need
        audiences = {size.offers for size in self.sizes}
        if relaxed:  # the menu is in order of cost to a plan, which is not always that of the bill
            audiences.update(
                grouped((m.pool.node_cost, b) for m, b in menu.markets.items()).values()
            )
            audiences.add(menu.all & ~menu.reserved)
        wanted = union(size.offers for size in self.sizes)
        self.offers = undominated(menu, [bits & wanted for bits in audiences], total.tolist())
        self.room: Floats = np.minimum([menu.room[offer] for offer in self.offers], total)
        self.cost: Floats = np.array([cost(offer) for offer in self.offers])
        models = [menu.offers[offer].model for offer in self.offers]
        self.included: Floats = np.array([model.included for model in models], dtype=float)
        self.byte_cost: Floats = np.array([model.byte_cost for model in models])
        admitted = {
            bits: [bool(bits >> offer & 1) for offer in self.offers]
            for bits in {size.offers for size in self.sizes}
        }
        self.allowed: Flags = np.array([admitted[size.offers] for size in self.sizes]).T
        families: dict[TopologyGroup | None, int] = {}
        self.family = np.array([families.setdefault(s.family, len(families)) for s in self.sizes])
        self.limit: Floats = np.array([size.limit for size in self.sizes], dtype=float)

        zones = [menu.offers[offer].market.zone for offer in self.offers]
        self.zone = np.unique(zones, return_inverse=True)[1]
        self.binding = np.flatnonzero(total)

    def disk_cost(self, rows: NDArray[np.intp], scratch: Floats) -> Floats:
        """For each of these offers, of so many bytes of requests."""
        return self.byte_cost[rows] * np.maximum(0.0, scratch - self.included[rows])

    @property
    def least_nodes(self) -> float:
        """That limits on pods a node call for."""
        return float(np.bincount(self.family, self.counts / self.limit).max())

    @cached_property
    def worth(self) -> Floats:
        """Of one pod of each size, with the family that needs the most nodes as one more axis."""
        nodes = np.bincount(self.family, self.counts / self.limit)
        share = (self.family == nodes.argmax()) / self.limit
        need = np.column_stack([self.need, share])
        room = np.column_stack([self.room, np.ones(len(self.offers))])
        # Every byte is charged at the lowest rate, and offers are credited with what they include.
        rate = min(self.byte_cost.min(), (self.cost / np.maximum(1, self.included)).min() / 2)
        is_worthwhile = self.counts @ self.need[:, STORAGE_AXIS] > self.included.min()
        rate = rate if is_worthwhile else 0.0
        worth = dual_prices(need, self.counts, room, self.cost - rate * self.included, self.allowed)
        return np.maximum(worth + rate * need[:, STORAGE_AXIS], 1e-12)


def undominated(
    menu: OfferingIndex, audiences: Iterable[Bits], total: Sequence[float]
) -> list[int]:
    """Leaves out an offer when one that is no dearer admits the same pods and has as much room."""
    audiences = list(audiences)
    left, kept = union(audiences), []
    while left:
        kept.append(offer := lowest(left))
        better = union(bits for bits in audiences if not bits >> offer & 1)
        for ladder, room, wanted in zip(menu.ladders, menu.room[offer], total, strict=True):
            if room < wanted:
                better |= ladder.above(room)
        if total[STORAGE_AXIS] > (included := menu.offers[offer].model.included):
            better |= menu.included.above(included)
        left &= better
    return kept


def _sizes(
    counts: Mapping[PodBatch, int], offers: Mapping[PodBatch, Bits], relaxed: bool
) -> list[Size]:
    families = _families(counts, relaxed)
    exact: dict[tuple[Vector, Bits, Rule | None], list[PodBatch]] = defaultdict(list)
    for lot in counts:
        exact[lot.group.need, offers[lot], families.get(lot)].append(lot)
    parts = [(lots, bits, rule) for (_, bits, rule), lots in exact.items()]
    ratio = 1.1
    while len(parts) > MOST_SIZES and ratio < 4:
        parts, ratio = _blurred(exact, ratio, relaxed), ratio**1.5
    sizes = []
    for lots, bits, rule in parts:
        pods = [counts[lot] for lot in lots]
        need = lots[0].group.need
        if any(lot.group.need != need for lot in lots):
            need = tuple(np.average([lot.group.need for lot in lots], 0, pods).tolist())
        family, limit = (rule.tally, rule.limit) if rule else (None, math.inf)
        sizes.append(Size(lots, sum(pods), need, bits, family, limit))
    return sizes


def _blurred(
    exact: Mapping[tuple[Vector, Bits, Rule | None], list[PodBatch]], ratio: float, relaxed: bool
) -> list[tuple[list[PodBatch], Bits, Rule | None]]:
    """Joins sizes within `ratio` of each other, if the largest offers suit both alike."""
    steps = np.log1p([need for need, _, _ in exact]) // math.log(ratio)
    near: dict[object, tuple[list[PodBatch], Bits, Rule | None]] = {}
    for step, ((_, bits, rule), lots) in zip(steps.tolist(), exact.items(), strict=True):
        key = *step, bits.bit_length(), lots[0].group.shape.node_terms, rule
        joined, shared, _ = near.get(key, ([], bits, rule))
        joined += lots
        near[key] = joined, shared | bits if relaxed else shared & bits, rule
    return list(near.values())


def _families(counts: Mapping[PodBatch, int], relaxed: bool) -> dict[PodBatch, Rule]:
    """Each lot's tightest limit on pods like itself, if it is one that shapes the plan."""
    tightest = {}
    nodes: Counter[Rule] = Counter()

    @cache
    def tightest_of(ties: PodConstraints) -> Rule | None:
        own = (rule for rule in ties.limits if rule.own and not (relaxed and rule.soft))
        return min(own, key=lambda rule: rule.limit, default=None)

    for lot, count in counts.items():
        if rule := tightest_of(lot.group.ties):
            tightest[lot] = rule
            nodes[rule] += math.ceil(count / rule.limit)
    most = max(nodes.values(), default=0)
    return {lot: rule for lot, rule in tightest.items() if nodes[rule] * MINOR > most}
