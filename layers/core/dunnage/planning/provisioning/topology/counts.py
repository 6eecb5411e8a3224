"""Builds the tallies that some pods' rules read, and fills them from the pods that run."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from dunnage.model.constraints import HostPort, Spread
from dunnage.model.labels import HOSTNAME
from dunnage.model.pods import PodShape
from dunnage.model.requirements import Requirements, ValueSet
from dunnage.planning.provisioning.existing.nodes import ExistingNode
from dunnage.planning.provisioning.topology.constraints import (
    EMPTIEST,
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
    def __init__(
        self,
        demand: Iterable[tuple[PodShape, Matches]],
        hosts: Sequence[ExistingNode],
        census: SelectorIndex,
        *,
        preferences: bool,
    ) -> None:
        self._census = census
        self._hosts = hosts
        self.preferences = preferences
        self._tallies: dict[object, TopologyGroup] = {}
        self._by_selector: dict[int, list[TopologyGroup]] = defaultdict(list)
        self._ports: list[tuple[HostPort, TopologyGroup]] = []
        self._rules: dict[PodShape, tuple[Rule, ...]] = {}
        self._ties: dict[object, PodConstraints] = {}
        self._covered = cache(self._hosts_in)
        self._domains = cache(self._domains_in)
        picked: set[int] = set()
        for shape, matches in demand:
            picked |= matches
            if shape not in self._rules:
                self._rules[shape] = tuple(self._rules_of(shape))
        # Anti-affinity works both ways: that of a running pod keeps newcomers away too.
        for host in hosts if picked else ():
            for key, selector in sorted(host.residents.shuns):
                if selector in picked:
                    self._tally(Kind.ANTI_AFFINITY, key, [selector])
        self.companies = self.recount()

    @property
    def tallies(self) -> Iterable[TopologyGroup]:
        return self._tallies.values()

    def ties(self, shape: PodShape, matches: Matches) -> PodConstraints:
        key = self._rules[shape], matches, shape.host_ports
        if key not in self._ties:
            counted = self.counting(matches, shape.host_ports)
            rules = (rule._replace(own=rule.tally in counted) for rule in self._rules[shape])
            self._ties[key] = PodConstraints(rules, counted)
        return self._ties[key]

    def counting(self, matches: Matches, ports: Iterable[HostPort] = ()) -> list[TopologyGroup]:
        """The tallies that count a pod."""
        picked = (tally for one in sorted(matches) for tally in self._by_selector.get(one, ()))
        return [
            *(tally for tally in picked if tally.selectors <= matches),
            *(tally for port, tally in self._ports if any(map(port.clashes, ports))),
        ]

    def recount(self) -> list[NodeOccupancy]:
        """Sets every tally to the pods that run, and returns the company on each host."""
        for tally in self.tallies:
            tally.counts, tally.shunned, tally.disliked = {}, set(), set()
        if not self._tallies:
            return [NodeOccupancy() for _ in self._hosts]
        companies = [self._count(host) for host in self._hosts]
        for tally in self.tallies:
            if tally.kind is Kind.SPREAD and tally.key == HOSTNAME:
                counts = [companies[n].counts.get(tally, 0) for n in self._covered(tally.scope)]
                tally.counts = {EMPTIEST: min(counts, default=0)}
            elif tally.kind is Kind.SPREAD:
                tally.counts = (
                    dict.fromkeys(self._domains(tally.scope, tally.key), 0) | tally.counts
                )
        return companies

    def _hosts_in(self, scope: Scope | None) -> list[int]:
        hosts = enumerate(self._hosts)
        return [n for n, host in hosts if scope is None or scope.covers(host.labels, host.taints)]

    def _domains_in(self, scope: Scope | None, key: str) -> list[str]:
        labels = (self._hosts[number].labels for number in self._covered(scope))
        return list(dict.fromkeys(one[key] for one in labels if key in one))

    def _count(self, host: ExistingNode) -> NodeOccupancy:
        company, residents = NodeOccupancy(), host.residents
        for (matches, terminating), pods in residents.kinds.items():
            if self._by_selector.keys().isdisjoint(matches):
                continue
            for tally in self.counting(matches):
                if tally.kind is Kind.SPREAD and (terminating or not covers(tally, host)):
                    continue
                if tally.key == HOSTNAME:
                    company.counts[tally] = company.counts.get(tally, 0) + pods
                if (domain := host.labels.get(tally.key)) is not None:
                    tally.counts[domain] = tally.counts.get(domain, 0) + pods
        if residents.ports and self._ports:
            company.counts |= dict.fromkeys(self.counting(frozenset(), residents.ports), 1)
        for key, selector in residents.shuns:
            shunned = self._tallies.get(
                (Kind.ANTI_AFFINITY, key, frozenset([selector]), None, None)
            )
            if shunned and key == HOSTNAME:
                company.ceilings[shunned] = 0
            elif shunned and key in host.labels:
                shunned.shunned.add(host.labels[key])
        return company

    def _rules_of(self, shape: PodShape) -> Iterator[Rule]:
        numbers = self._census.numbers
        for spread in shape.spreads:
            if spread.required or self.preferences:
                selectors = [numbers[spread.selector]]
                tally = self._tally(Kind.SPREAD, spread.key, selectors, _scope(shape, spread))
                yield Rule(tally, not spread.required, spread.max_skew, spread.min_domains)
        # kube-scheduler counts only the pods that match all of the required terms at once.
        required = [numbers[term.selector] for term in shape.affinities if term.weight is None]
        for kind, terms in (
            (Kind.AFFINITY, shape.affinities),
            (Kind.ANTI_AFFINITY, shape.anti_affinities),
        ):
            for term in terms:
                soft = term.weight is not None
                if self.preferences or not soft:
                    together = kind is Kind.AFFINITY and not soft
                    selectors = required if together else [numbers[term.selector]]
                    yield Rule(self._tally(kind, term.key, selectors), soft)
        for port in shape.host_ports:
            yield Rule(self._tally(Kind.PORT, HOSTNAME, [], port=port))

    def _tally(
        self,
        kind: Kind,
        key: str,
        selectors: Sequence[int],
        scope: Scope | None = None,
        port: HostPort | None = None,
    ) -> TopologyGroup:
        identity = kind, key, frozenset(selectors), scope, port
        if identity not in self._tallies:
            tally = self._tallies[identity] = TopologyGroup(
                kind, key, frozenset(selectors), port, scope
            )
            if port:
                self._ports.append((port, tally))
            else:
                self._by_selector[min(selectors)].append(tally)
        return self._tallies[identity]


def covers(tally: TopologyGroup, host: ExistingNode) -> bool:
    return tally.scope is None or tally.scope.covers(host.labels, host.taints)


def _scope(shape: PodShape, spread: Spread) -> Scope | None:
    """None for all nodes. A node that lacks the key of any of the pod's spreads counts for none."""
    keys = {one.key for one in shape.spreads if one.required} - {spread.key, HOSTNAME}
    labelled = Requirements.of((key, _PRESENT) for key in keys)
    terms = tuple(t & labelled for t in shape.node_terms) if spread.honour_affinity else (labelled,)
    scope = Scope(terms, shape.tolerations if spread.honour_taints else None)
    return None if scope == Scope() else scope
