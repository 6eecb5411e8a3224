"""Turns pod selectors into a bounded number of lists that hold every pod that they select."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from dunnage.model.constraints import PodSelector
from dunnage.model.requirements import Requirements, ValueSet

MAX_QUERIES = 16
_VALUES_PER_QUERY = 200  # keeps a URL under about 16 KB

_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_VALUE = re.compile(_NAME)
_KEY = re.compile(rf"(?:[a-z0-9][-a-z0-9.]{{0,252}}/)?{_NAME}")
_ALL_NAMESPACES = ""

Scoped = tuple[str, Requirements]  # a namespace, and the labels that are selected in it


class LabelQuery(NamedTuple):
    """One list of pods. An empty namespace means all of them, and an empty selector every pod."""

    namespace: str
    selector: str


EVERY_POD = LabelQuery(_ALL_NAMESPACES, "")


def queries_for(
    selectors: Iterable[PodSelector], namespaces: Mapping[str, Mapping[str, str]]
) -> list[LabelQuery]:
    """Returns at most MAX_QUERIES lists that together hold every pod that the selectors pick.

    Few selectors get a list each. More are merged, first within each namespace and then across
    namespaces, so the lists may hold other pods too. The last resort is the list of every pod.
    """
    scoped = {
        (namespace, selector.labels)
        for selector in set(selectors)
        if selector.labels is not None and not selector.labels.is_impossible
        for namespace in _scope(selector, namespaces)
    }
    queries = {LabelQuery(namespace, _spelled(labels)) for namespace, labels in scoped}
    if len(queries) > MAX_QUERIES:
        queries = _merged(scoped, across_namespaces=False)
    if len(queries) > MAX_QUERIES:
        queries = _merged(scoped, across_namespaces=True)
    if len(queries) > MAX_QUERIES or EVERY_POD in queries:
        return [EVERY_POD]
    return sorted(queries)


def _scope(selector: PodSelector, namespaces: Mapping[str, Mapping[str, str]]) -> Collection[str]:
    by_label = selector.namespace_labels
    if by_label is None:
        return selector.namespaces
    if not by_label.terms:
        return [_ALL_NAMESPACES]
    matching = (name for name, labels in namespaces.items() if by_label.matches(labels))
    return selector.namespaces.union(matching)


def _merged(scoped: Collection[Scoped], *, across_namespaces: bool) -> set[LabelQuery]:
    """Returns lists in which each selector is widened to one `in` term, and terms share a list.

    The term kept is the one whose key has most values among the selectors, as the likeliest to
    tell workloads apart. A selector with no such term keeps a list of its own.
    """
    values_of_key = defaultdict[str, set[str]](set)
    for _, labels in scoped:
        for key, values in _listed_values(labels).items():
            values_of_key[key] |= values
    queries = set()
    merged = defaultdict[tuple[str, str], set[str]](set)
    for namespace, labels in scoped:
        if listed := _listed_values(labels):
            key = max(listed, key=lambda key: len(values_of_key[key]))
            merged[_ALL_NAMESPACES if across_namespaces else namespace, key] |= listed[key]
        else:
            queries.add(LabelQuery(namespace, _spelled(labels)))
    for (namespace, key), union in merged.items():
        ordered = sorted(union)
        for start in range(0, len(ordered), _VALUES_PER_QUERY):
            chunk = ",".join(ordered[start : start + _VALUES_PER_QUERY])
            queries.add(LabelQuery(namespace, f"{key} in ({chunk})"))
    return queries


def _listed_values(labels: Requirements) -> dict[str, frozenset[str]]:
    """Returns the values of each key that the requirements confine to a list."""
    return {
        key: allowed.values
        for key, allowed in labels.terms
        if not (allowed.complement or allowed.absent) and _can_be_spelled(key, allowed)
    }


def _can_be_spelled(key: str, allowed: ValueSet) -> bool:
    """Returns whether a term may go in a query. Pods may hold ones that a query may not."""
    return bool(_KEY.fullmatch(key)) and all(map(_VALUE.fullmatch, allowed.values))


def _spelled(labels: Requirements) -> str:
    """Returns a `labelSelector` that picks at least the pods that meet the requirements."""
    terms = []
    for key, allowed in labels.terms:
        if not _can_be_spelled(key, allowed):
            continue
        values = ",".join(sorted(allowed.values))
        if allowed.complement:
            terms += [f"{key} notin ({values})"] if values else []
            terms += [] if allowed.absent else [key]
        elif not allowed.absent:
            terms.append(f"{key} in ({values})")
        elif not values:
            terms.append(f"!{key}")
    return ",".join(terms)
