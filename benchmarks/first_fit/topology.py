"""Karpenter's count of pods in each domain, and the domains that it lets the next pod use."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from dunnage.model.constraints import PodSelector
from dunnage.model.labels import HOSTNAME
from dunnage.model.pods import Pod, PodShape
from dunnage.model.requirements import Requirements

Domains = Callable[[str], Collection[str]]  # by key: the domains that a node may still be in


class Kind(Enum):
    SPREAD = auto()
    AFFINITY = auto()
    ANTI_AFFINITY = auto()


@dataclass(eq=False)
class Group:
    """The pods in each domain that one spread, affinity or anti-affinity counts."""

    kind: Kind
    key: str
    selector: PodSelector
    max_skew: int = 0
    min_domains: int = 1
    selected: Counter[str] = field(default_factory=Counter)  # pods that the selector picks
    owners: Counter[str] = field(default_factory=Counter)  # pods that have this anti-affinity


@dataclass(frozen=True, slots=True)
class Rule:
    """The domains that one group allows one pod, worked out before the search for a node."""

    key: str
    allows: Callable[[str], bool]
    pin_by: Callable[[str], int] | None = None  # the claim takes the allowed domain that is least


class Topology:
    """The groups of one pass."""

    def __init__(
        self,
        pending: Iterable[Pod],
        running: Iterable[Pod],
        namespaces: Mapping[str, Mapping[str, str]],
        universe: Domains,
    ) -> None:
        self._namespaces = namespaces
        self._universe = universe
        self._groups: dict[tuple[object, ...], Group] = {}
        self._owned: dict[PodShape, list[Group]] = {}
        self._selecting: dict[tuple[object, ...], list[Group]] = {}
        shapes = [pod.shape for pod in pending]
        shapes += [pod.shape for pod in running if pod.shape.anti_affinities]
        for shape in dict.fromkeys(shapes):
            self._owned[shape] = self._groups_of(shape)

    def rules(self, pod: Pod, term: Requirements) -> list[Rule]:
        selecting = self._groups_selecting(pod)
        rules = [self._rule(group, term, group in selecting) for group in self._owned[pod.shape]]
        return rules + [_without(group.key, group.owners) for group in selecting if group.owners]

    def record(self, pod: Pod, domains_of: Domains) -> None:
        """Counts a placed pod.

        A claim that is not yet pinned counts for no spread or affinity, and blocks all of its
        domains for anti-affinity.
        """
        for group in self._groups_selecting(pod):
            domains = domains_of(group.key)
            if group.kind is Kind.ANTI_AFFINITY or len(domains) == 1:
                group.selected.update(domains)
        for group in self._owned.get(pod.shape, ()):
            if group.kind is Kind.ANTI_AFFINITY:
                group.owners.update(domains_of(group.key))

    def _groups_of(self, shape: PodShape) -> list[Group]:
        specs: list[tuple[Kind, str, PodSelector, int, int]] = [
            (Kind.SPREAD, rule.key, rule.selector, rule.max_skew, rule.min_domains)
            for rule in shape.spreads
        ]
        specs += [(Kind.AFFINITY, term.key, term.selector, 0, 1) for term in shape.affinities]
        specs += [
            (Kind.ANTI_AFFINITY, term.key, term.selector, 0, 1) for term in shape.anti_affinities
        ]
        return [self._groups.setdefault(spec, Group(*spec)) for spec in specs]

    def _groups_selecting(self, pod: Pod) -> list[Group]:
        identity = (pod.namespace, *pod.labels.items())
        if identity not in self._selecting:
            scope = self._namespaces.get(pod.namespace, {})
            self._selecting[identity] = [
                group
                for group in self._groups.values()
                if group.selector.matches(pod.namespace, pod.labels, scope)
            ]
        return self._selecting[identity]

    def _rule(self, group: Group, term: Requirements, selects_itself: bool) -> Rule:
        counts = group.selected
        if group.kind is Kind.ANTI_AFFINITY:
            return _without(group.key, counts)
        wanted = term.get(group.key)
        if group.kind is Kind.AFFINITY:
            if selects_itself and not any(map(wanted.allows, counts)):
                return Rule(group.key, lambda _: True, pin_by=lambda _: 0)
            return Rule(group.key, counts.__contains__)
        least = 0  # a new node is always an empty hostname
        if group.key != HOSTNAME:
            usable = [
                counts[domain] for domain in self._universe(group.key) if wanted.allows(domain)
            ]
            least = min(usable) if len(usable) >= group.min_domains else 0
        most = least + group.max_skew - selects_itself
        return Rule(group.key, lambda domain: counts.get(domain, 0) <= most, counts.__getitem__)


def _without(key: str, taken: Collection[str]) -> Rule:
    return Rule(key, lambda domain: domain not in taken)
