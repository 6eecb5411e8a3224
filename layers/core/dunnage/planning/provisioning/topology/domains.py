"""Chooses the zone, or other topology domain, in which a pod's new node will be."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from dunnage.planning.provisioning.offerings.bitsets import Bits, lowest
from dunnage.planning.provisioning.offerings.compatibility import Compatibility
from dunnage.planning.provisioning.pod_groups import PodBatch, PodGroup
from dunnage.planning.provisioning.topology.constraints import (
    Kind,
    Labels,
    PodConstraints,
    TopologyGroup,
)
from dunnage.planning.provisioning.topology.daemons import offerings_counted_by

_Reachable = dict[TopologyGroup, set[str | None]]  # the domains, for each affinity
_Needed = dict[TopologyGroup, dict[str | None, float]]  # pods, by domain


@dataclass(slots=True, eq=False)
class _Candidate:
    """One choice of domains: the offerings that agree on every label that a pod's rules read."""

    labels: Labels
    offerings: Bits
    missed_preferences: tuple[int, ...]  # 1 for each that it misses, the most wanted first
    cost: float
    suspicion: float  # of narrow traits; lower is better
    pods: int = 0


class Domains:
    """Sorts the pods that need new nodes into batches, by the domains that their rules allow."""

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
        """The offerings' compatibility, which is built only once some pod needs a new node."""
        return self._make_compatibility()

    def anywhere(self, group: PodGroup) -> PodBatch:
        """Returns the batch for a group whose rules do not depend on any wide domain."""
        return self._batch(group, None)

    def choose(self, group: PodGroup) -> PodBatch | None:
        """Counts one pod in the best domains that its rules allow, and returns their batch.

        Returns None if its rules allow no domain in which a node can be bought.
        """
        constraints = group.constraints
        spreads = [
            rule.topology_group
            for rule in constraints.domain_rules
            if rule.topology_group.kind is Kind.SPREAD
        ]
        wanted, required, contested = self._wanted, self._required, self._contested
        needed = self._needed
        best, best_score = None, None
        for candidate in self.candidates(group):
            labels = candidate.labels
            if not constraints.allow(labels):
                continue
            balanced_count = spread_count = 0
            for spread in constraints.balanced_groups:
                balanced_count += spread.counts.get(labels[spread.key] or "", 0)
            for spread in spreads:
                spread_count += spread.counts.get(labels[spread.key] or "", 0)
            score = (
                required and _unreachable(constraints, labels, required),
                candidate.suspicion,
                constraints.has_preferences and not constraints.allow(labels, soft=True),
                wanted and _unreachable(constraints, labels, wanted),
                candidate.missed_preferences,
                balanced_count,
                spread_count,
                needed and _competition(constraints, labels, needed),
                contested and _newly_closed(constraints, labels, contested),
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
            if topology_group.scope is None
            or offerings_counted_by(topology_group, self._compatibility.index) & best.offerings
        ]
        constraints.record(best.labels, within)
        return self._batch(group, best)

    def candidates(self, group: PodGroup) -> list[_Candidate]:
        """Returns each choice of domains in which a node could be bought for the group."""
        if group not in self._of_group:
            offerings = self._compatibility.offerings_for(group) & self._compatibility.buyable
            preferences = self._compatibility.preferences(group)
            key = offerings, group.constraints.topology_keys, preferences
            if key not in self._candidates:
                self._candidates[key] = list(self._split(*key))
            self._of_group[group] = self._candidates[key]
        return self._of_group[group]

    def closed_domains(self, group: PodGroup) -> int:
        """Returns how many choices of domains other pods could have, and this group cannot."""
        return self._closed.get(group, 0)

    @cached_property
    def _closed(self) -> dict[PodGroup, int]:
        """The groups that are confined to some of the domains, each with how many it lacks."""
        if not any(group.constraints.domain_rules for group in self._groups):
            return {}
        bound = [group for group in self._groups if group.constraints.topology_keys]
        distinct = {id(self.candidates(group)): group for group in bound}
        choices: dict[tuple[str, ...], set[object]] = defaultdict(set)
        for group in distinct.values():
            choices[group.constraints.topology_keys].update(
                tuple(candidate.labels.values()) for candidate in self.candidates(group)
            )
        return {
            group: lacking
            for group in bound
            if (own := len(self.candidates(group)))
            and (lacking := len(choices[group.constraints.topology_keys]) - own)
        }

    @cached_property
    def _needed(self) -> _Needed:
        """How many confined pods each spread and anti-affinity can expect in each domain."""
        needed: _Needed = defaultdict(lambda: defaultdict(float))
        for group in self._closed:
            candidates = self.candidates(group)
            for rule in group.constraints.domain_rules:
                if not rule.soft and rule.topology_group.kind is not Kind.AFFINITY:
                    for candidate in candidates:
                        domain = candidate.labels[rule.topology_group.key]
                        needed[rule.topology_group][domain] += len(group.pods) / len(candidates)
        return needed

    @cached_property
    def _wanted(self) -> _Reachable:
        """The domains, for each affinity, in which all the pods that have it could get a node.

        Computing it also tells each spread of the empty domains in which its pods could get one.
        """
        wanted: _Reachable = {}
        bound = (group for group in self._groups if group.constraints.domain_rules)
        distinct = {(group.constraints, id(self.candidates(group))): group for group in bound}
        for group in distinct.values():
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
    def _required(self) -> _Reachable:
        """The part of `_wanted` that outranks the avoidance of suspects, if there are any."""
        if not self._compatibility.index.suspects:
            return {}
        rules = (rule for group in self._groups for rule in group.constraints.domain_rules)
        required = {rule.topology_group for rule in rules if not rule.soft}
        return {group: domains for group, domains in self._wanted.items() if group in required}

    @cached_property
    def _contested(self) -> set[TopologyGroup]:
        """The anti-affinities that set some of the pods being planned against others of them."""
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
        """Adds the empty domains to each spread. Call it before any pod is counted."""
        _ = self._wanted

    def _split(
        self, offerings: Bits, keys: Sequence[str], preferences: Sequence[Bits]
    ) -> Iterator[_Candidate]:
        """Yields the candidates into which the values of these labels split the offerings."""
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


def _unreachable(constraints: PodConstraints, labels: Labels, reachable: _Reachable) -> int:
    """Counts the affinities for this pod whose owners could not all follow it to these domains."""
    counting = constraints.domain_groups
    return sum(
        labels[group.key] not in reachable[group] for group in counting if group in reachable
    )


def _competition(constraints: PodConstraints, labels: Labels, needed: _Needed) -> float:
    """Counts the confined pods that a pod in these domains could keep out of them."""
    counting = (group for group in constraints.domain_groups if group in needed)
    return sum(needed[group].get(labels[group.key], 0.0) for group in counting)


def _newly_closed(
    constraints: PodConstraints, labels: Labels, contested: set[TopologyGroup]
) -> int:
    """Counts the domains that a pod here would newly close to the other side of an anti-affinity.

    Keeping this low keeps each side to a few domains, and leaves some for the other.
    """
    held = [
        rule.topology_group for rule in constraints.domain_rules if rule.topology_group in contested
    ]
    counted = [group for group in constraints.domain_groups if group in contested]
    return sum(
        labels[group.key] not in group.forbidden | group.discouraged for group in held
    ) + sum(labels[group.key] not in group.counts for group in counted)
