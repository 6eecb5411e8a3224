"""The kinds of value that fields hold. Each takes a number quoted or bare."""

import math
import re
from datetime import timedelta
from fractions import Fraction
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

from dunnage.config.placeholders import is_unfilled
from dunnage.model.quantity import MIB, parse_quantity

INT32_MAX = 2**31 - 1

_LABEL_NAME = r"[A-Za-z0-9](?:[\w.-]{0,61}[A-Za-z0-9])?"
_DOMAIN = r"[a-z0-9](?:[a-z0-9-]*[a-z0-9])?(?:\.[a-z0-9](?:[a-z0-9-]*[a-z0-9])?)*"
_DURATION_PART = r"(\d{1,12}(?:\.\d{1,9})?)([hms])"
_SECONDS = {"h": 3600, "m": 60, "s": 1}
_CENTURY = timedelta(days=36500)


def shown_as(name: str, *json_types: str) -> WithJsonSchema:
    """Returns the annotation that gives a value's JSON types, and its name in the reference."""
    return WithJsonSchema({"type": list(json_types), "format": name})


def matching(pattern: str, what: str, *, or_placeholder: bool = False) -> AfterValidator:
    """Returns a validator that refuses text outside `pattern`, saying that it is not `what`."""

    def check(text: str) -> str:
        if re.fullmatch(pattern, text, re.ASCII) or (or_placeholder and is_unfilled(text)):
            return text
        raise ValueError(f"{text[:100]!r} is not {what}")

    return AfterValidator(check)


def _text(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"must be a number, not {_text(value)}")
    return value


def quantity(value: Any) -> Fraction:
    """Returns the value of a Kubernetes quantity. Raises ValueError if invalid or negative."""
    if not isinstance(text := _text(value), str):
        raise ValueError("must be a quantity such as 500m, 2 or 20Gi")
    if (amount := parse_quantity(text)) < 0:
        raise ValueError(f"must not be negative, but is {text}")
    return amount


def _checked_quantity(value: Any) -> str:
    if quantity(value) >= 2**63:
        raise ValueError(f"{value} is too large")
    return str(value).strip()


def _count(value: Any) -> int:
    if (amount := quantity(value)).denominator != 1:
        raise ValueError(f"must be a whole number, not {value}")
    if amount > INT32_MAX:
        raise ValueError(f"must be at most {INT32_MAX}, not {value}")
    return int(amount)


def _size(value: Any) -> int:
    amount = quantity(_checked_quantity(value))
    if 0 < amount < MIB:
        raise ValueError(f"{value} is less than 1Mi; give a unit, as in 20Gi")
    return math.ceil(amount)


def _duration(value: Any) -> timedelta:
    text = str(value).strip()
    if not re.fullmatch(f"0|(?:{_DURATION_PART})+", text, re.ASCII):
        raise ValueError(f"{text!r} is not a duration in h, m and s, such as 30s or 1h30m")
    seconds = sum(float(count) * _SECONDS[unit] for count, unit in re.findall(_DURATION_PART, text))
    if seconds > _CENTURY.total_seconds():
        raise ValueError(f"{text} is more than 100 years")
    return timedelta(seconds=seconds)


def _duration_or_never(value: Any) -> timedelta | None:
    if value == "Never":
        return None
    try:
        return _duration(value)
    except ValueError as error:
        raise ValueError(f"{error}, nor is it Never") from None


def _checked_duration(text: str) -> str:
    _duration(text)
    return text


# Goes after any bounds, which pydantic would otherwise leave out of the JSON Schema.
NUMBER = BeforeValidator(_number)

Text = Annotated[str, BeforeValidator(_text), shown_as("text", "string", "number", "boolean")]
Word = Annotated[Text, matching(r"(?s).*\S.*", "a value: it is empty")]
Natural = Annotated[int, Field(ge=0, le=INT32_MAX), NUMBER]
Percent = Annotated[int, Field(ge=0, le=100), NUMBER]
Dollars = Annotated[
    float,
    Field(ge=0, le=1_000_000, allow_inf_nan=False),
    NUMBER,
    shown_as("dollars", "number", "string"),
]
Share = Annotated[float, Field(ge=0, lt=1, allow_inf_nan=False), NUMBER]
Count = Annotated[int, BeforeValidator(_count), shown_as("count", "integer", "string")]
Quantity = Annotated[
    str, BeforeValidator(_checked_quantity), shown_as("quantity", "string", "number")
]
Size = Annotated[int, BeforeValidator(_size), shown_as("size", "string", "integer")]  # bytes
Duration = Annotated[timedelta, BeforeValidator(_duration), shown_as("time span", "string")]
DurationText = Annotated[Text, AfterValidator(_checked_duration), shown_as("time span", "string")]
DurationOrNever = Annotated[
    timedelta | None, BeforeValidator(_duration_or_never), shown_as("time span or Never", "string")
]

# An object's name becomes a label's value, hence 63 characters rather than 253.
Name = Annotated[
    Text,
    matching(
        f"(?=.{{1,63}}$){_DOMAIN}",
        "a name: up to 63 lower-case letters, digits, '-' and '.'",
        or_placeholder=True,
    ),
]
LabelKey = Annotated[
    Text,
    matching(
        f"(?:(?=[^/]{{1,253}}/){_DOMAIN}/)?{_LABEL_NAME}",
        "a valid key: an optional domain and '/', then up to 63 letters, digits, '-', '_' and '.'",
    ),
]
LABEL_VALUE = f"(?:{_LABEL_NAME})?"
LabelValue = Annotated[
    Text,
    matching(
        LABEL_VALUE,
        "a valid label value: up to 63 letters, digits, '-', '_' and '.', "
        "with a letter or digit at each end",
    ),
]
