"""Which nodes are consolidated, and which savings are not worth a move."""

from dataclasses import replace
from datetime import timedelta

import pytest

from dunnage.model.backoff import workload_of
from dunnage.model.claims import Reason, State
from dunnage.model.configuration import Settings
from dunnage.model.labels import HOSTNAME, INSTANCE_TYPE, ON_DEMAND, SPOT
from dunnage.model.pods import FOREVER
from dunnage.model.pools import Budget, Consolidation
from dunnage.model.supply import ANY, Shortage, Stock
from dunnage.model.swings import Level
from dunnage.planning.planner import plan
from dunnage.planning.provisioning import Provisioner
from dunnage.planning.removal.planner import plan_removals, why_kept
from tests.builders import NOW, affinity, claim, node, pod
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


def oversized(name="big", **fields):
    return node_with(name, "m5.4xlarge", 1, **fields)


def test_a_node_whose_pods_fit_on_another_goes_with_no_launch():
    result = plan(
        running(node_with("a", pods=2), node_with("b", pods=1), pools=[pool(types=["m5.xlarge"])])
    )
    assert (removed(result), bought(result)) == ({"b": Reason.UNDERUTILIZED}, [])


def test_an_oversized_node_is_replaced_by_a_cheaper_one():
    result = plan(running(oversized()))
    (launch,) = result.launches
    assert (launch.planned.instance_type.name, launch.replaces) == ("c5.large", ("big",))
    assert [moved.name for moved in launch.pods] == ["on-big-0"]
    assert launch.takes_slot_of is None


def test_many_nodes_become_one():
    nodes = [node_with(f"n{index}", "m5.large", 1, cpu="1100m") for index in range(3)]
    result = plan(running(*nodes))
    assert (len(result.removals), bought(result)) == (3, ["c5.xlarge"])


def test_one_dear_node_is_split_into_cheaper_ones():
    pools = [pool(types=["m5.8xlarge", "c5.xlarge"])]
    result = plan(running(node_with("big", "m5.8xlarge", 6), pools=pools))
    assert (list(removed(result)), bought(result)) == (["big"], ["c5.xlarge"] * 2)


@pytest.mark.parametrize(
    ("is_guided", "at_a_time", "is_protected", "launches", "skips"),
    [
        (True, 3, False, ["c5.xlarge"], 1),
        (True, 3, True, [], 0),
        (True, 1, False, [], 2),
        (False, 3, False, [], 0),
    ],
)
def test_guided_pods_skip_a_dear_node_that_they_would_leave_again(
    is_guided, at_a_time, is_protected, launches, skips
):
    paced = pool(budgets=(Budget(at_a_time, is_percentage=False),))
    nodes = [*map(oversized, "abc"), oversized("d", protected=is_protected)]
    result = plan(running(*nodes, pools=[paced], settings=Settings(is_guided=is_guided)))
    assert (len(result.removals), bought(result)) == (at_a_time, launches)
    assert {len(removal.skips) for removal in result.removals} == {skips}


def test_pods_that_are_expected_back_may_count_on_a_node_that_has_not_joined():
    big, spare = oversized(), node_with("spare", pods=1, cpu="2", protected=True)
    starting = claim(node("starting", "m5.2xlarge"), State.LAUNCHED, node=None, launched_at=NOW)
    situation = running(big, spare)
    levels = tuple(Level(pods, ago(minutes=age)) for pods, age in ((4, 9), (1, 7), (4, 5), (1, 1)))
    swinging = replace(
        situation, claims=(*situation.claims, starting), demand={workload_of(spare[2][0]): levels}
    )
    assert removed(plan(swinging)) == {"big": Reason.UNDERUTILIZED}


def test_two_nodes_do_not_count_on_the_same_spare_room():
    nodes = [
        node_with("a", pods=2, protected=True),
        node_with("b", pods=1, cpu="1500m"),
        node_with("c", pods=1, cpu="1500m"),
    ]
    result = plan(running(*nodes, pools=[pool(types=["m5.xlarge"])]))
    assert len(result.removals) - len(result.launches) == 1


def test_spare_room_that_a_pending_pod_needs_is_not_counted():
    nodes = [node_with("a", pods=2), node_with("b", pods=1)]
    assert not plan(running(*nodes, pods=[pod()], pools=[pool(types=["m5.xlarge"])])).removals


def test_no_pod_is_moved_towards_a_node_that_is_still_starting():
    starting = node_with("new", claim={"state": State.REGISTERED})
    situation = running(node_with("a", pods=1), starting, pools=[pool(types=["m5.xlarge"])])
    assert not plan(situation).removals


def test_pods_with_anti_affinity_keep_their_nodes():
    alone = {"anti_affinities": (affinity(HOSTNAME, "web"),)}
    nodes = [node_with(name, "c5.large", 1, cpu="100m", pod=alone) for name in "ab"]
    assert not plan(running(*nodes)).removals


@pytest.mark.parametrize(("minimum", "goes"), [(0.10, True), (0.15, False)])
def test_a_saving_must_reach_the_minimum(minimum, goes):
    # c5.xlarge costs 11% less than m5.xlarge.
    situation = running(node_with("a", pods=3), settings=Settings(minimum_saving=minimum))
    assert bool(plan(situation).removals) is goes


def test_ec2_is_offered_only_types_that_save_enough():
    (launch,) = plan(running(node_with("a", pods=3))).launches
    assert [option.instance_type.name for option in launch.options] == ["c5.xlarge"]


