"""Defines the back-off that bounds launches for pods that new nodes keep leaving unschedulable.

It needs no diagnosis. A workload may have two rounds of launches that fail it. From then on it gets
single trial nodes, until one of them takes its pods or its pool or class is changed.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum
from functools import lru_cache
from hashlib import sha256

from dunnage.model.pods import EPOCH, Pod, PodShape

# The second round is free because it differs from the first in all that the pods let vary.
FREE_ROUNDS = 2
FIRST_TRIAL_AFTER = timedelta(minutes=5)
# At most five trials in any hour, and a mended cause is found well within half an hour.
TRIAL_EVERY = timedelta(minutes=13)
# Longer than a workload can wait for a trial, when several share one cause.
FORGOTTEN_AFTER = timedelta(hours=3)


class Cause(StrEnum):
    """The way in which a node failed the pods that it was bought for."""

    TAINT = "UnexpectedTaint"
    CORDON = "Cordoned"
    LABEL = "MissingLabel"
    ROOM = "LessAllocatable"
    DAEMON = "UnexpectedDaemon"
    NEVER_READY = "NeverReady"
    LOST = "LostBeforeUse"
    SCHEDULER = "RefusedByScheduler"


@dataclass(frozen=True, slots=True)
class Diagnosis:
    """What went wrong with a node, and what an operator can change to mend it."""

    cause: Cause
    finding: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.finding}; {self.remedy}"


@dataclass(frozen=True, slots=True)
class Backoff:
    """The failed launches of one workload: the pods of a namespace that have one shape."""

    cause: Cause
    finding: str
    remedy: str
    example: str  # one of its pods as namespace/name, or else what its node was launched for
    rounds: int = 1  # how many rounds of launches have failed in a row
    failed_at: datetime = EPOCH  # when the last round was found to have failed
    launched_at: datetime = EPOCH  # when the last round, or trial, was claimed
    # The pools that failed it, each with a digest of its own and its class's documents.
    pools: Mapping[str, str] = field(default_factory=dict, hash=False)
    retry_at: datetime | None = None  # when an early trial is due, since its cause may have gone

    @property
    def is_in_force(self) -> bool:
        """Whether the workload gets no nodes but trials."""
        return self.rounds >= FREE_ROUNDS

    @property
    def diagnosis(self) -> Diagnosis:
        return Diagnosis(self.cause, self.finding, self.remedy)

    @property
    def forgotten_at(self) -> datetime:
        """When the back-off is dropped, if nothing fails or is launched for it until then."""
        return max(self.failed_at, self.launched_at) + FORGOTTEN_AFTER


def workload_of(pod: Pod) -> str:
    """Returns the key of a pod's back-off, which a rollout of new images leaves as it is."""
    return f"{pod.namespace} {_digest_without_images(pod.shape)}"


def static_workload(pool: str) -> str:
    """Returns the key of the back-off for a static pool's replicas."""
    return f"pool/{pool}"


@lru_cache(maxsize=4096)
def _digest_without_images(shape: PodShape) -> str:
    # Selectors are left out too: `matchLabelKeys` puts each rollout's hash in them.
    terms = [str(term) for term in shape.node_terms + shape.volume_terms]
    keys = [rule.key for rule in shape.spreads + shape.affinities + shape.anti_affinities]
    parts = (shape.requests, terms, keys, shape.tolerations, shape.host_ports, shape.attachments)
    return sha256(repr((parts, shape.priority)).encode()).hexdigest()[:12]
