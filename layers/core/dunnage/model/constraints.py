"""Models what a pod asks of the pods around it: spreads, affinities and host ports."""

from collections.abc import Mapping
from dataclasses import dataclass

from dunnage.model.requirements import Requirements


@dataclass(frozen=True, slots=True)
class PodSelector:
    """A label selector for pods within some namespaces, with `matchLabelKeys` merged in."""

    labels: Requirements | None  # None is a null selector, which matches no pod
    namespaces: frozenset[str]
    namespace_labels: Requirements | None = None  # namespaces that match are added

    def matches(
        self, namespace: str, labels: Mapping[str, str], namespace_labels: Mapping[str, str]
    ) -> bool:
        """Returns whether a pod with these labels, in this namespace, is selected."""
        in_scope = namespace in self.namespaces or (
            self.namespace_labels is not None and self.namespace_labels.matches(namespace_labels)
        )
        return in_scope and self.labels is not None and self.labels.matches(labels)


@dataclass(frozen=True, slots=True)
class Spread:
    """A topology spread constraint over the domains of the node label `key`."""

    key: str
    selector: PodSelector
    max_skew: int = 1
    required: bool = True  # False for ScheduleAnyway
    min_domains: int = 1
    honour_affinity: bool = True
    honour_taints: bool = False


@dataclass(frozen=True, slots=True)
class Affinity:
    """A term of pod affinity or anti-affinity over the domains of the node label `key`."""

    key: str
    selector: PodSelector
    weight: int | None = None  # None when required


@dataclass(frozen=True, slots=True)
class HostPort:
    """A port that a pod binds on its node."""

    port: int
    protocol: str = "TCP"
    address: str = ""  # empty for every address

    def clashes(self, other: "HostPort") -> bool:
        """Returns whether two pods with these ports cannot share a node."""
        return (self.port, self.protocol) == (other.port, other.protocol) and (
            not self.address or not other.address or self.address == other.address
        )
