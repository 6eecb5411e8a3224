"""Converts caps to the ids of their counters, and amounts to the units that the table holds."""

from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache

from dunnage.model.caps import Cap, Charges


@lru_cache(maxsize=4096)
def name_of(cap: Cap) -> str:
    """Returns the id of a counter's row, such as `pool default: nodes`."""
    return f"{cap.scope}: {cap.measure}"


@lru_cache(maxsize=4096)
def cap_named(name: str) -> Cap:
    """Returns the cap that a counter's id names. Raises ValueError if it names none."""
    scope, _, measure = name.partition(": ")
    words = scope.split()
    named = dict(zip(words[::2], words[1::2], strict=False))
    if named.keys() <= set(Cap._fields[1:]) and name_of(cap := Cap(measure, **named)) == name:
        return cap
    raise ValueError(f"{name!r} is not the name of a counter")


def shown(cap: Cap, amount: int) -> Decimal:
    """Returns an amount in the table's units: dollars, cores or GiB."""
    return Decimal(amount) / cap.unit.per_stored_unit


def counted(cap: Cap, amount: Decimal) -> int:
    """Returns an amount from the table in the whole units that its dimension is counted in."""
    return round(amount * cap.unit.per_stored_unit)


def charges_to_row(charges: Charges) -> dict[str, Decimal]:
    """Returns charges as they are stored, by counter id and in the table's units."""
    return {name_of(cap): shown(cap, amount) for cap, amount in charges.items()}


def charges_from_row(stored: Mapping[str, Decimal]) -> dict[Cap, int]:
    """Returns the charges that a stored map holds."""
    return {(cap := cap_named(name)): counted(cap, amount) for name, amount in stored.items()}
