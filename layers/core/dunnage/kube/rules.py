"""Provides composable rules that turn raw JSON into values, or name every faulty field."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import UTC, date, datetime
from difflib import get_close_matches
from sys import intern
from typing import Any, NamedTuple, TypeVar

from dunnage.kube.transport import Json
from dunnage.model.pods import EPOCH

T = TypeVar("T")
Path = tuple[str | int, ...]
Rule = Callable[[Any], T]  # raises ValueError about the value itself, Malformed about its parts
# What a rule reads of a value: some fields of a mapping, the same of each item of a list, or all.
UsedFields = dict[str, "UsedFields"] | list["UsedFields"] | None

_WHOLE = re.compile(r"(-?[0-9]{1,40})(?:\.0*)?")  # jq and Terraform may write 2 as 2.0
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_LATEST = datetime(3000, 1, 1, tzinfo=UTC)


class Fault(NamedTuple):
    """A faulty field: its path within an object, and what is wrong with it."""

    path: Path
    cause: str

    def __str__(self) -> str:
        steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.path)
        return f"{''.join(steps).removeprefix('.')}: {self.cause}"


class Malformed(ValueError):  # noqa: N818
    """The error for an object with faulty fields. It holds all of them."""

    def __init__(self, faults: Iterable[Fault]) -> None:
        self.faults = tuple(faults)
        super().__init__("; ".join(map(str, self.faults)))


def faults_under(path: Path, error: ValueError) -> list[Fault]:
    """Returns the faults of an error about a part of an object, with `path` put before each."""
    if isinstance(error, Malformed):
        return [Fault(path + fault.path, fault.cause) for fault in error.faults]
    return [Fault(path, str(error))]


def used_by(rule: Rule[Any]) -> UsedFields:
    """Returns the parts of a value that a rule reads, so that the rest need not be decoded."""
    return getattr(rule, "used_fields", None)


def _using(used_fields: UsedFields, rule: Rule[T]) -> Rule[T]:
    vars(rule)["used_fields"] = used_fields
    return rule


def mapping(value: Any) -> Json:
    """Reads a mapping, without looking at its values."""
    if not isinstance(value, dict):
        raise ValueError(f"must be a mapping, not {_describe(value)}")
    return value


def fields(
    rules: Mapping[str, Rule[Any]], *, required: Collection[str] = (), closed: bool = False
) -> Rule[Json]:
    """Returns a rule for a mapping that reads each named field by its own rule.

    A null field counts as absent. Other fields are dropped, or are faults if `closed` is set.
    """

    def read(value: Any) -> Json:
        parsed: Json = {}
        faults: list[Fault] = []
        for name, part in mapping(value).items():
            if name not in rules:
                if closed:
                    faults.append(Fault((str(name),), _unknown(str(name), rules)))
            elif part is not None:
                try:
                    parsed[name] = rules[name](part)
                except ValueError as error:
                    faults += faults_under((name,), error)
        for name in required:
            if value.get(name) in (None, "", []):
                faults.append(Fault((name,), "is required"))
        if faults:
            raise Malformed(faults)
        return parsed

    return _using(None if closed else {name: used_by(rule) for name, rule in rules.items()}, read)


def list_of(rule: Rule[T]) -> Rule[tuple[T, ...]]:
    """Returns a rule for a list that reads each item by `rule`."""

    def read(value: Any) -> tuple[T, ...]:
        if not isinstance(value, list):
            raise ValueError(f"must be a list, not {_describe(value)}")
        return tuple(_read_parts(rule, enumerate(value)).values())

    return _using([used_by(rule)], read)


def map_of(rule: Rule[T]) -> Rule[dict[str, T]]:
    """Returns a rule for a mapping with any keys that reads each value by `rule`."""
    return lambda value: _read_parts(
        rule, ((str(key), part) for key, part in mapping(value).items())
    )


def then(rule: Rule[Any], convert: Callable[[Any], T]) -> Rule[T]:
    """Returns a rule that passes what `rule` has read to `convert`."""
    return _using(used_by(rule), lambda value: convert(rule(value)))


def one_of(*choices: str) -> Rule[str]:
    """Returns a rule that accepts only these strings."""

    def read(value: Any) -> str:
        if value not in choices:
            named = ", ".join(filter(None, choices))
            raise ValueError(f"must be one of {named}, not {_describe(value)}")
        return str(value)

    return read


def integer(least: int = 0, most: int = 2**31 - 1) -> Rule[int]:
    """Returns a rule for an integer within these inclusive bounds, even one written as text."""

    def read(value: Any) -> int:
        if isinstance(value, str | float) and (digits := _WHOLE.fullmatch(str(value))):
            value = int(digits[1])
        if type(value) is not int or not least <= value <= most:
            raise ValueError(
                f"must be a whole number from {least} to {most}, not {_describe(value)}"
            )
        return value

    return read


def text(value: Any) -> str:
    """Reads a string, or a bare YAML value that has only one spelling, such as `4` or `true`.

    A bare `1.10` is refused, since YAML has already turned it into 1.1.
    """
    if isinstance(value, str):
        return value
    if isinstance(value, int) or type(value) is date:
        return str(value).lower()
    advice = ": put it in quotes" if isinstance(value, float | datetime) else ""
    raise ValueError(f"must be text, not {_describe(value)}{advice}")


def flag(value: Any) -> bool:
    """Reads a boolean, in any of YAML's spellings."""
    if (word := str(value).lower()) not in _FLAGS:
        raise ValueError(f"must be true or false, not {_describe(value)}")
    return _FLAGS[word]


def timestamp(value: Any) -> datetime:
    """Reads a time, kept between 1970 and 3000 so that arithmetic on it cannot overflow."""
    try:
        parsed = datetime.fromisoformat(str(value))
    except ValueError:
        raise ValueError(
            f"must be a time such as 2026-01-31T12:00:00Z, not {_describe(value)}"
        ) from None
    if parsed.tzinfo is None:
        parsed = parsed.replace(tzinfo=UTC)
    return EPOCH if parsed < EPOCH else _LATEST if parsed > _LATEST else parsed


def _labels(value: Any) -> dict[str, str]:
    """Reads labels. Thousands of objects have the same ones, so equal strings are shared."""
    try:
        return {intern(key): intern(part) for key, part in value.items()}
    except (AttributeError, TypeError):  # something is not a string
        return _LABELS_OF_ANY_TYPE(value)


_LABELS_OF_ANY_TYPE = map_of(lambda value: "" if value is None else text(value))
LABELS: Rule[dict[str, str]] = _labels
TEXTS = list_of(text)


def _read_parts(rule: Rule[T], parts: Iterable[tuple[Any, Any]]) -> dict[Any, T]:
    parsed = {}
    faults: list[Fault] = []
    for step, part in parts:
        try:
            parsed[step] = rule(part)
        except ValueError as error:
            faults += faults_under((step,), error)
    if faults:
        raise Malformed(faults)
    return parsed


def _unknown(name: str, known: Collection[str]) -> str:
    if close := get_close_matches(name, known, n=1):
        return f"is not a field here; did you mean {close[0]}?"
    return f"is not a field here; the fields are {', '.join(known)}"


def _describe(value: Any) -> str:
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    return "null" if value is None else f"{value!r:.60}"
