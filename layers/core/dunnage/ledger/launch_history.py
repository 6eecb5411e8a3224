"""Stores what earlier launches showed: shortages, classes that fail, and real allocatable."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property, partial
from typing import TypeVar

from dunnage.ledger import codec
from dunnage.ledger.table import Row, Table, Write
from dunnage.ledger.unreadable import Unreadable, UnreadableRowError, read_rows
from dunnage.model.pods import EPOCH
from dunnage.model.supply import Build, Shortage, Stock

T = TypeVar("T")

FIRST_SHORTAGE = timedelta(minutes=3)
# A pod that no other offering suits then runs within half an hour of EC2's having it again.
LONGEST_SHORTAGE = timedelta(minutes=24)
FIRST_BREAK = timedelta(minutes=5)
LONGEST = timedelta(hours=1)
FAILURES_TO_OPEN = 3
OBSERVATIONS_LAST = timedelta(days=60)


def _doubled(first: timedelta, times: int) -> timedelta:
    return min(first * (1 << min(times - 1, 8)), LONGEST)


@dataclass(frozen=True, slots=True)
class Breaker:
    """A circuit breaker that stops the launches of a class whose nodes die or never join."""

    class_digest: str
    why: str = ""
    failures: int = 0
    trips: int = 0
    failed_at: datetime = EPOCH
    open_until: datetime = EPOCH
    proven_at: datetime = EPOCH  # when the latest node that became ready was claimed

    @property
    def is_tripped(self) -> bool:
        """Whether it has opened. Past `open_until`, nodes launch singly until one works."""
        return self.failures >= FAILURES_TO_OPEN

    def is_failing(self, now: datetime) -> bool:
        """Returns whether the class's latest node failed, and did so recently."""
        return self.failures > 0 and now < max(self.failed_at, self.open_until) + LONGEST

    def failed(self, claimed_at: datetime, why: str, now: datetime) -> "Breaker":
        """Returns the breaker after the failure of a node that was claimed at `claimed_at`."""
        if claimed_at <= self.proven_at:
            return self  # a straggler: its launch, or a later one, has worked
        failures = self.failures + 1
        breaker = replace(self, failures=failures, why=why, failed_at=now)
        if not breaker.is_tripped or now < self.open_until:
            return breaker
        trips = self.trips + 1
        return replace(breaker, trips=trips, open_until=now + _doubled(FIRST_BREAK, trips))

    def worked(self, claimed_at: datetime) -> "Breaker":
        """Returns the closed breaker that follows a node's becoming ready."""
        return Breaker(self.class_digest, proven_at=max(claimed_at, self.proven_at))


class LaunchHistory:
    """The shortages, breakers and observed allocatable, each kind read on first use.

    Writes have no conditions, because a lost update costs one more attempt at most. For the same
    reason, a row that cannot be read counts as absent.
    """

    def __init__(self, table: Table) -> None:
        self._table = table
        self._unreadable: list[Unreadable] = []

    @property
    def unreadable(self) -> tuple[Unreadable, ...]:
        """The damaged rows among the kinds that have been read so far."""
        return tuple(self._unreadable)

    def read_all(self) -> None:
        """Reads every kind of row, so that `unreadable` is complete."""
        _ = self.breakers, self._shortages, self._observed

    def shortages(self, now: datetime) -> dict[Stock, Shortage]:
        """Returns the shortages that are in force."""
        return {
            stock: shortage for stock, shortage in self._shortages.items() if shortage.until > now
        }

    def ran_short(self, stock: Stock, code: str, now: datetime) -> None:
        """Records that EC2 refused an offering. Each repeat doubles the time it is avoided."""
        last = self._shortages.get(stock)
        if last and last.until > now:
            return
        strikes = last.strikes + 1 if last and now < last.until + LONGEST else 1
        avoided_for = min(_doubled(FIRST_SHORTAGE, strikes), LONGEST_SHORTAGE)
        shortage = Shortage(code, now + avoided_for, strikes)
        row = codec.to_row(shortage) | {"expires": int((shortage.until + LONGEST).timestamp())}
        self._table.write(Write("Put", "stock", " ".join(stock), row))
        self._shortages[stock] = shortage

    def breaker(self, node_class: str, class_digest: str) -> Breaker:
        """Returns a class's breaker, or a closed one if the class has changed since it was set."""
        breaker = self.breakers.get(node_class)
        return (
            breaker if breaker and breaker.class_digest == class_digest else Breaker(class_digest)
        )

    def set_breaker(self, node_class: str, breaker: Breaker) -> None:
        """Stores a class's breaker, if it has changed."""
        if breaker != self.breakers.get(node_class):
            self._table.write(Write("Put", "breaker", node_class, codec.to_row(breaker)))
            self.breakers[node_class] = breaker

    @property
    def observed(self) -> Mapping[Build, int]:
        """The allocatable bytes that real nodes of each build have reported."""
        return dict(self._observed)

    def observe(self, build: Build, allocatable: int, now: datetime) -> None:
        """Records a node's allocatable bytes. Hosts differ a little, so the lowest stands."""
        if 0 < allocatable < self._observed.get(build, allocatable + 1):
            expires = int((now + OBSERVATIONS_LAST).timestamp())
            row = {"allocatable_bytes": allocatable, "expires": expires}
            self._table.write(Write("Put", "observed", " ".join(map(str, build)), row))
            self._observed[build] = allocatable

    @cached_property
    def breakers(self) -> dict[str, Breaker]:
        """The stored breaker of each class, whatever digest of the class it was made for."""
        return self._read("breaker", partial(codec.from_row, Breaker))

    @cached_property
    def _shortages(self) -> dict[Stock, Shortage]:
        return dict(self._read("stock", _read_shortage).values())

    @cached_property
    def _observed(self) -> dict[Build, int]:
        return dict(self._read("observed", _read_observation).values())

    def _read(self, kind: str, read: Callable[[Row], T]) -> dict[str, T]:
        return read_rows(self._table.rows(kind), read, self._unreadable)


@dataclass(frozen=True, slots=True)
class _Observation:
    allocatable_bytes: int


def _read_shortage(row: Row) -> tuple[Stock, Shortage]:
    try:
        stock = Stock(*row["id"].split(" "))
    except TypeError as error:
        raise UnreadableRowError(Unreadable.of(row, "id", "names no offering")) from error
    return stock, codec.from_row(Shortage, row)


def _read_observation(row: Row) -> tuple[Build, int]:
    try:
        class_digest, instance_type, image, disk_gib = row["id"].split(" ")
        build = Build(class_digest, instance_type, image, int(disk_gib))
    except ValueError as error:
        raise UnreadableRowError(Unreadable.of(row, "id", "names no build of node")) from error
    return build, codec.from_row(_Observation, row).allocatable_bytes
