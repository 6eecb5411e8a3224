"""Removals that would hurt pods which are arriving, restarting, well placed or far into a run."""

from datetime import timedelta

import pytest

from dunnage.model.claims import Reason
from dunnage.model.labels import CAPACITY_TYPE, INSTANCE_TYPE, ON_DEMAND, SPOT
from dunnage.model.taints import PREFER_NO_SCHEDULE, Taint, Toleration
from dunnage.planning.planner import plan
from dunnage.planning.removal.planner import why_kept
from tests.builders import NOW, daemon, pod, requires
from tests.planning.removal.clusters import (
    ago,
    bought,
    full_node,
    node_with,
    pool,
    removed,
    running,
)

ONE_TYPE = [pool(types=["m5.xlarge"])]
TEN_MINUTES = {"consolidate_after": timedelta(minutes=10)}
RESTARTING = {"owner_kind": "StatefulSet", "terminating": True}
AWAITED = {"deliver_by": NOW + timedelta(minutes=5)}


def test_a_node_whose_only_pod_is_a_restarting_stateful_sets_stays():
    situation = running(node_with("a", pods=1, pod=RESTARTING))
    assert not plan(situation).removals
    assert why_kept(situation, "a") == "pod default/on-a-0 is restarting"


def test_a_node_is_not_consolidated_while_a_stateful_sets_pod_restarts_on_it():
    restarting = pod("db-0", node="big", **RESTARTING)
    assert not plan(running(node_with("big", "m5.4xlarge", 1), pods=[restarting])).removals


def test_an_expired_node_is_replaced_for_its_restarting_pod():
    result = plan(running(node_with("a", pods=1, pod=RESTARTING, created_at=ago(days=31))))
    (launch,) = result.launches
    assert ([moved.name for moved in launch.pods], launch.replaces) == (["on-a-0"], ("a",))


@pytest.mark.parametrize("field", ["nominated_node", "selected_node"])
@pytest.mark.parametrize("pods", [0, 1], ids=["empty", "underutilized"])
def test_a_node_stays_while_the_scheduler_is_putting_a_pod_on_it(field, pods):
    incoming = pod("vip", pending=False, **{field: "a"})
    situation = running(node_with("a", "m5.4xlarge", pods), pods=[incoming])
    assert not plan(situation).removals
    assert "kube-scheduler is putting pod default/vip on it" in why_kept(situation, "a")


def test_a_nominated_daemon_keeps_no_node():
    assert plan(running(node_with("a"), pods=[daemon(nominated_node="a")])).removals


@pytest.mark.parametrize("owner", ["EphemeralRunner", "Workflow", "Pod"])
@pytest.mark.parametrize("runs_to_completion", [False, True])
def test_any_pod_that_runs_to_completion_counts_its_lost_work(owner, runs_to_completion):
    fields = {"runs_to_completion": runs_to_completion, "created_at": ago(minutes=50)}
    situation = running(node_with("a", "m5.2xlarge", 3, pod={"owner_kind": owner, **fields}))
    assert bool(plan(situation).removals) is not runs_to_completion


@pytest.mark.parametrize(("preferred", "goes"), [(ON_DEMAND, False), (SPOT, True)])
def test_consolidation_keeps_a_preferred_capacity_type(preferred, goes):
    choosy = {"preferred_terms": ((50, requires((CAPACITY_TYPE, "In", preferred))),)}
    spot = node_with("spot", pods=1, capacity_type=SPOT, protected=True)
    pools = [pool(types=["m5.xlarge"], capacity_types=(ON_DEMAND, SPOT), nodes=2)]
    situation = running(node_with("a", pods=1, pod=choosy), spot, pools=pools)
    assert bool(plan(situation).removals) is goes


@pytest.mark.parametrize(("tolerations", "goes"), [((), False), ((Toleration("batch"),), True)])
def test_consolidation_moves_no_pod_under_a_prefer_no_schedule_taint(tolerations, goes):
    tainted = node_with("b", pods=1, protected=True, taints=(Taint("batch", PREFER_NO_SCHEDULE),))
    moving = node_with("a", pods=1, pod={"tolerations": tolerations})
    situation = running(moving, tainted, pools=[pool(types=["m5.xlarge"], nodes=2)])
    assert bool(plan(situation).removals) is goes


def test_ec2_is_offered_no_type_that_loses_a_preference():
    liked = ("m5.4xlarge", "m5.large")
    choosy = {"preferred_terms": ((50, requires((INSTANCE_TYPE, "In", *liked))),)}
    (launch,) = plan(running(node_with("big", "m5.4xlarge", 1, pod=choosy))).launches
    assert [option.instance_type.name for option in launch.options] == ["m5.large"]


@pytest.mark.parametrize("important", [{"priority": 1000}, {"deletion_cost": 100}])
@pytest.mark.parametrize(("spared", "other"), ["ab", "ba"])
def test_of_two_like_nodes_the_one_with_the_less_important_pod_goes(important, spared, other):
    nodes = node_with(spared, pods=1, pod=important), node_with(other, pods=1)
    assert list(removed(plan(running(*nodes, pools=ONE_TYPE)))) == [other]


@pytest.mark.parametrize("types", [["m5.xlarge"], []], ids=["one type", "cheaper types"])
def test_pods_wait_for_a_node_that_is_within_its_consolidate_after(types):
    busy = node_with("b", pods=1, claim={"quiet_since": ago(minutes=9)})
    situation = running(node_with("a", pods=1), busy, pools=[pool(types=types, **TEN_MINUTES)])
    assert (plan(situation).removals, plan(situation).review_at) == ((), NOW + timedelta(minutes=1))
    assert "b, whose consolidateAfter has not passed" in why_kept(situation, "a")


def test_a_busy_node_does_not_hold_up_a_saving_that_hardly_depends_on_it():
    busy = node_with("b", pods=1, claim={"quiet_since": NOW})
    result = plan(running(node_with("big", "m5.4xlarge", 1), busy, pools=[pool(**TEN_MINUTES)]))
    assert (list(removed(result)), bought(result)) == (["big"], ["c5.large"])


@pytest.mark.parametrize(("minutes", "going"), [(5, {}), (10, {"a": Reason.EMPTY})])
def test_a_pod_that_finished_between_passes_restarts_consolidate_after(minutes, going):
    finished = {"a": ago(minutes=minutes)}
    situation = running(node_with("a"), pools=[pool(**TEN_MINUTES)], last_finished=finished)
    assert removed(plan(situation)) == going


def test_a_node_that_has_yet_to_take_its_pods_is_not_empty():
    situation = running(node_with("a", claim=AWAITED))
    assert not plan(situation).removals
    assert "yet to take the pods" in why_kept(situation, "a")


def test_a_node_that_has_yet_to_take_its_pods_receives_no_others():
    nodes = node_with("a", pods=1), node_with("new", claim=AWAITED)
    assert not plan(running(*nodes, pools=ONE_TYPE)).removals


def test_at_the_cap_the_next_node_waits_until_the_last_has_taken_its_pods():
    nodes = full_node("a", created_at=ago(days=31)), full_node("new", claim=AWAITED)
    result = plan(running(*nodes, pools=[pool(nodes=2)]))
    assert not result.removals
    assert "one at a time" in result.notes[-1]
