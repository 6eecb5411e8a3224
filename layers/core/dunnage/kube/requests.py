"""Computes a pod's effective requests, as kube-scheduler does."""

import math
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from dunnage.kube.metadata import condition
from dunnage.kube.rules import fields, list_of, map_of, mapping, text
from dunnage.kube.transport import Json
from dunnage.model.quantity import parse_quantity
from dunnage.model.resources import CPU, MEMORY, PODS, Resources

# Kubernetes keeps thousandths of every resource, and rounds up only the pod's total.
Thousandths = Mapping[str, int]

_MAX_QUANTITY = 2**63 - 1  # Kubernetes caps larger quantities


@lru_cache(maxsize=4096)
def _parse(quantity: str) -> int:
    amount = parse_quantity(quantity)
    if amount < 0:
        raise ValueError(f"{quantity!r} is negative")
    return min(math.ceil(amount * 1000), _MAX_QUANTITY * 1000)


def thousandths(quantity: Any) -> int:
    """Reads a quantity that is not negative, in thousandths of its unit, rounded up."""
    return _parse(str(quantity) if isinstance(quantity, float) else text(quantity))


def rounded(amounts: Thousandths) -> Resources:
    """Returns thousandths as Resources: cpu stays in millicores, and the rest are rounded up."""
    return Resources(
        {name: amount if name == CPU else -(-amount // 1000) for name, amount in amounts.items()}
    )


AMOUNTS = map_of(thousandths)
RESOURCES = fields(
    {"requests": AMOUNTS, "limits": AMOUNTS, "claims": list_of(mapping)}, closed=True
)
ALLOCATION_FIELDS = {"resources": RESOURCES, "allocatedResources": AMOUNTS}
CONTAINER_STATUSES = list_of(fields({"name": text, **ALLOCATION_FIELDS}))


def is_sidecar(init_container: Json) -> bool:
    """Returns whether an init container keeps running beside the pod's main containers."""
    return init_container.get("restartPolicy") == "Always"


def resize_is_infeasible(status: Json) -> bool:
    """Returns whether kubelet has refused to resize the pod in place."""
    return condition(status, "PodResizePending").get("reason") == "Infeasible"


def effective_requests(spec: Json, status: Json, defaults: Thousandths) -> Resources:
    """Returns what a pod takes from its node, with one pod slot.

    `defaults` stand in for the requests that a container does not state.
    """
    infeasible = resize_is_infeasible(status)
    statuses = {
        container.get("name"): container
        for container in status.get("containerStatuses", ())
        + status.get("initContainerStatuses", ())
    }

    def asked(container: Json) -> Thousandths:
        resources = container.get("resources", {})
        return {**defaults, **resources.get("limits", {}), **resources.get("requests", {})}

    def held(container: Json) -> Thousandths:
        return _while_resizing(
            asked(container), statuses.get(container.get("name"), {}), infeasible
        )

    # Init containers run one at a time, each beside the sidecars that started before it.
    sidecars: Thousandths = {}
    peaks = []
    for container in spec.get("initContainers", ()):
        if is_sidecar(container):
            sidecars = _total([sidecars, held(container)])
        else:
            peaks.append(_total([sidecars, asked(container)]))
    needed = _largest([_total([sidecars, *map(held, spec["containers"])]), *peaks])

    if whole_pod := spec.get("resources"):
        # A pod-level limit stands in for a request only where no container makes one.
        stated = {**whole_pod.get("limits", {}), **needed, **whole_pod.get("requests", {})}
        stated = dict(_while_resizing(stated, status, infeasible))
        needed |= {name: amount for name, amount in stated.items() if _is_pod_level(name)}
    return rounded(_total([needed, spec.get("overhead", {})]) | {PODS: 1000})


def _while_resizing(asked: Thousandths, status: Json, infeasible: bool) -> Thousandths:
    """Returns the larger of the requested and the actual size, which a resize holds until done.

    A resize that is infeasible holds only the actual size.
    """
    if "resources" not in status:
        return asked
    actual = [status["resources"].get("requests", {}), status.get("allocatedResources", {})]
    return _largest(actual if infeasible else [asked, *actual])


def _is_pod_level(name: str) -> bool:
    return name in (CPU, MEMORY) or name.startswith("hugepages-")


def _total(parts: Iterable[Thousandths]) -> dict[str, int]:
    total: dict[str, int] = {}
    for part in parts:
        for name, amount in part.items():
            total[name] = total.get(name, 0) + amount
    return total


def _largest(parts: Iterable[Thousandths]) -> dict[str, int]:
    largest: dict[str, int] = {}
    for part in parts:
        for name, amount in part.items():
            largest[name] = max(largest.get(name, 0), amount)
    return largest
