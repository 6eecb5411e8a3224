"""Reads the marks of guided placement off raw Nodes and pods, so that no plan sees them."""

from contextlib import suppress
from dataclasses import replace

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
