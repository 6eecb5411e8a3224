"""A row that was edited by hand is named and set aside, and takes nothing else with it."""

from dataclasses import replace

import pytest

from dunnage.controllers.interruption import give_notice
from dunnage.ledger.catalogs import Catalogs
from dunnage.ledger.control import Control
from dunnage.ledger.launch_history import Breaker, LaunchHistory
from dunnage.ledger.lease import Lease, LeaseLostError
from dunnage.ledger.ledger import Ledger
from dunnage.ledger.nodes import Nodes
from dunnage.ledger.status import Status, read_status, write_status
from dunnage.ledger.table import ConflictError, Write
from dunnage.model.caps import CLUSTER_NODES, Cap
from dunnage.model.claims import Notice
from dunnage.model.configuration import Pauses
from dunnage.model.supply import Build, Stock
from dunnage_sandbox import manifests
from dunnage_sandbox.timeline import Timeline
from tests.builders import NOW
from tests.ledger.rows import CPU, edit, limited, running, wanted

DOCUMENTS = [manifests.node_pool(), manifests.node_class()]


def named(reader):
    return [(row.kind, row.id, row.attribute) for row in reader.unreadable]


@pytest.mark.parametrize(
    ("attribute", "value"),
    [
        ("state", "redy"),
        ("state", "gone"),
        ("created_at", None),
        ("revision", None),
        ("revision", "2"),
        ("instance_id", None),
        ("instance_type", None),
        ("charges", "none"),
        ("hourly_cost", "cheap"),
    ],
)
def test_a_damaged_node_row_is_named_and_keeps_its_slot_and_its_instance(table, attribute, value):
    running(Ledger(table), "sound")
    running(Ledger(table), "bad")
    edit(table, "node", "bad-0", **{attribute: value})

    ledger = Ledger(table)
    assert named(ledger) == [("node", "bad-0", attribute)]
    assert str(ledger.unreadable[0]).endswith("run `dunnage ledger rebuild`")
    assert list(ledger.claims) == [claim.id for claim in Nodes(table).live()] == ["sound-0"]
    assert ledger.instance_ids == {"i-sound", "i-bad"}
    assert (ledger.used[CLUSTER_NODES], ledger.miscounted()) == (2, {})


def test_a_damaged_row_keeps_its_elastic_ip(table):
    ledger = Ledger(table)
    for name in ("sound", "bad"):
        claim = running(ledger, name)
        ledger.save(replace(claim, address=f"eipalloc-{name}").charged(claim.charges))
    edit(table, "node", "bad-0", address=7)
    assert Ledger(table).set_aside_addresses == {"eipalloc-bad"}


@pytest.mark.parametrize(
    ("kind", "row_id", "attribute", "value"),
    [
        ("launch", "a", "request", "{"),
        ("launch", "a", "attempt", None),
        ("launch", "a", "attempt", "1"),
        ("launch", "a", "senders_until", None),
        ("launch", "a", "variants", []),
        ("node", "a-1", "state", "reservd"),
        ("node", "a-1", "launch", 7),
    ],
)
def test_damage_to_an_open_launch_frees_none_of_its_claims(table, kind, row_id, attribute, value):
    Ledger(table).reserve(*wanted("a", count=2), limited())
    edit(table, kind, row_id, **{attribute: value})

    ledger = Ledger(table)
    assert named(ledger) == [(kind, row_id, attribute)]
    assert (ledger.orders, ledger.launch_ids) == ({}, {"a"})
    ledger.drop_unordered()
    assert Ledger(table).used[CLUSTER_NODES] == 2


