"""Packs one set of batches under each of several strategies."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dunnage.planning.provisioning.offerings.bitsets import Bits
from dunnage.planning.provisioning.offerings.enumerate import NodeType
from dunnage.planning.provisioning.offerings.index import OfferingIndex
from dunnage.planning.provisioning.packing.assignment import (
    Surcharge,
    assign_pods,
    cost_of,
    merged,
)
from dunnage.planning.provisioning.packing.bins import Bin
from dunnage.planning.provisioning.packing.lp import Floats
from dunnage.planning.provisioning.packing.patterns import Pattern, Terms, refined
from dunnage.planning.provisioning.packing.problem import Problem
from dunnage.planning.provisioning.pod_groups import PodBatch
from dunnage.planning.provisioning.vectors import CPU_AXIS, MEMORY_AXIS, STORAGE_AXIS

# Rounds of value correction for the tightest packing, and for each other one, which starts from the
# tightest packing's prices.
TIGHT_TRIES, OTHER_TRIES = 3, 2
# With more size classes than this, a try is slow, and a third gains little.
MANY_SIZES = 128
# Only the last few bins of a packing have room to spare.
MERGED_BINS = 16
# When storage requests are evened out, a node takes at most this many times its share of them.
EVEN_DISKS = 1.2
# A spread stalls once its smallest zone is full, so other packings even the zones out.
ZONE_PENALTY = 0.2
# The charge on each node when types are ranked, in multiples of a large pod's price.
RANKING_PENALTY = 0.3


class PackingStrategy(NamedTuple):
    """A bias on the packing, towards larger nodes or fewer types. `TIGHT` has none."""

    node_penalty: float = 0.0  # a charge on each node, in multiples of a large pod's price
    node_types: frozenset[NodeType] | None = None  # the only types for pods that one of them holds
    # A node that is at least this full keeps its type, though a cheaper one would hold its pods.
    keep_type_from: float | None = None
    is_quick: bool = False  # one try, from the dual prices without correction
    is_cautious: bool = True  # it evens out disks and zones, since kube-scheduler will scatter pods


TIGHT = PackingStrategy(is_cautious=False)


class Packer:
    """Makes and caches the packings of one set of batches, one for each strategy."""

    def __init__(
        self,
        index: OfferingIndex,
        counts: Mapping[PodBatch, int],
        offerings: Mapping[PodBatch, Bits],
        surcharge: Surcharge,
        tries: int = TIGHT_TRIES,
    ) -> None:
        self.counts, self.surcharge = counts, surcharge
        self.problem = problem = Problem(
            index,
            counts,
            offerings,
            lambda offering: index.offerings[offering].cost + surcharge(offering),
        )
        self.node_types = [index.offerings[offering].node_type for offering in problem.offerings]
        # The price of the pod that the average dollar is spent on.
        self.large_pod_price = float(
            problem.dual_prices**2 @ problem.counts / (problem.dual_prices @ problem.counts)
        )
        self._offerings = offerings
        self._tries = min(tries, OTHER_TRIES) if len(problem.sizes) > MANY_SIZES else tries
        self._patterns: dict[PackingStrategy, list[Pattern]] = {}
        self._bins: dict[PackingStrategy, list[Bin]] = {}

    @cached_property
    def corrected_prices(self) -> Floats:
        """The corrected dual price of each size class, as the tightest packing found it."""
        terms, first = self._terms(TIGHT, self.problem.dual_prices), self.problem.dual_prices
        self._patterns[TIGHT], prices = refined(self.problem, terms, first, self._tries)
        return prices

    def of(self, counts: Mapping[PodBatch, int], tries: int = TIGHT_TRIES) -> "Packer":
        """Returns a packer for these counts of pods, with the same offerings and surcharge."""
        return Packer(self.problem.index, counts, self._offerings, self.surcharge, tries)

    def patterns(self, strategy: PackingStrategy) -> list[Pattern]:
        """Returns the patterns that the strategy leads to."""
        strategy = strategy._replace(keep_type_from=None)
        prices = self.problem.dual_prices if strategy.is_quick else self.corrected_prices
        tries = 1 if strategy.is_quick or self.problem.is_varied else OTHER_TRIES
        if strategy not in self._patterns:
            terms = self._terms(strategy, prices)
            self._patterns[strategy], _ = refined(self.problem, terms, prices, tries)
        return self._patterns[strategy]

    def bins(self, strategy: PackingStrategy) -> list[Bin]:
        """Returns the bins that the strategy leads to."""
        if strategy not in self._bins:
            self._bins[strategy] = self.bins_from(self.patterns(strategy), strategy)
        return self._bins[strategy]

    def bins_from(
        self, patterns: Sequence[Pattern], strategy: PackingStrategy = TIGHT
    ) -> list[Bin]:
        """Returns bins for these patterns. Pods that they leave over are packed tightly."""
        remaining, bins = dict(self.counts), []
        for bin_, offering in assign_pods(self.problem, patterns, remaining, self._offerings):
            room = bin_.index.room[offering]
            is_kept = strategy.keep_type_from is not None and any(
                bin_.load[axis] >= strategy.keep_type_from * room[axis]
                for axis in (CPU_AXIS, MEMORY_AXIS)
            )
            bins.append(bin_.no_smaller_than(offering) if is_kept else bin_)
        if bins and any(remaining.values()):
            left_over = {batch: count for batch, count in remaining.items() if count}
            bins += self.of(left_over, tries=1).bins(TIGHT)
        node_penalty = strategy.node_penalty * self.large_pod_price if strategy.is_cautious else 0.0
        last = merged(bins[-MERGED_BINS:], lambda offering: self.surcharge(offering) + node_penalty)
        return bins[:-MERGED_BINS] + last

    def cost(self, bins: Iterable[Bin]) -> float:
        """Returns the planned cost of these bins, with their surcharges."""
        return sum(cost_of(bin_, self.surcharge) for bin_ in bins)

    def best_single_types(self, zones: int, most: int) -> list[NodeType]:
        """Returns the types that each hold the whole mix most cheaply, with a node in each zone."""
        problem = self.problem
        load = (problem.counts @ problem.need / np.maximum(problem.room, 1e-9)).max(axis=1)
        nodes = np.maximum(np.ceil(load * 1.02), max(zones, problem.min_nodes))
        costs = nodes * (problem.cost + RANKING_PENALTY * self.large_pod_price)
        ranked = (self.node_types[row] for row in np.argsort(costs, kind="stable"))
        return list(dict.fromkeys(ranked))[:most]

    def _terms(self, strategy: PackingStrategy, prices: Floats) -> Terms:
        """Returns the offerings as the strategy sees them."""
        problem = self.problem
        allowed, room = problem.allowed, problem.room.copy()
        if strategy.node_types is not None:
            chosen = allowed & np.array(
                [[node_type in strategy.node_types] for node_type in self.node_types]
            )
            allowed = np.where(chosen.any(axis=0), chosen, allowed)
        if strategy.is_cautious:
            # A disk is sized for the pods of the plan, but will get the average mix.
            storage = problem.need[:, STORAGE_AXIS]
            fair = problem.cost * (storage @ problem.counts) / (prices @ problem.counts)
            most = np.maximum(EVEN_DISKS * fair + storage.max() / 2, storage.max())
            room[:, STORAGE_AXIS] = np.minimum(
                room[:, STORAGE_AXIS], np.maximum(most, problem.included_bytes)
            )
        cost = problem.cost + strategy.node_penalty * self.large_pod_price
        return Terms(allowed, room, cost, ZONE_PENALTY if strategy.is_cautious else 0.0)
