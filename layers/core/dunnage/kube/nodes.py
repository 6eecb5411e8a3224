"""Raw Nodes and CSINodes to model values."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from dunnage.kube.metadata import CONDITIONS, METADATA, condition, protected_until
from dunnage.kube.placement import TAINTS
from dunnage.kube.requests import AMOUNTS, rounded
from dunnage.kube.rules import Malformed, fields, flag, list_of, text, then, whole
from dunnage.kube.transport import Json
from dunnage.kube.unreadable import parse_without_faults
from dunnage.model.nodes import Node
from dunnage.model.pods import EPOCH
from dunnage.model.resources import NOTHING

AttachmentLimits = tuple[tuple[str, int], ...]

_INSTANCE = re.compile(r"aws://.*/(i-[^/]+)")
_RESOURCES = then(AMOUNTS, rounded)
_NODE = fields(
    {
        "metadata": METADATA,
        "spec": fields({"providerID": text, "unschedulable": flag, "taints": TAINTS}),
        "status": fields(
            {"capacity": _RESOURCES, "allocatable": _RESOURCES, "conditions": CONDITIONS}
        ),
    },
    required=["metadata"],
)
_DRIVER = fields({"name": text, "allocatable": fields({"count": whole()})}, required=["name"])
_CSI_NODE = fields(
    {"metadata": METADATA, "spec": fields({"drivers": list_of(_DRIVER)})}, required=["metadata"]
)


def node_from(raw: Json, *, offline: bool = False) -> Node:
    """Offline, a Node that was written with no Ready condition is taken to be ready."""
    found = _NODE(raw)
    metadata, spec, status = found["metadata"], found.get("spec", {}), found.get("status", {})
    created = metadata.get("creationTimestamp", EPOCH)
    ready = condition(status, "Ready")
    instance = _INSTANCE.fullmatch(spec.get("providerID", ""))
    allocatable = status.get("allocatable") or status.get("capacity", NOTHING)
    return Node(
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
    )


def live_node_from(raw: Json) -> Node:
    """Reads a live Node. One that is faulty is read without its faulty fields, and protected."""
    try:
        return node_from(raw)
    except Malformed as error:
        node = parse_without_faults(raw, node_from, error)
        return replace(node, protected=True, unreadable=str(error))


def attachment_limits_from(raw: Json) -> tuple[str, AttachmentLimits]:
    """A CSINode's name, which is its Node's, and its limits."""
    found = _CSI_NODE(raw)
    drivers = found.get("spec", {}).get("drivers", ())
    limits = ((d["name"], d["allocatable"]["count"]) for d in drivers if d.get("allocatable"))
    return found["metadata"]["name"], tuple(sorted(limits))


def with_limits(nodes: Iterable[Node], limits: Mapping[str, AttachmentLimits]) -> tuple[Node, ...]:
    return tuple(
        replace(node, attachment_limits=limits[node.name]) if limits.get(node.name) else node
        for node in nodes
    )
