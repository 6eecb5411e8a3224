"""Models the two kinds of place that first-fit tries: existing nodes, and claims of this pass."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from benchmarks.first_fit.index import PoolIndex
from benchmarks.first_fit.topology import Rule
from dunnage.model.labels import HOSTNAME
from dunnage.model.pods import Pod
from dunnage.model.requirements import Requirements
from dunnage.model.resources import Resources
from dunnage.model.taints import Taint, untolerated


@dataclass(slots=True)
class ExistingNode:
    """A ready or booting node, and the room that is left on it."""

    name: str
    labels: Mapping[str, str]
    taints: tuple[Taint, ...]
    room: Resources

    def domains(self, key: str) -> Collection[str]:
        return [self.labels[key]] if key in self.labels else []

    def take(self, pod: Pod, term: Requirements, rules: list[Rule]) -> bool:
        accepted = (
            pod.shape.requests.fits(self.room)
            and untolerated(self.taints, pod.shape.tolerations) is None
            and term.matches(self.labels)
            and all(any(map(rule.allows, self.domains(rule.key))) for rule in rules)
        )
        if accepted:
            self.room -= pod.shape.requests
        return accepted


@dataclass(slots=True)
class OpenClaim:
    """A new node that grows until the largest type is full. Price plays no part until the end."""

    name: str
    index: PoolIndex
    offerings: int  # those that still hold all its pods
    requests: dict[str, int] = field(default_factory=dict)
    pods: list[Pod] = field(default_factory=list)

    def domains(self, key: str) -> Collection[str]:
        return [self.name] if key == HOSTNAME else self._domains_within(key, self.offerings)

    def take(self, pod: Pod, allowed: int, rules: list[Rule]) -> bool:
        """Adds the pod if some offering still holds the claim, and returns whether one does.

        `allowed` are the offerings that the pod's own node affinity and tolerations allow.
        """
        offerings = self.offerings & allowed
        for rule in rules:
            offerings = self._obeying(rule, offerings)
        if not offerings:
            return False
        requests = self.requests.copy()
        for name, amount in pod.shape.requests.items():
            requests[name] = requests.get(name, 0) + amount
        if offerings := self.index.holding(offerings, requests):
            self.offerings, self.requests = offerings, requests
            self.pods.append(pod)
        return bool(offerings)

    def _obeying(self, rule: Rule, offerings: int) -> int:
        if rule.key == HOSTNAME:
            return offerings if rule.allows(self.name) else 0
        domains = list(filter(rule.allows, self._domains_within(rule.key, offerings)))
        if domains and rule.pin_by:
            domains = [min(domains, key=rule.pin_by)]
        return offerings & sum(self.index.domains(rule.key)[domain] for domain in domains)

    def _domains_within(self, key: str, offerings: int) -> list[str]:
        return [domain for domain, sold in self.index.domains(key).items() if sold & offerings]
