"""Transactions keep the caps and the counters true, whoever races whom."""

from dataclasses import replace

import pytest

from dunnage.ledger.control import Control
from dunnage.ledger.lease import Lease
from dunnage.ledger.ledger import Ledger
from dunnage.ledger.nodes import Nodes
from dunnage.ledger.table import ConflictError
from dunnage.model.caps import CLUSTER_NODES
from dunnage.model.claims import Departure, Notice, Reason, State
from dunnage.model.configuration import Pauses
from dunnage_sandbox.timeline import Timeline
from tests import builders as b
from tests.ledger.rows import CPU, limited, running, wanted


def stored(table):
    ledger = Ledger(table)
    assert not ledger.miscounted()
    return ledger


def test_two_who_saw_the_same_free_slot_cannot_both_take_it(table):
    first, second = Ledger(table), Ledger(table)
    first.reserve(*wanted("a"), limited({CLUSTER_NODES: 1}))
    with pytest.raises(ConflictError):
        second.reserve(*wanted("b"), limited({CLUSTER_NODES: 1}))
    assert list(stored(table).claims) == ["a-0"]
    assert list(stored(table).orders) == ["a"]


@pytest.mark.parametrize("limits", [{CLUSTER_NODES: 0}, {CLUSTER_NODES: 2}, {CPU: 11_999}])
def test_a_batch_past_any_limit_takes_nothing_even_before_the_counter_exists(table, limits):
    with pytest.raises(ConflictError):
        Ledger(table).reserve(*wanted("a", count=3), limited(limits))
    assert stored(table).claims == {}


def test_a_batch_may_fill_a_cap_exactly(table):
    Ledger(table).reserve(*wanted("a", count=3), limited({CLUSTER_NODES: 3, CPU: 12_000}))
    assert stored(table).used[CPU] == 12_000


def test_nodes_that_are_not_ours_count_toward_the_cluster_cap(table):
    ledger = Ledger(table)
    ledger.set_foreign(2)
    ledger.reserve(*wanted("a"), limited({CLUSTER_NODES: 3}))
    with pytest.raises(ConflictError):
        Ledger(table).reserve(*wanted("b"), limited({CLUSTER_NODES: 3}))


def test_a_plan_made_under_a_lease_that_has_passed_on_reserves_nothing(table):
    clock = Timeline()
    stalled = Lease(table, clock, "stalled")
    assert stalled.acquire()
    clock.sleep(91)
    assert Lease(table, clock, "next").acquire()
    with pytest.raises(ConflictError):
        Ledger(table).reserve(*wanted("a"), limited({}, stalled.check()))


def test_a_plan_made_before_a_pause_reserves_nothing(table):
    as_read = Control(table).switches()
    Control(table).set_pauses(Pauses(launches=frozenset("*")))
    with pytest.raises(ConflictError):
        Ledger(table).reserve(*wanted("a"), limited({}, as_read.check()))


def test_binding_lowers_the_charges_to_the_type_launched(table):
    ledger = Ledger(table)
    ledger.reserve(*wanted("a", "m5.4xlarge"), limited())
    smaller = wanted("a", "m5.large")[1][0].charges
    ledger.bind([replace(ledger.claims["a-0"], instance_id="i-1", charges=smaller)])
    assert stored(table).used[CPU] == 2000


def test_two_rows_cannot_share_an_instance(table):
    ledger = Ledger(table)
    ledger.reserve(*wanted("a", count=2), limited())
    ledger.bind([replace(ledger.claims["a-0"], instance_id="i-1")])
    with pytest.raises(ConflictError):
        ledger.bind([replace(ledger.claims["a-1"], instance_id="i-1")])


def test_an_order_that_has_been_sent_again_is_not_released_on_the_old_proof(table):
    order, claims = wanted("a")
    Ledger(table).reserve(order, claims, limited())
    releasing = Ledger(table)
    Ledger(table).revise(order, replace(order, attempt=2))
    with pytest.raises(ConflictError):
        releasing.close(order)
    assert stored(table).used[CLUSTER_NODES] == 1


def test_an_order_that_has_been_released_is_not_sent_again(table):
    order, claims = wanted("a")
    Ledger(table).reserve(order, claims, limited())
    replaying = Ledger(table)
    Ledger(table).close(order)
    with pytest.raises(ConflictError):
        replaying.revise(order, replace(order, attempt=2))


def test_a_slot_is_freed_once(table):
    running(Ledger(table), "stays")
    claim = running(Ledger(table))
    first, second = Ledger(table), Ledger(table)
    first.free(claim, b.NOW)
    with pytest.raises(ConflictError):
        second.free(claim, b.NOW)
    assert stored(table).used[CLUSTER_NODES] == 1
    assert [gone.id for gone in Nodes(table).gone()] == [claim.id]


def test_an_instance_is_no_orphan_while_its_launch_is_open(table):
    unaware = Ledger(table)
    Ledger(table).reserve(*wanted("a"), limited())
    with pytest.raises(ConflictError):
        unaware.adopt(b.claim(b.node(), launch="a"))


def test_a_replacement_at_the_cap_holds_the_larger_of_both_and_then_inherits_the_slot(table):
    ledger = Ledger(table)
    old = running(ledger)
    order, (successor,) = wanted("new", "m5.4xlarge")
    leaving = Departure(Reason.GROW_AT_CAP, "", b.NOW, successor=successor.id)
    draining = replace(old, state=State.DRAINING, leaving=leaving)
    ledger.hold(order, successor, draining, limited({CLUSTER_NODES: 1, CPU: 16_000}))
    assert (stored(table).used[CLUSTER_NODES], stored(table).used[CPU]) == (1, 16_000)

    ledger.free(ledger.claims[old.id], b.NOW)
    after = stored(table)
    assert (after.used[CLUSTER_NODES], after.used[CPU]) == (1, 16_000)
    assert [(claim.id, claim.state) for claim in after.claims.values()] == [
        (successor.id, State.RESERVED)
    ]


def test_a_notice_is_not_overwritten_by_a_pass_that_read_the_row_before_it(table):
    ledger = Ledger(table)
    claim = running(ledger)
    Nodes(table).amend("i-old", lambda row: replace(row, notice=Notice.SPOT))
    ledger.save(replace(claim, pods_digest="changed"))
    assert stored(table).claims[claim.id].notice is Notice.SPOT
