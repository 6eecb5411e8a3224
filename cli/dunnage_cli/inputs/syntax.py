"""What the readers of YAML and JSON have in common."""

from collections.abc import Callable
from typing import Any, NamedTuple

from dunnage.config.faults import FieldPath

MAX_DEPTH = 100
TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep"


class Unreadable(Exception):  # noqa: N818
    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.line = line


class Documents(NamedTuple):
    values: list[Any]
    # The line of a path that starts with a document's index, or of as much of it as exists.
    line_of: Callable[[FieldPath], int | None]
