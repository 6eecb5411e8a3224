"""Rules that turn raw JSON into values, and name every faulty field when they cannot."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import UTC, date, datetime
from difflib import get_close_matches
from typing import Any, NamedTuple, TypeVar

from dunnage.kube.transport import Json
from dunnage.model.pods import EPOCH

T = TypeVar("T")
Path = tuple[str | int, ...]
Rule = Callable[[Any], T]  # raises ValueError about the value itself, Malformed about its parts

_WHOLE = re.compile(r"(-?[0-9]{1,40})(?:\.0*)?")  # jq and Terraform may write 2 as 2.0
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_LATEST = datetime(3000, 1, 1, tzinfo=UTC)


class Fault(NamedTuple):
    path: Path
    cause: str

    def __str__(self) -> str:
        steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.path)
        return f"{''.join(steps).removeprefix('.')}: {self.cause}"


class Malformed(ValueError):  # noqa: N818
    def __init__(self, faults: Iterable[Fault]) -> None:
        self.faults = tuple(faults)
        super().__init__("; ".join(map(str, self.faults)))


def faults_under(path: Path, error: ValueError) -> list[Fault]:
    if isinstance(error, Malformed):
        return [Fault(path + fault.path, fault.cause) for fault in error.faults]
    return [Fault(path, str(error))]


def mapping(value: Any) -> Json:
    if not isinstance(value, dict):
        raise ValueError(f"must be a mapping, not {_describe(value)}")
    return value


def fields(
    rules: Mapping[str, Rule[Any]], *, required: Collection[str] = (), closed: bool = False
) -> Rule[Json]:
    """The named fields, each by its rule. Null is absent. Unless `closed`, others are dropped."""

    def read(value: Any) -> Json:
        found: Json = {}
        faults: list[Fault] = []
        for name, part in mapping(value).items():
            if name not in rules:
                if closed:
                    faults.append(Fault((str(name),), _unknown(str(name), rules)))
            elif part is not None:
                try:
                    found[name] = rules[name](part)
                except ValueError as error:
                    faults += faults_under((name,), error)
        for name in required:
            if value.get(name) in (None, "", []):
                faults.append(Fault((name,), "is required"))
        if faults:
            raise Malformed(faults)
        return found

    return read


def list_of(rule: Rule[T]) -> Rule[tuple[T, ...]]:
    def read(value: Any) -> tuple[T, ...]:
        if not isinstance(value, list):
            raise ValueError(f"must be a list, not {_describe(value)}")
        return tuple(_each(rule, enumerate(value)).values())

    return read


def map_of(rule: Rule[T]) -> Rule[dict[str, T]]:
    return lambda value: _each(rule, ((str(key), part) for key, part in mapping(value).items()))


def then(rule: Rule[Any], convert: Callable[[Any], T]) -> Rule[T]:
    return lambda value: convert(rule(value))


def one_of(*choices: str) -> Rule[str]:
    def read(value: Any) -> str:
        if value not in choices:
            named = ", ".join(filter(None, choices))
            raise ValueError(f"must be one of {named}, not {_describe(value)}")
        return str(value)

    return read


def whole(least: int = 0, most: int = 2**31 - 1) -> Rule[int]:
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
    """Text. A bare `4` or `true` has one spelling; a bare `1.10` has lost its own."""
    if isinstance(value, str):
        return value
    if isinstance(value, int) or type(value) is date:
        return str(value).lower()
    advice = ": put it in quotes" if isinstance(value, float | datetime) else ""
    raise ValueError(f"must be text, not {_describe(value)}{advice}")


def flag(value: Any) -> bool:
    if (word := str(value).lower()) not in _FLAGS:
        raise ValueError(f"must be true or false, not {_describe(value)}")
    return _FLAGS[word]


def moment(value: Any) -> datetime:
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


LABELS = map_of(lambda value: "" if value is None else text(value))
TEXTS = list_of(text)


def _each(rule: Rule[T], parts: Iterable[tuple[Any, Any]]) -> dict[Any, T]:
    found = {}
    faults: list[Fault] = []
    for step, part in parts:
        try:
            found[step] = rule(part)
        except ValueError as error:
            faults += faults_under((step,), error)
    if faults:
        raise Malformed(faults)
    return found


def _unknown(name: str, known: Collection[str]) -> str:
    if close := get_close_matches(name, known, n=1):
        return f"is not a field here; did you mean {close[0]}?"
    return f"is not a field here; the fields are {', '.join(known)}"


def _describe(value: Any) -> str:
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    return "null" if value is None else f"{value!r:.60}"
