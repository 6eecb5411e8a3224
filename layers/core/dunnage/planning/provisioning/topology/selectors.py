"""Finds which pod selectors match which pods."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from dunnage.model.constraints import PodSelector
from dunnage.model.pods import Pod

Matches = frozenset[int]
_NONE: Matches = frozenset()


class SelectorIndex:
    """Numbers some pod selectors, and finds those that match a pod.

    Pods whose labels differ only in keys that no selector reads are matched once, and only against
    the selectors that ask for one of their labels. Each of the volume `claims` is numbered too, as
    a selector of the pods that mount it.
    """

    def __init__(
        self,
        selectors: Iterable[PodSelector],
        namespaces: Mapping[str, Mapping[str, str]],
        claims: Iterable[str] = (),
    ) -> None:
        self.numbers = {allowed: number for number, allowed in enumerate(dict.fromkeys(selectors))}
        self.claims = {claim: number for number, claim in enumerate(claims, len(self.numbers))}
        self._namespaces = namespaces
        self._by_label: dict[tuple[str, str] | None, list[tuple[PodSelector, int]]]
        self._by_label = defaultdict(list)
        keys: set[str] = set()
        for selector, number in self.numbers.items():
            terms = selector.labels.terms if selector.labels else ()
            keys.update(key for key, _ in terms)
            listed = [
                (key, allowed)
                for key, allowed in terms
                if not (allowed.complement or allowed.absent)
            ]
            asked: list[tuple[str, str] | None]
            asked = [(key, value) for key, allowed in listed[:1] for value in allowed.values]
            for label in asked or [None]:
                self._by_label[label].append((selector, number))
        self._keys = sorted(keys)
        self._known: dict[tuple[str | None, ...], Matches] = {}

    def matches(self, pod: Pod) -> Matches:
        """Returns the numbers of the selectors that match the pod."""
        if not (self.numbers or self.claims):
            return _NONE
        seen = (pod.namespace, *map(pod.labels.get, self._keys))
        matches = self._known.get(seen)
        if matches is None:
            of_namespace = self._namespaces.get(pod.namespace, {})
            matches = self._known[seen] = frozenset(
                number
                for label in (None, *pod.labels.items())
                for selector, number in self._by_label.get(label, ())
                if selector.matches(pod.namespace, pod.labels, of_namespace)
            )
        if pod.zoneless_claims:
            shared = (self.claims[claim] for claim in pod.zoneless_claims if claim in self.claims)
            return matches.union(shared)
        return matches
