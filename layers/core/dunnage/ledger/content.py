"""Keeps a large JSON document in one gzipped attribute, `content`."""

import gzip
import json
import zlib
from typing import Any

from boto3.dynamodb.types import Binary

from dunnage.ledger.table import Row


def pack(document: Any, **layout: Any) -> bytes:
    """Returns a document as gzipped JSON. `layout` holds arguments for `json.dumps`."""
    return gzip.compress(json.dumps(document, **layout).encode(), mtime=0)


def unpack(content: bytes) -> dict[str, Any]:
    """Returns the object in gzipped JSON. Raises ValueError if it holds none."""
    try:
        return dict(json.loads(gzip.decompress(content)))
    except (OSError, EOFError, TypeError, zlib.error) as error:
        raise ValueError("it is not a JSON object in gzip") from error


def content_of(row: Row) -> bytes:
    """Returns a row's `content`. Raises ValueError if that is missing or is not binary."""
    if not isinstance(row.get("content"), Binary):
        raise ValueError("it must be of type Binary")
    return bytes(row["content"])
