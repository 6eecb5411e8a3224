"""What a released Dunnage stored opens whole in this one."""

import base64
import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from dunnage.ledger import node_rows, orders
from dunnage.ledger.catalogs import Catalogs
from dunnage.ledger.control import Control
from dunnage.ledger.launch_history import LaunchHistory
from dunnage.ledger.ledger import Ledger
from dunnage.ledger.nodes import Nodes
from dunnage.ledger.status import read_status
from dunnage.ledger.table import SCHEMA, Write
from dunnage.model.caps import Cap
from dunnage.model.claims import Notice, Reason, State

FORMATS = Path(__file__).with_name("formats")


@pytest.fixture(params=range(1, SCHEMA + 1))
def stored(request, dynamodb, table_name, table):
    for line in (FORMATS / f"{request.param}.jsonl").read_text().splitlines():
        item = json.loads(line)
        if "content" in item:
            item["content"]["B"] = base64.b64decode(item["content"]["B"])
        dynamodb.put_item(TableName=table_name, Item=item)
    return table


def test_a_replacement_at_the_cap_is_found_where_it_was_left(stored):
    ledger = Ledger(stored)
    (leaving,), (successor,) = ledger.having(State.DRAINING), ledger.having(State.HELD)
    assert (leaving.leaving.reason, leaving.leaving.successor) == (Reason.GROW_AT_CAP, successor.id)
    assert ledger.unbound(ledger.orders[successor.launch]) == [successor]
    assert Nodes(stored).bindings() == {leaving.instance_id: leaving.id}
    assert ledger.used[Cap(pool="default")] == 1
    assert not ledger.miscounted()


@pytest.mark.parametrize(("kind", "codec"), [("node", node_rows), ("launch", orders)])
def test_no_attribute_is_lost_when_a_row_is_written_back(stored, kind, codec):
    before = stored.rows(kind)
    assert before
    for row in before:
        stored.write(Write("Put", kind, row["id"], codec.to_row(codec.from_row(row))))
    for old, new in zip(before, stored.rows(kind), strict=True):
        assert new | old == new | {"schema": old["schema"]}


def test_the_configuration_its_history_and_the_catalog_open(stored):
    control = Control(stored)
    switches = control.switches()
    config = control.applied(switches.config_version).config
    assert (config.limit(Cap(pool="default")), config.settings.node_cost) == (1, 0.02)
    assert switches.pauses.launches == {"other"}
    assert [len(applied.documents) for applied in control.history()] == [2, 3]
    assert set(Catalogs(stored).load().types) == {"m5.large", "m5.xlarge"}


def test_an_upgrade_is_no_drift(stored):
    config = Control(stored).history()[-1].config
    (claim,) = Ledger(stored).having(State.DRAINING)
    assert claim.pool_digest == config.pools["default"].digest
    assert claim.class_digest == config.classes["default"].digest


def test_what_launches_taught_opens(stored):
    history = LaunchHistory(stored)
    codes = {
        shortage.code for shortage in history.shortages(datetime(2000, 1, 1, tzinfo=UTC)).values()
    }
    assert codes == {"InsufficientInstanceCapacity", "SpotInterruption"}
    assert history.breakers["default"].failures == 0
    assert len(history.observed) == 2
    assert [claim.notice for claim in Nodes(stored).gone()] in ([Notice.SPOT], [Notice.STOPPING])
    assert read_status(stored).succeeded_at
