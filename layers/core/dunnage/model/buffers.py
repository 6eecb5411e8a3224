"""Models CapacityBuffers, and the placeholder pods by which plans keep their room."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from dunnage.model.pods import Pod
from dunnage.model.schedules import window_end

MAX_BUFFERS = 100
MAX_BUFFER_PODS = 1000  # of one buffer
MAX_PLACEHOLDERS = 5000  # of all buffers together
# Kubernetes' priorities are 32-bit numbers, so every real pod has a higher one.
PLACEHOLDER_PRIORITY = -(2**31) - 1


@dataclass(frozen=True, slots=True)
class Buffer:
    """A validated CapacityBuffer: the kind of pod to keep room for, for how many, and when."""

    namespace: str
    name: str
    source_kind: str  # PodTemplate, or the kind of the workload that `scalableRef` names
    source_name: str
    template: Mapping[str, Any] | None = field(default=None, hash=False)  # of its PodTemplate
    replicas: int | None = None
    percentage: int | None = None  # of the workload's replicas
    limits: Mapping[str, int] = field(default_factory=dict, hash=False)  # in the units of requests
    schedule: str | None = None  # five cron fields; None for always
    duration: timedelta = timedelta(0)
    time_zone: str = "UTC"

    @property
    def key(self) -> str:
        """The buffer's `namespace/name`."""
        return f"{self.namespace}/{self.name}"

    def is_on(self, now: datetime) -> bool:
        """Returns whether the buffer has no schedule, or is within one of its windows."""
        if self.schedule is None:
            return True
        return window_end(self.schedule, self.duration, self.time_zone, now) is not None


@dataclass(frozen=True, slots=True)
class ResolvedBuffer:
    """A buffer, with what the PodTemplate or the workload that it names turned out to be."""

    buffer: Buffer
    pod: Pod | None = None  # a placeholder; None if there is a problem
    workload_replicas: int = 0
    problem: str = ""


def is_placeholder(pod: Pod) -> bool:
    """Returns whether the pod exists only in plans, where it stands for a buffer's room."""
    return pod.shape.priority == PLACEHOLDER_PRIORITY
