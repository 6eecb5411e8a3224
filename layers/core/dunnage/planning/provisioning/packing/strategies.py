"""Makes packings of one set of lots, each to a recipe."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dunnage.planning.provisioning.offerings.bitsets import Bits
from dunnage.planning.provisioning.offerings.enumerate import NodeType
from dunnage.planning.provisioning.offerings.index import OfferingIndex
from dunnage.planning.provisioning.packing.assignment import Surcharge, assign_pods, merged
from dunnage.planning.provisioning.packing.bins import Bin
from dunnage.planning.provisioning.packing.lp import Floats
from dunnage.planning.provisioning.packing.patterns import Pattern, Terms, refined
from dunnage.planning.provisioning.packing.problem import Problem
from dunnage.planning.provisioning.pod_groups import PodBatch
from dunnage.planning.provisioning.vectors import CPU_AXIS, MEMORY_AXIS, STORAGE_AXIS

# Tries at the tightest packing, and then at each other one, which starts from what those taught.
TIGHT_TRIES, OTHER_TRIES = 3, 2
# With more sizes than this, a try is slow, and a third gains little.
MANY_SIZES = 128
# Only the last few bins of a packing have room to spare.
MERGED = 16
# The most of its fair share of all the disk requests that a node takes when they are evened out.
EVEN_DISKS = 1.2
# A spread stalls once its smallest zone is full, so other packings even the zones out.
CROWDING = 0.2


class PackingStrategy(NamedTuple):
    gap: float = 0.0  # a charge on each node, as a multiple of a large pod's worth
    models: frozenset[NodeType] | None = None  # for the pods that one of them holds
    keeps: float | None = None  # a node this full keeps its type, though a cheaper one would do
    is_quick: bool = False  # one try, which does not wait to learn from the tightest packing


TIGHT = PackingStrategy()


class Packer:
    def __init__(
        self,
        menu: OfferingIndex,
        counts: Mapping[PodBatch, int],
        offers: Mapping[PodBatch, Bits],
        surcharge: Surcharge,
        tries: int = TIGHT_TRIES,
    ) -> None:
        self.counts, self.surcharge = counts, surcharge
        self.problem = problem = Problem(
            menu, counts, offers, lambda offer: menu.offers[offer].cost + surcharge(offer)
        )
        self.models = [menu.offers[offer].model for offer in problem.offers]
        # The worth of the pod that the average dollar is spent on.
        self.large_pod = float(problem.worth**2 @ problem.counts / (problem.worth @ problem.counts))
        self._offers = offers
        self._tries = min(tries, OTHER_TRIES) if len(problem.sizes) > MANY_SIZES else tries
        self._patterns: dict[PackingStrategy, list[Pattern]] = {}
        self._bins: dict[PackingStrategy, list[Bin]] = {}

    @cached_property
    def worth(self) -> Floats:
        """Of one pod of each size, as the tightest packing found it."""
        terms, first = self._terms(TIGHT, self.problem.worth), self.problem.worth
        self._patterns[TIGHT], worth = refined(self.problem, terms, first, self._tries)
        return worth

    def of(self, counts: Mapping[PodBatch, int], tries: int = TIGHT_TRIES) -> "Packer":
        return Packer(self.problem.menu, counts, self._offers, self.surcharge, tries)

    def patterns(self, recipe: PackingStrategy) -> list[Pattern]:
        recipe = recipe._replace(keeps=None)
        worth, tries = (self.problem.worth, 1) if recipe.is_quick else (self.worth, OTHER_TRIES)
        if recipe not in self._patterns:
            terms = self._terms(recipe, worth)
            self._patterns[recipe], _ = refined(self.problem, terms, worth, tries)
        return self._patterns[recipe]

    def bins(self, recipe: PackingStrategy) -> list[Bin]:
        if recipe not in self._bins:
            left, bins = dict(self.counts), []
            for one, offer in assign_pods(self.problem, self.patterns(recipe), left, self._offers):
                room = one.menu.room[offer]
                is_kept = recipe.keeps is not None and any(
                    one.load[axis] >= recipe.keeps * room[axis] for axis in (CPU_AXIS, MEMORY_AXIS)
                )
                bins.append(one.no_smaller_than(offer) if is_kept else one)
            if bins and any(left.values()):
                bins += self.of({lot: n for lot, n in left.items() if n}, tries=1).bins(TIGHT)
            gap = recipe.gap * self.large_pod
            last = merged(bins[-MERGED:], lambda offer: self.surcharge(offer) + gap)
            self._bins[recipe] = bins[:-MERGED] + last
        return self._bins[recipe]

    def _terms(self, recipe: PackingStrategy, worth: Floats) -> Terms:
        problem = self.problem
        allowed, room = problem.allowed, problem.room.copy()
        if recipe.models is not None:
            chosen = allowed & np.array([[model in recipe.models] for model in self.models])
            allowed = np.where(chosen.any(axis=0), chosen, allowed)
        if recipe != TIGHT:
            # A disk is sized for the pods of the plan, but will get the average mix.
            scratch = problem.need[:, STORAGE_AXIS]
            fair = problem.cost * (scratch @ problem.counts) / (worth @ problem.counts)
            most = np.maximum(EVEN_DISKS * fair + scratch.max() / 2, scratch.max())
            room[:, STORAGE_AXIS] = np.minimum(
                room[:, STORAGE_AXIS], np.maximum(most, problem.included)
            )
        cost = problem.cost + recipe.gap * self.large_pod
        return Terms(allowed, room, cost, CROWDING if recipe != TIGHT else 0.0)
