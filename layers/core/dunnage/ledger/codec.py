"""Converts dataclasses to rows and back, by their type annotations, with pydantic.

A field that is added to a stored dataclass needs no code here. It needs a default, so that rows
written without it still open.
"""

import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import MISSING, fields, is_dataclass
from datetime import datetime
from decimal import Decimal
from functools import cache, reduce
from types import UnionType
from typing import (
    Annotated,
    Any,
    NotRequired,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

from pydantic import (
    AfterValidator,
    BeforeValidator,
    FiniteFloat,
    PlainSerializer,
    TypeAdapter,
    ValidationError,
    WrapSerializer,
)
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from dunnage.ledger.counter_names import charges_from_row, charges_to_row
from dunnage.ledger.table import Row, time_as_text
from dunnage.ledger.unreadable import Unreadable, UnreadableRowError
from dunnage.model.caps import Charges
from dunnage.model.claims import Reason
from dunnage.model.pods import EPOCH
from dunnage.model.removal_policy import reason_named
from dunnage.model.resources import Resources

T = TypeVar("T")

# The first release cannot open a breaker or the status without these times. One that is unset is
# stored as the earliest time in its row, and is named in the attribute `unset`.
_REQUIRED_BY_FIRST_RELEASE = frozenset({"failed_at", "open_until", "proven_at", "review_at"})
_UNSET = "unset"


def to_row(value: object) -> Row:
    """Returns a dataclass's fields as attributes. A `Put` leaves out those that are None.

    A time that is at its default of EPOCH, which stands for never, is left out too.
    """
    row: Row = _adapter(type(value)).dump_python(value)  # type: ignore[arg-type]
    optional = _times_that_may_be_unset(type(value))  # type: ignore[arg-type]
    unset = [name for name in optional if getattr(value, name) == EPOCH]
    if not unset:
        return row
    row |= dict.fromkeys(unset)
    if required := [name for name in unset if name in _REQUIRED_BY_FIRST_RELEASE]:
        values = (getattr(value, name) for name in row if row[name])
        times = (time for time in values if isinstance(time, datetime))
        row |= dict.fromkeys(required, time_as_text(min(times, default=EPOCH)))
        row[_UNSET] = required
    return row


def from_row(kind: type[T], row: Mapping[str, Any], required: Iterable[str] = ()) -> T:
    """Returns the dataclass that a row holds. Attributes that are not its fields are ignored.

    Raises UnreadableRowError, which names the attribute, if one is missing or malformed.
    `required` names attributes that must be there although their fields have defaults.
    """
    if type(unset := row.get(_UNSET)) is list:
        row = {name: value for name, value in row.items() if name not in unset}
        required = [name for name in required if name not in unset]
    for attribute in required:
        if row.get(attribute) is None:
            raise UnreadableRowError(Unreadable.of(row, attribute, "is missing"))
    try:
        value: T = _adapter(kind).validate_python(row)  # type: ignore[arg-type]
    except ValidationError as error:
        first = error.errors(include_url=False)[0]
        cause = first.get("ctx", {}).get("error", first["msg"])
        problem = "is missing" if first["type"] == "missing" else f"is not valid ({cause})"
        attribute = ".".join(map(str, first["loc"]))
        raise UnreadableRowError(Unreadable.of(row, attribute, problem)) from error
    return value


def stored_as(stored: Any, read: Callable[[Any], Any], write: Callable[[Any], Any]) -> Any:
    """Returns the pydantic type of a value that the table holds as the type `stored`."""
    # The lambdas hide optional arguments, which pydantic would fill with its own context.
    return Annotated[
        stored,
        AfterValidator(lambda value: read(value)),
        PlainSerializer(lambda value: write(value)),
    ]


def _read_time(text: str) -> datetime:
    time = datetime.fromisoformat(text)
    if time.tzinfo is None:
        raise ValueError("it has no offset from UTC")
    return time


def _number(value: object) -> object:
    """Refuses the text "3", which pydantic would take but DynamoDB's conditions and sums do not."""
    if type(value) not in (Decimal, int):
        raise ValueError("it must be of type Number")
    return value


_STORED_TYPES: Mapping[Any, Any] = {
    int: Annotated[int, BeforeValidator(_number)],
    Decimal: Annotated[Decimal, BeforeValidator(_number)],
    datetime: stored_as(str, _read_time, time_as_text),
    float: Annotated[FiniteFloat, PlainSerializer(lambda number: Decimal(repr(number)))],
    Reason: stored_as(str, reason_named, str),  # the removal policy may add to the enum's members
    Resources: stored_as(dict[str, str], Resources.parse, Resources.quantities),
    Charges: stored_as(dict[str, Decimal], charges_from_row, charges_to_row),
}


@cache
def _times_that_may_be_unset(kind: Any) -> tuple[str, ...]:
    return tuple(field.name for field in fields(kind) if field.default is EPOCH)


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    """Returns a dataclass's adapter. A cold start builds only those of the rows that it reads."""
    return TypeAdapter(_stored_type(kind))


def _stored_type(hint: Any) -> Any:
    """Returns an annotation with every type inside it replaced by its stored form."""
    origin = get_origin(hint)
    if origin is Annotated:
        return get_args(hint)[1]  # a field that names its own stored form
    if hint in _STORED_TYPES:
        return _STORED_TYPES[hint]
    if is_dataclass(hint):
        return _stored_dataclass(hint)
    if origin is None:
        return hint
    arguments = tuple(map(_stored_type, get_args(hint)))
    if origin in (Union, UnionType):
        return reduce(operator.or_, arguments)
    return (dict if origin is Mapping else origin)[arguments]


def _stored_dataclass(kind: Any) -> Any:
    hints = get_type_hints(kind, include_extras=True)
    attributes = {}
    for field in fields(kind):
        stored = _stored_type(hints[field.name])
        is_required = field.default is MISSING and field.default_factory is MISSING
        attributes[field.name] = stored if is_required else NotRequired[stored]
    return Annotated[
        TypedDict(kind.__name__, attributes),  # type: ignore[operator]
        AfterValidator(lambda values: kind(**values)),
        WrapSerializer(lambda value, dump: dump({key: getattr(value, key) for key in attributes})),
    ]
