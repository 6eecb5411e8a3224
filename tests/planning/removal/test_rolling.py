"""The rolling replacement of nodes that have expired, drifted or had a rebalance notice."""

from datetime import timedelta

import pytest

from dunnage.model.claims import Notice, Reason
from dunnage.model.labels import ZONE
from dunnage.model.pods import FOREVER
from dunnage.model.pools import Budget, Consolidation
from dunnage.model.supply import Image
from dunnage.planning.planner import plan
from tests.builders import NOW, ZONE_B, ZONES, class_supply
from tests.planning.removal.clusters import (
    ago,
    bought,
    draining,
    full_node,
    node_with,
    pod_budget,
    pool,
    removed,
    running,
)

OLD = {"created_at": ago(days=31)}
DRIFTED = {"pool_digest": "earlier"}
CURRENT = {
    "pool_digest": "pool-default",
    "class_digest": "class-default",
    "image": "ami-1",
    "security_groups": ("sg-1", "sg-2"),
}


def selecting(**selected):
    defaults = {"images": (Image("ami-1"),), "security_groups": ("sg-2", "sg-1")}
    return {"classes": {"default": class_supply(**defaults | selected)}}


def test_an_expired_node_is_replaced_first_whatever_the_consolidation_policy():
    pools = [pool(consolidation=Consolidation.WHEN_EMPTY, consolidate_after=None)]
    result = plan(running(full_node("a", **OLD), pools=pools))
    (launch,) = result.launches
    assert removed(result) == {"a": Reason.EXPIRED}
    assert (launch.replaces, launch.takes_slot_of, len(launch.pods)) == (("a",), None, 3)


def test_a_node_that_has_not_expired_is_looked_at_when_it_does():
    result = plan(running(full_node("a")))
    assert (result.removals, result.review_at) == ((), NOW + timedelta(days=29))


def test_expire_after_never_keeps_an_old_node():
    assert not plan(running(full_node("a", **OLD), pools=[pool(expire_after=None)])).removals


def test_expiry_keeps_within_the_budget_oldest_first():
    nodes = [full_node(f"n{days}", created_at=ago(days=days)) for days in (31, 33, 32)]
    assert list(removed(plan(running(*nodes, pools=[pool(budgets=(Budget(),))])))) == ["n33"]


@pytest.mark.parametrize("due", [OLD, {"claim": DRIFTED}])
@pytest.mark.parametrize(("grace", "goes"), [(None, False), (timedelta(hours=1), True)])
def test_only_a_termination_grace_period_overrides_pods_protection(due, grace, goes):
    protected = full_node("a", pod={"protected_until": FOREVER}, **due)
    situation = running(protected, pools=[pool(termination_grace=grace)], budgets=(pod_budget(0),))
    assert bool(plan(situation).removals) is goes


@pytest.mark.parametrize(
    ("claim", "terms", "selected", "how"),
    [
        (DRIFTED, (), {}, "the template of pool default has changed"),
        ({"class_digest": "earlier"}, (), {}, "class default has changed"),
        ({}, ((ZONE, "In", ZONE_B),), {}, f"now requires {ZONE} in [{ZONE_B}]"),
        ({}, (), {"images": (Image("ami-2"),)}, "now selects image ami-2, not ami-1"),
        ({}, (), {"zones": ZONES[1:]}, "no longer selects subnet subnet-a"),
        ({}, (), {"security_groups": ("sg-1",)}, "other security groups"),
    ],
)
def test_drift_names_what_changed(claim, terms, selected, how):
    pools = [pool("default", *terms)]
    situation = running(
        full_node("a", claim=CURRENT | claim), pools=pools, supply=selecting(**selected)
    )
    (removal,) = plan(situation).removals
    assert removal.reason is Reason.DRIFTED
    assert how in removal.message


@pytest.mark.parametrize(
    ("claim", "supply"),
    [
        (CURRENT, selecting()),
        (CURRENT | {"disk_gib": 500}, selecting()),
        ({}, selecting()),  # a node that was adopted, of which nothing is known
        (CURRENT, {"classes": {}}),  # discovery failed
        (CURRENT, selecting(images=(), zones=(), security_groups=())),
    ],
)
def test_another_disk_or_anything_unknown_is_no_drift(claim, supply):
    result = plan(running(full_node("a", claim=claim), supply=supply))
    assert Reason.DRIFTED not in removed(result).values()
    assert not any("Drifted" in note for note in result.notes)


@pytest.mark.parametrize(
    "supply", [{"failing": frozenset({"default"})}, {"blocked": {"default": "nodes keep dying"}}]
)
def test_a_rollout_halts_while_new_nodes_fail(supply):
    result = plan(running(full_node("a", claim=DRIFTED), supply=supply))
    assert not result.removals
    assert "it is due to go as Drifted, but" in result.notes[-1]


@pytest.mark.parametrize("due", [OLD, {"claim": DRIFTED}])
def test_at_the_cap_one_node_is_replaced_in_its_own_slot(due):
    result = plan(running(full_node("a", **due), full_node("b", **due), pools=[pool(nodes=2)]))
    (launch,) = result.launches
    assert list(removed(result)) == [launch.takes_slot_of]


def test_with_one_free_slot_no_node_is_taken_down_before_its_replacement():
    result = plan(running(full_node("a", **OLD), full_node("b", **OLD), pools=[pool(nodes=3)]))
    assert [launch.takes_slot_of for launch in result.launches] == [None]
    assert len(result.removals) == 1


def test_at_the_cap_a_replacement_waits_for_a_drain_that_will_free_a_slot():
    nodes = full_node("a", **OLD), node_with("b", claim=draining())
    assert not plan(running(*nodes, pools=[pool(nodes=2)])).removals


def test_a_rebalance_recommendation_replaces_the_node_within_its_protections():
    notice = {"notice": Notice.REBALANCE}
    result = plan(running(full_node("a", claim=notice)))
    assert (removed(result), bought(result)) == ({"a": Reason.INTERRUPTED}, ["c5.xlarge"])
    assert not plan(
        running(full_node("a", claim=notice, pod={"protected_until": FOREVER}))
    ).removals
