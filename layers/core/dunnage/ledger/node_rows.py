"""A claim as a flat row. Attributes are named after its fields; empty ones are left out."""

from collections.abc import Callable, Mapping
from dataclasses import fields
from datetime import datetime
from typing import Any

from dunnage.ledger.counters import charges_from_row, charges_to_row
from dunnage.ledger.table import Row
from dunnage.model.claims import Claim, Departure, Notice, Reason, State
from dunnage.model.resources import Resources

_LEAVING = "leaving_"
_TIMES = (
    "created_at launched_at ready_at missing_since quiet_since spared_until noticed_at "
    "since deadline tainted_at evicting_since evicted_at emptied_at"
)
_READERS: Mapping[str, Callable[[Any], Any]] = {
    **dict.fromkeys(_TIMES.split(), datetime.fromisoformat),
    **dict.fromkeys(("awaits", "security_groups", "waits_for"), tuple),
    **dict.fromkeys(("disk_gib", "revision"), int),
    "hourly_cost": float,
    "state": State,
    "notice": Notice,
    "reason": Reason,
    "allocatable": Resources.parse,
    "charges": charges_from_row,
    "bought_for": lambda seats: {shape: int(pods) for shape, pods in seats.items()},
}
_CLAIM = tuple(field.name for field in fields(Claim) if field.name != "leaving")
_DEPARTURE = tuple(field.name for field in fields(Departure))
_BLANKS = dict.fromkeys(("pool", "node_class", "zone", "subnet", "message"), "")


def to_row(claim: Claim) -> Row:
    row = {name: getattr(claim, name) for name in _CLAIM}
    row["allocatable"] = claim.allocatable.quantities()
    row["charges"] = charges_to_row(claim.charges)
    if claim.leaving:
        row |= {_LEAVING + name: getattr(claim.leaving, name) for name in _DEPARTURE}
    return {name: value for name, value in row.items() if value}


def from_row(row: Row) -> Claim:
    leaving = Departure(**_read(row, _DEPARTURE, _LEAVING)) if "leaving_reason" in row else None
    return Claim(**_read(row, _CLAIM), leaving=leaving)


def _read(row: Row, names: tuple[str, ...], prefix: str = "") -> dict[str, Any]:
    values: dict[str, Any] = {name: "" for name in names if name in _BLANKS}
    for name in names:
        if (value := row.get(prefix + name)) is not None:
            values[name] = _READERS[name](value) if name in _READERS else value
    return values
