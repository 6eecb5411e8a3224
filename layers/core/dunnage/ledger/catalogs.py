"""Stores the catalog as one gzipped item, so that a reader never sees half of a refresh."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, TypeVar

from dunnage.config.catalog import parse_catalog
from dunnage.ledger.content import content_of, pack, unpack
from dunnage.ledger.table import Table, Write
from dunnage.ledger.unreadable import Unreadable
from dunnage.model.catalog import Catalog

T = TypeVar("T")

_ROW = ("catalog", "current")


class Catalogs:
    """The stored catalog. One that cannot be read counts as absent, so it is fetched again."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self.unreadable: list[Unreadable] = []

    def put(self, document: Mapping[str, Any]) -> None:
        """Replaces the stored catalog with a document in the `--catalog` format."""
        row = {"priced_at": document["pricedAt"], "content": pack(document, separators=(",", ":"))}
        self._table.write(Write("Put", *_ROW, row))

    def get(self) -> dict[str, Any] | None:
        """Returns the stored document, in the `--catalog` format."""
        return self._read(unpack)

    def load(self) -> Catalog | None:
        """Returns the stored catalog."""
        return self._read(_parse)

    def _read(self, parse: Callable[[bytes], T]) -> T | None:
        row = self._table.get(*_ROW)
        try:
            return parse(content_of(row)) if row else None
        except ValueError as error:
            problem = f"is not valid ({error})"
            self.unreadable.append(Unreadable(*_ROW, "content", problem, "a pass fetches it again"))
            return None


@lru_cache(maxsize=1)
def _parse(content: bytes) -> Catalog:
    return parse_catalog(unpack(content))
