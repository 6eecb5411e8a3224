"""Repair, notices, and the conditions under which nothing goes."""

from datetime import timedelta

import pytest

from dunnage.model.claims import Notice, Reason
from dunnage.model.configuration import Pauses
from dunnage.model.pods import FOREVER
from dunnage.model.pools import Budget
from dunnage.planning.planner import plan
from tests.builders import NOW, node
from tests.planning.removal.clusters import (
    ago,
    bought,
    full_node,
    node_with,
    pod_budget,
    pool,
    removed,
    running,
)

BROKEN = {"ready": False, "ready_changed_at": ago(minutes=30)}
FROZEN = [pool(budgets=(Budget(0),))]


def test_a_node_that_stays_not_ready_is_replaced_whatever_the_budget():
    result = plan(running(full_node("a", **BROKEN), full_node("b"), pools=FROZEN))
    assert (removed(result), bought(result)) == ({"a": Reason.UNHEALTHY}, ["c5.xlarge"])


def test_a_not_ready_node_has_half_an_hour_to_recover():
    result = plan(running(node_with("a", ready=False, ready_changed_at=ago(minutes=29))))
    assert (result.removals, result.review_at) == ((), NOW + timedelta(minutes=1))


def test_an_annotated_node_is_left_for_its_operator_to_examine():
    assert not plan(running(full_node("a", protected=True, **BROKEN))).removals


def test_a_repair_that_was_cancelled_does_not_start_again_at_once():
    spared = {"spared_until": NOW + timedelta(hours=1)}
    assert not plan(running(full_node("a", claim=spared, **BROKEN))).removals


@pytest.mark.parametrize(("broken", "going"), [(2, 10), (3, 0)])
def test_nothing_goes_while_over_a_fifth_of_the_nodes_are_not_ready(broken, going):
    nodes = [node_with(f"n{index}", **(BROKEN if index < broken else {})) for index in range(10)]
    result = plan(running(*nodes))
    assert len(result.removals) == going
    assert going or "3 of 10 nodes are NotReady" in result.notes[0]


def test_an_outage_among_nodes_that_are_not_ours_counts():
    others = [node(f"theirs-{index}", pool=None, ready=False) for index in range(3)]
    assert not plan(running(node_with("a"), others=others)).removals


def test_empty_nodes_of_a_pool_that_left_the_configuration_go_within_the_default_budget():
    nodes = [node_with(f"n{index}", pool="gone") for index in range(11)]
    assert list(removed(plan(running(*nodes))).values()) == [Reason.EMPTY] * 2


@pytest.mark.parametrize(("allowed", "going"), [(0, {}), (1, {"a": Reason.EXPIRED})])
def test_a_node_of_a_pool_that_left_the_configuration_expires_within_pdbs(allowed, going):
    old = full_node("a", pool="gone", created_at=ago(days=31))
    assert removed(plan(running(old, budgets=(pod_budget(allowed),)))) == going


def test_a_node_of_a_pool_that_left_the_configuration_has_not_drifted():
    assert not plan(
        running(full_node("a", pool="gone", claim={"class_digest": "earlier"}))
    ).removals


@pytest.mark.parametrize(("paused", "going"), [("*", []), ("default", ["b"])])
def test_a_pause_stops_removals(paused, going):
    nodes = (
        node_with("a"),
        node_with("b", pool="other"),
        full_node("c", claim={"notice": Notice.HEALTH}),
    )
    pauses = Pauses(removals=frozenset({paused}))
    situation = running(*nodes, pools=[pool(), pool("other")], pauses=pauses)
    assert list(removed(plan(situation))) == going


def test_with_launches_paused_no_node_is_traded_for_a_new_one():
    pauses = Pauses(launches=frozenset({"*"}))
    assert not plan(running(full_node("a", created_at=ago(days=31)), pauses=pauses)).removals


@pytest.mark.parametrize(
    ("notice", "reason"), [(Notice.HEALTH, Reason.INTERRUPTED), (Notice.OPERATOR, Reason.REQUESTED)]
)
def test_a_notice_starts_a_drain_whatever_budgets_and_annotations_say(notice, reason):
    noticed = full_node("a", claim={"notice": notice}, pod={"protected_until": FOREVER})
    result = plan(running(noticed, pools=FROZEN))
    assert (removed(result), bought(result)) == ({"a": reason}, ["c5.xlarge"])


def test_an_operator_can_drain_a_node_of_a_vanished_pool():
    result = plan(running(full_node("a", pool="gone", claim={"notice": Notice.OPERATOR})))
    assert removed(result) == {"a": Reason.REQUESTED}
    assert [launch.pool for launch in result.launches] == ["default"]


def test_at_the_cap_noticed_nodes_go_one_at_a_time():
    nodes = [full_node(name, claim={"notice": Notice.HEALTH}) for name in "ab"]
    result = plan(running(*nodes, pools=[pool(nodes=2)]))
    assert list(removed(result)) == [launch.takes_slot_of for launch in result.launches] == ["a"]


def test_no_node_is_repaired_while_most_of_its_own_pool_is_not_ready():
    well = [full_node(f"n{index}") for index in range(20)]
    broken = [full_node(f"gpu{index}", pool="gpu", **BROKEN) for index in range(4)]
    result = plan(running(*well, *broken, node_with("idle"), pools=[pool(), pool("gpu")]))
    assert removed(result) == {"idle": Reason.EMPTY}
    assert "4 of 4 nodes of pool gpu are NotReady" in result.notes[0]


@pytest.mark.parametrize(("minutes", "repaired"), [(1, 0), (14, 0), (15, 4)])
def test_the_last_nodes_to_return_after_an_outage_get_time_to(minutes, repaired):
    back = [full_node(f"n{index}", ready_changed_at=ago(minutes=minutes)) for index in range(16)]
    late = [full_node(f"late{index}", **BROKEN) for index in range(4)]
    assert list(removed(plan(running(*back, *late))).values()) == [Reason.UNHEALTHY] * repaired


def test_nodes_that_have_just_started_hold_up_no_repair():
    started = {"created_at": ago(minutes=2), "ready_changed_at": ago(minutes=1)}
    new = [full_node(f"n{index}", **started) for index in range(4)]
    assert removed(plan(running(*new, full_node("a", **BROKEN)))) == {"a": Reason.UNHEALTHY}


@pytest.mark.parametrize(("minutes", "goes"), [(29, False), (30, True)])
def test_the_time_to_recover_counts_from_the_end_of_an_outage(minutes, goes):
    broken = full_node("a", ready=False, ready_changed_at=ago(hours=2))
    assert bool(plan(running(broken, usable_since=ago(minutes=minutes))).removals) is goes
