"""What launches have taught: offerings out of stock, classes that fail, real allocatable."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property

from dunnage.ledger import codec
from dunnage.ledger.table import Table, Write
from dunnage.model.pods import EPOCH
from dunnage.model.supply import Build, Shortage, Stock

FIRST_SHORTAGE = timedelta(minutes=3)
FIRST_BREAK = timedelta(minutes=5)
LONGEST = timedelta(hours=1)
FAILURES_TO_OPEN = 3
OBSERVATIONS_LAST = timedelta(days=60)


def _doubled(first: timedelta, times: int) -> timedelta:
    return min(first * (1 << min(times - 1, 8)), LONGEST)


@dataclass(frozen=True, slots=True)
class Breaker:
    """Stops a class whose nodes die or never join from launching again and again."""

    class_digest: str
    why: str = ""
    failures: int = 0
    trips: int = 0
    failed_at: datetime = EPOCH
    open_until: datetime = EPOCH
    proven_at: datetime = EPOCH  # when the latest node that became ready was claimed

    @property
    def is_tripped(self) -> bool:
        """Past `open_until`, a tripped class launches one node at a time until one works."""
        return self.failures >= FAILURES_TO_OPEN

    def is_failing(self, now: datetime) -> bool:
        return self.failures > 0 and now < max(self.failed_at, self.open_until) + LONGEST

    def failed(self, claimed_at: datetime, why: str, now: datetime) -> "Breaker":
        if claimed_at <= self.proven_at:
            return self  # a straggler: its launch, or a later one, has worked
        failures = self.failures + 1
        breaker = replace(self, failures=failures, why=why, failed_at=now)
        if not breaker.is_tripped or now < self.open_until:
            return breaker
        trips = self.trips + 1
        return replace(breaker, trips=trips, open_until=now + _doubled(FIRST_BREAK, trips))

    def worked(self, claimed_at: datetime) -> "Breaker":
        return Breaker(self.class_digest, proven_at=max(claimed_at, self.proven_at))


class LaunchHistory:
    """Each kind of row is read on first use. A lost update here costs one more attempt at most."""

    def __init__(self, table: Table) -> None:
        self._table = table

    def shortages(self, now: datetime) -> dict[Stock, Shortage]:
        return {stock: short for stock, short in self._shortages.items() if short.until > now}

    def ran_short(self, stock: Stock, code: str, now: datetime) -> None:
        last = self._shortages.get(stock)
        if last and last.until > now:
            return
        strikes = last.strikes + 1 if last and now < last.until + LONGEST else 1
        shortage = Shortage(code, now + _doubled(FIRST_SHORTAGE, strikes), strikes)
        row = codec.to_row(shortage) | {"expires": int((shortage.until + LONGEST).timestamp())}
        self._table.write(Write("Put", "stock", " ".join(stock), row))
        self._shortages[stock] = shortage

    def breaker(self, node_class: str, class_digest: str) -> Breaker:
        """Changing a class gives it a fresh start."""
        breaker = self.breakers.get(node_class)
        return (
            breaker if breaker and breaker.class_digest == class_digest else Breaker(class_digest)
        )

    def set_breaker(self, node_class: str, breaker: Breaker) -> None:
        if breaker != self.breakers.get(node_class):
            self._table.write(Write("Put", "breaker", node_class, codec.to_row(breaker)))
            self.breakers[node_class] = breaker

    @property
    def observed(self) -> Mapping[Build, int]:
        return dict(self._observed)

    def observe(self, build: Build, allocatable: int, now: datetime) -> None:
        """Hosts of one type differ a little, so the lowest figure stands."""
        if 0 < allocatable < self._observed.get(build, allocatable + 1):
            expires = int((now + OBSERVATIONS_LAST).timestamp())
            row = {"allocatable_bytes": allocatable, "expires": expires}
            self._table.write(Write("Put", "observed", " ".join(map(str, build)), row))
            self._observed[build] = allocatable

    @cached_property
    def breakers(self) -> dict[str, Breaker]:
        return {row["id"]: codec.from_row(Breaker, row) for row in self._table.rows("breaker")}

    @cached_property
    def _shortages(self) -> dict[Stock, Shortage]:
        return {
            Stock(*row["id"].split(" ")): codec.from_row(Shortage, row)
            for row in self._table.rows("stock")
        }

    @cached_property
    def _observed(self) -> dict[Build, int]:
        observed = {}
        for row in self._table.rows("observed"):
            digest, instance_type, image, disk_gib = row["id"].split(" ")
            build = Build(digest, instance_type, image, int(disk_gib))
            observed[build] = int(row["allocatable_bytes"])
        return observed
