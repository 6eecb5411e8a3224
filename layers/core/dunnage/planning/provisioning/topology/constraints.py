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
    shunned: set[str] = field(default_factory=set)  # domains where a pod will not have them
    disliked: set[str] = field(default_factory=set)  # the same, as a preference


class Rule(NamedTuple):
    tally: TopologyGroup
    soft: bool = False
    skew: int = 0
    min_domains: int = 1
    own: bool = False  # the tally counts the pod itself

    @property
    def limit(self) -> int:
        """The most counted pods that may be on one node with the pod, itself included."""
        return self.skew or int(self.own)

    def allows(self, domain: str | None) -> bool:
        """As kube-scheduler's filter decides for a node in this domain."""
        kind, counts = self.tally.kind, self.tally.counts
        if kind is Kind.ANTI_AFFINITY:
            return domain is None or not counts.get(domain)
        if domain is None:
            return False
        if kind is Kind.AFFINITY:
            return domain in counts or (self.own and not counts)
        least = min(counts.values()) if len(counts) >= self.min_domains else 0
        return counts.get(domain, 0) + self.own - least <= self.skew


class PodConstraints:
    """One kind of pod's rules, and the tallies that count it."""

    def __init__(self, rules: Iterable[Rule], tallies: Iterable[TopologyGroup]) -> None:
        rules, tallies = list(rules), list(tallies)
        on_node = [rule for rule in rules if rule.tally.key == HOSTNAME]
        self.limits = [rule for rule in on_node if rule.tally.kind is not Kind.AFFINITY]
        self.needs = [rule for rule in on_node if rule.tally.kind is Kind.AFFINITY]
        self.counted = [tally for tally in tallies if tally.key == HOSTNAME]
        self.rules = [rule for rule in rules if rule.tally.key != HOSTNAME]
        self.tallies = [tally for tally in tallies if tally.key != HOSTNAME]
        self.minds_company = bool(on_node or self.counted)
        self.has_preferences = any(rule.soft for rule in self.rules) or any(
            tally.kind is Kind.ANTI_AFFINITY for tally in self.tallies
        )
        # A pod that only others' spreads count can come after them, and so can go anywhere.
        is_bound = self.rules or any(tally.kind is not Kind.SPREAD for tally in self.tallies)
        wide = [*self.tallies, *(rule.tally for rule in self.rules)] if is_bound else []
        self.keys = tuple(sorted({tally.key for tally in wide}))

    def allow(self, labels: Labels, *, soft: bool = False) -> bool:
        for rule in self.rules:
            if (soft or not rule.soft) and not rule.allows(labels.get(rule.tally.key)):
                return False
        for tally in self.tallies:
            if tally.shunned and labels.get(tally.key) in tally.shunned:
                return False
            if soft and tally.disliked and labels.get(tally.key) in tally.disliked:
                return False
        return True

    def record(self, labels: Labels, within: Iterable[TopologyGroup]) -> None:
        """Notes one pod on a node with these labels, which the tallies `within` count."""
        for tally in within:
            if (domain := labels.get(tally.key)) is not None:
                tally.counts[domain] = tally.counts.get(domain, 0) + 1
        for tally, soft, *_ in self.rules:
            if tally.kind is Kind.ANTI_AFFINITY and (domain := labels.get(tally.key)) is not None:
                (tally.disliked if soft else tally.shunned).add(domain)


class NodeOccupancy:
    """The pods on one node, as rules about single nodes see them.

    A limit holds for as long as its pod is there, so the pods may arrive in any order."""

    __slots__ = ("ceilings", "counts")

    def __init__(self) -> None:
        self.counts: dict[TopologyGroup, int] = {}
        self.ceilings: dict[TopologyGroup, int] = {}

    def space_for(
        self, ties: PodConstraints, most: int, *, soft: bool = True, floors: bool = False
    ) -> int:
        """With `floors`, a spread is measured from the emptiest node that exists, not from 0."""
        counts = self.counts
        for rule in ties.limits:
            if soft or not rule.soft:
                spare = rule.limit + (floors and _floor(rule)) - counts.get(rule.tally, 0)
                if spare < rule.own:
                    return 0
                if rule.own and spare < most:
                    most = spare
        for tally in ties.counted:
            if tally in self.ceilings:
                most = min(most, self.ceilings[tally] - counts.get(tally, 0))
        return max(0, most)

    def satisfies(self, ties: PodConstraints, *, soft: bool = False) -> bool:
        """The first of a set of pods that want each other's company may go anywhere."""
        return all(
            self.counts.get(rule.tally) or (rule.own and not rule.tally.counts)
            for rule in ties.needs
            if soft or not rule.soft
        )

    def add(
        self, ties: PodConstraints, count: int, *, soft: bool = True, floors: bool = False
    ) -> None:
        for tally in ties.counted:
            self.counts[tally] = self.counts.get(tally, 0) + count
        for rule in ties.limits:
            if soft or not rule.soft:
                limit = rule.limit + (floors and _floor(rule))
                self.ceilings[rule.tally] = min(limit, self.ceilings.get(rule.tally, limit))

    def copy(self) -> "NodeOccupancy":
        twin = NodeOccupancy()
        twin.counts, twin.ceilings = dict(self.counts), dict(self.ceilings)
        return twin


EMPTIEST = ""  # the key under which a spread over nodes keeps the count of the emptiest


def _floor(rule: Rule) -> int:
    return rule.tally.counts.get(EMPTIEST, 0) if rule.tally.kind is Kind.SPREAD else 0
