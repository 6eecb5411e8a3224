"""No working node is traded for a launch that experience speaks against."""

from datetime import timedelta

import pytest

from dunnage.model.backoff import Backoff, Cause, workload_of
from dunnage.model.blame import Suspect, Trait
from dunnage.model.claims import Notice, Reason
from dunnage.model.labels import SPOT, ZONE
from dunnage.model.plan import Plan
from dunnage.model.removal_policy import policy_for
from dunnage.model.supply import Stock
from dunnage.planning.planner import plan
from dunnage.planning.provisioning import Provisioner
from dunnage.planning.removal.launch_checks import checked_launch
from dunnage.planning.removal.planner import why_kept
from dunnage.planning.removal.state import RemovalState
from tests.builders import NOW, ZONE_A, ZONE_B, ZONE_C
from tests.planning.removal.clusters import ago, full_node, node_with, pool, removed, running

C5_FAILS = {"suspects": (Suspect(Trait.FAMILY, "c5", "its nodes never joined"),)}
OLD = {"created_at": ago(days=31)}
NOTICED = {"capacity_type": SPOT, "claim": {"notice": Notice.REBALANCE}}


def offered(result):
    return {option.instance_type.name for launch in result.launches for option in launch.options}


def spot_pool(*terms, types=()):
    return [pool("default", *terms, types=types, capacity_types=(SPOT,))]


def test_a_consolidation_offers_ec2_no_suspected_type():
    result = plan(running(node_with("big", "m5.4xlarge", 1), supply=C5_FAILS))
    assert result.removals
    assert not any(name.startswith("c5.") for name in offered(result))


@pytest.mark.parametrize(
    ("suspect", "goes"),
    [
        (Suspect(Trait.FAMILY, "c5", "its nodes never joined"), False),
        (Suspect(Trait.ZONE, ZONE_A, "its nodes never joined"), False),
        (Suspect(Trait.FAMILY, "c5", "its nodes never joined", node_class="other"), True),
        (Suspect(Trait.POOL, "default", "its nodes never joined"), True),
    ],
)
def test_no_money_is_saved_on_a_suspect_even_where_the_pods_allow_nothing_else(suspect, goes):
    dear = node_with("big", "c5.4xlarge", 1)
    pools = [pool("default", (ZONE, "In", ZONE_A), types=["c5.4xlarge", "c5.large"])]
    situation = running(dear, pools=pools, supply={"suspects": (suspect,)})
    assert bool(plan(situation).removals) is goes
    assert goes or f"would have {suspect}, which is avoided" in why_kept(situation, "big")


@pytest.mark.parametrize(("types", "uses_suspect"), [([], False), (["c5.xlarge"], True)])
def test_expiry_uses_a_suspect_only_where_nothing_else_will_do(types, uses_suspect):
    result = plan(running(full_node("a", **OLD), pools=[pool(types=types)], supply=C5_FAILS))
    assert removed(result) == {"a": Reason.EXPIRED}
    assert any(name.startswith("c5.") for name in offered(result)) is uses_suspect


@pytest.mark.parametrize(("rounds", "goes"), [(1, True), (2, False)])
@pytest.mark.parametrize("age", [{}, OLD], ids=["consolidation", "expiry"])
def test_a_workload_that_is_backing_off_is_not_moved_to_a_new_node(age, rounds, goes):
    big = node_with("big", "m5.4xlarge", 1, **age)
    workload = workload_of(big[2][0])
    backoff = Backoff(Cause.TAINT, "new nodes are tainted", "declare it", "default/web", rounds)
    supply = {"backoffs": {workload: backoff}, "trials": {workload: NOW}}  # a trial is due
    assert bool(plan(running(big, supply=supply)).removals) is goes


def test_the_final_check_refuses_a_launch_for_a_workload_that_is_backing_off():
    big = node_with("big", "m5.4xlarge", 1)
    (launch,) = plan(running(big)).launches
    backoff = Backoff(Cause.TAINT, "new nodes are tainted", "declare it", "default/web", rounds=2)
    situation = running(big, supply={"backoffs": {workload_of(launch.pods[0]): backoff}})
    state = RemovalState(situation, Provisioner(situation), Plan(), lambda: True)
    assert checked_launch(state, launch, policy_for(Reason.EXPIRED)) == (
        "launches for pod default/on-big-0 are backing off: new nodes are tainted"
    )


def test_ec2_is_offered_no_alternative_that_is_at_risk():
    pools = spot_pool((ZONE, "In", ZONE_B))
    old = full_node("a", zone=ZONE_B, capacity_type=SPOT, **OLD)
    supply = {"at_risk": frozenset({Stock("m5.xlarge", ZONE_B, SPOT)})}
    with_risk, without = (plan(running(old, pools=pools, supply=risk)) for risk in (supply, {}))
    assert offered(without) - offered(with_risk) == {"m5.xlarge"}


def test_a_rebalance_is_answered_with_another_offering():
    pools = spot_pool((ZONE, "In", ZONE_A))
    result = plan(running(full_node("a", **NOTICED), pools=pools))
    assert removed(result) == {"a": Reason.INTERRUPTED}
    assert "c5.xlarge" not in offered(result)


def test_with_no_other_offering_a_node_stays_in_spite_of_a_rebalance():
    pools = spot_pool((ZONE, "In", ZONE_A), types=["c5.xlarge"])
    result = plan(running(full_node("a", **NOTICED), pools=pools))
    assert not result.removals
    assert "RebalanceRecommendation" in result.notes[-1]


@pytest.mark.parametrize(("at_risk", "goes"), [([], True), ([ZONE_B], False)])
def test_a_type_that_is_at_risk_in_two_zones_is_not_tried_in_a_third(at_risk, goes):
    supply = {"at_risk": frozenset(Stock("c5.xlarge", zone, SPOT) for zone in at_risk)}
    pools = spot_pool((ZONE, "In", ZONE_A, ZONE_C), types=["c5.xlarge"])
    assert (
        bool(plan(running(full_node("a", **NOTICED), pools=pools, supply=supply)).removals) is goes
    )


def test_consolidation_does_not_return_to_an_offering_at_risk():
    supply = {"at_risk": frozenset({Stock("c5.large", ZONE_A, SPOT)})}
    pools = spot_pool((ZONE, "In", ZONE_A))
    dear = node_with("big", "m5.8xlarge", 1, capacity_type=SPOT)
    result = plan(running(dear, pools=pools, supply=supply))
    assert result.removals
    assert "c5.large" not in offered(result)


@pytest.mark.parametrize(("minutes", "goes"), [(29, False), (30, True)])
def test_while_many_offerings_are_at_risk_a_young_node_is_not_rebalanced(minutes, goes):
    types = ("m5.large", "c5.large", "m5.8xlarge", "g5.xlarge")
    supply = {"at_risk": frozenset(Stock(name, ZONE_A, SPOT) for name in types)}
    young = full_node("a", created_at=ago(minutes=minutes), **NOTICED)
    result = plan(running(young, pools=spot_pool(), supply=supply))
    assert bool(result.removals) is goes
    assert goes or result.review_at == NOW + timedelta(minutes=1)