@pytest.mark.parametrize("damage", [{"used": "0"}, {"revision": "x"}, {"foreign": "x"}], ids=str)
def test_a_damaged_counter_admits_launches_up_to_its_cap_and_no_further(table, damage):
    first = running(Ledger(table), "first")
    edit(table, "counter", "cluster: nodes", **damage)
    cap_of_two = limited({CLUSTER_NODES: 2})

    ledger, rival = Ledger(table), Ledger(table)
    assert named(ledger) == [("counter", "cluster: nodes", *damage)]
    ledger.reserve(*wanted("second"), cap_of_two)
    for late in (ledger, rival, Ledger(table)):
        with pytest.raises(ConflictError):
            late.reserve(*wanted("third"), cap_of_two)
    ledger.free(first, NOW)
    ledger.reserve(*wanted("third"), cap_of_two)
    assert Ledger(table).used[CLUSTER_NODES] == 2


def test_a_counter_that_is_mended_by_hand_after_missing_a_launch_is_not_believed(table):
    running(Ledger(table), "first")
    edit(table, "counter", "cluster: nodes", used="1")
    running(Ledger(table), "second")
    edit(table, "counter", "cluster: nodes", used=1)
    with pytest.raises(ConflictError):
        Ledger(table).reserve(*wanted("third"), limited({CLUSTER_NODES: 2}))


def test_a_cap_that_neither_its_counter_nor_the_rows_can_count_admits_nothing(table):
    running(Ledger(table), "first")
    edit(table, "counter", "pool default: cpu", used="4")
    edit(table, "node", "first-0", charges="none")
    with pytest.raises(ConflictError):
        Ledger(table).reserve(*wanted("second"), limited({CPU: 1_000_000}))


@pytest.mark.parametrize(
    ("kind", "row_id", "damage"),
    [
        ("node", "old-0", {"state": "redy", "revision": None}),
        ("instance", "i-old", {"claim": None}),
    ],
)
def test_a_notice_reaches_a_node_whose_row_or_binding_is_damaged(table, kind, row_id, damage):
    running(Ledger(table))
    edit(table, kind, row_id, **damage)
    assert give_notice(Nodes(table), "i-old", Notice.SPOT, NOW).notice is Notice.SPOT
    assert table.get("node", "old-0")["notice"] == "spot"
    assert all(table.get(kind, row_id).get(name) == value for name, value in damage.items())


def test_a_damaged_record_of_a_node_that_has_gone_is_left_out(table):
    ledger = Ledger(table)
    for name in ("sound", "bad"):
        ledger.free(running(ledger, name), NOW)
    edit(table, "gone", "bad-0", created_at="yesterday")
    nodes = Nodes(table)
    assert [claim.id for claim in nodes.gone()] == ["sound-0"]
    assert named(nodes) == [("gone", "bad-0", "created_at")]


def test_damaged_launch_history_counts_as_absent_and_is_written_over(table):
    stock, build = Stock("m5.large", "us-east-1a", "spot"), Build("digest", "m5.large", "ami-1")

    def learn(history):
        history.ran_short(stock, "InsufficientInstanceCapacity", NOW)
        history.set_breaker("default", Breaker("digest", failures=1))
        history.observe(build, 1000, NOW)

    learn(LaunchHistory(table))
    damage = {"breaker": "failures", "stock": "until", "observed": "allocatable_bytes"}
    for kind, attribute in damage.items():
        edit(table, kind, table.rows(kind)[0]["id"], **{attribute: "x"})
    history = LaunchHistory(table)
    assert (history.breakers, history.shortages(NOW), history.observed) == ({}, {}, {})
    assert {row.kind: row.attribute for row in history.unreadable} == damage

    learn(history)
    for kind in ("stock", "observed"):
        table.write(Write("Put", kind, "junk"))
    history = LaunchHistory(table)
    history.read_all()
    assert named(history) == [("stock", "junk", "id"), ("observed", "junk", "id")]


def test_a_damaged_status_keeps_its_other_attributes(table):
    write_status(table, Status(passed_at=NOW, pending=3))
    edit(table, "control", "status", pending="many")
    unreadable = []
    status = read_status(table, unreadable)
    assert (status.passed_at, status.pending) == (NOW, 0)
    assert [row.attribute for row in unreadable] == ["pending"]
    assert "`pending` is not valid" in status.problems[0]


