"""Models a hold, which keeps a new node for the pods that were planned onto it, and its marks."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from dunnage.model.taints import NO_SCHEDULE, Taint

# The key of a hold's taint and of its pods' toleration. Their value is the claim's short id.
HOLD_TAINT_KEY = "dunnage/held-for"
HOLD_LABEL = "dunnage/hold"  # its value is the stage
HOLD_DEADLINE = "dunnage/hold-until"  # an annotation

# Kubernetes mirrors a cordon in this taint, a moment later.
CORDON_TAINT = Taint("node.kubernetes.io/unschedulable", NO_SCHEDULE)


class Stage(StrEnum):
    """What keeps other pods off a node during its hold."""

    CORDON = "cordon"  # while it starts: only daemons land
    TAINT = "taint"  # once its daemons have landed: only the pods that were planned onto it land


@dataclass(frozen=True, slots=True)
class Hold:
    """The marks that guided placement has left on a Node."""

    stage: Stage
    until: datetime  # when it ends, whatever has happened by then
    is_intact: bool = True  # False once someone else has removed one of the marks
