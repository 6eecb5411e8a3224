"""Models the rules that relate a pod to other pods: spread, affinity, anti-affinity and ports.

Each rule reads a `TopologyGroup`, which counts the pods that the rule is about. A rule on the
hostname is checked against one node's `NodeOccupancy`. A rule on a wider domain, such as a zone, is
checked against the group's own counts.
"""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from dunnage.model.constraints import HostPort
from dunnage.model.labels import HOSTNAME
from dunnage.model.requirements import UNCONSTRAINED, Requirements
from dunnage.model.taints import Taint, Toleration, untolerated
from dunnage.planning.provisioning.topology.selectors import Matches

Labels = Mapping[str, str | None]
EMPTIEST_NODE = ""  # the key under which a hostname spread keeps the count of its emptiest node


class Kind(Enum):
    """The kinds of rule that relate one pod to others."""

    SPREAD = auto()
    AFFINITY = auto()
    ANTI_AFFINITY = auto()
    PORT = auto()


class Scope(NamedTuple):
    """The nodes that a topology spread counts, by its inclusion policies."""

    terms: tuple[Requirements, ...] = (UNCONSTRAINED,)
    tolerations: tuple[Toleration, ...] | None = None

    def covers(self, labels: Mapping[str, str], taints: Iterable[Taint]) -> bool:
        return any(term.matches(labels) for term in self.terms) and (
            self.tolerations is None or untolerated(taints, self.tolerations) is None
        )


@dataclass(slots=True, eq=False)
class TopologyGroup:
    """Counts, in each domain, the pods that all of `selectors` match or that clash with `port`."""

    kind: Kind
    key: str
    selectors: Matches
    port: HostPort | None = None
    scope: Scope | None = None
    counts: dict[str, int] = field(default_factory=dict)  # by domain; a spread lists empty ones too
    # The domains that a required anti-affinity closes to these pods.
    forbidden: set[str] = field(default_factory=set)
    discouraged: set[str] = field(default_factory=set)  # the same for a preferred one
    claim: str = ""  # the volume claim, if its pods share a zone for that and not for an affinity
    nodes: int = 0  # how many existing nodes a hostname spread counts
    # The most by which daemons may put a new node ahead of a hostname spread's emptiest node.
    daemon_lead: int = 0


class Rule(NamedTuple):
    """One spread, affinity, anti-affinity or host port of a pod. A `soft` one is a preference."""

    topology_group: TopologyGroup
    soft: bool = False
    skew: int = 0
    min_domains: int = 1
    counts_itself: bool = False  # whether the topology group counts the rule's own pod

    @property
    def limit(self) -> int:
        """The most counted pods that may be on a new node with the pod, itself included."""
        return max(self.skew - self.topology_group.daemon_lead, int(self.counts_itself))

    @property
    def floor(self) -> int:
        """The count of the emptiest existing node, from which a hostname spread is measured."""
        group = self.topology_group
        return group.counts.get(EMPTIEST_NODE, 0) if group.nodes >= self.min_domains else 0

    def limit_on_node(self, floors: bool) -> int:
        """Returns `limit`, or with `floors` the limit on a node that exists."""
        return self.skew + self.floor if floors and self.skew else self.limit

    def allows(self, domain: str | None) -> bool:
        """Returns whether kube-scheduler's filter would let the pod on a node in this domain."""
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
    """A pod's own rules, and the topology groups that count it, split by hostname or wider domain.

    `topology_keys` are the labels whose values must be chosen before the pod is packed. The
    spreads in `balanced` are kept even by every pod that they count, with the rule or without.
    """

    def __init__(
        self,
        rules: Iterable[Rule],
        topology_groups: Iterable[TopologyGroup],
        balanced: Container[TopologyGroup] = (),
    ) -> None:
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
        self.balanced_groups = [group for group in self.domain_groups if group in balanced]
        # A pod that is only counted by the spreads of others can be placed after them, anywhere.
        is_bound = self.domain_rules or any(
            group.kind is not Kind.SPREAD or group in balanced for group in self.domain_groups
        )
        wide = (
            [*self.domain_groups, *(rule.topology_group for rule in self.domain_rules)]
            if is_bound
            else []
        )
        self.topology_keys = tuple(sorted({group.key for group in wide}))

    def allow(self, labels: Labels, *, soft: bool = False) -> bool:
        """Returns whether the rules on wide domains let the pod on a node with these labels.

        The anti-affinities of other pods count too. Preferences count only with `soft`.
        """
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
        """Counts one pod, on a node with these labels, in the topology groups `within`."""
        for group in within:
            if (domain := labels.get(group.key)) is not None:
                group.counts[domain] = group.counts.get(domain, 0) + 1
        for group, soft, *_ in self.domain_rules:
            if group.kind is Kind.ANTI_AFFINITY and (domain := labels.get(group.key)) is not None:
                (group.discouraged if soft else group.forbidden).add(domain)


class NodeOccupancy:
    """The pods on one node, as the rules on the hostname count them.

    A pod's limit holds for as long as it is there, so the pods may arrive in any order.
    """

    __slots__ = ("ceilings", "counts")

    def __init__(self) -> None:
        self.counts: dict[TopologyGroup, int] = {}
        self.ceilings: dict[TopologyGroup, int] = {}

    def space_for(
        self, constraints: PodConstraints, most: int, *, soft: bool = True, floors: bool = False
    ) -> int:
        """Returns how many more such pods the hostname rules allow here, up to `most`.

        With `floors`, a spread is measured from the emptiest node that exists, and not from 0.
        """
        counts = self.counts
        for rule in constraints.hostname_limits:
            if soft or not rule.soft:
                spare = rule.limit_on_node(floors) - counts.get(rule.topology_group, 0)
                if spare < rule.counts_itself:
                    return 0
                if rule.counts_itself and spare < most:
                    most = spare
        for group in constraints.hostname_groups:
            if group in self.ceilings:
                most = min(most, self.ceilings[group] - counts.get(group, 0))
        return max(0, most)

    def satisfies(self, constraints: PodConstraints, *, soft: bool = False) -> bool:
        """Returns whether the node has the pods that these hostname affinities ask for.

        The first of a set of pods that have an affinity for each other may go anywhere.
        """
        return all(
            self.counts.get(rule.topology_group)
            or (rule.counts_itself and not rule.topology_group.counts)
            for rule in constraints.hostname_affinities
            if soft or not rule.soft
        )

    def add(
        self, constraints: PodConstraints, count: int, *, soft: bool = True, floors: bool = False
    ) -> None:
        """Counts more pods on the node, and keeps their limits for those that come later."""
        for group in constraints.hostname_groups:
            self.counts[group] = self.counts.get(group, 0) + count
        for rule in constraints.hostname_limits:
            if soft or not rule.soft:
                limit = rule.limit_on_node(floors)
                self.ceilings[rule.topology_group] = min(
                    limit, self.ceilings.get(rule.topology_group, limit)
                )

    def copy(self) -> "NodeOccupancy":
        duplicate = NodeOccupancy()
        duplicate.counts, duplicate.ceilings = dict(self.counts), dict(self.ceilings)
        return duplicate
