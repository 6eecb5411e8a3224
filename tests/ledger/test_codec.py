"""Any dataclass of the model goes into the table and comes back equal."""

from dataclasses import fields
from datetime import UTC, datetime

import pytest

from dunnage.ledger import codec, node_rows, orders
from dunnage.ledger.launch_history import Breaker
from dunnage.ledger.orders import Order, Variant
from dunnage.ledger.status import Status
from dunnage.ledger.table import Write
from dunnage.ledger.unreadable import UnreadableRowError
from dunnage.model.backoff import Backoff, Cause
from dunnage.model.blame import Suspect, Trait
from dunnage.model.caps import HOURLY_COST, Cap
from dunnage.model.claims import Claim, Departure, Notice, Reason, State
from dunnage.model.resources import Resources
from dunnage.model.supply import Shortfall

NOW = datetime(2026, 3, 2, 9, tzinfo=UTC)
ROOM = Resources.parse({"cpu": "1930m", "memory": "7Gi"})
CHARGES = {Cap(): 1, Cap(HOURLY_COST, "default"): 98_192, Cap("memory", "default"): 2**29}
EXAMPLES = {
    "str": "text",
    "int": 3,
    "float": 0.0981917808219178,
    "bool": True,
    "datetime": NOW,
    "Resources": ROOM,
    "State": State.READY,
    "Notice": Notice.SPOT,
    "Reason": Reason.EMPTY,
    "Cause": Cause.TAINT,
    "Trait": Trait.ZONE,
}


def example(hint):
    """Returns a value of this type in which nothing is empty."""
    origin, arguments = getattr(hint, "__origin__", None), getattr(hint, "__args__", ())
    if hasattr(hint, "__metadata__"):
        return example(origin)
    if type(None) in arguments:
        return example(arguments[0])
    if origin is tuple:
        return (example(arguments[0]),)
    if arguments:
        return CHARGES if arguments[0] is Cap else {example(arguments[0]): example(arguments[1])}
    if hasattr(hint, "__dataclass_fields__"):
        return hint(**{field.name: example(field.type) for field in fields(hint)})
    return EXAMPLES.get(hint.__name__, 1)


def stored(table, row):
    table.write(Write("Put", "example", "text", row))
    return table.get("example", "text")


@pytest.mark.parametrize(
    "kind", [Order, Variant, Status, Breaker, Backoff, Suspect, Shortfall, Claim, Departure]
)
def test_every_field_of_a_stored_dataclass_comes_back(table, kind):
    value = example(kind)
    assert codec.from_row(kind, stored(table, codec.to_row(value))) == value


def test_every_field_of_a_claim_comes_back_from_its_flat_row(table):
    claim = example(Claim)
    row = stored(table, node_rows.to_row(claim))
    assert row["leaving_reason"] == "Empty"
    assert node_rows.from_row(row) == claim


def test_empty_fields_of_a_claim_are_left_out_of_its_row(table):
    claim = Claim("text", "", "", State.READY, NOW, "", "", "spot", "m5.large")
    row = node_rows.to_row(claim)
    assert set(row) == {"id", "state", "created_at", "capacity_type", "instance_type"}
    assert node_rows.from_row(stored(table, row)) == claim


@pytest.mark.parametrize(
    ("attribute", "value"),
    [
        ("state", "Redy"),
        ("created_at", None),
        ("created_at", "2026-03-02T09:00:00"),
        ("leaving_since", 7),
        ("allocatable", {"cpu": "lots"}),
        ("charges", {"planet earth: nodes": 1}),
    ],
)
def test_a_malformed_attribute_is_named(table, attribute, value):
    row = stored(table, node_rows.to_row(example(Claim)) | {attribute: value})
    with pytest.raises(UnreadableRowError, match=f"example row text: `{attribute}` is"):
        node_rows.from_row(row)


def test_a_request_and_a_variants_cost_are_stored_as_text():
    row = orders.to_row(example(Order))
    assert row["request"] == '{"text": 1}'
    assert row["variants"]["text"]["hourly_cost"] == "0.0981917808219178"
