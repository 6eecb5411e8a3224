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
class _Candidate:
    """Offers that agree on every label that a pod's rules read."""

    labels: Labels
    offerings: Bits
    missed_preferences: tuple[
        int, ...
    ]  # lower is better: the wishes it misses, the first one first
    cost: float
    suspicion: float  # of narrow traits; lower is better
    pods: int = 0


class Domains:
    def __init__(
        self, groups: Sequence[PodGroup], compatibility: Callable[[], Compatibility]
    ) -> None:
        self._groups = groups
        self._make_compatibility = compatibility
        self._batches: dict[tuple[PodGroup, _Candidate | None], PodBatch] = {}
        self._candidates: dict[object, list[_Candidate]] = {}
        self._of_group: dict[PodGroup, list[_Candidate]] = {}

    @property
    def batches(self) -> list[PodBatch]:
        return list(self._batches.values())

    @cached_property
    def _compatibility(self) -> Compatibility:
        """Opened by the first pod that finds no seat."""
        return self._make_compatibility()

    def anywhere(self, group: PodGroup) -> PodBatch:
        return self._batch(group, None)

    def choose(self, group: PodGroup) -> PodBatch | None:
        """Counts one pod in the best domains that its rules allow, if there are any."""
        constraints, wanted, contested = group.constraints, self._wanted, self._contested
        spreads = [
            rule.topology_group
            for rule in constraints.domain_rules
            if rule.topology_group.kind is Kind.SPREAD
        ]
        required = self._required if self._compatibility.index.suspects else ()
        best, best_score = None, None
        for candidate in self.candidates(group):
            if constraints.allow(candidate.labels):
                spread_count = 0
                for topology_group in spreads:
                    spread_count += topology_group.counts.get(
                        candidate.labels[topology_group.key] or "", 0
                    )
                score = (
                    required
                    and sum(
                        candidate.labels[topology_group.key] not in wanted[topology_group]
                        for topology_group in constraints.domain_groups
                        if topology_group in required
                    ),
                    candidate.suspicion,
                    constraints.has_preferences
                    and not constraints.allow(candidate.labels, soft=True),
                    wanted
                    and sum(
                        candidate.labels[topology_group.key] not in wanted[topology_group]
                        for topology_group in constraints.domain_groups
                        if topology_group in wanted
                    ),
                    candidate.missed_preferences,
                    spread_count,
                    contested and _newly_closed(constraints, candidate.labels, contested),
                    candidate.cost,
                    candidate.pods,
                )
                if best_score is None or score < best_score:
                    best, best_score = candidate, score
        if best is None:
            return None
        best.pods += 1
        within = [
            topology_group
            for topology_group in constraints.domain_groups
            if topology_group.scope is None or self._within(topology_group) & best.offerings
        ]
        constraints.record(best.labels, within)
        return self._batch(group, best)

    def candidates(self, group: PodGroup) -> list[_Candidate]:
        if group not in self._of_group:
            offerings = self._compatibility.offerings_for(group) & self._compatibility.buyable
            preferences = self._compatibility.preferences(group)
            key = offerings, group.constraints.topology_keys, preferences
            if key not in self._candidates:
                self._candidates[key] = list(self._split(*key))
            self._of_group[group] = self._candidates[key]
        return self._of_group[group]

    @cached_property
    def _wanted(self) -> dict[TopologyGroup, set[str | None]]:
        """For each affinity, the domains in which all its followers could join a pod.

        On the way, a spread learns of the empty domains in which its pods could have nodes."""
        wanted: dict[TopologyGroup, set[str | None]] = {}
        bound = (group for group in self._groups if group.constraints.domain_rules)
        for group in {
            (pod_group.constraints, id(self.candidates(pod_group))): pod_group
            for pod_group in bound
        }.values():
            for topology_group, *_ in group.constraints.domain_rules:
                domains = {
                    candidate.labels[topology_group.key] for candidate in self.candidates(group)
                }
                if topology_group.kind is Kind.AFFINITY:
                    wanted[topology_group] = wanted.get(topology_group, domains) & domains
                elif topology_group.kind is Kind.SPREAD:
                    for domain in sorted(filter(None, domains)):
                        topology_group.counts.setdefault(domain, 0)
        return wanted

    @cached_property
    def _required(self) -> set[TopologyGroup]:
        """The required affinities, whose followers' needs come before the avoidance of suspects."""
        rules = (rule for group in self._groups for rule in group.constraints.domain_rules)
        return {
            rule.topology_group
            for rule in rules
            if not rule.soft and rule.topology_group in self._wanted
        }

    @cached_property
    def _contested(self) -> set[TopologyGroup]:
        """The anti-affinities that set some of these pods against others of them."""
        all_constraints = {group.constraints for group in self._groups}
        held = {
            rule.topology_group
            for constraints in all_constraints
            for rule in constraints.domain_rules
            if not rule.counts_itself
        }
        counted = {
            topology_group
            for constraints in all_constraints
            for topology_group in constraints.domain_groups
        }
        return {
            topology_group
            for topology_group in held & counted
            if topology_group.kind is Kind.ANTI_AFFINITY
        }

    def prepare(self) -> None:
        """Must come before any pod is counted, since empty domains hold a spread back."""
        _ = self._wanted

    def _split(
        self, offerings: Bits, keys: Sequence[str], preferences: Sequence[Bits]
    ) -> Iterator[_Candidate]:
        index = self._compatibility.index
        parts: list[tuple[dict[str, str | None], Bits]] = [({}, offerings)]
        for key in keys:
            parts = [
                (labels | {key: value}, subset & having)
                for labels, subset in parts
                for value, having in index.by_value(key).items()
                if subset & having
            ]
        ordinary = (
            self._compatibility.without_new_exotics(offerings, preferences)
            if index.suspects
            else offerings
        )
        for labels, subset in parts:
            if index.meeting_min_values(subset):
                best, suspicion, missed = self._compatibility.score(
                    subset & ordinary or subset, preferences
                )
                cost = index.offerings[lowest(best)].cost
                yield _Candidate(
                    labels, subset, missed, cost, suspicion if subset & ordinary else math.inf
                )

    def _within(self, group: TopologyGroup) -> Bits:
        index, scope = self._compatibility.index, group.scope
        if scope is None:
            return index.all
        subset = union(map(index.matching, scope.terms))
        return subset if scope.tolerations is None else subset & index.tolerating(scope.tolerations)

    def _batch(self, group: PodGroup, candidate: _Candidate | None) -> PodBatch:
        if (group, candidate) not in self._batches:
            compatibility = self._compatibility
            offerings = compatibility.offerings_for(group)
            if candidate:
                for key, value in candidate.labels.items():
                    offerings &= compatibility.index.by_value(key)[value]
            self._batches[group, candidate] = PodBatch(
                group, [], offerings, compatibility.preferences(group)
            )
        return self._batches[group, candidate]


def _newly_closed(
    constraints: PodConstraints, labels: Labels, contested: set[TopologyGroup]
) -> int:
    """How many domains a pod there would close to the other side. Each side keeps to a few."""
    held = [
        rule.topology_group for rule in constraints.domain_rules if rule.topology_group in contested
    ]
    counted = [group for group in constraints.domain_groups if group in contested]
    return sum(
        labels[group.key] not in group.forbidden | group.discouraged for group in held
    ) + sum(labels[group.key] not in group.counts for group in counted)
