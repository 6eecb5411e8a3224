"""Chooses the zone, or other domain, in which a pod's new node will be."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from dunnage.planning.provisioning.offerings.bitsets import Bits, lowest, union
from dunnage.planning.provisioning.offerings.compatibility import Compatibility
from dunnage.planning.provisioning.pod_groups import PodBatch, PodGroup
from dunnage.planning.provisioning.topology.constraints import (
    Kind,
    Labels,
    PodConstraints,
    TopologyGroup,
)


@dataclass(slots=True, eq=False)
class _Cell:
    """Offers that agree on every label that a pod's rules read."""

    labels: Labels
    offers: Bits
    standing: tuple[int, ...]  # lower is better: the wishes it misses, the first one first
    cost: float
    suspicion: float  # of narrow traits; lower is better
    pods: int = 0


class Domains:
    def __init__(self, groups: Sequence[PodGroup], shop: Callable[[], Compatibility]) -> None:
        self._groups = groups
        self._open_shop = shop
        self._lots: dict[tuple[PodGroup, _Cell | None], PodBatch] = {}
        self._cells: dict[object, list[_Cell]] = {}
        self._of_group: dict[PodGroup, list[_Cell]] = {}

    @property
    def lots(self) -> list[PodBatch]:
        return list(self._lots.values())

    @cached_property
    def _shop(self) -> Compatibility:
        """Opened by the first pod that finds no seat."""
        return self._open_shop()

    def anywhere(self, group: PodGroup) -> PodBatch:
        return self._lot(group, None)

    def choose(self, group: PodGroup) -> PodBatch | None:
        """Counts one pod in the best domains that its rules allow, if there are any."""
        ties, wanted, contested = group.ties, self._wanted, self._contested
        spreads = [rule.tally for rule in ties.rules if rule.tally.kind is Kind.SPREAD]
        required = self._required if self._shop.menu.suspects else ()
        best, best_score = None, None
        for cell in self.cells(group):
            if ties.allow(cell.labels):
                crowd = 0
                for tally in spreads:
                    crowd += tally.counts.get(cell.labels[tally.key] or "", 0)
                score = (
                    required
                    and sum(
                        cell.labels[t.key] not in wanted[t] for t in ties.tallies if t in required
                    ),
                    cell.suspicion,
                    ties.has_preferences and not ties.allow(cell.labels, soft=True),
                    wanted
                    and sum(
                        cell.labels[t.key] not in wanted[t] for t in ties.tallies if t in wanted
                    ),
                    cell.standing,
                    crowd,
                    contested and _newly_closed(ties, cell.labels, contested),
                    cell.cost,
                    cell.pods,
                )
                if best_score is None or score < best_score:
                    best, best_score = cell, score
        if best is None:
            return None
        best.pods += 1
        within = [t for t in ties.tallies if t.scope is None or self._within(t) & best.offers]
        ties.record(best.labels, within)
        return self._lot(group, best)

    def cells(self, group: PodGroup) -> list[_Cell]:
        if group not in self._of_group:
            offers = self._shop.offers_for(group) & self._shop.buyable
            wishes = self._shop.wishes(group)
            key = offers, group.ties.keys, wishes
            if key not in self._cells:
                self._cells[key] = list(self._split(*key))
            self._of_group[group] = self._cells[key]
        return self._of_group[group]

    @cached_property
    def _wanted(self) -> dict[TopologyGroup, set[str | None]]:
        """For each affinity, the domains in which all its followers could join a pod.

        On the way, a spread learns of the empty domains in which its pods could have nodes."""
        wanted: dict[TopologyGroup, set[str | None]] = {}
        bound = (group for group in self._groups if group.ties.rules)
        for group in {(one.ties, id(self.cells(one))): one for one in bound}.values():
            for tally, *_ in group.ties.rules:
                domains = {cell.labels[tally.key] for cell in self.cells(group)}
                if tally.kind is Kind.AFFINITY:
                    wanted[tally] = wanted.get(tally, domains) & domains
                elif tally.kind is Kind.SPREAD:
                    for domain in sorted(filter(None, domains)):
                        tally.counts.setdefault(domain, 0)
        return wanted

    @cached_property
    def _required(self) -> set[TopologyGroup]:
        """The required affinities, whose followers' needs come before the avoidance of suspects."""
        rules = (rule for group in self._groups for rule in group.ties.rules)
        return {rule.tally for rule in rules if not rule.soft and rule.tally in self._wanted}

    @cached_property
    def _contested(self) -> set[TopologyGroup]:
        """The anti-affinities that set some of these pods against others of them."""
        all_ties = {group.ties for group in self._groups}
        held = {rule.tally for ties in all_ties for rule in ties.rules if not rule.own}
        counted = {tally for ties in all_ties for tally in ties.tallies}
        return {tally for tally in held & counted if tally.kind is Kind.ANTI_AFFINITY}

    def prepare(self) -> None:
        """Must come before any pod is counted, since empty domains hold a spread back."""
        _ = self._wanted

    def _split(self, offers: Bits, keys: Sequence[str], wishes: Sequence[Bits]) -> Iterator[_Cell]:
        menu = self._shop.menu
        parts: list[tuple[dict[str, str | None], Bits]] = [({}, offers)]
        for key in keys:
            parts = [
                (labels | {key: value}, bits & having)
                for labels, bits in parts
                for value, having in menu.by_value(key).items()
                if bits & having
            ]
        ordinary = self._shop.without_new_exotics(offers, wishes) if menu.suspects else offers
        for labels, bits in parts:
            if menu.varied(bits):
                best, suspicion, missed = self._shop.score(bits & ordinary or bits, wishes)
                cost = menu.offers[lowest(best)].cost
                yield _Cell(labels, bits, missed, cost, suspicion if bits & ordinary else math.inf)

    def _within(self, tally: TopologyGroup) -> Bits:
        menu, scope = self._shop.menu, tally.scope
        if scope is None:
            return menu.all
        bits = union(map(menu.matching, scope.terms))
        return bits if scope.tolerations is None else bits & menu.tolerating(scope.tolerations)

    def _lot(self, group: PodGroup, cell: _Cell | None) -> PodBatch:
        if (group, cell) not in self._lots:
            shop = self._shop
            offers = shop.offers_for(group)
            if cell:
                for key, value in cell.labels.items():
                    offers &= shop.menu.by_value(key)[value]
            self._lots[group, cell] = PodBatch(group, [], offers, shop.wishes(group))
        return self._lots[group, cell]


def _newly_closed(ties: PodConstraints, labels: Labels, contested: set[TopologyGroup]) -> int:
    """How many domains a pod there would close to the other side. Each side keeps to a few."""
    held = [rule.tally for rule in ties.rules if rule.tally in contested]
    counted = [tally for tally in ties.tallies if tally in contested]
    return sum(labels[t.key] not in t.shunned | t.disliked for t in held) + sum(
        labels[t.key] not in t.counts for t in counted
    )
