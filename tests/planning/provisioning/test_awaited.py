"""A claim counts as planned until it has delivered or failed, and the scheduler is believed."""

from dataclasses import replace
from datetime import timedelta

import pytest

from dunnage.model.backoff import workload_of
from dunnage.model.claims import State
from dunnage.model.labels import ZONE
from dunnage.model.supply import Shortfall
from dunnage.model.taints import NO_SCHEDULE, PREFER_NO_SCHEDULE, Taint
from tests.builders import NOW, ZONE_A, ZONE_B, claim, daemon, node, pod, pool, resources
from tests.planning.plans import planned, supply

WEB = pod("web", "2", node_selector={ZONE: ZONE_A})
OTHER = pod("other", "500m")
PLANNED = node()
SURPRISE = Taint("agent", NO_SCHEDULE)
FAULTS = {
    "taint": {"taints": (SURPRISE,)},
    "cordon": {"cordoned": True},
    "not ready": {"ready": False},
    "label": {"labels": {ZONE: ZONE_B}},
    "room": {"allocatable": resources(1, "1Gi", pods=10)},
}


def awaited(state=State.READY, **fields):
    usual = {"demand": {workload_of(WEB): 1}, "deliver_by": NOW + timedelta(minutes=6)}
    return claim(PLANNED, state, **usual | fields)


def placements(plan):
    return {placement.pod.name: placement.node for placement in plan.placed}


@pytest.mark.parametrize("state", [State.REGISTERED, State.READY])
@pytest.mark.parametrize("fault", FAULTS)
def test_an_awaited_node_that_differs_from_its_plan_is_not_bought_again(fault, state):
    plan = planned([WEB], nodes=[node(**FAULTS[fault])], claims=[awaited(state)])
    assert placements(plan) == {"web": "claim-node-1"}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("settled", [{"deliver_by": None}, {"demand": {}}, {"pool_digest": "old"}])
def test_a_node_counts_as_it_is_when_not_awaited_or_made_by_an_older_pool(fault, settled):
    plan = planned([WEB], nodes=[node(**FAULTS[fault])], claims=[awaited(**settled)])
    assert len(plan.launches) == 1


def test_a_surprise_daemon_is_ignored_but_a_bound_pod_counts():
    cluster = {"nodes": [PLANNED], "claims": [awaited()]}
    assert not planned([WEB, daemon(cpu="3", node="node-1")], **cluster).launches
    assert planned([WEB, pod("bound", "3", node="node-1")], **cluster).launches


@pytest.mark.parametrize(
    ("fault", "is_trial"), [(FAULTS["taint"], False), (FAULTS["cordon"], False), ({}, True)]
)
def test_other_pods_do_not_wait_for_a_doubtful_node(fault, is_trial):
    namesake = replace(WEB, name="namesake", namespace="other", created_at=NOW - timedelta(hours=1))
    claims = [awaited(is_trial=is_trial, bought_for={WEB.shape.digest: 1})]
    plan = planned([WEB, OTHER, namesake], nodes=[node(**fault)], claims=claims)
    assert placements(plan) == {"web": "claim-node-1"}


@pytest.mark.parametrize("taint", [SURPRISE, Taint("soft", PREFER_NO_SCHEDULE)])
def test_other_pods_share_an_awaited_node_whose_taints_will_not_keep_them_off(taint):
    pools = [pool(startup_taints=(SURPRISE,))]
    plan = planned([WEB, OTHER], nodes=[node(taints=(taint,))], claims=[awaited()], pools=pools)
    assert placements(plan) == {"web": "claim-node-1", "other": "claim-node-1"}


@pytest.mark.parametrize(("learned_minutes_later", "launches"), [(-1, 1), (1, 0)])
def test_a_shortfall_takes_room_only_from_claims_planned_with_it(learned_minutes_later, launches):
    learned_at = PLANNED.created_at + timedelta(minutes=learned_minutes_later)
    shortfalls = {"class-default": Shortfall(daemons=resources(2), learned_at=learned_at)}
    claims = [awaited(class_digest="class-default")]
    plan = planned([WEB], nodes=[PLANNED], claims=claims, supply=supply(shortfalls=shortfalls))
    assert len(plan.launches) == launches


def test_a_pod_that_the_scheduler_refuses_is_bought_for_once():
    refused = supply(refused=frozenset({workload_of(WEB)}))
    ready = node("ready")
    plan = planned([WEB, OTHER], nodes=[ready], claims=[claim(ready)], supply=refused)
    assert placements(plan) == {"other": "ready"}
    assert [launch.pods for launch in plan.launches] == [(WEB,)]
    plan = planned([WEB], nodes=[ready, PLANNED], claims=[claim(ready), awaited()], supply=refused)
    assert placements(plan) == {"web": "claim-node-1"}


def test_a_refusal_does_not_bind_the_running_pods_of_a_leaving_node():
    running = replace(WEB, node="old", pending=False)
    nodes = [node("old"), node("ready")]
    claims = [claim(nodes[0], State.DRAINING), claim(nodes[1])]
    refused = supply(refused=frozenset({workload_of(WEB)}))
    assert placements(planned([running], nodes=nodes, claims=claims, supply=refused)) == {
        "web": "ready"
    }
