"""What ties a pod to other pods: spread, affinity, anti-affinity and host ports.

Each rule reads a tally of the pods that it is about. Rules about one node are checked against
that node's `NodeOccupancy`; rules about a wider domain, such as a zone, against the tally itself.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from dunnage.model.constraints import HostPort
from dunnage.model.labels import HOSTNAME
from dunnage.model.requirements import UNCONSTRAINED, Requirements
from dunnage.model.taints import Taint, Toleration, untolerated
from dunnage.planning.provisioning.topology.selectors import Matches

Labels = Mapping[str, str | None]


class Kind(Enum):
    SPREAD = auto()
    AFFINITY = auto()
    ANTI_AFFINITY = auto()
    PORT = auto()


class Scope(NamedTuple):
    """The nodes that a spread counts."""

    terms: tuple[Requirements, ...] = (UNCONSTRAINED,)
    tolerations: tuple[Toleration, ...] | None = None

    def covers(self, labels: Mapping[str, str], taints: Iterable[Taint]) -> bool:
        return any(term.matches(labels) for term in self.terms) and (
            self.tolerations is None or untolerated(taints, self.tolerations) is None
        )


@dataclass(slots=True, eq=False)
class TopologyGroup:
    """Counts the pods that all of `selectors` pick, or that clash with `port`."""

    kind: Kind
    key: str
    selectors: Matches
    port: HostPort | None = None
    scope: Scope | None = None
    counts: dict[str, int] = field(default_factory=dict)  # by domain; a spread lists empty ones too
    forbidden: set[str] = field(default_factory=set)  # domains where a pod will not have them
    discouraged: set[str] = field(default_factory=set)  # the same, as a preference


class Rule(NamedTuple):
    topology_group: TopologyGroup
    soft: bool = False
    skew: int = 0
    min_domains: int = 1
    counts_itself: bool = False  # the tally counts the pod itself

    @property
    def limit(self) -> int:
        """The most counted pods that may be on one node with the pod, itself included."""
        return self.skew or int(self.counts_itself)

    def allows(self, domain: str | None) -> bool:
        """As kube-scheduler's filter decides for a node in this domain."""
        kind, counts = self.topology_group.kind, self.topology_group.counts
        if kind is Kind.ANTI_AFFINITY:
            return domain is None or not counts.get(domain)
        if domain is None:
            return False
        if kind is Kind.AFFINITY:
            return domain in counts or (self.counts_itself and not counts)
        least = min(counts.values()) if len(counts) >= self.min_domains else 0
        return counts.get(domain, 0) + self.counts_itself - least <= self.skew


class PodConstraints:
    """One kind of pod's rules, and the tallies that count it."""

    def __init__(self, rules: Iterable[Rule], topology_groups: Iterable[TopologyGroup]) -> None:
        rules, topology_groups = list(rules), list(topology_groups)
        on_node = [rule for rule in rules if rule.topology_group.key == HOSTNAME]
        self.hostname_limits = [
            rule for rule in on_node if rule.topology_group.kind is not Kind.AFFINITY
        ]
        self.hostname_affinities = [
            rule for rule in on_node if rule.topology_group.kind is Kind.AFFINITY
        ]
        self.hostname_groups = [group for group in topology_groups if group.key == HOSTNAME]
        self.domain_rules = [rule for rule in rules if rule.topology_group.key != HOSTNAME]
        self.domain_groups = [group for group in topology_groups if group.key != HOSTNAME]
        self.has_hostname_rules = bool(on_node or self.hostname_groups)
        self.has_preferences = any(rule.soft for rule in self.domain_rules) or any(
            group.kind is Kind.ANTI_AFFINITY for group in self.domain_groups
        )
        # A pod that only others' spreads count can come after them, and so can go anywhere.
        is_bound = self.domain_rules or any(
            group.kind is not Kind.SPREAD for group in self.domain_groups
        )
        wide = (
            [*self.domain_groups, *(rule.topology_group for rule in self.domain_rules)]
            if is_bound
            else []
        )
        self.topology_keys = tuple(sorted({group.key for group in wide}))

    def allow(self, labels: Labels, *, soft: bool = False) -> bool:
        for rule in self.domain_rules:
            if (soft or not rule.soft) and not rule.allows(labels.get(rule.topology_group.key)):
                return False
        for group in self.domain_groups:
            if group.forbidden and labels.get(group.key) in group.forbidden:
                return False
            if soft and group.discouraged and labels.get(group.key) in group.discouraged:
                return False
        return True

    def record(self, labels: Labels, within: Iterable[TopologyGroup]) -> None:
        """Notes one pod on a node with these labels, which the tallies `within` count."""
        for group in within:
            if (domain := labels.get(group.key)) is not None:
                group.counts[domain] = group.counts.get(domain, 0) + 1
        for group, soft, *_ in self.domain_rules:
            if group.kind is Kind.ANTI_AFFINITY and (domain := labels.get(group.key)) is not None:
                (group.discouraged if soft else group.forbidden).add(domain)


class NodeOccupancy:
    """The pods on one node, as rules about single nodes see them.

    A limit holds for as long as its pod is there, so the pods may arrive in any order."""

    __slots__ = ("ceilings", "counts")

    def __init__(self) -> None:
        self.counts: dict[TopologyGroup, int] = {}
        self.ceilings: dict[TopologyGroup, int] = {}

    def space_for(
        self, constraints: PodConstraints, most: int, *, soft: bool = True, floors: bool = False
    ) -> int:
        """With `floors`, a spread is measured from the emptiest node that exists, not from 0."""
        counts = self.counts
        for rule in constraints.hostname_limits:
            if soft or not rule.soft:
                spare = rule.limit + (floors and _floor(rule)) - counts.get(rule.topology_group, 0)
                if spare < rule.counts_itself:
                    return 0
                if rule.counts_itself and spare < most:
                    most = spare
        for group in constraints.hostname_groups:
            if group in self.ceilings:
                most = min(most, self.ceilings[group] - counts.get(group, 0))
        return max(0, most)

    def satisfies(self, constraints: PodConstraints, *, soft: bool = False) -> bool:
        """The first of a set of pods that want each other's company may go anywhere."""
        return all(
            self.counts.get(rule.topology_group)
            or (rule.counts_itself and not rule.topology_group.counts)
            for rule in constraints.hostname_affinities
            if soft or not rule.soft
        )

    def add(
        self, constraints: PodConstraints, count: int, *, soft: bool = True, floors: bool = False
    ) -> None:
        for group in constraints.hostname_groups:
            self.counts[group] = self.counts.get(group, 0) + count
        for rule in constraints.hostname_limits:
            if soft or not rule.soft:
                limit = rule.limit + (floors and _floor(rule))
                self.ceilings[rule.topology_group] = min(
                    limit, self.ceilings.get(rule.topology_group, limit)
                )

    def copy(self) -> "NodeOccupancy":
        duplicate = NodeOccupancy()
        duplicate.counts, duplicate.ceilings = dict(self.counts), dict(self.ceilings)
        return duplicate


EMPTIEST_NODE = ""  # the key under which a spread over nodes keeps the count of the emptiest


def _floor(rule: Rule) -> int:
    return (
        rule.topology_group.counts.get(EMPTIEST_NODE, 0)
        if rule.topology_group.kind is Kind.SPREAD
        else 0
    )
