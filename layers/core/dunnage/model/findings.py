"""Defines what the reconciler reports when `dunnage doctor` asks it to try something."""

from dataclasses import dataclass
from enum import StrEnum


class ProbeStep(StrEnum):
    """A step of a probe, which takes one real node from launch to termination without pods."""

    LAUNCH = "launch"
    JOIN = "join"
    READY = "ready"
    ROOM = "room"
    DISK = "disk"
    RAID = "RAID"
    LABELS = "labels"
    TAINTS = "taints"
    TERMINATION = "termination"


@dataclass(frozen=True, slots=True)
class Finding:
    """The outcome of one step of a probe, or of one class's dry runs."""

    subject: str  # the step, or the name of the class
    has_passed: bool
    detail: str  # of a failure, it includes what to do
