"""Stores what `dunnage doctor` asks of the reconciler, and what the reconciler finds.

The command writes only the request and the reconciler only the records, so the two never conflict.
"""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TypeVar

from dunnage.ledger import codec
from dunnage.ledger.table import ABSENT, Condition, ConflictError, Table, Write, time_as_text
from dunnage.ledger.unreadable import UnreadableRowError
from dunnage.model.findings import Finding

T = TypeVar("T")

_KIND = "doctor"
_REQUEST = "request"
_KEPT_FOR = timedelta(days=1)


@dataclass(frozen=True, slots=True)
class ProbeRequest:
    """An operator's request for one probe node, of the offering whose cost they were shown."""

    id: str
    pool: str
    instance_type: str
    zone: str
    capacity_type: str
    hourly_cost: float  # the most that it may cost
    wanted_until: datetime  # the command keeps moving this on, so it passes if the command dies


@dataclass(frozen=True, slots=True)
class Record:
    """The findings of the dry runs or the probe that one request asked for."""

    id: str  # the request's
    findings: tuple[Finding, ...] = ()
    is_complete: bool = False
    # The rest is about a probe.
    claim: str = ""
    instance_id: str = ""
    array: str = ""  # what kubelet's filesystem should be a RAID0 array of, if anything
    ready_at: datetime | None = None


class Diagnostics:
    """The one probe request and the records. A row that cannot be read counts as absent."""

    def __init__(self, table: Table) -> None:
        self._table = table

    def request(self, now: datetime) -> ProbeRequest | None:
        """Returns the request for a probe, if the command that made it is still waiting."""
        request = self._read(ProbeRequest, _REQUEST)
        return request if request and now < request.wanted_until else None

    def ask(self, request: ProbeRequest, now: datetime) -> bool:
        """Stores or renews a request. Returns False if another command's is in force."""
        is_free = Condition(
            "attribute_not_exists(#wanted_until) OR #wanted_until <= :now OR #request = :own",
            {"now": time_as_text(now), "own": request.id},
        )
        try:
            self._table.write(_putting(_REQUEST, request, now, is_free))
        except ConflictError:
            return False
        return True

    def withdraw(self, request_id: str) -> None:
        """Deletes a request, unless another has taken its place."""
        with suppress(ConflictError):
            is_own = Condition("#request = :own", {"own": request_id})
            self._table.write(Write("Delete", _KIND, _REQUEST, when=is_own))

    def record(self, request_id: str) -> Record | None:
        """Returns what the reconciler has found for a request, or None if it has not begun."""
        return self._read(Record, request_id)

    def save(self, record: Record, now: datetime) -> None:
        """Stores a record, which is kept for a day."""
        self._table.write(_putting(record.id, record, now))

    def _read(self, kind: type[T], row_id: str) -> T | None:
        row = self._table.get(_KIND, row_id)
        try:
            return codec.from_row(kind, row | {"id": row.get("request")}) if row else None
        except UnreadableRowError:
            return None


def first_saving(record: Record, now: datetime) -> Write:
    """Returns a write that stores a record, and fails if its request has had one before."""
    return _putting(record.id, record, now, ABSENT)


def _putting(
    row_id: str, value: ProbeRequest | Record, now: datetime, when: Condition | None = None
) -> Write:
    row = codec.to_row(value)
    row |= {"request": row.pop("id"), "expires": int((now + _KEPT_FOR).timestamp())}
    return Write("Put", _KIND, row_id, row, when=when)
