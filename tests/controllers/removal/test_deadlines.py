"""A drain's deadline, and its being stuck, count only the time that the drain could use."""

from dataclasses import replace
from datetime import timedelta

import pytest

from dunnage.controllers.removal.deadline import after_outage, resumed, with_time_for
from dunnage.kube.transport import KubeError
from dunnage.ledger.status import read_status
from dunnage.model.claims import Departure, Reason
from dunnage.model.outage import Outage
from dunnage_sandbox import manifests as m
from tests.builders import NOW, pod
from tests.controllers.removal.stages import (
    HOUR,
    MINUTE,
    amend,
    ask_to_drain,
    claim_of,
    has_ended,
    least_serving,
    one_node,
    pause_removals,
    pool,
    serving,
    settled,
)
from tests.controllers.worlds import configure, told

TWENTY_MINUTES = pool(node={"terminationGracePeriod": "20m"})


def at(minutes):
    return NOW + timedelta(minutes=minutes)


EVICTING = Departure(Reason.DRIFTED, "", NOW, deadline=at(20), evicting_since=NOW, blocker="a PDB")


def failing(world, is_chosen, status=503):
    """Makes the chosen calls to Kubernetes fail, and returns the function that ends that."""

    def gate(call, send):
        if call.service == "kubernetes" and is_chosen(call.arguments):
            raise KubeError(status, "it is unavailable")
        return send()

    world.gates.append(gate)
    return lambda: world.gates.remove(gate)


def is_eviction(arguments):
    return arguments["path"].endswith("/eviction")


def is_list_of_a_nodes_pods(arguments):
    return "spec.nodeName=ip" in (arguments["query"] or {}).get("fieldSelector", "")


def interrupt(world, cause):
    """Starts something that keeps drains from moving, and returns the function that ends it."""
    match cause:
        case "pause":
            pause_removals(world)
            return lambda: pause_removals(world, False)
        case "evictions":
            return failing(world, is_eviction)
        case "lists of pods":
            return failing(world, is_list_of_a_nodes_pods)
    world.lambdas.tolerate = lambda _: True
    world.outages.begin(cause)
    return world.outages.end


def paced_drain(node_pool=TWENTY_MINUTES):
    """Returns a sandbox in which the first of a node's four pods has just been evicted."""
    pdb = m.pod_budget("web", maxUnavailable=1)
    world, machine = one_node(pdb, node_pool=node_pool, replicas=4, cpu="100m")
    ask_to_drain(world, machine)
    assert world.run_until(lambda: world.cluster.evictions)
    world.run(1)
    return world, machine


@pytest.mark.parametrize(
    "cause", ["pause", "kubernetes", "dynamodb", "ec2", "evictions", "lists of pods"]
)
def test_half_an_hour_in_which_a_drain_cannot_move_does_not_count(cause):
    world, machine = paced_drain()
    least = least_serving(world)
    end = interrupt(world, cause)
    world.run(30 * MINUTE)
    end()
    assert world.run_until(has_ended(machine), within=10 * MINUTE)
    assert [eviction.forced for eviction in world.cluster.evictions] == [False] * 4
    assert (least, told(world, "DrainStuck")) == ([3], {})


def test_the_deadline_does_not_run_while_a_lost_taint_cannot_be_put_back():
    world, machine = paced_drain()
    world.outages.begin("node writes", 30 * MINUTE)
    world.cluster.store.patch(world.cluster.store["nodes"][machine.name], {"spec": {"taints": []}})
    assert world.run_until(has_ended(machine), within=45 * MINUTE)
    assert [eviction.forced for eviction in world.cluster.evictions] == [False] * 4


@pytest.mark.parametrize("status", [0, 403, 500])
def test_evictions_that_fail_are_a_problem_in_status(status):
    world, machine = paced_drain()
    failing(world, is_eviction, status)
    world.run(2 * MINUTE)
    (problem,) = read_status(world.table).problems
    assert problem.startswith(f"cannot drain node {machine.name}: pod default/web-")


