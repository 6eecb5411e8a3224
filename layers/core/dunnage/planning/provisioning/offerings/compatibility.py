"""The offers as one group of pods sees them: those it could run on, and those it would rather."""

from collections.abc import Sequence
from typing import Protocol

from dunnage.model.pods import PodShape
from dunnage.planning.provisioning.offerings.bitsets import Bits, lowest, union
from dunnage.planning.provisioning.offerings.index import OfferingIndex
from dunnage.planning.provisioning.pod_groups import PodGroup
from dunnage.planning.provisioning.topology.constraints import Kind, PodConstraints
from dunnage.planning.provisioning.topology.counts import Topology
from dunnage.planning.provisioning.topology.selectors import SelectorIndex
from dunnage.planning.provisioning.treatment import Treatment


class _Headroom(Protocol):
    """What is needed here of `CapHeadroom`, which is in a higher layer."""

    menu: OfferingIndex

    def affordable(self) -> Bits: ...


class Compatibility:
    def __init__(
        self, allowance: _Headroom, topology: Topology, census: SelectorIndex, replicas: Bits
    ) -> None:
        self.menu: OfferingIndex = allowance.menu
        self.buyable = allowance.affordable() & ~self.menu.static | replicas
        self._preferences = topology.preferences
        self._daemons = [
            (topology.counting(census.matches(pod), pod.shape.host_ports), runs)
            for pod, runs in self.menu.daemons
        ]
        self._holding: dict[PodShape, Bits] = {}
        self._wishes: dict[tuple[PodShape, Treatment], tuple[Bits, ...]] = {}
        self._clear: dict[PodConstraints, Bits] = {}

    def offers_for(self, group: PodGroup) -> Bits:
        """Those that could hold one of its pods, in stock or not."""
        shape, menu = group.shape, self.menu
        if (holding := self._holding.get(shape)) is None:
            fitting = menu.holding(group.need, sum(group.images.values()))
            holding = self._holding[shape] = menu.admitting(shape) & fitting
        return holding & self.clear_of_daemons(group.ties)

    def clear_of_daemons(self, ties: PodConstraints) -> Bits:
        """The offers that run no daemon whose port the pod needs, or whose company it shuns."""
        if ties not in self._clear:
            shunned = {
                rule.tally
                for rule in ties.limits
                if rule.tally.kind is not Kind.SPREAD and not rule.soft
            }
            clashing = (runs for counted, runs in self._daemons if shunned.intersection(counted))
            self._clear[ties] = self.menu.all & ~union(clashing)
        return self._clear[ties]

    def with_company(self, ties: PodConstraints) -> Bits:
        """The offers whose daemons alone meet the pod's affinity for a node."""
        bits = self.menu.all
        for rule in ties.needs:
            bits &= union(runs for counted, runs in self._daemons if rule.tally in counted)
        return bits

    def wishes(self, group: PodGroup) -> tuple[Bits, ...]:
        """The pod's own preferences, then the pools by weight, then types that are not exotic."""
        shape, treatment, menu = group.shape, group.treatment, self.menu
        if (wishes := self._wishes.get((shape, treatment))) is None:
            preferred = sorted(shape.preferred_terms, key=lambda weighted: -weighted[0])
            own = [menu.matching(term) for _, term in preferred] if self._preferences else []
            met = [menu.matching(term) for term in treatment.met_terms]
            if treatment.keeps_off_soft_taints:
                met.append(menu.welcoming(shape.tolerations))
            wishes = self._wishes[shape, treatment] = (
                *met,
                *own,
                menu.welcoming(shape.tolerations),
                *menu.by_weight,
                menu.all & ~menu.accelerated | menu.reserved,
                menu.all & ~menu.metal | menu.reserved | self._needed_metal(group),
            )
        return wishes

    def narrow(self, offers: Bits, wishes: Sequence[Bits], *, avoid_suspects: bool = True) -> Bits:
        """Returns the offerings that meet the most wanted preferences and avoid the most suspects.

        It is empty only if the offerings are, or are too few for `minValues`.
        """
        offers, suspects = self.menu.varied(offers), self.menu.suspects
        if not (suspects and avoid_suspects and offers):
            return self._keep_to(offers, wishes)
        own, general = self._split(wishes)
        offers, _ = suspects.avoid_narrow(self.without_new_exotics(offers, wishes))
        offers, _ = suspects.avoid_broad(self._keep_to(offers, own))
        return self._keep_to(offers, general)

    def score(self, offers: Bits, wishes: Sequence[Bits]) -> tuple[Bits, int, tuple[int, ...]]:
        """Returns the best of these offerings, their narrow suspicion and the preferences missed.

        Lower is better in both. Broad suspects count among the preferences, after the pod's own.
        """
        suspects, suspicion, missed = self.menu.suspects, 0, []
        if suspects:
            offers, suspicion = suspects.avoid_narrow(offers)
        own, _ = self._split(wishes)
        for position, wish in enumerate(wishes):
            if suspects and position == len(own):
                offers, broad_suspicion = suspects.avoid_broad(offers)
                missed.append(broad_suspicion)
            missed.append(int(not offers & wish))
            offers = offers & wish or offers
        return offers, suspicion, tuple(missed)

    def without_new_exotics(self, offers: Bits, wishes: Sequence[Bits]) -> Bits:
        """Leaves out accelerated and metal types, unless they would be chosen with no suspects."""
        menu, chosen = self.menu, self._keep_to(offers, wishes)
        for exotic in (menu.accelerated, menu.metal):
            if not chosen & exotic & ~menu.reserved:
                offers &= ~exotic | chosen
        return offers

    def _keep_to(self, offers: Bits, wishes: Sequence[Bits]) -> Bits:
        varied = self.menu.varied
        for wish in wishes if offers else ():
            offers = varied(offers & wish) or offers
        return offers

    def _split(self, wishes: Sequence[Bits]) -> tuple[Sequence[Bits], Sequence[Bits]]:
        """Returns the pod's own preferences, and those for pool weight and ordinary types."""
        general = len(self.menu.by_weight) + 2
        return wishes[:-general], wishes[-general:]

    def _needed_metal(self, group: PodGroup) -> Bits:
        """Some families sell their most GPUs only as metal, and the next family is far dearer."""
        menu = self.menu
        offers = self.offers_for(group) & self.buyable
        is_cheapest = offers and menu.metal >> lowest(offers) & 1
        return menu.metal if is_cheapest and not offers & ~menu.accelerated else 0
