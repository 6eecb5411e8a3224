"""An order: one Fleet request, stored before it is sent and kept until its outcome is certain."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from dunnage.ledger.counters import charges_from_row, charges_to_row
from dunnage.ledger.table import Condition, Row, time_of
from dunnage.model.caps import Charges
from dunnage.model.resources import Resources

KIND = "launch"


@dataclass(frozen=True, slots=True)
class Variant:
    """What a claim becomes if Fleet picks this instance type."""

    hourly_cost: float
    disk_gib: int
    image: str
    allocatable: Resources
    charges: Charges


@dataclass(frozen=True, slots=True)
class Order:
    id: str  # its instances carry this as a tag
    token: str
    request: Mapping[str, Any]
    variants: Mapping[str, Variant]
    templates: tuple[str, ...]
    attempt: int = 0  # sends recorded under this token
    first_sent_at: datetime | None = None
    senders_until: datetime | None = None  # no send of it can begin after this
    answered: bool = False  # Fleet has replied, so another replay would tell nothing
    # A replacement at a cap keeps its slot through refusals, and tries the two requests in turn.
    other_request: Mapping[str, Any] | None = None
    refusals: int = 0
    retry_at: datetime | None = None
    keep_until: datetime | None = None
    last_error: str = ""  # why the last send has no certain outcome


def unchanged(order: Order) -> Condition:
    """Nobody has recorded a send since the order was read, so no replay can race a release."""
    return Condition(
        "#token = :token AND #attempt = :attempt", {"token": order.token, "attempt": order.attempt}
    )


def to_row(order: Order) -> Row:
    variants = {
        name: {
            "hourly_cost": str(variant.hourly_cost),
            "disk_gib": variant.disk_gib,
            "image": variant.image,
            "allocatable": variant.allocatable.quantities(),
            "charges": charges_to_row(variant.charges),
        }
        for name, variant in order.variants.items()
    }
    return {
        "token": order.token,
        "request": json.dumps(order.request),
        "variants": variants,
        "templates": order.templates,
        "attempt": order.attempt,
        "first_sent_at": order.first_sent_at,
        "senders_until": order.senders_until,
        "answered": order.answered,
        "other_request": order.other_request and json.dumps(order.other_request),
        "refusals": order.refusals,
        "retry_at": order.retry_at,
        "keep_until": order.keep_until,
    }


def from_row(row: Row) -> Order:
    variants = {
        name: Variant(
            float(stored["hourly_cost"]),
            int(stored["disk_gib"]),
            stored["image"],
            Resources.parse(stored["allocatable"]),
            charges_from_row(stored["charges"]),
        )
        for name, stored in row["variants"].items()
    }
    return Order(
        id=row["id"],
        token=row["token"],
        request=json.loads(row["request"]),
        variants=variants,
        templates=tuple(row["templates"]),
        attempt=int(row["attempt"]),
        first_sent_at=time_of(row, "first_sent_at"),
        senders_until=time_of(row, "senders_until"),
        answered=row["answered"],
        other_request=json.loads(row.get("other_request", "null")),
        refusals=int(row["refusals"]),
        retry_at=time_of(row, "retry_at"),
        keep_until=time_of(row, "keep_until"),
    )
