"""The offers as one group of pods sees them: those it could run on, and those it would rather."""

from dunnage.model.pods import PodShape
from dunnage.planning.provisioning.limits.headroom import CapHeadroom
from dunnage.planning.provisioning.offerings.bitsets import Bits, lowest, union
from dunnage.planning.provisioning.offerings.index import OfferingIndex
from dunnage.planning.provisioning.pod_groups import PodGroup
from dunnage.planning.provisioning.topology.constraints import Kind, PodConstraints
from dunnage.planning.provisioning.topology.counts import Topology
from dunnage.planning.provisioning.topology.selectors import SelectorIndex


class Compatibility:
    def __init__(
        self, allowance: CapHeadroom, topology: Topology, census: SelectorIndex, replicas: Bits
    ) -> None:
        self.menu: OfferingIndex = allowance.menu
        self.buyable = allowance.affordable() & ~self.menu.static | replicas
        self._preferences = topology.preferences
        self._daemons = [
            (topology.counting(census.matches(pod), pod.shape.host_ports), runs)
            for pod, runs in self.menu.daemons
        ]
        self._holding: dict[PodShape, Bits] = {}
        self._wishes: dict[PodShape, tuple[Bits, ...]] = {}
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
        shape, menu = group.shape, self.menu
        if shape not in self._wishes:
            preferred = sorted(shape.preferred_terms, key=lambda weighted: -weighted[0])
            own = [menu.matching(term) for _, term in preferred] if self._preferences else []
            self._wishes[shape] = (
                *own,
                menu.welcoming(shape.tolerations),
                *menu.by_weight,
                menu.all & ~menu.accelerated | menu.reserved,
                menu.all & ~menu.metal | menu.reserved | self._needed_metal(group),
            )
        return self._wishes[shape]

    def _needed_metal(self, group: PodGroup) -> Bits:
        """Some families sell their most GPUs only as metal, and the next family is far dearer."""
        menu = self.menu
        offers = self.offers_for(group) & self.buyable
        is_cheapest = offers and menu.metal >> lowest(offers) & 1
        return menu.metal if is_cheapest and not offers & ~menu.accelerated else 0
