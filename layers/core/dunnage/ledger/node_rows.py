"""Stores a claim as a flat row, so that it is easy to read in the console.

Attributes are named after the claim's fields, and its departure's fields begin with `leaving_`.
Those that are empty are left out.
"""

from dataclasses import MISSING, fields, replace
from typing import Any

from dunnage.ledger import codec
from dunnage.ledger.table import Row
from dunnage.ledger.unreadable import UnreadableRowError
from dunnage.model.claims import Claim, Departure

_LEAVING = "leaving_"
_DEPARTURE = {_LEAVING + field.name: field.name for field in fields(Departure)}
# Fields with no default that may be empty, as they are for an adopted instance.
_BLANKS = dict.fromkeys(("pool", "node_class", "zone", "subnet"), "")
# An empty value is stored only where leaving it out would read back as something else.
_DEFAULTS: dict[str, Any] = {
    prefix + field.name: field.default
    for prefix, kind in (("", Claim), (_LEAVING, Departure))
    for field in fields(kind)
    if field.default is not MISSING
}


def to_row(claim: Claim) -> Row:
    """Returns the attributes of a claim's row."""
    row = codec.to_row(claim)
    row |= {_LEAVING + name: value for name, value in (row.pop("leaving") or {}).items()}
    return {name: value for name, value in row.items() if value or _must_be_stored(name, value)}


def from_row(row: Row) -> Claim:
    """Returns the claim that a row holds. Raises UnreadableRowError if the row is damaged."""
    nested: Row = _BLANKS | row
    if departure := {name: row[key] for key, name in _DEPARTURE.items() if key in row}:
        nested["leaving"] = {"message": ""} | departure
    try:
        return codec.from_row(Claim, nested)
    except UnreadableRowError as error:
        attribute = error.unreadable.attribute.replace("leaving.", _LEAVING)
        raise UnreadableRowError(replace(error.unreadable, attribute=attribute)) from error


def _must_be_stored(name: str, empty: object) -> bool:
    if empty is None or name not in _DEFAULTS:
        return False
    default = _DEFAULTS[name]
    return empty != "" if default is None else bool(default)
