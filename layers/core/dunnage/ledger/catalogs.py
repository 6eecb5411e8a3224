"""The catalog, as one gzipped item, so that a reader never sees half of a refresh."""

import gzip
import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from dunnage.config.catalog import parse_catalog
from dunnage.ledger.table import Table, Write
from dunnage.model.catalog import Catalog

_ROW = ("catalog", "current")


class Catalogs:
    def __init__(self, table: Table) -> None:
        self._table = table

    def put(self, document: Mapping[str, Any]) -> None:
        content = gzip.compress(json.dumps(document, separators=(",", ":")).encode(), mtime=0)
        row = {"priced_at": document["pricedAt"], "content": content}
        self._table.write(Write("Put", *_ROW, row))

    def get(self) -> dict[str, Any] | None:
        """The document, in the `--catalog` format."""
        row = self._table.get(*_ROW)
        return _unpack(bytes(row["content"])) if row else None

    def load(self) -> Catalog | None:
        row = self._table.get(*_ROW)
        return _parse(bytes(row["content"])) if row else None


def _unpack(content: bytes) -> dict[str, Any]:
    return dict(json.loads(gzip.decompress(content)))


@lru_cache(maxsize=1)
def _parse(content: bytes) -> Catalog:
    return parse_catalog(_unpack(content))
