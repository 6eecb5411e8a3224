"""What failed deliveries have taught: back-offs, suspects and shortfalls of room."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from functools import cached_property, partial
from typing import TypeVar

from dunnage.ledger import codec
from dunnage.ledger.table import Table, Write
from dunnage.ledger.unreadable import Unreadable, read_rows
from dunnage.model.backoff import Backoff
from dunnage.model.blame import Suspect
from dunnage.model.supply import Shortfall

T = TypeVar("T")

BACKOFF = "backoff"
SUSPECT = "suspect"
SHORTFALL = "shortfall"

_SHORTFALLS_LAST = timedelta(days=60)


class Feedback:
    """Reads each kind of row on first use. Only the holder of the lease writes them.

    DynamoDB deletes a row some time after it expires, so readers check the times themselves.
    """

    def __init__(self, table: Table) -> None:
        self._table = table
        self.unreadable: list[Unreadable] = []  # among the kinds that have been read

    @property
    def backoffs(self) -> Mapping[str, Backoff]:
        """The stored back-off of each workload, which may be forgotten or outdated."""
        return self._backoffs

    def set_backoff(self, workload: str, backoff: Backoff | None) -> None:
        """Stores a workload's back-off, or ends it."""
        self._set(
            BACKOFF, self._backoffs, workload, backoff, backoff.forgotten_at if backoff else None
        )

    def suspects(self, now: datetime) -> list[Suspect]:
        """Returns the suspects that launches avoid at this time."""
        return [suspect for suspect in self.all_suspects if now < (suspect.until or now)]

    @property
    def all_suspects(self) -> list[Suspect]:
        """The stored suspects, with those whose time is over but whose count is remembered."""
        return list(self._suspects.values())

    def set_suspect(self, suspect: Suspect) -> None:
        self._set(SUSPECT, self._suspects, _id_of(suspect), suspect, suspect.forgotten_at)

    def clear_suspect(self, suspect: Suspect) -> None:
        self._set(SUSPECT, self._suspects, _id_of(suspect), None, None)

    @property
    def shortfalls(self) -> Mapping[str, Shortfall]:
        """The shortfall of each class, by its digest."""
        return self._shortfalls

    def set_shortfall(self, class_digest: str, shortfall: Shortfall | None) -> None:
        """Stores a class's shortfall, or forgets it."""
        expires_at = shortfall.learned_at + _SHORTFALLS_LAST if shortfall else None
        self._set(SHORTFALL, self._shortfalls, class_digest, shortfall, expires_at)

    @cached_property
    def _backoffs(self) -> dict[str, Backoff]:
        return self._read(BACKOFF, Backoff)

    @cached_property
    def _suspects(self) -> dict[str, Suspect]:
        return self._read(SUSPECT, Suspect)

    @cached_property
    def _shortfalls(self) -> dict[str, Shortfall]:
        return self._read(SHORTFALL, Shortfall)

    def _read(self, kind: str, value_type: type[T]) -> dict[str, T]:
        return read_rows(
            self._table.rows(kind), partial(codec.from_row, value_type), self.unreadable
        )

    def _set(
        self, kind: str, stored: dict[str, T], key: str, value: T | None, expiry: datetime | None
    ) -> None:
        if value == stored.get(key):
            return
        if value is None or expiry is None:
            self._table.write(Write("Delete", kind, key))
            del stored[key]
        else:
            row = codec.to_row(value) | {"expires": int(expiry.timestamp())}
            self._table.write(Write("Put", kind, key, row))
            stored[key] = value


def _id_of(suspect: Suspect) -> str:
    return f"{suspect.node_class or '*'}: {suspect}"
