"""The lease that lets one reconciler work at a time.

It saves effort and keeps two planners from buying for one pod. The caps do not rest on it.
"""

from datetime import timedelta

from dunnage.ledger.table import Condition, ConflictError, Table, Write
from dunnage.model.clock import Clock
from dunnage.model.pods import EPOCH

TERM = timedelta(seconds=90)
_ROW = ("control", "lease")


class LeaseLostError(Exception):
    """Another invocation has taken over."""


class Lease:
    def __init__(self, table: Table, clock: Clock, holder: str) -> None:
        self._table = table
        self._clock = clock
        self._holder = holder
        self._renewed_at = EPOCH
        self._wakeups = 0
        self.fence = 0

    def acquire(self) -> bool:
        """False when it is taken. Its holder then owes one more pass, so no wake-up is lost."""
        while True:
            now = self._clock.now()
            # Its own name counts as free: a retried call must not lock out the one who made it.
            free = Condition(
                "attribute_not_exists(#id) OR #expires_at <= :now OR #holder = :holder",
                {"now": now},
            )
            values = {"holder": self._holder, "expires_at": now + TERM}
            try:
                row = self._table.update(
                    Write("Update", *_ROW, values, {"fence": 1, "wakeups": 0}, free)
                )
            except ConflictError:
                if self._leave_wakeup():
                    return False
            else:
                self.fence, self._wakeups = int(row["fence"]), int(row["wakeups"])
                self._renewed_at = now
                return True

    def keep(self) -> None:
        """Renews it when a third of the term has gone."""
        if self._clock.now() - self._renewed_at > TERM / 3:
            self._renew()

    def release(self) -> bool:
        """False, and still held, if a wake-up has come since it was acquired or last refused."""
        quiet = Condition(
            "#fence = :fence AND #wakeups = :seen", {"fence": self.fence, "seen": self._wakeups}
        )
        try:
            self._table.write(Write("Update", *_ROW, {"expires_at": EPOCH}, when=quiet))
        except ConflictError:
            self._wakeups = self._renew()
            return False
        return True

    def abandon(self) -> None:
        """Gives it up with work left, for the next tick to take at once."""
        self._table.write(Write("Update", *_ROW, {"expires_at": EPOCH}, when=self._still_ours()))

    def check(self) -> Write:
        """Fails a transaction that was planned under a lease that has since passed on."""
        return Write("ConditionCheck", *_ROW, when=self._still_ours())

    def _still_ours(self) -> Condition:
        return Condition(
            "#fence = :fence AND #holder = :name", {"fence": self.fence, "name": self._holder}
        )

    def _renew(self) -> int:
        now = self._clock.now()
        try:
            row = self._table.update(
                Write("Update", *_ROW, {"expires_at": now + TERM}, when=self._still_ours())
            )
        except ConflictError as error:
            raise LeaseLostError from error
        self._renewed_at = now
        return int(row["wakeups"])

    def _leave_wakeup(self) -> bool:
        held = Condition("#expires_at > :now", {"now": self._clock.now()})
        try:
            self._table.write(Write("Update", *_ROW, add={"wakeups": 1}, when=held))
        except ConflictError:
            return False  # released in between
        return True
