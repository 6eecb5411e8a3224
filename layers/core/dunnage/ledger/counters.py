"""Reads and writes the counter rows, which hold how much of each cap is taken."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from functools import partial

from dunnage.ledger import codec
from dunnage.ledger.counter_names import cap_named, counted, name_of, shown
from dunnage.ledger.table import Condition, Row, Table, Write, as_read, at_revision
from dunnage.ledger.unreadable import Unreadable, salvage
from dunnage.model.caps import CLUSTER_NODES, Cap, Charges

__all__ = [
    "KIND",
    "Counter",
    "Counters",
    "DamagedCounter",
    "cap_named",
    "changing",
    "counted",
    "leaves_room",
    "name_of",
    "raising",
    "shown",
]

KIND = "counter"
_SKIPPED = "skipped_writes"
_NO_REVISION = Condition("attribute_not_exists(#revision) OR #revision = :none", {"none": 0})


@dataclass(frozen=True, slots=True)
class Counter:
    """How much of one cap is taken."""

    used: int = 0
    foreign: int = 0  # nodes that we did not launch, as last seen; the cluster's node cap only
    revision: int = 0


@dataclass(frozen=True, slots=True)
class _CounterRow:
    used: Decimal = Decimal()
    foreign: int = 0
    revision: int = 0


@dataclass(slots=True)
class DamagedCounter:
    """A counter row that DynamoDB cannot add to. The sum of the node rows stands in for it."""

    row: Row
    attribute: str  # the first that is malformed
    foreign: int  # 0 if that is malformed

    def lock(self) -> Write:
        """Returns a write that fails if any other has touched this counter since it was read.

        Every change to the charges on the counter makes this write. So where it succeeds, the rows
        that were read after the counter still add up to what is taken.
        """
        return Write("Update", KIND, self.row["id"], {_SKIPPED: self._next()}, when=self._as_read())

    def note_locked(self) -> None:
        """Records that the write from `lock` has been made."""
        self.row[_SKIPPED] = self._next()

    def replacing(self, cap: Cap, used: int) -> Write:
        """Returns a write that puts a sound row in its place."""
        row = {"used": shown(cap, used), "foreign": self.foreign or None, "revision": 1}
        return Write("Put", KIND, self.row["id"], row, when=self._as_read())

    def _next(self) -> Decimal:
        skipped = self.row.get(_SKIPPED)
        return skipped + 1 if isinstance(skipped, Decimal) else Decimal(1)

    def _as_read(self) -> Condition:
        return as_read(self.row, self.attribute, _SKIPPED)


def leaves_room(cap: Cap, amount: int, limit: int) -> Condition:
    """Returns the condition that a counter can take `amount` more within `limit`."""
    fits = "#used <= :most"
    if amount <= limit:
        fits = f"attribute_not_exists(#used) OR {fits}"
    return Condition(fits, {"most": shown(cap, limit - amount)})


def raising(cap: Cap, amount: int, limit: int | None, foreign: int) -> Write:
    """Returns a write that takes `amount` more, if the limit has room beside `foreign` nodes."""
    add: dict[str, int | Decimal] = {"used": shown(cap, amount), "revision": 1}
    if limit is None:
        return Write("Update", KIND, name_of(cap), {"limit": None}, add)
    room = leaves_room(cap, amount, limit - (foreign if cap == CLUSTER_NODES else 0))
    return Write("Update", KIND, name_of(cap), {"limit": shown(cap, limit)}, add, room)


def changing(change: Charges) -> list[Write]:
    """Returns writes that change counters whatever their limits, to free or to adopt."""
    return [
        Write("Update", KIND, name_of(cap), add={"used": shown(cap, amount), "revision": 1})
        for cap, amount in change.items()
        if amount
    ]


class Counters:
    """The counter rows. Each `read` sets `damaged` and `unreadable` to those that it left out."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self.damaged: dict[Cap, DamagedCounter] = {}
        self.unreadable: list[Unreadable] = []

    def read(self) -> dict[Cap, Counter]:
        """Returns every counter that is sound."""
        counters, self.damaged, self.unreadable = {}, {}, []
        for row in self._table.rows(KIND):
            try:
                cap = cap_named(row["id"])
            except ValueError:
                self.unreadable.append(Unreadable.of(row, "id", "names no cap"))
                continue
            stored, faults = salvage(row, partial(codec.from_row, _CounterRow))
            if faults:
                self.unreadable += faults
                self.damaged[cap] = DamagedCounter(row, faults[0].attribute, stored.foreign)
            elif _SKIPPED in row:  # mended by hand, but it has missed changes
                self.unreadable.append(Unreadable.of(row, "used", "is out of date"))
                self.damaged[cap] = DamagedCounter(row, "used", stored.foreign)
            else:
                counters[cap] = Counter(counted(cap, stored.used), stored.foreign, stored.revision)
        return counters

    def show_limits(self, limit: Callable[[Cap], int | None]) -> None:
        """Writes each limit beside its count. Reservations check the configuration, not these."""
        for cap in self.read():
            if not cap.addresses:
                amount = limit(cap)
                self._set(cap, "limit", None if amount is None else shown(cap, amount))

    def set_foreign(self, nodes: int) -> None:
        """Stores how many of the cluster's Nodes Dunnage did not launch."""
        self._set(CLUSTER_NODES, "foreign", nodes)

    def correct(self, cap: Cap, as_read: Counter, used: int) -> None:
        """Sets a counter. Raises ConflictError if it has changed since it was read."""
        values = {"used": shown(cap, used)}
        # Every write sets `revision`, so it is absent only if the row is, or if it was removed.
        when = at_revision(as_read.revision) if as_read.revision else _NO_REVISION
        self._table.write(Write("Update", KIND, name_of(cap), values, {"revision": 1}, when))

    def _set(self, cap: Cap, name: str, value: Decimal | int | None) -> None:
        self._table.write(Write("Update", KIND, name_of(cap), {name: value}, {"revision": 1}))