def test_the_deadline_runs_for_a_pod_under_two_pdbs_though_kubernetes_answers_500():
    second = m.pod_budget("web", maxUnavailable=1) | {"metadata": {"name": "too"}}
    world, machine = one_node(
        m.pod_budget("web", maxUnavailable=1), second, node_pool=TWENTY_MINUTES
    )
    ask_to_drain(world, machine)
    assert world.run_until(has_ended(machine), within=25 * MINUTE)


def test_a_consolidation_is_not_given_up_as_stuck_after_an_outage():
    pdb = m.pod_budget("web", maxUnavailable=1)
    world, machine = one_node(pdb, node_pool=pool("m5.4xlarge"), replicas=4, cpu="100m")
    configure(world, pool())
    assert world.run_until(lambda: world.cluster.evictions, within=HOUR)
    world.run(1)
    world.outages.begin("ec2", 30 * MINUTE)
    assert world.run_until(has_ended(machine), within=40 * MINUTE)
    assert not told(world, "DrainCalledOff")


def test_pods_that_were_never_asked_to_go_get_their_grace_period_past_the_deadline():
    world, machine = one_node(
        node_pool=TWENTY_MINUTES, protected=True, terminationGracePeriodSeconds=300
    )
    world.cluster.lifecycle.stop_seconds = 290
    ask_to_drain(world, machine)
    world.run(5 * MINUTE)
    overdue = replace(claim_of(world, machine).leaving, deadline=world.clock.now())
    amend(world, machine, leaving=overdue)
    assert world.run_until(lambda: world.cluster.evictions, within=2 * MINUTE)
    world.run(285)
    assert (machine.state, len(world.cluster.lifecycle.pods_on(machine.name))) == ("running", 1)
    assert world.run_until(has_ended(machine), within=2 * MINUTE)


def test_nodes_that_return_one_by_one_after_half_an_hour_are_not_replaced():
    stays_bound = [{"operator": "Exists", "key": "node.kubernetes.io/unreachable"}]
    world = settled(pool(), m.deployment("web", 10, alone=True, tolerations=stays_bound))
    machines = world.ec2.live()
    for machine in machines:
        world.kubelets.set_ready(machine.name, False)
    world.run(31 * MINUTE)
    for machine in machines:
        world.kubelets.set_ready(machine.name, True)
        world.run(45)
    world.run(3 * MINUTE)
    assert (told(world, "Removing"), len(world.ec2.machines), serving(world)) == ({}, 10, 10)


def test_an_outage_that_is_reported_again_with_a_later_end_counts_once():
    once = after_outage(EVICTING, Outage(at(1), at(31)))
    again = after_outage(once, Outage(at(1), at(32)))
    assert (once.deadline, again.deadline) == (at(50), at(51))
    assert after_outage(again, Outage(at(1), at(32))) == again
    assert (again.is_stuck(at(51)), again.is_stuck(at(52))) == (False, True)


def test_only_the_part_of_an_outage_after_the_drain_began_counts():
    assert after_outage(EVICTING, Outage(at(-30), at(-1))) == EVICTING
    assert after_outage(EVICTING, Outage(at(-30), at(4))).deadline == at(24)


def test_an_outage_during_a_pause_is_not_counted_twice():
    paused = replace(EVICTING, paused_at=at(2))
    assert resumed(after_outage(paused, Outage(at(5), at(35))), at(42)).deadline == at(60)


def test_the_deadline_moves_for_late_pods_once_and_by_no_more_than_the_limit():
    slow, limit = [pod(grace_seconds=HOUR)], timedelta(minutes=20)
    moved = with_time_for(EVICTING, slow, limit, at(25))
    assert at(45) <= moved.deadline < at(46)
    assert with_time_for(moved, slow, limit, at(50)) == moved
