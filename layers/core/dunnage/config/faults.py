"""Describes what is wrong with an input, and where."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches

FieldPath = tuple[str | int, ...]


@dataclass(frozen=True, slots=True)
class Fault:
    """An error or warning about an input, with as much as is known of its file, line and field."""

    cause: str
    path: FieldPath = ()
    subject: str = ""  # such as NodePool/default
    warning: bool = False
    file: str = ""
    line: int | None = None

    @property
    def field(self) -> str:
        """The path as text, such as `spec.taints[0].key`."""
        steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.path)
        return "".join(steps).removeprefix(".")

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return ": ".join(part for part in (place, self.subject, self.field, self.cause) if part)


class InvalidConfig(Exception):  # noqa: N818
    """An input that cannot be used. It carries every fault that was found, warnings among them."""

    def __init__(self, faults: Iterable[Fault]) -> None:
        self.faults = tuple(faults)
        super().__init__("\n".join(map(str, self.faults)))


def path_of(field: str) -> FieldPath:
    """Returns the steps of a path such as `spec.taints[0].key`."""
    return tuple(name or int(index) for name, index in re.findall(r"([^.\[\]]+)|\[(\d+)\]", field))


def suggestion(wrong: str, choices: Iterable[str], cutoff: float = 0.75) -> str:
    """Returns "; did you mean ...?" with the closest choice, or nothing if none is close."""
    by_lower = {choice.lower(): choice for choice in choices}
    close = get_close_matches(wrong[:300].lower(), by_lower, n=1, cutoff=cutoff)
    return f"; did you mean {by_lower[close[0]]}?" if close else ""
