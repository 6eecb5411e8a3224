"""Writes the marks of guided placement, and reads them apart so that no plan sees them."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from dunnage.kube.rules import timestamp
from dunnage.kube.transport import Json
from dunnage.model.holds import (
    CORDON_TAINT,
    HOLD_DEADLINE,
    HOLD_LABEL,
    HOLD_TAINT_KEY,
    Hold,
    Stage,
)
from dunnage.model.nodes import Node
from dunnage.model.pods import EPOCH
from dunnage.model.taints import NO_SCHEDULE

FIELD_MANAGER = "dunnage"
_UNKNOWN_MANAGER = "before-first-apply"  # the API server's name for writers that it lost track of


def without_hold_marks(node: Node, annotations: Json) -> Node:
    """Returns a node as it will be once its hold has ended, with the marks moved into `hold`."""
    taints = tuple(taint for taint in node.taints if taint.key != HOLD_TAINT_KEY)
    is_tainted, label = len(taints) < len(node.taints), node.labels.get(HOLD_LABEL)
    if not (is_tainted or label is not None or HOLD_DEADLINE in annotations):
        return node
    until = EPOCH
    with suppress(ValueError):
        until = timestamp(annotations.get(HOLD_DEADLINE))
    if label == Stage.CORDON:
        hold = Hold(Stage.CORDON, until, is_intact=node.cordoned)
    else:
        hold = Hold(Stage.TAINT, until, is_intact=is_tainted and label == Stage.TAINT)
    is_cordoned_by_another = node.cordoned and hold.stage is not Stage.CORDON
    return replace(
        node,
        labels={key: value for key, value in node.labels.items() if key != HOLD_LABEL},
        taints=tuple(taint for taint in taints if is_cordoned_by_another or taint != CORDON_TAINT),
        cordoned=is_cordoned_by_another,
        hold=hold,
    )


def without_hold_tolerations(pod: Json) -> tuple[Json, list[str]]:
    """Returns a raw pod without its tolerations of holds, and their values, oldest first."""
    try:
        tolerations = pod["spec"]["tolerations"]
        values = [str(raw.get("value", "")) for raw in tolerations if _is_of_a_hold(raw)]
    except (KeyError, TypeError, AttributeError):  # It has none, or a fault that parsing reports.
        return pod, []
    if not values:
        return pod, values
    others = [raw for raw in tolerations if not _is_of_a_hold(raw)]
    return {**pod, "spec": {**pod["spec"], "tolerations": others}}, values


def _is_of_a_hold(toleration: Json) -> bool:
    return toleration.get("key") == HOLD_TAINT_KEY


def toleration_of(short_id: str) -> Json:
    """Returns the raw toleration that lets a pod onto the node of the claim with this short id."""
    return {"key": HOLD_TAINT_KEY, "operator": "Equal", "value": short_id, "effect": NO_SCHEDULE}


def marks(stage: Stage | None, until: datetime | None = None) -> Json:
    """Returns the patch of a Node's metadata that records a stage, or with None that erases it."""
    return {
        "labels": {HOLD_LABEL: stage and stage.value},
        "annotations": {HOLD_DEADLINE: until and f"{until:%Y-%m-%dT%H:%M:%SZ}"},
    }


def has_our_cordon(node: Json) -> bool:
    """Returns whether a raw Node still has the cordon that its hold began with.

    If someone has lifted it and cordoned the node again, the API server names them as its writer.
    """
    metadata = node["metadata"]
    writers = {
        write.get("manager")
        for write in metadata.get("managedFields") or ()
        if "f:unschedulable" in write.get("fieldsV1", {}).get("f:spec", {})
    }
    return (
        (metadata.get("labels") or {}).get(HOLD_LABEL) == Stage.CORDON
        and bool(node.get("spec", {}).get("unschedulable"))
        and writers <= {FIELD_MANAGER, _UNKNOWN_MANAGER}
    )


def ending_patch(node: Json) -> Json:
    """Returns the merge patch that takes a hold's marks off a raw Node, but no other's cordon."""
    lifted, spec = {HOLD_TAINT_KEY}, {}
    if has_our_cordon(node):
        # The mirrored taint would keep pods off until the node lifecycle controller got to it.
        lifted.add(CORDON_TAINT.key)
        spec = {"unschedulable": None}
    taints = [raw for raw in node.get("spec", {}).get("taints") or () if raw["key"] not in lifted]
    return {"metadata": marks(None), "spec": {**spec, "taints": taints}}
