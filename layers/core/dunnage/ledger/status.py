"""What the last pass found, for `dunnage status` and for the next pass."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from dunnage.ledger import codec
from dunnage.ledger.table import Table, Write
from dunnage.model.pods import EPOCH

_ROW = ("control", "status")


@dataclass(frozen=True, slots=True)
class Status:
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


def read_status(table: Table) -> Status:
    row = table.get(*_ROW)
    return Status() if row is None else codec.from_row(Status, row)


def write_status(table: Table, status: Status) -> None:
    table.write(Write("Put", *_ROW, codec.to_row(status)))
