"""A cap dimension is one row of a table, and its counter starts from the nodes that exist."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from dunnage.controllers.new_counters import fill_new_counters
from dunnage.ledger.ledger import Ledger
from dunnage.ledger.table import ConflictError, Write
from dunnage.model.claims import Departure, Reason, State
from tests import builders as b
from tests.ledger.rows import CPU, forget, limited, running, wanted


def test_a_dimension_that_is_added_as_a_row_holds_from_the_plan_to_ec2():
    command = [sys.executable, "-m", "tests.ledger.added_dimension"]
    root = Path(__file__).parents[2]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {
        "findings before the first pass": 3,
        "most vCPUs in EC2": 6,
        "counter": "6",
        "findings": 0,
        "event": True,
    }


def test_running_and_reserved_nodes_are_counted_before_the_next_reservation(table):
    running(Ledger(table))
    Ledger(table).reserve(*wanted("open", "m5.large"), limited())
    forget(table, CPU)

    ledger = Ledger(table)
    fill_new_counters(ledger, b.CATALOG)
    stored = Ledger(table)
    assert (stored.used[CPU], stored.miscounted()) == (6000, {})
    assert stored.orders["open"].variants["m5.large"].charges[CPU] == 2000
    with pytest.raises(ConflictError):
        ledger.reserve(*wanted("more", "m5.large"), limited({CPU: 6000}))


def test_a_held_replacement_is_charged_only_what_it_needs_beyond_the_node_it_replaces(table):
    ledger = Ledger(table)
    old = running(ledger)
    order, (successor,) = wanted("new", "m5.4xlarge")
    leaving = Departure(Reason.GROW_AT_CAP, "", b.NOW, successor=successor.id)
    ledger.hold(order, successor, replace(old, state=State.DRAINING, leaving=leaving), limited())
    forget(table, CPU)

    ledger = Ledger(table)
    fill_new_counters(ledger, b.CATALOG)
    assert (ledger.used[CPU], ledger.claims[successor.id].charges[CPU]) == (16_000, 12_000)
    ledger.free(ledger.claims[old.id], b.NOW)
    assert Ledger(table).used[CPU] == 16_000


def test_a_fill_that_is_cut_short_raises_and_is_finished_by_the_next(table):
    for name in ("first", "second"):
        running(Ledger(table), name)
    forget(table, CPU)
    ledger = Ledger(table)
    table.write(Write("Update", "node", "second-0", add={"revision": 1}))
    with pytest.raises(ConflictError):
        fill_new_counters(ledger, b.CATALOG)
    fill_new_counters(Ledger(table), b.CATALOG)
    assert Ledger(table).used[CPU] == 8000


def test_a_catalog_that_has_changed_causes_no_write(table, monkeypatch):
    claim = running(Ledger(table))
    Ledger(table).reserve(*wanted("open", "m5.large"), limited())
    larger = replace(b.CATALOG.types["m5.xlarge"], vcpus=8)
    ledger = Ledger(table)
    monkeypatch.setattr(table, "write", pytest.fail)
    fill_new_counters(ledger, replace(b.CATALOG, types={"m5.xlarge": larger}, offerings={}))
    assert ledger.claims[claim.id] == claim
