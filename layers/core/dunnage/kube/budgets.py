"""Reads PodDisruptionBudgets."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from dunnage.kube.metadata import METADATA, namespace_of
from dunnage.kube.rules import Fault, Malformed, fields, integer, one_of
from dunnage.kube.selectors import LABEL_SELECTOR
from dunnage.kube.transport import Json
from dunnage.model.cluster import PodBudget
from dunnage.model.constraints import PodSelector
from dunnage.model.pods import Pod
from dunnage.model.requirements import UNCONSTRAINED


class _Share(NamedTuple):
    """A number of pods, or a percentage of them that is rounded up."""

    amount: int
    is_percentage: bool

    def of(self, total: int) -> int:
        return -(-self.amount * total // 100) if self.is_percentage else self.amount


def _share(value: Any) -> _Share:
    if isinstance(value, str) and value.endswith("%"):
        return _Share(integer(most=100)(value[:-1]), is_percentage=True)
    return _Share(integer()(value), is_percentage=False)


_SPEC = fields(
    {
        "selector": LABEL_SELECTOR,
        "minAvailable": _share,
        "maxUnavailable": _share,
        "unhealthyPodEvictionPolicy": one_of("IfHealthyBudget", "AlwaysAllow"),
    }
)
_STATUS = fields({"disruptionsAllowed": integer(), "observedGeneration": integer(most=2**63)})
_BUDGET = fields({"metadata": METADATA, "spec": _SPEC, "status": _STATUS}, required=["metadata"])


def budget_from(raw: Json, pods: Iterable[Pod] | None = None) -> PodBudget:
    """Reads a PodDisruptionBudget. Raises Malformed if it is faulty.

    Given `pods`, a budget with no status allows what its controller would work out.
    """
    parsed = _BUDGET(raw)
    metadata, spec, status = parsed["metadata"], parsed.get("spec", {}), parsed.get("status", {})
    if "minAvailable" in spec and "maxUnavailable" in spec:
        raise Malformed([Fault(("spec",), "minAvailable and maxUnavailable cannot both be set")])
    namespace = namespace_of(metadata)
    # The Eviction API refuses until the controller has caught up with the latest spec.
    stale = status.get("observedGeneration", 0) < metadata.get("generation", 0)
    budget = PodBudget(
        key=f"{namespace}/{metadata['name']}",
        selector=PodSelector(spec.get("selector"), frozenset([namespace])),
        allowed=0 if stale else status.get("disruptionsAllowed", 0),
        always_allows_unready=spec.get("unhealthyPodEvictionPolicy") == "AlwaysAllow",
    )
    if pods is None or "disruptionsAllowed" in status:
        return budget
    return replace(budget, allowed=_allowed(spec, list(filter(budget.covers, pods))))


def live_budget_from(raw: Json) -> PodBudget:
    """Reads a live PodDisruptionBudget. One that is faulty allows no eviction.

    If its selector is what cannot be read, it covers every pod in its namespace.
    """
    try:
        return budget_from(raw)
    except Malformed as error:
        cause = str(error)
    namespace, selector = namespace_of(raw["metadata"]), (raw.get("spec") or {}).get("selector")
    try:
        labels = None if selector is None else LABEL_SELECTOR(selector)
    except ValueError:
        labels = UNCONSTRAINED
    key = f"{namespace}/{raw['metadata']['name']}"
    return PodBudget(key, PodSelector(labels, frozenset([namespace])), 0, unreadable=cause)


def _allowed(spec: Json, covered: list[Pod]) -> int:
    """Returns the `disruptionsAllowed` that the disruption controller would give a budget."""
    expected = sum(not pod.terminating for pod in covered)
    healthy = sum(pod.ready and not pod.terminating for pod in covered)
    if "maxUnavailable" in spec:
        needed = max(0, expected - spec["maxUnavailable"].of(expected))
    elif "minAvailable" in spec:
        needed = spec["minAvailable"].of(expected)
    else:
        return 0
    return int(max(0, healthy - needed))
