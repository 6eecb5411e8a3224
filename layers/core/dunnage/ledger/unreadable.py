"""Describes rows that cannot be read, such as those that were edited by hand."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from dunnage.ledger.table import LedgerError, Row

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Unreadable:
    """A row that is set aside, and the attribute that is at fault. It prints as one line."""

    kind: str
    id: str
    attribute: str
    problem: str  # completes a sentence about the attribute, such as "is missing"
    remedy: str = "run `dunnage ledger rebuild`"

    @classmethod
    def of(cls, row: Mapping[str, Any], attribute: str, problem: str) -> "Unreadable":
        """Returns the description of a row that has this problem in this attribute."""
        return cls(row.get("kind", ""), row.get("id", ""), attribute, problem)

    @property
    def top_attribute(self) -> str:
        """The row's own attribute, where the fault is inside a map or a list."""
        return self.attribute.partition(".")[0]

    def __str__(self) -> str:
        return f"{self.kind} row {self.id}: `{self.attribute}` {self.problem}; {self.remedy}"


class UnreadableRowError(LedgerError):
    """A row has an attribute that is missing or malformed."""

    def __init__(self, unreadable: Unreadable) -> None:
        super().__init__(str(unreadable))
        self.unreadable = unreadable


def read_rows(
    rows: Iterable[Row], read: Callable[[Row], T], unreadable: list[Unreadable]
) -> dict[str, T]:
    """Returns what each readable row holds, by its id, and adds the other rows to `unreadable`."""
    values = {}
    for row in rows:
        try:
            values[row["id"]] = read(row)
        except UnreadableRowError as error:
            unreadable.append(error.unreadable)
    return values


def salvage(
    row: Row, read: Callable[[Row], T], fallbacks: Mapping[str, Any] | None = None
) -> tuple[T, list[Unreadable]]:
    """Returns what a row holds once its bad attributes are replaced, and what was wrong with them.

    A bad attribute takes its fallback, or else its field's default. Raises UnreadableRowError if
    it has neither.
    """
    row, replaced = dict(row), set()
    faults: list[Unreadable] = []
    while True:
        try:
            return read(row), faults
        except UnreadableRowError as error:
            attribute = error.unreadable.top_attribute
            if attribute in replaced:
                raise
            replaced.add(attribute)
            faults.append(error.unreadable)
            row.pop(attribute, None)
            if fallbacks and attribute in fallbacks:
                row[attribute] = fallbacks[attribute]
