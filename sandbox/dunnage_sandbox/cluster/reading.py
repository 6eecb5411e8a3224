"""Reads pods, nodes and selectors as Kubernetes does, with none of Dunnage's own parsing."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from dunnage.kube.transport import Json
from dunnage.model.resources import parse_amount

Labels = Mapping[str, str]


def labels_of(api_object: Json) -> Labels:
    return api_object["metadata"].get("labels") or {}


def has_condition(api_object: Json, name: str) -> bool:
    """Returns whether a pod's or a Node's condition of this type is True."""
    conditions = api_object.get("status", {}).get("conditions", ())
    return any(
        condition["type"] == name and condition["status"] == "True" for condition in conditions
    )


def node_of(pod: Json) -> str:
    """Returns the name of a pod's node, or an empty string if it is not bound."""
    return pod["spec"].get("nodeName") or ""


def instance_of(node: Json) -> str:
    """Returns the id of the EC2 instance behind a Node."""
    return str(node["spec"]["providerID"]).rsplit("/", 1)[1]


def is_terminating(pod: Json) -> bool:
    return "deletionTimestamp" in pod["metadata"]


def has_finished(pod: Json) -> bool:
    return pod["status"]["phase"] in ("Succeeded", "Failed")


def owner_of(pod: Json) -> Json:
    """Returns a pod's first owner reference, which is empty if it has none."""
    return next(iter(pod["metadata"].get("ownerReferences") or ()), {})


def is_daemon(pod: Json) -> bool:
    """Returns whether a pod belongs to its node: a DaemonSet's pod, or a static pod."""
    return owner_of(pod).get("kind") in ("DaemonSet", "Node")


def claims_of(pod: Json) -> list[str]:
    """Returns the namespace/name of each of a pod's PersistentVolumeClaims."""
    return [
        f"{pod['metadata']['namespace']}/{volume['persistentVolumeClaim']['claimName']}"
        for volume in pod["spec"].get("volumes") or ()
        if "persistentVolumeClaim" in volume
    ]


def amounts(quantities: Mapping[str, str] | None) -> Counter[str]:
    """Parses a resource list into whole numbers, with CPU in millicores."""
    return Counter({name: parse_amount(name, text) for name, text in (quantities or {}).items()})


def _asked(holder: Json) -> Counter[str]:
    resources = holder.get("resources") or {}
    return amounts((resources.get("limits") or {}) | (resources.get("requests") or {}))


def requests_of(pod: Json) -> Counter[str]:
    """Returns a pod's effective requests, counting init containers, sidecars and overhead."""
    spec = pod["spec"]
    running: Counter[str] = Counter()
    starting: Counter[str] = Counter()
    for container in spec.get("initContainers") or ():
        starting |= running + _asked(container)
        if container.get("restartPolicy") == "Always":
            running += _asked(container)
    for container in spec["containers"]:
        running += _asked(container)
    total = Counter({**(running | starting), **_asked(spec), "pods": 1})
    return total + amounts(spec.get("overhead"))


def _holds(expression: Json, labels: Labels) -> bool:
    value, values = labels.get(expression["key"]), expression.get("values") or []
    match expression["operator"]:
        case "In":
            return value in values
        case "NotIn":
            return value not in values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
        case operator:
            if value is None or not value.isdigit():
                return False
            return int(value) > int(values[0]) if operator == "Gt" else int(value) < int(values[0])


def selects(selector: Json | None, labels: Labels) -> bool:
    """Returns whether a label selector matches. A missing selector matches nothing."""
    if selector is None:
        return False
    return (selector.get("matchLabels") or {}).items() <= labels.items() and all(
        _holds(expression, labels) for expression in selector.get("matchExpressions") or ()
    )


def matches_term(term: Json, node: Json) -> bool:
    """Returns whether a Node matches a node selector term. An empty term matches none."""
    fields = {"metadata.name": node["metadata"]["name"]}
    return (
        any(term.values())
        and selects(term, labels_of(node))
        and all(_holds(expression, fields) for expression in term.get("matchFields") or ())
    )


def matches_any(required: Json | None, node: Json) -> bool:
    """Returns whether a Node matches a required node affinity, if there is one."""
    return not required or any(matches_term(term, node) for term in required["nodeSelectorTerms"])


def affinity(spec: Json, kind: str, strength: str = "required") -> Any:
    """Returns a pod spec's required or preferred rules of one kind, such as `podAffinity`."""
    rules = (spec.get("affinity") or {}).get(kind) or {}
    return rules.get(f"{strength}DuringSchedulingIgnoredDuringExecution")


def wants(spec: Json, node: Json) -> bool:
    """Returns whether a pod's node selector and node affinity allow the node."""
    return (spec.get("nodeSelector") or {}).items() <= labels_of(node).items() and matches_any(
        affinity(spec, "nodeAffinity"), node
    )


def taints_of(node: Json) -> list[Json]:
    return node["spec"].get("taints") or []


def tolerates(spec: Json, taints: Iterable[Json]) -> bool:
    """Returns whether a pod spec tolerates all of these taints that can keep it off a node."""
    return all(
        taint["effect"] == "PreferNoSchedule"
        or any(_covers(toleration, taint) for toleration in spec.get("tolerations") or ())
        for taint in taints
    )


def tolerates_soft_taints(spec: Json, node: Json) -> bool:
    """Returns whether a pod spec tolerates all of a Node's PreferNoSchedule taints."""
    return all(
        any(_covers(toleration, taint) for toleration in spec.get("tolerations") or ())
        for taint in taints_of(node)
        if taint["effect"] == "PreferNoSchedule"
    )


def _covers(toleration: Json, taint: Json) -> bool:
    return (
        (toleration.get("key") or taint["key"]) == taint["key"]
        and (toleration.get("effect") or taint["effect"]) == taint["effect"]
        and (
            toleration.get("operator") == "Exists"
            or (toleration.get("value") or "") == (taint.get("value") or "")
        )
    )
