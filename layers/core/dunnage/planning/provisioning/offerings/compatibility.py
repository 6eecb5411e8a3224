"""Finds the offerings on which a group of pods could run, and those that it prefers."""

from collections.abc import Sequence
from typing import Protocol

from dunnage.model.pods import PodShape
from dunnage.planning.provisioning.offerings.bitsets import Bits, lowest
from dunnage.planning.provisioning.offerings.index import OfferingIndex
from dunnage.planning.provisioning.pod_groups import PodGroup
from dunnage.planning.provisioning.topology.constraints import PodConstraints
from dunnage.planning.provisioning.topology.counts import Topology
from dunnage.planning.provisioning.topology.daemons import NewNodeDaemons
from dunnage.planning.provisioning.topology.selectors import SelectorIndex
from dunnage.planning.provisioning.treatment import Treatment


class _Headroom(Protocol):
    """The part of `CapHeadroom` that is needed here, since that class is in a higher layer."""

    index: OfferingIndex

    def affordable(self) -> Bits: ...


class Compatibility:
    """Matches pod groups to offerings for one plan.

    `buyable` are the offerings that were in stock and within the caps when the plan began.
    """

    def __init__(
        self, headroom: _Headroom, topology: Topology, selector_index: SelectorIndex, replicas: Bits
    ) -> None:
        self.index: OfferingIndex = headroom.index
        self.buyable = headroom.affordable() & ~self.index.static | replicas
        self._honour_preferences = topology.honour_preferences
        self.daemons = NewNodeDaemons(self.index, topology, selector_index)
        self._holding: dict[PodShape, Bits] = {}
        self._preferences: dict[tuple[PodShape, Treatment], tuple[Bits, ...]] = {}
        self._clear_of_daemons: dict[PodConstraints, Bits] = {}

    def offerings_for(self, group: PodGroup) -> Bits:
        """Returns the offerings that could hold one of the group's pods, in stock or not."""
        shape, index = group.shape, self.index
        if (holding := self._holding.get(shape)) is None:
            fitting = index.holding(group.need, sum(group.images.values()))
            holding = self._holding[shape] = index.admitting(shape) & fitting
        return holding & self.clear_of_daemons(group.constraints)

    def clear_of_daemons(self, constraints: PodConstraints) -> Bits:
        """Returns the offerings with no daemon that keeps the pod off by a port or a rule."""
        if constraints not in self._clear_of_daemons:
            clashing = self.daemons.clashing_with(constraints)
            self._clear_of_daemons[constraints] = self.index.all & ~clashing
        return self._clear_of_daemons[constraints]

    def meeting_hostname_affinity(self, constraints: PodConstraints) -> Bits:
        """Returns the offerings whose daemons alone meet the pod's hostname affinities."""
        offerings = self.index.all
        for rule in constraints.hostname_affinities:
            offerings &= self.daemons.counted_in(rule.topology_group)
        return offerings

    def preferences(self, group: PodGroup) -> tuple[Bits, ...]:
        """Returns the sets of offerings to keep to where possible, the most wanted first.

        They are the pod's own preferences (first those that its present node meets), then the pools
        by weight, then the types without accelerators, then those that are not metal.
        """
        shape, treatment, index = group.shape, group.treatment, self.index
        if (preferences := self._preferences.get((shape, treatment))) is None:
            preferred = sorted(shape.preferred_terms, key=lambda weighted: -weighted[0])
            own = (
                [index.matching(term) for _, term in preferred] if self._honour_preferences else []
            )
            met = [index.matching(term) for term in treatment.met_terms]
            if treatment.keeps_off_soft_taints:
                met.append(index.without_soft_taints(shape.tolerations))
            preferences = self._preferences[shape, treatment] = (
                *met,
                *own,
                index.without_soft_taints(shape.tolerations),
                *index.by_weight,
                index.all & ~index.accelerated | index.reserved,
                index.all & ~index.metal | index.reserved | self._needed_metal(group),
            )
        return preferences

    def narrow(
        self, offerings: Bits, preferences: Sequence[Bits], *, avoid_suspects: bool = True
    ) -> Bits:
        """Returns the offerings that meet the most wanted preferences and avoid the most suspects.

        It is empty only if the offerings are, or are too few for `minValues`.
        """
        offerings, suspects = self.index.meeting_min_values(offerings), self.index.suspects
        if not (suspects and avoid_suspects and offerings):
            return self._keep_to(offerings, preferences)
        own, general = self._split(preferences)
        offerings, _ = suspects.avoid_narrow(self.without_new_exotics(offerings, preferences))
        offerings, _ = suspects.avoid_broad(self._keep_to(offerings, own))
        return self._keep_to(offerings, general)

    def score(
        self, offerings: Bits, preferences: Sequence[Bits]
    ) -> tuple[Bits, int, tuple[int, ...]]:
        """Returns the best of these offerings, their narrow suspicion and the preferences missed.

        Lower is better in both. Broad suspects count among the preferences, after the pod's own.
        """
        suspects, suspicion, missed = self.index.suspects, 0, []
        if suspects:
            offerings, suspicion = suspects.avoid_narrow(offerings)
        own, _ = self._split(preferences)
        for position, preference in enumerate(preferences):
            if suspects and position == len(own):
                offerings, broad_suspicion = suspects.avoid_broad(offerings)
                missed.append(broad_suspicion)
            missed.append(int(not offerings & preference))
            offerings = offerings & preference or offerings
        return offerings, suspicion, tuple(missed)

    def without_new_exotics(self, offerings: Bits, preferences: Sequence[Bits]) -> Bits:
        """Leaves out accelerated and metal types, unless they would be chosen with no suspects."""
        index, chosen = self.index, self._keep_to(offerings, preferences)
        for exotic in (index.accelerated, index.metal):
            if not chosen & exotic & ~index.reserved:
                offerings &= ~exotic | chosen
        return offerings

    def _keep_to(self, offerings: Bits, preferences: Sequence[Bits]) -> Bits:
        meeting_min_values = self.index.meeting_min_values
        for preference in preferences if offerings else ():
            offerings = meeting_min_values(offerings & preference) or offerings
        return offerings

    def _split(self, preferences: Sequence[Bits]) -> tuple[Sequence[Bits], Sequence[Bits]]:
        """Returns the pod's own preferences, and those for pool weight and ordinary types."""
        general = len(self.index.by_weight) + 2
        return preferences[:-general], preferences[-general:]

    def _needed_metal(self, group: PodGroup) -> Bits:
        """Returns the metal offerings if the pod needs accelerators and metal is its cheapest node.

        Some families sell their most GPUs only as metal, and the next family is far dearer.
        """
        index = self.index
        offerings = self.offerings_for(group) & self.buyable
        is_cheapest = offerings and index.metal >> lowest(offerings) & 1
        return index.metal if is_cheapest and not offerings & ~index.accelerated else 0
