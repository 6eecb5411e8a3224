"""Builds the topology groups that some pods' rules read, and counts the running pods in them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from dunnage.model.constraints import HostPort, Spread
from dunnage.model.labels import HOSTNAME, ZONE
from dunnage.model.pods import Pod, PodShape
from dunnage.model.requirements import Requirements, ValueSet
from dunnage.planning.provisioning.existing.nodes import ExistingNode
from dunnage.planning.provisioning.topology.constraints import (
    EMPTIEST_NODE,
    Kind,
    NodeOccupancy,
    PodConstraints,
    Rule,
    Scope,
    TopologyGroup,
)
from dunnage.planning.provisioning.topology.selectors import Matches, SelectorIndex

_PRESENT = ValueSet.of("Exists")


class Topology:
    """The topology groups of one plan, and the occupancy of each existing node."""

    def __init__(
        self,
        demand: Iterable[tuple[PodShape, Matches]],
        nodes: Sequence[ExistingNode],
        selector_index: SelectorIndex,
        *,
        honour_preferences: bool,
        in_any_order: bool = False,
        daemons: Iterable[Pod] = (),
    ) -> None:
        """With `in_any_order`, the rules are to hold whichever of the pods are bound first.

        `daemons` are the pods that DaemonSets would put on new nodes.
        """
        self._selector_index = selector_index
        self._nodes = nodes
        self.honour_preferences = honour_preferences
        self._topology_groups: dict[object, TopologyGroup] = {}
        self._by_selector: dict[int, list[TopologyGroup]] = defaultdict(list)
        self._ports: list[tuple[HostPort, TopologyGroup]] = []
        self._rules: dict[PodShape, tuple[Rule, ...]] = {}
        self._constraints: dict[object, PodConstraints] = {}
        self._covered = cache(self._nodes_in)
        self._domains = cache(self._domains_in)
        picked: set[int] = set()
        for shape, matches in demand:
            picked |= matches
            if shape not in self._rules:
                self._rules[shape] = tuple(self._rules_of(shape))
        self._balanced = {
            rule.topology_group
            for rules in (self._rules.values() if in_any_order else ())
            for rule in rules
            if rule.topology_group.kind is Kind.SPREAD and not rule.soft
        }
        # Anti-affinity works both ways: that of a running pod keeps newcomers away too.
        for node in nodes if picked else ():
            for key, selector in sorted(node.residents.anti_affinities) if node.pods else ():
                if selector in picked:
                    self._topology_group(Kind.ANTI_AFFINITY, key, [selector])
        for daemon in daemons:
            for key, selector in self._anti_affinities(daemon.shape):
                if selector in picked:
                    self._topology_group(Kind.ANTI_AFFINITY, key, [selector])
        # The first pod to mount a claim decides the zone of its volume, and the others must follow.
        self._claim_rules: dict[int, Rule] = {}
        for claim, selector in selector_index.claims.items():
            if selector in picked:
                group = self._topology_group(Kind.AFFINITY, ZONE, [selector])
                group.claim, self._claim_rules[selector] = claim, Rule(group)
        self.occupancies = self.recount()

    @property
    def topology_groups(self) -> Iterable[TopologyGroup]:
        return self._topology_groups.values()

    @property
    def rules(self) -> Iterator[Rule]:
        """The rules of the shapes that are being planned."""
        return (rule for rules in self._rules.values() for rule in rules)

    def constraints(self, shape: PodShape, matches: Matches) -> PodConstraints:
        """Returns the constraints of a pod with this shape, which these selectors match."""
        key = self._rules[shape], matches, shape.host_ports
        if key not in self._constraints:
            counted = self.counting(matches, shape.host_ports)
            claims = sorted(matches.intersection(self._claim_rules))
            rules = (
                rule._replace(counts_itself=rule.topology_group in counted)
                for rule in (*self._rules[shape], *map(self._claim_rules.__getitem__, claims))
            )
            self._constraints[key] = PodConstraints(rules, counted, self._balanced)
        return self._constraints[key]

    def counting(self, matches: Matches, ports: Iterable[HostPort] = ()) -> list[TopologyGroup]:
        """Returns the topology groups that count a pod with these matches and host ports."""
        picked = (
            group for selector in sorted(matches) for group in self._by_selector.get(selector, ())
        )
        return [
            *(group for group in picked if group.selectors <= matches),
            *(group for port, group in self._ports if any(map(port.clashes, ports))),
        ]

    def kept_away_by(self, shape: PodShape) -> list[TopologyGroup]:
        """Returns the topology groups whose pods a daemon's required anti-affinities keep away."""
        groups = (self._excluded(*term) for term in self._anti_affinities(shape))
        return [group for group in groups if group]

    def _anti_affinities(self, shape: PodShape) -> Iterator[tuple[str, int]]:
        """Yields the topology key and the selector of each required anti-affinity."""
        for term in shape.anti_affinities:
            if term.weight is None:
                yield term.key, self._selector_index.numbers[term.selector]

    def _excluded(self, key: str, selector: int) -> TopologyGroup | None:
        return self._topology_groups.get(
            (Kind.ANTI_AFFINITY, key, frozenset([selector]), None, None)
        )

    def recount(self) -> list[NodeOccupancy]:
        """Resets every topology group to the running pods, and returns each node's occupancy."""
        for group in self.topology_groups:
            group.counts, group.forbidden, group.discouraged = ({}, set(), set())
        if not self._topology_groups:
            return [NodeOccupancy() for _ in self._nodes]
        occupancies = [self._count(node) if node.pods else NodeOccupancy() for node in self._nodes]
        for group in self.topology_groups:
            if group.kind is Kind.SPREAD and group.key == HOSTNAME:
                counts = [
                    occupancies[number].counts.get(group, 0)
                    for number in self._covered(group.scope)
                ]
                group.counts, group.nodes = {EMPTIEST_NODE: min(counts, default=0)}, len(counts)
            elif group.kind is Kind.SPREAD:
                group.counts = (
                    dict.fromkeys(self._domains(group.scope, group.key), 0) | group.counts
                )
        return occupancies

    def _nodes_in(self, scope: Scope | None) -> list[int]:
        nodes = enumerate(self._nodes)
        return [
            number
            for number, node in nodes
            if scope is None or scope.covers(node.labels, node.taints)
        ]

    def _domains_in(self, scope: Scope | None, key: str) -> list[str]:
        labels = (self._nodes[number].labels for number in self._covered(scope))
        return list(dict.fromkeys(node_labels[key] for node_labels in labels if key in node_labels))

    def _count(self, node: ExistingNode) -> NodeOccupancy:
        """Adds one node's pods to the topology groups, and returns its occupancy."""
        occupancy, residents = NodeOccupancy(), node.residents
        for (matches, terminating), pods in residents.kinds.items():
            if self._by_selector.keys().isdisjoint(matches):
                continue
            for group in self.counting(matches):
                if group.kind is Kind.SPREAD and (terminating or not covers(group, node)):
                    continue
                if group.key == HOSTNAME:
                    occupancy.counts[group] = occupancy.counts.get(group, 0) + pods
                if (domain := node.labels.get(group.key)) is not None:
                    group.counts[domain] = group.counts.get(domain, 0) + pods
        if residents.ports and self._ports:
            occupancy.counts |= dict.fromkeys(self.counting(frozenset(), residents.ports), 1)
        for key, selector in residents.anti_affinities:
            excluded = self._excluded(key, selector)
            if excluded and key == HOSTNAME:
                occupancy.ceilings[excluded] = 0
            elif excluded and key in node.labels:
                excluded.forbidden.add(node.labels[key])
        return occupancy

    def _rules_of(self, shape: PodShape) -> Iterator[Rule]:
        numbers = self._selector_index.numbers
        for spread in shape.spreads:
            if spread.required or self.honour_preferences:
                selectors = [numbers[spread.selector]]
                group = self._topology_group(
                    Kind.SPREAD, spread.key, selectors, _scope(shape, spread)
                )
                yield Rule(group, not spread.required, spread.max_skew, spread.min_domains)
        # kube-scheduler counts only the pods that match all of the required terms at once.
        required = [numbers[term.selector] for term in shape.affinities if term.weight is None]
        for kind, terms in (
            (Kind.AFFINITY, shape.affinities),
            (Kind.ANTI_AFFINITY, shape.anti_affinities),
        ):
            for term in terms:
                soft = term.weight is not None
                if self.honour_preferences or not soft:
                    together = kind is Kind.AFFINITY and not soft
                    selectors = required if together else [numbers[term.selector]]
                    yield Rule(self._topology_group(kind, term.key, selectors), soft)
        for port in shape.host_ports:
            yield Rule(self._topology_group(Kind.PORT, HOSTNAME, [], port=port))

    def _topology_group(
        self,
        kind: Kind,
        key: str,
        selectors: Sequence[int],
        scope: Scope | None = None,
        port: HostPort | None = None,
    ) -> TopologyGroup:
        """Returns the one topology group for these arguments, and makes it if it is new."""
        identity = kind, key, frozenset(selectors), scope, port
        if identity not in self._topology_groups:
            group = self._topology_groups[identity] = TopologyGroup(
                kind, key, frozenset(selectors), port, scope
            )
            if port:
                self._ports.append((port, group))
            else:
                self._by_selector[min(selectors)].append(group)
        return self._topology_groups[identity]


def covers(topology_group: TopologyGroup, node: ExistingNode) -> bool:
    """Returns whether the topology group counts the pods of this node."""
    return topology_group.scope is None or topology_group.scope.covers(node.labels, node.taints)


def _scope(shape: PodShape, spread: Spread) -> Scope | None:
    """Returns the nodes that a spread counts, or None for all nodes.

    A node that lacks the key of any of the pod's required spreads counts for none of them.
    """
    keys = {other.key for other in shape.spreads if other.required} - {spread.key, HOSTNAME}
    labelled = Requirements.of((key, _PRESENT) for key in keys)
    terms = (
        tuple(term & labelled for term in shape.node_terms)
        if spread.honour_affinity
        else (labelled,)
    )
    scope = Scope(terms, shape.tolerations if spread.honour_taints else None)
    return None if scope == Scope() else scope
