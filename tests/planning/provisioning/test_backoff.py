"""Workloads that new nodes keep failing get one trial node at a time, and hold up no others."""

from dataclasses import replace
from datetime import timedelta

import pytest

from dunnage.model.backoff import Backoff, Cause, static_workload, workload_of
from dunnage.model.claims import State
from dunnage.model.labels import HOSTNAME, ZONE
from dunnage.model.plan import Obstacle
from dunnage.planning.provisioning import Provisioner
from tests.builders import NOW, ZONE_A, affinity, claim, node, pod, pods, pool, situation, spread
from tests.planning.plans import apps, planned, reasons, supply

FAILING = pods(5, "failing", "20")  # a node each
LATER = NOW + timedelta(minutes=5)


def backing_off(workload, trial_at=None, rounds=2):
    key = workload if isinstance(workload, str) else workload_of(workload[0])
    backoff = Backoff(Cause.TAINT, "nodes have the taint x", "declare it", "default/a", rounds)
    return supply(backoffs={key: backoff}, trials={key: trial_at} if trial_at else {})


@pytest.mark.parametrize(
    ("trial_at", "launches", "ending"),
    [
        (LATER, 0, "the next trial node is at 12:05 UTC"),
        (None, 0, "one trial node is under way"),
        (NOW, 1, "one trial node is under way"),
    ],
)
def test_a_backed_off_workload_gets_at_most_a_trial_and_is_told_why(trial_at, launches, ending):
    plan = planned(FAILING, supply=backing_off(FAILING, trial_at))
    assert len(plan.launches) == launches
    assert reasons(plan) == {Obstacle.BACKING_OFF: 5 - launches}
    assert plan.unplaced[0].message.endswith(f"nodes have the taint x; declare it; {ending}")


@pytest.mark.parametrize(("trial_at", "rounds"), [(NOW, 2), (None, 1)])
def test_pods_that_a_launch_has_failed_share_no_new_node_with_others(trial_at, rounds):
    failing = pods(3, "failing", "100m", "100Mi")
    plan = planned([*failing, *pods(2)], supply=backing_off(failing, trial_at, rounds))
    assert sorted(sorted(apps(launch)) for launch in plan.launches) == [["failing"], ["web"]]
    assert not plan.unplaced


def test_a_back_off_that_is_not_in_force_buys_in_full():
    assert len(planned(FAILING, supply=backing_off(FAILING, rounds=1)).launches) == 5


def test_the_same_shape_in_another_namespace_is_served():
    namesake = replace(FAILING[0], namespace="other")
    plan = planned([*FAILING, namesake], supply=backing_off(FAILING))
    assert [launch.pods for launch in plan.launches] == [(namesake,)]


def test_a_trial_gets_only_the_slots_that_others_leave():
    urgent = pods(2, "failing", priority=1000)
    plan = planned([*urgent, *pods(1)], pools=[pool(nodes=1)], supply=backing_off(urgent, NOW))
    assert [apps(launch) for launch in plan.launches] == [{"web"}]
    assert reasons(plan) == {Obstacle.CAP_REACHED: 2}


def test_backed_off_pods_may_use_existing_nodes():
    ready = node(kind="m5.8xlarge")
    plan = planned(FAILING, nodes=[ready], claims=[claim(ready)], supply=backing_off(FAILING))
    assert (len(plan.placed), reasons(plan)) == (1, {Obstacle.BACKING_OFF: 4})


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"cpu": "500"}, Obstacle.TOO_LARGE),
        ({"node_selector": {"team": "a"}}, Obstacle.NO_MATCHING_POOL),
        ({"affinities": (affinity(ZONE, "absent"),)}, Obstacle.NO_MATCHING_POOL),
    ],
)
@pytest.mark.parametrize("trial_at", [NOW, LATER])
def test_a_pod_that_no_pool_could_serve_keeps_its_usual_reason(fields, reason, trial_at):
    hopeless = [pod(**fields)]
    assert reasons(planned(hopeless, supply=backing_off(hopeless, trial_at))) == {reason: 1}


def test_a_trial_goes_where_a_spread_lets_a_pod_in():
    rule = {"spreads": (spread(ZONE, "web"),)}
    waiting, running = pods(5, cpu="3", **rule), pod("first", "3", app="web", node="node-1", **rule)
    plan = planned([*waiting, running], nodes=[node()], supply=backing_off(waiting, NOW))
    (trial,) = plan.launches
    assert trial.zone != ZONE_A
    assert set(reasons(plan)) == {Obstacle.BACKING_OFF}


def test_pods_that_must_share_a_node_get_their_trial():
    together = pods(3, affinities=(affinity(HOSTNAME, "web"),))
    plan = planned(together, supply=backing_off(together, NOW))
    assert [len(launch.pods) for launch in plan.launches] == [3]


def test_a_back_off_costs_other_pods_none_of_their_preferences():
    apart = {app: (affinity(HOSTNAME, app, weight=1),) for app in ("failing", "web")}
    failing = pods(3, "failing", "2", anti_affinities=apart["failing"])
    healthy = pods(3, anti_affinities=apart["web"])
    plan = planned(failing + healthy, supply=backing_off(failing, NOW))
    assert [apps(launch) for launch in plan.launches].count({"web"}) == 3


def test_the_pods_of_a_leaving_node_are_backed_off_too():
    running, old = [pod(node="node-1")], node()
    claims = [claim(old, State.DRAINING)]
    plan = planned(running, nodes=[old], claims=claims, supply=backing_off(running))
    assert reasons(plan) == {Obstacle.BACKING_OFF: 1}


def test_a_what_if_buys_not_even_a_trial():
    running, old = [pod(node="node-1")], node()
    state = situation(running, nodes=[old], claims=[claim(old)], supply=backing_off(running, NOW))
    plan = Provisioner(state).what_if(["node-1"])
    assert (plan.launches, reasons(plan)) == ((), {Obstacle.BACKING_OFF: 1})


@pytest.mark.parametrize(("trial_at", "launches"), [(LATER, 0), (NOW, 1)])
def test_a_backed_off_static_pool_gets_at_most_one_trial_replica(trial_at, launches):
    feedback = backing_off(static_workload("default"), trial_at)
    plan = planned(pools=[pool(replicas=3)], supply=feedback)
    assert len(plan.launches) == launches
    (note,) = plan.notes
    assert f"lacks {3 - launches} of its replicas, since launches are backing off" in note


def test_no_pod_relies_on_the_replicas_of_a_pool_that_a_launch_has_failed():
    feedback = backing_off(static_workload("fixed"), rounds=1)
    plan = planned(pods(1), pools=[pool("fixed", replicas=2), pool()], supply=feedback)
    held = sorted((launch.pool, len(launch.pods)) for launch in plan.launches)
    assert held == [("default", 1), ("fixed", 0), ("fixed", 0)]
