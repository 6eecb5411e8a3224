"""Under guided placement a consolidation evicts in waves, and its pods land where it planned."""

import pytest

from dunnage.kube.transport import KubeError
from dunnage.model.taints import AWAITING_PODS
from dunnage_sandbox import manifests as m
from dunnage_sandbox.cluster.reading import taints_of
from tests.controllers.removal.stages import MINUTE, has_ended, kinds, pause_removals, pool, serving
from tests.controllers.worlds import configure, runs_all, world_of

GUIDED = m.settings(placement="Guided")
TYPES = ("m5.xlarge", "m5.2xlarge", "m5.8xlarge")


def oversized(settings=GUIDED, large=m.deployment):
    """Returns a sandbox that has just begun to trade one node for two that its pods fill exactly.

    Left to itself, the scheduler puts small pods on the larger node, and a large pod finds no room.
    """
    world = world_of(pool("m5.8xlarge", disruption={"consolidateAfter": "Never"}), types=TYPES)
    world.cluster.apply(m.deployment("small", 3, cpu="1300m"), large("web", 2, cpu="3950m"))
    assert runs_all(world)
    world.run(10 * MINUTE)
    (machine,) = world.ec2.live()
    configure(world, pool(*TYPES), settings)
    assert world.run_until(lambda: len(world.ec2.machines) == 3)
    return world, machine


def steered(world):
    return [
        node["metadata"]["name"]
        for node in world.cluster.nodes
        if any(taint["key"] == AWAITING_PODS.key for taint in taints_of(node))
    ]


def ever(world, observe):
    """Returns a set that collects all that `observe` yields, after each change to the cluster."""
    seen = set()
    world.cluster.store.listeners.append(lambda _: seen.update(observe(world)))
    return seen


def unschedulable(world):
    return [
        pod["metadata"]["name"] for pod in world.cluster.pending if pod["status"].get("conditions")
    ]


@pytest.mark.parametrize("large", [m.deployment, m.stateful_set])
def test_pods_land_as_planned_so_that_none_waits_and_nothing_more_is_bought(large):
    world, machine = oversized(large=large)
    tainted, refused = ever(world, steered), ever(world, unschedulable)
    assert world.run_until(has_ended(machine))
    world.run(2 * MINUTE)
    assert (kinds(world), len(world.ec2.machines)) == (["m5.2xlarge", "m5.xlarge"], 3)
    assert (len(world.cluster.evictions), refused) == (5, set())
    assert (len(tainted), steered(world)) == (1, [])


def test_without_guided_placement_no_node_is_steered_and_the_same_move_strands_a_pod():
    world, machine = oversized(m.settings())
    tainted, refused = ever(world, steered), ever(world, unschedulable)
    assert world.run_until(has_ended(machine))
    assert refused
    assert not tainted


@pytest.mark.parametrize("change", ["pause", {"placement": "Scheduler"}, {"mode": "Shadow"}])
def test_the_taint_goes_when_an_operator_stops_the_waves(change):
    world, _ = oversized()
    assert world.run_until(lambda: steered(world))
    if change == "pause":
        pause_removals(world)
    else:
        configure(world, pool(*TYPES), m.settings(**{"placement": "Guided"} | change))
    assert world.run_until(lambda: not steered(world), within=2 * MINUTE)


def test_a_spot_warning_takes_over_and_waits_for_no_wave():
    world, machine = oversized(large=m.stateful_set)
    assert world.run_until(lambda: steered(world))
    world.reclaim(machine.id)
    assert world.run_until(
        lambda: len(world.cluster.evictions) >= 5 and not steered(world), within=10
    )


def test_a_wave_that_is_blocked_holds_up_the_others_for_ten_minutes_at_most():
    world, machine = oversized()
    attempts = []

    def refuse_the_first(call, send):
        path = call.arguments.get("path", "")
        if path.endswith("/eviction"):
            attempts.append(path)
            if path == attempts[0]:
                raise KubeError(429, "the disruption budget allows no eviction")
        return send()

    world.gates.append(refuse_the_first)
    world.run(9 * MINUTE)
    assert steered(world)
    assert len(world.cluster.evictions) < 4
    world.run(3 * MINUTE)
    assert (steered(world), len(world.cluster.evictions), machine.state) == ([], 4, "running")


def test_a_taint_that_is_refused_stops_no_drain():
    world, machine = oversized()
    refused = []

    def refuse_the_taint(call, send):
        if AWAITING_PODS.key in str(call.arguments.get("body")):
            refused.append(call)
            raise KubeError(403, "denied by a policy")
        return send()

    world.gates.append(refuse_the_taint)
    assert world.run_until(has_ended(machine))
    assert refused
    assert world.run_until(lambda: serving(world) + serving(world, "small") == 5)
