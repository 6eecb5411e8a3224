"""Counter rows: how much of each cap is taken."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache

from dunnage.ledger.table import Condition, Table, Write, at_revision
from dunnage.model.caps import CLUSTER_NODES, Cap, Charges

KIND = "counter"


@dataclass(frozen=True, slots=True)
class Counter:
    used: int = 0
    foreign: int = 0  # nodes that we did not launch, as last seen; the cluster's node cap only
    revision: int = 0


@lru_cache(maxsize=4096)
def name_of(cap: Cap) -> str:
    return f"{cap.scope}: {cap.measure}"


@lru_cache(maxsize=4096)
def cap_named(name: str) -> Cap:
    scope, measure = name.split(": ")
    words = scope.split()
    named = dict(zip(words[::2], words[1::2], strict=False))
    if not named.keys() <= set(Cap._fields[1:]):
        raise ValueError(f"{name!r} is not the name of a counter")
    return Cap(measure, **named)


def shown(cap: Cap, amount: int) -> Decimal:
    return Decimal(amount) / cap.unit.per_stored_unit


def counted(cap: Cap, amount: Decimal) -> int:
    return round(amount * cap.unit.per_stored_unit)


def charges_to_row(charges: Charges) -> dict[str, Decimal]:
    return {name_of(cap): shown(cap, amount) for cap, amount in charges.items()}


def charges_from_row(stored: Mapping[str, Decimal]) -> dict[Cap, int]:
    return {(cap := cap_named(name)): counted(cap, amount) for name, amount in stored.items()}


def leaves_room(cap: Cap, amount: int, limit: int) -> Condition:
    """The condition that makes a cap hard."""
    fits = "#used <= :most"
    if amount <= limit:
        fits = f"attribute_not_exists(#used) OR {fits}"
    return Condition(fits, {"most": shown(cap, limit - amount)})


def raising(cap: Cap, amount: int, limit: int | None, foreign: int) -> Write:
    """Takes `amount` more, provided that the limit leaves room beside the `foreign` nodes."""
    add: dict[str, int | Decimal] = {"used": shown(cap, amount), "revision": 1}
    if limit is None:
        return Write("Update", KIND, name_of(cap), {"limit": None}, add)
    room = leaves_room(cap, amount, limit - (foreign if cap == CLUSTER_NODES else 0))
    return Write("Update", KIND, name_of(cap), {"limit": shown(cap, limit)}, add, room)


def changing(change: Charges) -> list[Write]:
    """Moves counters whatever their limits: to give back, or to count what already runs."""
    return [
        Write("Update", KIND, name_of(cap), add={"used": shown(cap, amount), "revision": 1})
        for cap, amount in change.items()
        if amount
    ]


class Counters:
    def __init__(self, table: Table) -> None:
        self._table = table

    def read(self) -> dict[Cap, Counter]:
        counters = {}
        for row in self._table.rows(KIND):
            cap = cap_named(row["id"])
            used = counted(cap, row.get("used", Decimal()))
            counters[cap] = Counter(used, int(row.get("foreign", 0)), int(row.get("revision", 0)))
        return counters

    def show_limits(self, limit: Callable[[Cap], int | None]) -> None:
        """Writes each limit beside its count. Reservations check the configuration, not these."""
        for cap in self.read():
            if not cap.addresses:
                amount = limit(cap)
                self._set(cap, "limit", None if amount is None else shown(cap, amount))

    def set_foreign(self, nodes: int) -> None:
        self._set(CLUSTER_NODES, "foreign", nodes)

    def correct(self, cap: Cap, as_read: Counter, used: int) -> None:
        """Raises ConflictError if the counter has moved since it was read."""
        values = {"used": shown(cap, used)}
        when = at_revision(as_read.revision)
        self._table.write(Write("Update", KIND, name_of(cap), values, {"revision": 1}, when))

    def _set(self, cap: Cap, name: str, value: Decimal | int | None) -> None:
        self._table.write(Write("Update", KIND, name_of(cap), {name: value}, {"revision": 1}))
