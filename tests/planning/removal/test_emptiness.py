"""When a node counts as empty, and when an empty node stays."""

from datetime import timedelta

import pytest

from dunnage.model.claims import Reason, State
from dunnage.model.pods import FOREVER
from dunnage.model.pools import Consolidation
from dunnage.planning.planner import plan
from dunnage.planning.removal.planner import why_kept
from tests.builders import NOW, daemon, node, pod
from tests.planning.removal.clusters import (
    ago,
    draining,
    full_node,
    node_with,
    pool,
    removed,
    running,
)


def test_empty_nodes_go_down_to_zero():
    assert removed(plan(running(node_with("a"), node_with("b")))) == {
        "a": Reason.EMPTY,
        "b": Reason.EMPTY,
    }


@pytest.mark.parametrize(
    "fields", [{"owner_kind": "DaemonSet"}, {"owner_kind": "Node"}, {"terminating": True}]
)
def test_pods_that_need_no_other_place_leave_a_node_empty(fields):
    assert removed(plan(running(node_with("a", pods=1, pod=fields)))) == {"a": Reason.EMPTY}


def test_an_empty_node_waits_for_consolidate_after_and_says_until_when():
    pools = [pool(consolidate_after=timedelta(minutes=10))]
    early = plan(running(node_with("a", claim={"quiet_since": ago(minutes=9)}), pools=pools))
    assert not early.removals
    assert early.review_at == NOW + timedelta(minutes=1)
    assert plan(
        running(node_with("a", claim={"quiet_since": ago(minutes=10)}), pools=pools)
    ).removals


def test_consolidate_after_never_keeps_even_an_empty_node():
    situation = running(node_with("a"), pools=[pool(consolidate_after=None)])
    assert not plan(situation).removals
    assert "consolidateAfter: Never" in why_kept(situation, "a")


def test_when_empty_removes_the_empty_node_and_moves_no_pod():
    pools = [pool(consolidation=Consolidation.WHEN_EMPTY)]
    situation = running(node_with("a"), node_with("b", "m5.8xlarge", 1), pools=pools)
    assert removed(plan(situation)) == {"a": Reason.EMPTY}


def test_an_empty_node_that_a_pending_pod_fits_stays():
    result = plan(running(node_with("a"), pods=[pod()]))
    assert (result.removals, result.launches) == ((), ())


def test_a_replacement_is_not_removed_while_a_drain_waits_for_it():
    old = node_with("old", claim=draining(waits_for=("claim-new",)))
    assert not plan(running(old, node_with("new"))).removals


def test_the_node_that_a_draining_nodes_pods_will_need_stays():
    assert not plan(running(full_node("old", claim=draining()), node_with("new"))).removals


def test_an_annotated_node_stays():
    result = plan(running(node_with("a", protected=True)))
    assert not result.removals
    assert result.notes == (
        "Keeping a: it is empty, but the node is annotated karpenter.sh/do-not-disrupt",
    )


def test_an_annotated_daemon_pod_keeps_its_node():
    agent = daemon(node="a", protected_until=FOREVER)
    assert not plan(running(node_with("a"), pods=[agent])).removals


def test_nodes_that_are_not_ours_or_still_starting_stay():
    starting = node_with("a", claim={"state": State.REGISTERED})
    assert not plan(running(starting, others=[node("theirs")])).removals


def test_a_node_that_only_shares_a_name_with_our_claim_stays():
    _, claim, _ = node_with("a")
    assert not plan(running((node("a", instance_id="i-other"), claim, []))).removals
