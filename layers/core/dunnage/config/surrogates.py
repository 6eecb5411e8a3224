"""Finds lone surrogates in an input: halves of a UTF-16 pair, which cannot be written as UTF-8.

They come from a JSON escape, or from a command-line argument whose bytes are not UTF-8.
"""

import re
from collections.abc import Iterator
from typing import Any

from dunnage.config.faults import Fault, FieldPath

_SURROGATE = re.compile("[\ud800-\udfff]")


def surrogate_faults(document: Any) -> Iterator[Fault]:
    """Yields a fault for each key or string of a document that holds a lone surrogate."""
    pending: list[tuple[FieldPath, Any]] = [((), document)]
    while pending:
        path, value = pending.pop()
        if isinstance(value, dict):
            for key, inner in value.items():
                pending += [((*path, printable(key)), part) for part in (inner, key)]
        elif isinstance(value, list):
            pending += [((*path, index), item) for index, item in enumerate(value)]
        elif isinstance(value, str) and (match := _SURROGATE.search(value)):
            cause = f"holds {printable(match[0])}, a lone surrogate, which is not Unicode text"
            yield Fault(cause, path)


def printable(text: str) -> str:
    """Returns the text with each lone surrogate written as an escape."""
    return text.encode(errors="backslashreplace").decode()
