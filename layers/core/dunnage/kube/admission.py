"""Imitates what the API server adds to a new pod, for pods that it has not admitted."""

from dataclasses import dataclass, field

from dunnage.kube.metadata import METADATA, namespace_of
from dunnage.kube.placement import TOLERATIONS
from dunnage.kube.requests import AMOUNTS, Thousandths
from dunnage.kube.rules import LABELS, fields, flag, integer, list_of, text
from dunnage.kube.transport import Json

PRIORITY = integer(-(2**31))

_BUILT_IN_PRIORITIES = {
    "system-cluster-critical": 2_000_000_000,
    "system-node-critical": 2_000_001_000,
}
# Where a LimitRange's default request may come from. A later field overrides an earlier one.
_REQUEST_SOURCES = ("min", "max", "default", "defaultRequest")

_LIMIT = fields({"type": text, **dict.fromkeys(_REQUEST_SOURCES, AMOUNTS)})
_LIMIT_RANGE = fields(
    {"metadata": METADATA, "spec": fields({"limits": list_of(_LIMIT)})}, required=["metadata"]
)
_PRIORITY_CLASS = fields(
    {"metadata": METADATA, "value": PRIORITY, "globalDefault": flag}, required=["metadata", "value"]
)
_RUNTIME_CLASS = fields(
    {
        "metadata": METADATA,
        "overhead": fields({"podFixed": AMOUNTS}),
        "scheduling": fields({"nodeSelector": LABELS, "tolerations": TOLERATIONS}),
    },
    required=["metadata"],
)


@dataclass
class Admission:
    """The LimitRanges, PriorityClasses and RuntimeClasses that fill in a new pod's spec."""

    _defaults: dict[str, Thousandths] = field(default_factory=dict)  # by namespace
    # By class name; "" is the default class.
    _priorities: dict[str, int] = field(default_factory=_BUILT_IN_PRIORITIES.copy)
    _runtimes: dict[str, Json] = field(default_factory=dict)

    def add_limit_range(self, raw: Json) -> None:
        """Records a LimitRange's default requests. In a namespace, earlier defaults win."""
        limit_range = _LIMIT_RANGE(raw)
        requests: dict[str, int] = {}
        for limit in limit_range.get("spec", {}).get("limits", ()):
            if limit.get("type") == "Container":
                for source in _REQUEST_SOURCES:
                    requests |= limit.get(source, {})
        namespace = namespace_of(limit_range["metadata"])
        self._defaults[namespace] = {**requests, **self.default_requests(namespace)}

    def add_priority_class(self, raw: Json) -> None:
        priority_class = _PRIORITY_CLASS(raw)
        value: int = priority_class["value"]
        self._priorities[priority_class["metadata"]["name"]] = value
        if priority_class.get("globalDefault"):
            self._priorities[""] = min(value, self._priorities.get("", value))

    def add_runtime_class(self, raw: Json) -> None:
        runtime_class = _RUNTIME_CLASS(raw)
        self._runtimes[runtime_class["metadata"]["name"]] = runtime_class

    def default_requests(self, namespace: str) -> Thousandths:
        """Returns what a container in this namespace requests where it states nothing."""
        return self._defaults.get(namespace, {})

    def complete(self, spec: Json) -> Json:
        """Returns a pod spec with what its priority and runtime classes imply.

        What the spec states is kept.
        """
        runtime = self._runtimes.get(spec.get("runtimeClassName", ""), {})
        scheduling = runtime.get("scheduling", {})
        return {
            "priority": self._priorities.get(spec.get("priorityClassName", ""), 0),
            "overhead": runtime.get("overhead", {}).get("podFixed", {}),
            **spec,
            "nodeSelector": scheduling.get("nodeSelector", {}) | spec.get("nodeSelector", {}),
            "tolerations": scheduling.get("tolerations", ()) + spec.get("tolerations", ()),
        }
