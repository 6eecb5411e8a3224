"""Growth at a cap: a node gives its slot to a larger one."""

import pytest

from dunnage.model.caps import NODES
from dunnage.model.claims import Reason, State
from dunnage.model.configuration import Settings
from dunnage.model.plan import Obstacle
from dunnage.model.pods import FOREVER
from dunnage.model.pools import Budget, Consolidation, Limits
from dunnage.planning.planner import plan
from tests.builders import pods
from tests.planning.removal.clusters import bought, full_node, pod_budget, pool, removed, running

WAITING = pods(3, "new", "1250m")


def capped(*nodes, waiting=WAITING, budgets=(), policy=None):
    pools = [pool(nodes=len(nodes), **(policy or {}))]
    return plan(running(*nodes, pods=waiting, pools=pools, budgets=budgets))


def test_one_node_makes_way_for_one_that_also_holds_the_waiting_pods():
    result = capped(full_node("a"), full_node("b"), full_node("c"))
    (launch,) = result.launches
    assert removed(result) == {launch.takes_slot_of: Reason.GROW_AT_CAP}
    assert (bought(result), len(launch.pods), result.unplaced) == (["m5.2xlarge"], 6, ())
    assert launch.fallback.instance_type.name == "c5.xlarge"


def test_the_cluster_cap_is_grown_into_as_a_pools_is():
    settings = Settings(limits=Limits({NODES: 1}))
    result = plan(running(full_node("a"), pods=WAITING, settings=settings))
    assert removed(result) == {"a": Reason.GROW_AT_CAP}


def test_the_nodes_own_pods_get_room_before_waiting_pods_of_higher_priority():
    result = capped(full_node("a"), waiting=pods(40, "new", "1250m", priority=1000))
    (launch,) = result.launches
    assert sum(pod.node == "a" for pod in launch.pods) == 3
    assert len(launch.pods) + len(result.unplaced) == 43
    assert {unplaced.reason for unplaced in result.unplaced} == {Obstacle.CAP_REACHED}


def test_nothing_moves_when_no_larger_type_is_allowed():
    result = capped(full_node("a"), policy={"types": ["c5.xlarge", "m5.xlarge"]})
    assert (result.removals, len(result.unplaced)) == ((), 3)


def test_growth_stays_within_the_pools_other_limits():
    limits = Limits({NODES: 1, "cpu": 8000})
    (launch,) = capped(
        full_node("a"), waiting=pods(20, "new", "1250m"), policy={"limits": limits}
    ).launches
    assert {option.instance_type.vcpus for option in launch.options} == {8}


@pytest.mark.parametrize(("allowed", "grows"), [(2, False), (3, True)])
def test_every_eviction_must_be_allowed_at_once(allowed, grows):
    result = capped(full_node("a"), budgets=(pod_budget(allowed),))
    assert bool(result.removals) is grows
    assert grows or "allows 2 of the 3 evictions" in result.notes[-1]


@pytest.mark.parametrize(
    "policy",
    [
        {"consolidation": Consolidation.WHEN_EMPTY},
        {"consolidate_after": None},
        {"budgets": (Budget(0),)},
        {"budgets": (Budget(0, reasons=frozenset({"Underutilized"})),)},
    ],
)
def test_a_pool_that_does_not_move_pods_does_not_grow(policy):
    result = capped(full_node("a"), policy=policy)
    assert not result.removals
    assert "pods wait at a cap, but" in result.notes[-1]


def test_a_protected_node_is_passed_over_for_another():
    result = capped(full_node("a", pod={"protected_until": FOREVER}), full_node("b"))
    assert list(removed(result)) == ["b"]


def test_the_next_node_waits_until_the_last_replacement_is_ready():
    assert not capped(full_node("a"), full_node("b", claim={"state": State.REGISTERED})).removals


def test_a_cap_lowered_below_use_evicts_nothing():
    situation = running(
        full_node("a"), full_node("b"), full_node("c"), pods=WAITING, pools=[pool(nodes=2)]
    )
    assert not plan(situation).removals
    assert "pool default holds 3 of 2 nodes" in plan(situation).notes[-1]
