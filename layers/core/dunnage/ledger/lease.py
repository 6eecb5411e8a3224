"""Implements the lease that lets one reconciler work at a time.

It saves effort and keeps two planners from buying for one pod. The caps do not rest on it.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from dunnage.ledger import codec
from dunnage.ledger.table import Condition, ConflictError, LedgerError, Row, Table, Write, as_read
from dunnage.ledger.unreadable import Unreadable, UnreadableRowError
from dunnage.model.clock import Clock
from dunnage.model.pods import EPOCH

TERM = timedelta(seconds=90)
_MOST_SKEW = timedelta(minutes=10)  # between clocks; an expiry further off was set by hand
ROW = ("control", "lease")
REVIEW_ROW = ("control", "review")
# A request for the lease lapses this soon, so one from an invocation that has died holds up nobody.
_WANTED_FOR = timedelta(seconds=5)


class LeaseLostError(Exception):
    """Another invocation has taken the lease over."""


@dataclass(frozen=True, slots=True)
class _LeaseRow:
    expires_at: datetime
    fence: int = 0
    wakeups: int = 0
    wanted_until: datetime = EPOCH


class Lease:
    """One invocation's hold on the lease. `fence` rises each time that the lease is acquired."""

    def __init__(self, table: Table, clock: Clock, holder: str, row: tuple[str, str] = ROW) -> None:
        self._row = row
        self._table = table
        self._clock = clock
        self._holder = holder
        self._renewed_at = EPOCH
        self._wakeups = 0
        self.fence = 0
        self.unreadable: tuple[Unreadable, ...] = ()  # a damaged row that `acquire` has replaced

    def acquire(self, *, ask_holder: bool = False) -> bool:
        """Takes the lease, or returns False if another holds it.

        The holder then owes one more pass, so that no wake-up is lost. With `ask_holder`, it is
        also asked to hand the lease over, since on a busy cluster it would never release it.
        """
        while True:
            try:
                self._take()
            except LedgerError as error:
                if self._replace_if_damaged():
                    continue
                if not isinstance(error, ConflictError):
                    raise
                if self._leave_wakeup(ask_holder):
                    return False
            else:
                return True

    def keep(self) -> None:
        """Renews the lease once a third of its term has gone. Raises LeaseLostError if too late."""
        if self._clock.now() - self._renewed_at > TERM / 3:
            self._renew()

    def has_wakeup(self) -> bool:
        """Whether a wake-up has come since the current pass began. It costs one small read."""
        return self._read().wakeups > self._wakeups

    def begin_pass(self) -> bool:
        """Notes that the next pass answers every wake-up so far.

        Returns False if another invocation has asked for the lease, and should make that pass.
        """
        row = self._read()
        self._wakeups = row.wakeups
        return row.wanted_until <= self._clock.now()

    def release(self) -> bool:
        """Gives the lease up, or keeps it and returns False if a wake-up is unanswered."""
        quiet = Condition(
            "#fence = :fence AND #wakeups = :seen", {"fence": self.fence, "seen": self._wakeups}
        )
        try:
            self._table.write(Write("Update", *self._row, self._expired(), when=quiet))
        except ConflictError:
            self._wakeups = self._renew()
            return False
        return True

    def abandon(self) -> None:
        """Gives the lease up with work left, for the next tick to take at once."""
        self._table.write(Write("Update", *self._row, self._expired(), when=self._still_ours()))

    def check(self) -> Write:
        """Returns a check that fails its transaction if the lease has passed to another."""
        return Write("ConditionCheck", *self._row, when=self._still_ours())

    def _expired(self) -> Row:
        """Returns an expiry that has passed on every clock, even one that runs behind ours."""
        return {"expires_at": self._clock.now() - _MOST_SKEW}

    def _read(self) -> _LeaseRow:
        try:
            row = codec.from_row(_LeaseRow, self._table.get(*self._row) or {})
        except UnreadableRowError as error:
            raise LeaseLostError from error  # the next `acquire` replaces the row
        if row.fence != self.fence:
            raise LeaseLostError
        return row

    def _still_ours(self) -> Condition:
        return Condition(
            "#fence = :fence AND #holder = :name", {"fence": self.fence, "name": self._holder}
        )

    def _renew(self) -> int:
        now = self._clock.now()
        try:
            row = self._table.update(
                Write("Update", *self._row, {"expires_at": now + TERM}, when=self._still_ours())
            )
        except ConflictError as error:
            raise LeaseLostError from error
        if damaged_lease(row, now):
            raise LeaseLostError  # the next `acquire` replaces the row
        self._renewed_at = now
        return int(row.get("wakeups", 0))

    def _take(self) -> None:
        now = self._clock.now()
        # Its own name counts as free: a retried call must not lock out the one who made it.
        free = Condition(
            "attribute_not_exists(#id) OR #expires_at <= :now OR #holder = :holder", {"now": now}
        )
        values = {"holder": self._holder, "expires_at": now + TERM, "wanted_until": None}
        row = self._table.update(
            Write("Update", *self._row, values, {"fence": 1, "wakeups": 0}, free)
        )
        if fault := damaged_lease(row, now):
            raise UnreadableRowError(fault)
        self.fence, self._wakeups = int(row["fence"]), int(row["wakeups"])
        self._renewed_at = now

    def _replace_if_damaged(self) -> bool:
        """Puts an expired lease in place of a damaged one, which would lock everyone out."""
        row, now = self._table.get(*self._row), self._clock.now()
        if row is None or (fault := damaged_lease(row, now)) is None:
            return False
        # The time is above any fence that has been used, and ids are made from fences.
        expired = codec.to_row(_LeaseRow(now - _MOST_SKEW, fence=int(now.timestamp())))
        with suppress(ConflictError):
            self._table.write(Write("Put", *self._row, expired, when=as_read(row, fault.attribute)))
            self.unreadable = (replace(fault, remedy="it has been replaced"),)
        return True

    def _leave_wakeup(self, ask_holder: bool) -> bool:
        asking = {"wanted_until": self._clock.now() + _WANTED_FOR} if ask_holder else {}
        held = Condition("#expires_at > :now", {"now": self._clock.now()})
        try:
            self._table.write(Write("Update", *self._row, asking, add={"wakeups": 1}, when=held))
        except ConflictError:
            return False  # released in between
        return True


def damaged_lease(row: Row, now: datetime) -> Unreadable | None:
    """Returns what is wrong with the lease's row, or None if it is sound."""
    try:
        expires_at = codec.from_row(_LeaseRow, row).expires_at
    except UnreadableRowError as error:
        return error.unreadable
    if expires_at > now + TERM + _MOST_SKEW:
        return Unreadable.of(row, "expires_at", "is further off than a lease lasts")
    return None
