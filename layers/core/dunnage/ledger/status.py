"""Stores what the last pass found, for `dunnage status` and for the next pass."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial

from dunnage.ledger import codec
from dunnage.ledger.table import Table, Write
from dunnage.ledger.unreadable import Unreadable, salvage
from dunnage.model.pods import EPOCH

_ROW = ("control", "status")
_MOST_SET_ASIDE = 50


@dataclass(frozen=True, slots=True)
class PatchedPod:
    """A pod that guided placement has just patched, kept to see whether its owner deletes it."""

    name: str
    uid: str
    at: datetime
    is_a_replacement: bool = False  # of another that went as soon as it was patched


@dataclass(frozen=True, slots=True)
class Status:
    """The outcome of the reconciler's last pass, and what it must remember for the next."""

    passed_at: datetime | None = None  # the last pass, whatever came of it
    succeeded_at: datetime | None = None  # the last one with no problem
    problems: tuple[str, ...] = ()  # what was missing, or could not be read
    # The rest is from the last full reading of the cluster.
    fingerprint: str = ""  # of the cheap readings; while it holds, nothing has changed
    review_at: datetime = EPOCH
    searched_at: datetime = EPOCH  # for consolidations
    pending: int = 0
    pending_since: datetime | None = None
    capped: int = 0  # pods that a cap leaves pending
    open_breakers: int = 0
    notes: tuple[str, ...] = ()
    observed_at: datetime | None = None  # the end of the last pass that saw EC2 and the Nodes
    outage_began_at: datetime | None = None  # of the last outage
    outage_ended_at: datetime | None = None
    # By workload, since when plans have put its unschedulable pods on nodes that are ready.
    disputed: Mapping[str, datetime] = field(default_factory=dict)
    backing_off: int = 0  # pods that a back-off leaves pending
    impaired_zones: Mapping[str, str] = field(default_factory=dict)  # zone: the signs of it
    set_aside: tuple[str, ...] = ()  # the objects of the cluster that could not be read
    # A large cluster gets quick passes, and reviews beside them. The rest is about those.
    is_large: bool = False
    pod_count: int | None = None
    changed_at: datetime = EPOCH  # when a quick pass last saw a change that a review should see
    review_began_at: datetime = EPOCH  # of the last review, whatever came of it
    reviewed_at: datetime = EPOCH  # when the last one that made its plans began
    next_review_at: datetime = EPOCH  # even if nothing changes
    review_error: str = ""
    review_notes: tuple[str, ...] = ()  # the part of `notes` that is about removals
    doubted_zones: Mapping[str, str] = field(default_factory=dict)  # by the last complete listing
    next_drain: str = ""  # the claim whose drain the last pass had no time left for
    # Guided placement patches no pod for a while after a patch has failed.
    guidance_off_until: datetime = EPOCH
    guidance_off_why: str = ""
    guidance_tried_at: datetime = EPOCH  # when a dry run of the patch last passed
    patched_pods: Mapping[str, PatchedPod] = field(default_factory=dict)  # by workload
    planned_at: datetime = EPOCH  # when a pass last made a plan for the waiting pods
    # With `source: Cluster`: a digest of the objects as last checked, when to check them again,
    # and what was wrong.
    source_digest: str = ""
    source_due_at: datetime = EPOCH
    source_faults: Mapping[str, str] = field(default_factory=dict)  # by object, as Kind/name
    # For the metrics, from the last full reading.
    drifted: Mapping[str, int] = field(default_factory=dict)  # nodes, by pool
    catalog_refreshed_at: datetime | None = None

    def guidance_note(self, now: datetime) -> str:
        """Returns why guided placement is off at this time, or "" if nothing has made it so."""
        if now >= self.guidance_off_until:
            return ""
        until = f"{self.guidance_off_until:%H:%M} UTC"
        return f"Guided placement is off until {until}: {self.guidance_off_why}"

    def with_set_aside(self, problems: Sequence[str]) -> "Status":
        """Returns the status with the first of a reading's problems, as many as fit the row."""
        return replace(self, set_aside=tuple(problems[:_MOST_SET_ASIDE]))

    def with_nothing_pending(self, fingerprint: str, now: datetime) -> "Status":
        """Returns the status after a quick pass that found no pod to plan for."""
        idle = replace(self, pending=0, pending_since=None, capped=0, backing_off=0, disputed={})
        return replace(idle, fingerprint=fingerprint, review_at=now, notes=self.review_notes)


def read_status(table: Table, unreadable: list[Unreadable] | None = None) -> Status:
    """Returns the stored status, or a blank one before the first pass.

    A damaged attribute takes its default, and is named in the status's `problems` and in
    `unreadable`.
    """
    row = table.get(*_ROW)
    if row is None:
        return Status()
    status, faults = salvage(row, partial(codec.from_row, Status))
    faults = [replace(fault, remedy="the next pass writes it afresh") for fault in faults]
    if unreadable is not None:
        unreadable += faults
    return replace(status, problems=(*status.problems, *map(str, faults)))


def write_status(table: Table, status: Status) -> None:
    """Replaces the stored status."""
    table.write(Write("Put", *_ROW, codec.to_row(status)))
