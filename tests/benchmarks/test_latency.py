import gc
import math

import pytest

from benchmarks.latency import decoding, scenarios
from benchmarks.latency.recorder import (
    NewNode,
    WaitingPod,
    longest_gap,
    percentile,
    waits_for_fleet,
)
from benchmarks.latency.seeding import world_of
from dunnage.ledger.ledger import Ledger
from dunnage_sandbox.account.account import document_of
from dunnage_sandbox.delays import Delays

CATALOG = document_of(["m5.2xlarge", "m5.4xlarge"])


@pytest.fixture(autouse=True)
def unfreeze():
    yield
    gc.unfreeze()


def test_a_pod_waits_until_the_first_call_that_is_for_its_workload():
    pods = [WaitingPod("a", "web", 1, 90, "n3"), WaitingPod("b", "web", 2, 90, "n3")]
    nodes = {"n1": NewNode(3, {"db": 5}), "n2": NewNode(5, {"web": 1}), "n3": NewNode(20, {})}
    assert waits_for_fleet(pods, nodes) == {"a": 4, "b": 18}


def test_a_call_is_not_put_down_to_a_pod_that_had_room_or_had_yet_to_be_planned():
    pods = [
        WaitingPod("placed", "web", 1, 50, "old", had_room=True, planned_at=2),
        WaitingPod("bought for", "web", 20, 80, "n1", had_room=False, planned_at=23),
        WaitingPod("too late", "web", 22, 90, "n2", had_room=False, planned_at=30),
    ]
    nodes = {"n1": NewNode(24, {"web": 1}), "n2": NewNode(31, {"web": 1})}
    assert waits_for_fleet(pods, nodes) == {"bought for": 4, "too late": 9}


def test_a_pod_that_is_never_served_counts_and_one_that_needed_no_call_does_not():
    pods = [WaitingPod("starved", "web", 10), WaitingPod("lucky", "db", 10, 30, "n1")]
    assert waits_for_fleet(pods, {"n1": NewNode(5, {"web": 1})}) == {"starved": math.inf}


def test_percentiles_are_values_that_occurred_and_gaps_include_both_ends():
    assert percentile(range(1, 101), 0.95) == 95
    assert percentile([1, 2, math.inf], 0.95) == math.inf
    assert longest_gap([10, 20], 0, 100) == 80


def test_a_seeded_cluster_is_full_and_under_churn_yields_every_wait():
    world = world_of(6, CATALOG, Delays(), None)
    world.run(10)
    ledger = Ledger(world.table)
    assert (len(world.cluster.pods), len(ledger.claims), ledger.miscounted()) == (180, 6, {})
    assert not world.cluster.pending

    steady = scenarios.steady(world, 75, wave=2)
    assert steady.to_fleet
    assert all(0 < wait < 120 for wait in steady.to_fleet + steady.joined_to_open)
    assert len(steady.to_eviction) == 2
    assert all(0 < wait < 120 for wait in steady.to_eviction)


def test_the_real_clients_decode_the_replies_that_their_costs_are_measured_on():
    costs = decoding.measure(CATALOG, nodes=3)
    assert set(costs.per_item) == {"pods", "nodes", "rows", "instances", ""}
    assert costs.vcpus["watcher"] == 256 / 1769
