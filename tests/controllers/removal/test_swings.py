"""Consolidation leaves room for demand that keeps coming back, and not for demand that has gone."""

from dataclasses import replace
from datetime import timedelta

import pytest

from dunnage.ledger.swings import read_levels
from dunnage.ledger.table import Write
from dunnage.model.backoff import workload_of
from dunnage.model.swings import swing_of, with_level
from dunnage.planning.planner import plan
from dunnage.planning.removal.planner import why_kept
from dunnage_sandbox import manifests as m
from tests.builders import NOW
from tests.controllers.removal.stages import MINUTE, kinds, one_node, pool
from tests.controllers.worlds import world_of
from tests.planning.removal.clusters import ago, bought, node_with, running


def levels(*counts, minutes=5):
    """Returns what is recorded of these numbers of pods, the last of which was seen just now."""
    recorded = ()
    for steps_ago, count in zip(range(len(counts) - 1, -1, -1), counts, strict=True):
        recorded = with_level(recorded, count, ago(minutes=steps_ago * minutes))
    return recorded


def with_history(situation, recorded):
    return replace(situation, demand={workload_of(situation.cluster.pods[0]): recorded})


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ((20, 10, 20), (10, 20)),
        ((10, 20, 10, 20, 10), (10, 20)),
        ((20, 15, 10, 14, 18, 17, 12), (10, 18)),
        ((100, 10, 20, 10), (10, 20)),  # only as much as came back
        ((20, 10), None),
        ((10, 20, 10), (10, 20)),
        ((10, 20, 2), (2, 12)),
        ((10, 20, 30, 40), None),
        ((100, 95, 100, 95), None),
    ],
)
def test_a_workload_swings_once_its_pods_have_risen_and_fallen_in_turn(counts, expected):
    swing = swing_of(levels(*counts), NOW)
    assert (swing and swing[:2]) == expected


def test_a_swing_is_forgotten_after_three_absences_and_a_long_absence_is_none():
    recorded = levels(20, 10, 20, 10)
    assert swing_of(recorded, NOW + timedelta(minutes=14))
    assert not swing_of(recorded, NOW + timedelta(minutes=15))
    assert not swing_of(levels(20, 10, 20, 10, minutes=31), NOW)
    assert not swing_of(levels(10, 20, 10), NOW + timedelta(minutes=8))
    tomorrow = NOW + timedelta(days=1)
    assert not swing_of(with_level(recorded[:3], 10, tomorrow), tomorrow)


def test_a_node_keeps_its_room_for_the_peak_and_says_so():
    situation = running(node_with("a", "c5.4xlarge", 7))
    assert plan(situation).removals
    swinging = with_history(situation, levels(15, 7, 15, 7))
    assert (plan(swinging).removals, plan(swinging).review_at) == ((), NOW + timedelta(minutes=15))
    assert "it has room for pods that keep coming back" in why_kept(swinging, "a")


def test_a_node_that_is_too_large_even_for_the_peak_is_replaced_by_one_that_holds_the_peak():
    situation = running(node_with("a", "m5.8xlarge", 3))
    assert bought(plan(situation)) == ["c5.xlarge"]
    assert bought(plan(with_history(situation, levels(7, 3, 7, 3)))) == ["m5.2xlarge"]


def test_a_node_that_the_next_trough_will_empty_is_left_to_that():
    situation = with_history(running(node_with("a", "m5.4xlarge", 6)), levels(6, 2, 6))
    assert why_kept(situation, "a").endswith("most of its pods come and go with demand")


def swing(policy):
    """Returns a sandbox after half an hour between 10 and 20 replicas, and its cost."""
    world = world_of(pool(disruption={"consolidationPolicy": policy}))
    world.cluster.apply(m.deployment("web", 0, cpu="500m"))
    dollars = 0.0
    for replicas in (10, 20) * 3:
        world.cluster.scale("default/web", replicas)
        for _ in range(30):
            world.run(10)
            dollars += sum(machine.price for machine in world.ec2.live()) * 10 / 3600
    return world, dollars


def test_under_swinging_demand_consolidation_costs_no_more_than_removing_empty_nodes():
    (world, dollars), (_, when_empty) = swing("WhenEmptyOrUnderutilized"), swing("WhenEmpty")
    assert dollars <= when_empty
    assert not world.cluster.evictions
    world.cluster.scale("default/web", 2)
    assert world.run_until(lambda: kinds(world) == ["m5.large"], within=25 * MINUTE)


def test_a_damaged_record_is_started_afresh():
    world, _ = one_node()
    world.table.write(Write("Put", "demand", "workloads", {"levels": "oops"}))
    world.run(6 * MINUTE)
    ((level,),) = read_levels(world.table).values()
    assert level.pods == 1
