"""Says what is wrong with a node, by its conditions, and from when that calls for a repair."""

from datetime import datetime, timedelta
from typing import NamedTuple

from dunnage.model.nodes import Node
from dunnage.model.pods import EPOCH

REPAIR_AFTER = timedelta(minutes=30)
# The node monitoring agent's conditions that get less time than that, as in Karpenter.
_SOONER = {"AcceleratedHardwareReady": timedelta(minutes=10)}


class Fault(NamedTuple):
    """One condition of a node that is not as it should be."""

    due: datetime  # when it will have lasted long enough for a repair
    tolerated_for: timedelta
    name: str  # such as "NotReady" or "KernelReady=False"


def first_fault(node: Node, usable_since: datetime = EPOCH) -> Fault | None:
    """Returns the node's fault that calls for a repair soonest, or None if the node is healthy.

    Time before `usable_since`, which is the end of the last outage, does not count.
    """
    faults = [
        (since, _SOONER.get(condition, REPAIR_AFTER), f"{condition}=False")
        for condition, since in node.failed_conditions
    ]
    if not node.ready:
        faults.append((node.ready_changed_at, REPAIR_AFTER, "NotReady"))
    return min(
        (Fault(max(since, usable_since) + time, time, name) for since, time, name in faults),
        default=None,
    )


def has_recovered(node: Node, now: datetime) -> bool:
    """Returns whether a node is Ready, with no fault that has lasted long enough for a repair."""
    fault = first_fault(node)
    return node.ready and (fault is None or now < fault.due)
