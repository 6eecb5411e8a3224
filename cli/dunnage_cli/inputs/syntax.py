"""The limits, result and error that the readers of YAML and JSON share."""

from collections.abc import Callable
from typing import Any, NamedTuple

from dunnage.config.faults import FieldPath

MAX_DEPTH = 100
TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep"
MAX_OBJECTS = 2_000_000
TOO_MANY_OBJECTS = f"holds more than {MAX_OBJECTS:,} objects"


class Unreadable(Exception):  # noqa: N818
    """The error for a file that cannot be read or parsed, with the line if it is known."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.line = line


class Documents(NamedTuple):
    """The documents of one file as plain values, with a way to find each field's line."""

    values: list[Any]
    # The line of a path that starts with a document's index, or of as much of it as exists.
    line_of: Callable[[FieldPath], int | None]
