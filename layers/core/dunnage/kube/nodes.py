"""Reads Nodes, and the volume limits of their CSINodes."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from dunnage.kube.holds import without_hold_marks
from dunnage.kube.metadata import CONDITIONS, METADATA, condition, protected_until
from dunnage.kube.placement import TAINTS
from dunnage.kube.requests import AMOUNTS, rounded
from dunnage.kube.rules import Malformed, fields, flag, integer, list_of, mapping, text
from dunnage.kube.transport import Json
from dunnage.kube.unreadable import parse_without_faults
from dunnage.model.nodes import Node
from dunnage.model.pods import EPOCH
from dunnage.model.resources import NOTHING, Resources

AttachmentLimits = tuple[tuple[str, int], ...]

_INSTANCE = re.compile(r"aws://.*/(i-[^/]+)")
# What the EKS node monitoring agent reports. Each is True on a healthy node.
_AGENT_CONDITIONS = frozenset(
    {
        "AcceleratedHardwareReady",
        "ContainerRuntimeReady",
        "KernelReady",
        "NetworkingReady",
        "StorageReady",
    }
)


@lru_cache(maxsize=1024)
def _shared_resources(quantities: tuple[tuple[str, str], ...]) -> Resources:
    return rounded(AMOUNTS(dict(quantities)))


def _resources(value: Any) -> Resources:
    """Reads a Node's capacity or allocatable. Nodes of one type share the result."""
    if all(type(quantity) is str for quantity in mapping(value).values()):
        return _shared_resources(tuple(value.items()))
    return rounded(AMOUNTS(value))


NODE = fields(
    {
        "metadata": METADATA,
        "spec": fields({"providerID": text, "unschedulable": flag, "taints": TAINTS}),
        "status": fields(
            {"capacity": _resources, "allocatable": _resources, "conditions": CONDITIONS}
        ),
    },
    required=["metadata"],
)
_DRIVER = fields({"name": text, "allocatable": fields({"count": integer()})}, required=["name"])
CSI_NODE = fields(
    {"metadata": METADATA, "spec": fields({"drivers": list_of(_DRIVER)})}, required=["metadata"]
)


def node_from(raw: Json, *, offline: bool = False) -> Node:
    """Reads a raw Node. Raises Malformed if it is faulty.

    Offline, a Node that was written with no Ready condition is taken to be ready.
    """
    parsed = NODE(raw)
    metadata, spec, status = parsed["metadata"], parsed.get("spec", {}), parsed.get("status", {})
    created = metadata.get("creationTimestamp", EPOCH)
    ready = condition(status, "Ready")
    instance = _INSTANCE.fullmatch(spec.get("providerID", ""))
    allocatable = status.get("allocatable") or status.get("capacity", NOTHING)
    node = Node(
        name=metadata["name"],
        labels=metadata.get("labels", {}),
        allocatable=allocatable,
        capacity=status.get("capacity") or allocatable,
        taints=spec.get("taints", ()),
        instance_id=instance[1] if instance else None,
        uid=metadata.get("uid", ""),
        created_at=created,
        ready=ready.get("status") == "True" if ready else offline,
        ready_changed_at=ready.get("lastTransitionTime", created),
        cordoned=spec.get("unschedulable", False),
        deleting="deletionTimestamp" in metadata,
        protected=protected_until(metadata.get("annotations", {}), None) is not None,
        failed_conditions=tuple(
            (reported["type"], reported.get("lastTransitionTime", created))
            for reported in status.get("conditions", ())
            if reported.get("type") in _AGENT_CONDITIONS and reported.get("status") == "False"
        ),
    )
    return without_hold_marks(node, metadata.get("annotations", {}))


def live_node_from(raw: Json) -> Node:
    """Reads a live Node. One that is faulty is read without its faulty fields, and protected."""
    try:
        return node_from(raw)
    except Malformed as error:
        node = parse_without_faults(raw, node_from, error)
        return replace(node, protected=True, unreadable=str(error))


def attachment_limits_from(raw: Json) -> tuple[str, AttachmentLimits]:
    """Returns a CSINode's name, which is its Node's, and the volume limit of each driver."""
    csi_node = CSI_NODE(raw)
    drivers = csi_node.get("spec", {}).get("drivers", ())
    limits = (
        (driver["name"], driver["allocatable"]["count"])
        for driver in drivers
        if driver.get("allocatable")
    )
    return csi_node["metadata"]["name"], tuple(sorted(limits))


def with_limits(nodes: Iterable[Node], limits: Mapping[str, AttachmentLimits]) -> tuple[Node, ...]:
    """Returns the nodes with their attachment limits, which are given by node name."""
    return tuple(
        replace(node, attachment_limits=limits[node.name]) if limits.get(node.name) else node
        for node in nodes
    )
