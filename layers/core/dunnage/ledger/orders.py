"""Defines orders, the Fleet requests that are stored as `launch` rows."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any

from pydantic import Json

from dunnage.ledger import codec
from dunnage.ledger.table import Condition, Row
from dunnage.model.caps import Charges
from dunnage.model.resources import Resources

KIND = "launch"

# A request is kept as JSON text, because DynamoDB would give its numbers back as decimals.
_Request = Annotated[Mapping[str, Any], codec.stored_as(Json[dict[str, Any]], dict, json.dumps)]


@dataclass(frozen=True, slots=True)
class Variant:
    """The facts and charges that a claim takes on if Fleet picks one instance type."""

    hourly_cost: Annotated[float, codec.stored_as(str, float, str)]
    disk_gib: int
    image: str
    allocatable: Resources
    charges: Charges


@dataclass(frozen=True, slots=True)
class Order:
    """One Fleet request, stored before it is sent and kept until its outcome is certain."""

    id: str  # its instances carry this as a tag
    token: str
    request: _Request
    variants: Mapping[str, Variant]
    templates: tuple[str, ...]
    attempt: int = 0  # sends recorded under this token
    first_sent_at: datetime | None = None
    senders_until: datetime | None = None  # no send of it can begin after this
    answered: bool = False  # Fleet has replied, so another replay would tell nothing
    # A replacement at a cap keeps its slot through refusals, and tries the two requests in turn.
    other_request: _Request | None = None
    refusals: int = 0
    retry_at: datetime | None = None
    keep_until: datetime | None = None
    last_error: str = ""  # why the last send has no certain outcome


def unchanged(order: Order) -> Condition:
    """Returns the condition that no send has been recorded since the order was read.

    It keeps a replay from racing the release of the order's slots.
    """
    return Condition(
        "#token = :token AND #attempt = :attempt", {"token": order.token, "attempt": order.attempt}
    )


def to_row(order: Order) -> Row:
    """Returns the attributes of an order's row."""
    return codec.to_row(order)


def from_row(row: Row) -> Order:
    """Returns the order that a row holds. Raises UnreadableRowError if the row is damaged."""
    # A send records both times. Without one of them, it could be replayed or freed too soon.
    times = ("first_sent_at", "senders_until")
    sent = times if row.get("attempt") and not row.keys().isdisjoint(times) else ()
    return codec.from_row(Order, row, required=("attempt", *sent))