def test_a_schema_that_is_no_number_does_not_hide_its_row(dynamodb, table_name, table):
    item = {"kind": {"S": "control"}, "id": {"S": "status"}, "schema": {"S": "1"}}
    dynamodb.put_item(TableName=table_name, Item=item | {"pending": {"N": "3"}})
    assert read_status(table).pending == 3


@pytest.mark.parametrize(
    ("attribute", "value"),
    [
        ("expires_at", None),
        ("expires_at", "tomorrow"),
        ("expires_at", 5),
        ("expires_at", "2999-01-01T00:00:00.000000+00:00"),
        ("fence", "one"),
        ("wakeups", "none"),
    ],
)
def test_a_damaged_lease_is_replaced_and_locks_nobody_out(memory_table, attribute, value):
    clock = Timeline()
    earlier = Lease(memory_table, clock, "earlier")
    assert earlier.acquire()
    edit(memory_table, "control", "lease", **{attribute: value})

    lease = Lease(memory_table, clock, "next")
    assert lease.acquire()
    assert named(lease) == [("control", "lease", attribute)]
    assert lease.fence > earlier.fence
    with pytest.raises(LeaseLostError):
        earlier.release()
    assert lease.release()


def test_a_damaged_catalog_counts_as_absent(table):
    table.write(Write("Put", "catalog", "current", {"content": b"not gzip"}))
    catalogs = Catalogs(table)
    assert catalogs.load() is None
    assert named(catalogs) == [("catalog", "current", "content")]


def test_without_its_settings_everything_is_paused_until_the_next_version_is_applied(table):
    for _ in range(2):
        Control(table).apply(DOCUMENTS, now=NOW)
    table.write(Write("Delete", "control", "settings"))

    control = Control(table)
    switches = control.switches()
    assert switches.config_version == 2
    assert switches.pauses == Pauses(frozenset("*"), frozenset("*"))
    assert "control row settings" in str(control.unreadable[0])

    assert Control(table).apply(DOCUMENTS, now=NOW) == 3
    control = Control(table)
    assert [applied.version for applied in control.history()] == [1, 2, 3]
    assert (control.switches().pauses, control.unreadable) == (Pauses(), [])


def test_a_plan_made_before_the_settings_were_lost_and_applied_again_reserves_nothing(table):
    Control(table).apply(DOCUMENTS, now=NOW)
    as_read = Control(table).switches()
    table.write(Write("Delete", "control", "settings"))
    Control(table).apply(DOCUMENTS, now=NOW)
    assert Control(table).switches().revision == as_read.revision
    with pytest.raises(ConflictError):
        Ledger(table).reserve(*wanted("a"), limited({}, as_read.check()))


@pytest.mark.parametrize(
    "damage", [{"revision": None}, {"config_version": "two"}, {"config_version": 1}], ids=str
)
def test_damaged_settings_keep_their_pauses_and_lead_to_the_right_next_version(table, damage):
    pauses = Pauses(removals=frozenset({"default"}))
    for _ in range(2):
        Control(table).apply(DOCUMENTS, now=NOW)
    Control(table).set_pauses(pauses)
    edit(table, "control", "settings", **damage)

    Ledger(table).reserve(*wanted("a"), limited({}, Control(table).switches().check()))
    assert Control(table).apply(DOCUMENTS, now=NOW) == 3
    assert Control(table).switches().pauses == pauses


def test_a_damaged_version_hides_no_other(table):
    for _ in range(3):
        Control(table).apply(DOCUMENTS, now=NOW)
    edit(table, "config", "000001", content="text")
    edit(table, "config", "000003", applied_at=None)
    control = Control(table)
    assert [applied.version for applied in control.history()] == [2, 3]
    assert named(control) == [("config", "000001", "content"), ("config", "000003", "applied_at")]
    assert control.applied(3).config.limit(Cap(pool="default")) is None
