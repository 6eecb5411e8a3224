"""Reads where a pod may run: affinities, tolerations, spreads and host ports."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from dunnage.kube.requests import is_sidecar
from dunnage.kube.rules import TEXTS, Rule, fields, integer, list_of, one_of, text, then
from dunnage.kube.selectors import (
    LABEL_SELECTOR,
    NODE_TERM,
    NODE_TERMS,
    intersect_alternatives,
    invalid_label_value,
    node_key,
    node_labelled,
    valid_terms,
)
from dunnage.kube.transport import Json
from dunnage.model.constraints import Affinity, HostPort, PodSelector, Spread
from dunnage.model.requirements import UNCONSTRAINED, Requirements, ValueSet
from dunnage.model.taints import NO_EXECUTE, NO_SCHEDULE, PREFER_NO_SCHEDULE, Taint, Toleration

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_EFFECTS = (NO_SCHEDULE, PREFER_NO_SCHEDULE, NO_EXECUTE)


def _toleration(toleration: Json) -> Toleration:
    operator = toleration.get("operator") or "Equal"
    if operator == "Equal" and not toleration.get("key"):
        raise ValueError("a toleration with no key needs `operator: Exists`")
    return Toleration(
        toleration.get("key", ""),
        operator,
        toleration.get("value", ""),
        toleration.get("effect", ""),
    )


def _weighted(name: str, term: Rule[object]) -> Rule[tuple[Json, ...]]:
    rules = {"weight": integer(1, 100), name: term}
    return list_of(fields(rules, required=rules, closed=True))


_TAINT_FIELDS = {"key": text, "value": text, "effect": one_of(*_EFFECTS)}
TAINTS = list_of(
    then(fields(_TAINT_FIELDS, required=["key", "effect"]), lambda taint: Taint(**taint))
)

_TOLERATION = fields(
    {
        **_TAINT_FIELDS,
        "effect": one_of("", *_EFFECTS),
        "operator": one_of("", "Equal", "Exists"),
        "tolerationSeconds": integer(-(2**63), 2**63),
    },
    closed=True,
)
TOLERATIONS = list_of(then(_TOLERATION, _toleration))

_TOPOLOGY = {
    "topologyKey": then(text, node_key),
    "labelSelector": LABEL_SELECTOR,
    "matchLabelKeys": TEXTS,
}
_POD_TERM = fields(
    {
        **_TOPOLOGY,
        "mismatchLabelKeys": TEXTS,
        "namespaces": TEXTS,
        "namespaceSelector": LABEL_SELECTOR,
    },
    required=["topologyKey"],
    closed=True,
)
_POD_AFFINITY = fields(
    {_REQUIRED: list_of(_POD_TERM), _PREFERRED: _weighted("podAffinityTerm", _POD_TERM)},
    closed=True,
)
_NODE_AFFINITY = fields(
    {_REQUIRED: NODE_TERMS, _PREFERRED: _weighted("preference", NODE_TERM)}, closed=True
)
AFFINITY = fields(
    {
        "nodeAffinity": _NODE_AFFINITY,
        "podAffinity": _POD_AFFINITY,
        "podAntiAffinity": _POD_AFFINITY,
    },
    closed=True,
)
SPREADS = list_of(
    fields(
        {
            **_TOPOLOGY,
            "maxSkew": integer(1),
            "minDomains": integer(1),
            "whenUnsatisfiable": one_of("DoNotSchedule", "ScheduleAnyway"),
            "nodeAffinityPolicy": one_of("Honor", "Ignore"),
            "nodeTaintsPolicy": one_of("Honor", "Ignore"),
        },
        required=["topologyKey", "maxSkew"],
        closed=True,
    )
)
_PORT = integer(0, 65535)
PORTS = list_of(
    fields(
        {
            "containerPort": _PORT,
            "hostPort": _PORT,
            "hostIP": text,
            "protocol": one_of("", "TCP", "UDP", "SCTP"),
        }
    )
)


def node_terms(selector: Mapping[str, str], node_affinity: Json) -> tuple[Requirements, ...]:
    """Returns the alternatives that a node may meet: each affinity term with the node selector.

    A term with an invalid label value matches no node, and is left out.
    """
    selected, _ = valid_terms([node_labelled(selector)])
    required, _ = valid_terms(node_affinity.get(_REQUIRED, (UNCONSTRAINED,)))
    return intersect_alternatives(selected, required)


def invalid_node_selection(selector: Mapping[str, str], node_affinity: Json) -> str:
    """Returns why an invalid label value keeps a pod off every node, or "" if none does."""
    if fault := invalid_label_value(node_labelled(selector)):
        return f"its node selector compares {fault}"
    _, fault = valid_terms(node_affinity.get(_REQUIRED, ()))
    return fault and f"its node affinity compares {fault}"


def preferred_terms(node_affinity: Json) -> tuple[tuple[int, Requirements], ...]:
    """Returns the weight and term of each preference that some node could meet."""
    return tuple(
        (preferred["weight"], term)
        for preferred in node_affinity.get(_PREFERRED, ())
        if (term := preferred["preference"]) is not None and not invalid_label_value(term)
    )


def host_ports(spec: Json) -> tuple[HostPort, ...]:
    """Returns the ports that a pod's containers and sidecars bind on their node."""
    return tuple(dict.fromkeys(_host_ports(spec)))


def _host_ports(spec: Json) -> Iterator[HostPort]:
    for container in (*filter(is_sidecar, spec.get("initContainers", ())), *spec["containers"]):
        for port in container.get("ports", ()):
            number = port.get("hostPort") or (spec.get("hostNetwork") and port.get("containerPort"))
            if number:
                address = port.get("hostIP", "")
                protocol = port.get("protocol") or "TCP"
                yield HostPort(number, protocol, "" if address == "0.0.0.0" else address)


@dataclass(frozen=True, slots=True)
class SelectorScope:
    """The namespace and labels of a pod, against which its pod selectors are resolved."""

    namespace: str
    labels: Mapping[str, str]

    def spread(self, found: Json) -> Spread:
        """Returns the model of one of the pod's topology spread constraints."""
        return Spread(
            key=found["topologyKey"],
            selector=self._selector(found),
            max_skew=found["maxSkew"],
            required=found.get("whenUnsatisfiable") != "ScheduleAnyway",
            min_domains=found.get("minDomains", 1),
            honour_affinity=found.get("nodeAffinityPolicy") != "Ignore",
            honour_taints=found.get("nodeTaintsPolicy") == "Honor",
        )

    def affinities(self, found: Json) -> tuple[Affinity, ...]:
        """Returns the required and preferred terms of a `podAffinity` or `podAntiAffinity`."""
        terms = [(term, None) for term in found.get(_REQUIRED, ())]
        terms += [
            (preferred["podAffinityTerm"], preferred["weight"])
            for preferred in found.get(_PREFERRED, ())
        ]
        return tuple(
            Affinity(term["topologyKey"], self._selector(term), weight) for term, weight in terms
        )

    def _selector(self, term: Json) -> PodSelector:
        labels = term.get("labelSelector")
        if labels is not None:
            # Newer API servers have merged these keys in already. Doing so again changes nothing.
            labels &= Requirements.of(
                (key, ValueSet.of(operator, [self.labels[key]]))
                for name, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn"))
                for key in term.get(name, ())
                if key in self.labels
            )
        by_label = term.get("namespaceSelector")
        named = term.get("namespaces") or ([self.namespace] if by_label is None else [])
        return PodSelector(labels, frozenset(named), by_label)
