"""Stores the catalog as one gzipped item, so that a reader never sees half of a refresh."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from typing import Any, TypeVar

from dunnage.config.catalog import parse_catalog
from dunnage.ledger.content import content_of, pack, unpack
from dunnage.ledger.table import Row, Table, Write, time_of
from dunnage.ledger.unreadable import Unreadable
from dunnage.model.catalog import Catalog

T = TypeVar("T")

_ROW = ("catalog", "current")


class Catalogs:
    """The stored catalog. One that cannot be read counts as absent, so it is fetched again."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self.unreadable: list[Unreadable] = []

    def put(self, document: Mapping[str, Any], now: datetime | None = None) -> None:
        """Replaces the stored catalog with a document in the `--catalog` format."""
        row = {
            "priced_at": document["pricedAt"],
            "refreshed_at": now,
            "summary": f"{len(document['instanceTypes']):,} instance types in {document['region']}",
            "content": pack(document, separators=(",", ":")),
        }
        self._table.write(Write("Put", *_ROW, row))

    def get(self) -> dict[str, Any] | None:
        """Returns the stored document, in the `--catalog` format."""
        return self._read(lambda row: unpack(content_of(row)))

    def load(self) -> Catalog | None:
        """Returns the stored catalog."""
        return self._read(lambda row: _parse(content_of(row), _refreshed_at(row)))

    def _read(self, parse: Callable[[Row], T]) -> T | None:
        row = self._table.get(*_ROW)
        try:
            return parse(row) if row else None
        except ValueError as error:
            problem = f"is not valid ({error})"
            self.unreadable.append(Unreadable(*_ROW, "content", problem, "a pass fetches it again"))
            return None


def _refreshed_at(row: Row) -> datetime | None:
    """Returns when the row was stored. The first release stored only the time of the prices."""
    with suppress(TypeError, ValueError):
        time = time_of(row, "refreshed_at") or time_of(row, "priced_at")
        return time if time and time.tzinfo else None
    return None


@lru_cache(maxsize=1)
def _parse(content: bytes, refreshed_at: datetime | None) -> Catalog:
    return replace(parse_catalog(unpack(content)), refreshed_at=refreshed_at)
