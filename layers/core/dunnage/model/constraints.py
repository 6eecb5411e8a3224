"""What a pod asks of the pods around it."""

from collections.abc import Mapping
from dataclasses import dataclass

from dunnage.model.requirements import Requirements


@dataclass(frozen=True, slots=True)
class PodSelector:
    """Picks pods by label within namespaces. `matchLabelKeys` are already merged in."""

    labels: Requirements | None  # None, as a null selector does, picks no pod
    namespaces: frozenset[str]
    namespace_labels: Requirements | None = None  # namespaces that match are added

    def matches(
        self, namespace: str, labels: Mapping[str, str], namespace_labels: Mapping[str, str]
    ) -> bool:
        in_scope = namespace in self.namespaces or (
            self.namespace_labels is not None and self.namespace_labels.matches(namespace_labels)
        )
        return in_scope and self.labels is not None and self.labels.matches(labels)


@dataclass(frozen=True, slots=True)
class Spread:
    key: str
    selector: PodSelector
    max_skew: int = 1
    required: bool = True  # False for ScheduleAnyway
    min_domains: int = 1
    honour_affinity: bool = True
    honour_taints: bool = False


@dataclass(frozen=True, slots=True)
class Affinity:
    """One term of pod affinity or anti-affinity."""

    key: str
    selector: PodSelector
    weight: int | None = None  # None when required


@dataclass(frozen=True, slots=True)
class HostPort:
    port: int
    protocol: str = "TCP"
    address: str = ""  # empty for every address

    def clashes(self, other: "HostPort") -> bool:
        return (self.port, self.protocol) == (other.port, other.protocol) and (
            not self.address or not other.address or self.address == other.address
        )