def test_a_young_node_is_not_replaced_for_a_small_saving():
    young = running(node_with("a", pods=3, created_at=ago(minutes=10)))
    assert not plan(young).removals
    assert why_kept(young, "a") == "the saving would not yet repay the move"


def test_a_job_that_has_run_long_is_not_restarted_for_a_small_saving():
    job = {"owner_kind": "Job", "created_at": ago(hours=20)}
    assert not plan(running(node_with("a", pods=3, pod=job))).removals


@pytest.mark.parametrize(("owner", "goes"), [("ReplicaSet", True), ("Job", False)])
def test_a_node_is_left_to_empty_by_itself_if_its_jobs_have_just_begun(owner, goes):
    begun = {"owner_kind": owner, "created_at": ago(minutes=1)}
    assert bool(plan(running(node_with("a", "m5.2xlarge", 3, pod=begun))).removals) is goes


@pytest.mark.parametrize("jobs", [0, 1])
def test_no_pod_is_moved_to_a_dear_node_that_was_about_to_go(jobs):
    dear = node_with(
        "dear", "m5.8xlarge", jobs, pod={"owner_kind": "Job"}, claim={"quiet_since": NOW}
    )
    pools = [pool(consolidate_after=timedelta(minutes=1))]
    assert not plan(running(full_node("a"), dear, pools=pools)).removals


def test_a_fall_in_prices_alone_is_no_saving():
    assert not plan(running(full_node("a", claim={"hourly_cost": 0.5}))).removals


def test_spot_does_not_chase_the_single_cheapest_spot_type():
    pools = [pool(capacity_types=(SPOT,))]
    narrow = running(node_with("a", pods=3, capacity_type=SPOT), pools=pools)
    assert "a choice of 5 cheaper types" in why_kept(narrow, "a")
    assert plan(running(oversized(capacity_type=SPOT), pools=pools)).removals


def test_on_demand_gives_way_to_spot_where_the_pool_allows_both():
    result = plan(running(full_node("a"), pools=[pool(capacity_types=(SPOT, ON_DEMAND))]))
    assert {launch.capacity_type for launch in result.launches} == {SPOT}


def test_min_values_hold_for_a_replacement():
    pools = [pool(min_values={INSTANCE_TYPE: 3})]
    assert not plan(running(node_with("a", pods=3), pools=pools)).removals


def test_a_type_that_is_out_of_stock_is_not_chased():
    shortage = Shortage("InsufficientInstanceCapacity", NOW + timedelta(minutes=3))
    supply = {"shortages": {Stock("c5.xlarge", ANY, ON_DEMAND): shortage}}
    pools = [pool(types=["m5.xlarge", "c5.xlarge"])]
    assert not plan(running(node_with("a", pods=3), pools=pools, supply=supply)).removals


def test_money_is_not_saved_by_taking_pods_down_at_a_cap():
    assert not plan(running(oversized(), pools=[pool(nodes=1)])).removals


def test_a_balanced_pool_ignores_a_saving_that_is_small_for_the_pods_moved():
    pools = [pool(consolidation=Consolidation.BALANCED)]
    assert not plan(running(node_with("a", pods=3), pools=pools)).removals
    assert plan(running(oversized(), pools=pools)).removals


@pytest.mark.parametrize(
    ("fields", "budgets", "why"),
    [
        ({"protected": True}, (), "the node is annotated"),
        ({"pod": {"protected_until": FOREVER}}, (), "pod default/on-big-0 is annotated"),
        ({"pod": {"owner_kind": ""}}, (), "has no controller"),
        ({}, (pod_budget(0),), "default/web allows no further eviction"),
        ({}, (pod_budget(5), pod_budget(5, name="too")), "several PodDisruptionBudgets"),
        ({"claim": {"spared_until": FOREVER}}, (), "called off"),
        ({"pod": {"unsupported": "it has a resource claim"}}, (), "nowhere to go"),
    ],
)
def test_a_node_that_may_not_go_says_why(fields, budgets, why):
    situation = running(oversized(**fields), budgets=budgets)
    assert not plan(situation).removals
    assert why in why_kept(situation, "big")


def test_a_timed_annotation_lapses():
    soon = NOW + timedelta(minutes=5)
    situation = running(oversized(pod={"protected_until": soon}))
    assert (plan(situation).removals, plan(situation).review_at) == ((), soon)
    assert plan(replace(situation, now=soon)).removals


def test_an_unready_pod_may_go_where_its_budget_always_allows_that():
    budgets = (pod_budget(0, always_allows_unready=True),)
    assert plan(running(oversized(pod={"ready": False}), budgets=budgets)).removals


def test_one_allowed_eviction_starts_one_drain():
    situation = running(oversized("a"), oversized("b"), oversized("c"), budgets=(pod_budget(1),))
    assert len(plan(situation).removals) == 1


def test_the_order_of_the_input_changes_nothing():
    nodes = [node_with(f"n{index}", pods=1 + index % 3) for index in range(6)]
    assert plan(running(*nodes)).removals == plan(running(*reversed(nodes))).removals != ()


def test_with_no_time_left_only_what_needs_no_search_is_decided():
    situation = running(oversized(), node_with("empty"))
    provisioner = Provisioner(situation)
    result = plan_removals(situation, provisioner, provisioner.plan(), lambda: False)
    assert removed(result) == {"empty": Reason.EMPTY}
