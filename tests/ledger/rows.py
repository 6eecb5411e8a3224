"""Builds orders and claims in a ledger, and edits rows as the console would."""

from dataclasses import replace

from dunnage.ledger.counter_names import name_of
from dunnage.ledger.ledger import Preconditions
from dunnage.ledger.orders import Order, Variant
from dunnage.ledger.table import Write
from dunnage.model.caps import Cap
from dunnage.model.claims import State
from dunnage.model.resources import NOTHING
from tests import builders as b

CPU = Cap("cpu", "default")


def limited(limits=None, *checks):
    return Preconditions(checks, (limits or {}).get)


def wanted(name, kind="m5.xlarge", count=1):
    """Returns an order and its claims."""
    model = b.claim(b.node(kind=kind), State.RESERVED, instance_id=None, node=None, launch=name)
    variants = {kind: Variant(model.hourly_cost, 20, "ami-1", NOTHING, model.charges)}
    order = Order(name, f"token-{name}", {}, variants, (), 1, b.NOW, b.NOW)
    return order, [replace(model, id=f"{name}-{number}") for number in range(count)]


def running(ledger, name="old", kind="m5.xlarge"):
    order, claims = wanted(name, kind)
    ledger.reserve(order, claims, limited())
    ledger.bind([replace(ledger.claims[claims[0].id], state=State.READY, instance_id=f"i-{name}")])
    ledger.close(order)
    return ledger.claims[claims[0].id]


def edit(table, kind, row_id, **attributes):
    """Sets attributes of a row, and removes those that are given as None."""
    assert table.get(kind, row_id)
    table.write(Write("Update", kind, row_id, attributes))


def forget(table, cap):
    """Leaves the table as a release that did not count this cap would have written it."""
    name = name_of(cap)
    for kind in ("node", "launch"):
        for row in table.rows(kind):
            for charged in row.get("variants", {"": row}).values():
                charged["charges"].pop(name, None)
            table.write(Write("Put", kind, row["id"], row))
    table.write(Write("Delete", "counter", name))
