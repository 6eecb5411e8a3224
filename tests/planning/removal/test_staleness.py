"""A plan that was made from an old reading is cut down to what a fresh reading allows."""

from dataclasses import replace
from datetime import timedelta

import pytest

from dunnage.model.claims import Notice, Reason
from dunnage.model.plan import Placement, Plan
from dunnage.model.pools import Budget
from dunnage.planning.planner import plan
from dunnage.planning.provisioning import Provisioner
from dunnage.planning.removal.staleness import provisioning_that_holds, removals_that_hold
from tests.builders import NOW, pod, pods
from tests.planning.removal.clusters import (
    ago,
    draining,
    full_node,
    node_with,
    pool,
    removed,
    running,
)

DRIFTED = {"pool_digest": "earlier"}


def still_holding(then, now):
    planned = plan(then)
    assert planned.removals
    return removals_that_hold(planned, then, now)


def test_a_plan_holds_whole_while_nothing_changes():
    then = running(
        node_with("empty"), full_node("old", claim=DRIFTED), pools=[pool(types=["c5.xlarge"])]
    )
    assert still_holding(then, then) == plan(then)


@pytest.mark.parametrize(
    "change",
    [
        {"protected": True},
        {"ready": False},
        {"instance_id": "i-other", "claim": {"instance_id": "i-a"}},
        {"claim": draining()},
        {"claim": {"notice": Notice.SPOT}},
        {"claim": {"spared_until": NOW + timedelta(hours=1)}},
        {"claim": {"id": "another"}},
    ],
    ids=["protected", "NotReady", "no Node", "leaving", "notice", "spared", "no claim"],
)
def test_a_node_that_has_changed_since_is_left_alone(change):
    then = running(node_with("a"), node_with("b"))
    now = running(node_with("a", **change), node_with("b"))
    assert removed(still_holding(then, now)) == {"b": Reason.EMPTY}


def test_nodes_that_share_a_replacement_go_together_or_not_at_all():
    def cluster(**change):
        return running(full_node("a"), full_node("b", **change))

    then = cluster()
    planned = plan(running(full_node("a", claim=DRIFTED)))
    (removal,), (launch,) = planned.removals, planned.launches
    shared = Plan(
        launches=(replace(launch, replaces=("a", "b")),),
        removals=(removal, replace(removal, node="b", claim="claim-b")),
    )
    assert removals_that_hold(shared, then, then) == shared
    assert removals_that_hold(shared, then, cluster(protected=True)) == Plan()


def test_an_outage_that_has_begun_since_stops_all_but_what_was_ordered():
    def cluster(ready):
        ordered = node_with("ordered", claim={"notice": Notice.OPERATOR})
        return running(node_with("a"), ordered, *(full_node(name, ready=ready) for name in "xyz"))

    assert removed(plan(cluster(True))).keys() == {"a", "ordered"}
    assert removed(still_holding(cluster(True), cluster(False))) == {"ordered": Reason.REQUESTED}


@pytest.mark.parametrize(
    ("change", "kept"),
    [
        ({}, 2),
        ({"claim": draining(Reason.INTERRUPTED)}, 1),
        ({"ready": False}, 1),
        ({"claim": draining(since=ago(hours=1), blocker="a budget")}, 2),
    ],
    ids=["well", "leaving", "NotReady", "stuck"],
)
def test_a_node_that_has_been_disrupted_since_takes_its_share_of_the_budget(change, kept):
    def cluster(**fields):
        pools = [pool(budgets=(Budget(2, is_percentage=False),))]
        return running(node_with("a"), node_with("b"), full_node("c", **fields), pools=pools)

    assert len(still_holding(cluster(), cluster(**change)).removals) == kept


@pytest.mark.parametrize(("slots_taken", "kept"), [(0, 2), (1, 1), (2, 0)])
def test_replacements_get_only_the_slots_that_are_still_free(slots_taken, kept):
    old = [full_node(name, claim=DRIFTED) for name in "ab"]
    new = [full_node(f"new-{number}") for number in range(slots_taken)]
    pools = [pool(nodes=4, types=["c5.xlarge"])]
    holding = still_holding(running(*old, pools=pools), running(*old, *new, pools=pools))
    assert (len(holding.removals), len(holding.launches)) == (kept, kept)


def test_no_node_is_traded_for_one_of_a_class_that_has_been_blocked_since():
    old = full_node("a", claim=DRIFTED)
    blocked = running(old, supply={"blocked": {"default": "its breaker is open"}})
    holding = still_holding(running(old), blocked)
    assert (holding.removals, holding.launches) == ((), ())


def test_growth_at_a_cap_holds_only_while_its_pods_still_wait():
    def cluster(waiting):
        return running(full_node("a"), pods=pods(waiting, "new", "1250m"), pools=[pool(nodes=1)])

    assert removed(still_holding(cluster(3), cluster(3))) == {"a": Reason.GROW_AT_CAP}
    assert not still_holding(cluster(3), cluster(0)).removals


@pytest.mark.parametrize(
    ("claim", "launches"),
    [
        (draining(), 1),
        ({}, 0),
        (draining(evicting_since=NOW), 0),
        (draining() | {"notice": Notice.SPOT}, 0),
    ],
    ids=["waiting", "called off", "evicting", "urgent"],
)
def test_a_node_is_bought_only_for_a_drain_that_still_waits_for_room(claim, launches):
    then = running(full_node("a", claim=draining()), pools=[pool(types=["c5.xlarge"])])
    now = running(full_node("a", claim=claim))
    assert len(provisioning_that_holds(Provisioner(then).plan(), then, now).launches) == launches


def test_unschedulable_pods_are_left_to_quick_passes():
    then = running(pods=[pod()])
    planned = Provisioner(then).plan()
    assert planned.launches
    assert not provisioning_that_holds(planned, then, then).launches


@pytest.mark.parametrize(
    ("change", "holds"),
    [
        ({}, True),
        ({"ready": False}, False),
        ({"cordoned": True}, False),
        ({"claim": draining()}, False),
    ],
)
def test_a_pod_is_not_counted_on_a_node_that_has_closed_since(change, holds):
    planned = Plan(placed=(Placement(pod(node="a"), "b"),))
    then, now = running(node_with("b")), running(node_with("b", **change))
    assert bool(provisioning_that_holds(planned, then, now).placed) == holds
