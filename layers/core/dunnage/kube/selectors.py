"""Reads label selectors and node selectors as requirements."""

import re
from collections.abc import Iterable, Mapping

from dunnage.kube.rules import LABELS, TEXTS, Rule, fields, list_of, one_of, text, then
from dunnage.kube.transport import Json
from dunnage.model.labels import ALIASES, NODE_NAME
from dunnage.model.requirements import Requirements, ValueSet

Term = tuple[str, ValueSet]

_SET_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
_LABEL_VALUE = re.compile(r"(?:[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?")


def expression_term(found: Json) -> Term:
    """Returns the key and the allowed values of one of a selector's `matchExpressions`."""
    return found["key"], ValueSet.of(found["operator"], found.get("values", ()))


def _checked_term(expression: Json) -> Term:
    operator = expression["operator"]
    if operator in ("In", "NotIn") and not expression.get("values"):
        raise ValueError(f"{operator} needs values")
    if operator in ("Exists", "DoesNotExist") and expression.get("values"):
        raise ValueError(f"{operator} takes no values")
    return expression_term(expression)


def _expressions(key: Rule[str], *operators: str) -> Rule[tuple[Term, ...]]:
    rules = {"key": key, "operator": one_of(*operators), "values": TEXTS}
    return list_of(then(fields(rules, required=["key", "operator"], closed=True), _checked_term))


def node_key(key: str) -> str:
    """Returns the current spelling of a node label's key."""
    return ALIASES.get(key, key)


def on_nodes(terms: Iterable[Term]) -> Requirements:
    """Returns terms as requirements on nodes, with each key in its current spelling."""
    return Requirements.of((node_key(key), allowed) for key, allowed in terms)


def node_labelled(labels: Mapping[str, str]) -> Requirements:
    """Returns the requirements that a node has all these labels."""
    return on_nodes(Requirements.from_labels(labels).terms)


def intersect_alternatives(
    first: Iterable[Requirements], second: tuple[Requirements, ...]
) -> tuple[Requirements, ...]:
    """Returns the alternatives that satisfy one of `first` and one of `second`."""
    return tuple(
        dict.fromkeys(first_term & second_term for first_term in first for second_term in second)
    )


def invalid_label_value(term: Requirements) -> str:
    """Returns the first value in a node selector term that no label can have, described, or "".

    kube-scheduler cannot parse such a term, so it matches no node. That holds for every operator,
    NotIn too, and whatever other values are listed.
    """
    for key, allowed in term.terms:
        if key == NODE_NAME:  # a field, whose values may be longer than a label's
            continue
        for value in sorted(allowed.values):
            if not _LABEL_VALUE.fullmatch(value):
                return f"{key} with {value!r:.80}, which is not a valid label value"
        # Gt -1 is kept as least=0, and Lt 0 as most=-1.
        if (allowed.least is not None and allowed.least <= 0) or (allowed.most or 0) < 0:
            return f"{key} with negative numbers, which are not valid label values"
    return ""


def valid_terms(terms: Iterable[Requirements]) -> tuple[tuple[Requirements, ...], str]:
    """Returns the alternative terms that hold only valid label values, and why if none does."""
    faults = [(term, invalid_label_value(term)) for term in terms]
    valid = tuple(term for term, fault in faults if not fault)
    return valid, "" if valid or not faults else faults[0][1]


def _label_selector(selector: Json) -> Requirements:
    named = Requirements.from_labels(selector.get("matchLabels", {}))
    return Requirements.of(named.terms + selector.get("matchExpressions", ()))


def _node_term(term: Json) -> Requirements | None:
    terms = term.get("matchExpressions", ()) + term.get("matchFields", ())
    return on_nodes(terms) if terms else None  # an empty term matches no node


LABEL_SELECTOR = then(
    fields(
        {"matchLabels": LABELS, "matchExpressions": _expressions(text, *_SET_OPERATORS)},
        closed=True,
    ),
    _label_selector,
)
NODE_TERM = then(
    fields(
        {
            "matchExpressions": _expressions(text, *_SET_OPERATORS, "Gt", "Lt"),
            "matchFields": _expressions(one_of(NODE_NAME), "In", "NotIn"),
        },
        closed=True,
    ),
    _node_term,
)
NODE_TERMS: Rule[tuple[Requirements, ...]] = then(
    fields({"nodeSelectorTerms": list_of(NODE_TERM)}, required=["nodeSelectorTerms"], closed=True),
    lambda selector: tuple(term for term in selector["nodeSelectorTerms"] if term is not None),
)
