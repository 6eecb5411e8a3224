"""The steps of a drain, and drains that are stuck, cancelled or cut short."""

import pytest

from dunnage_sandbox import manifests as m
from dunnage_sandbox.timeline import Killed
from tests.controllers.removal.stages import (
    HOUR,
    MINUTE,
    ask_to_drain,
    cancel_drain,
    drift,
    has_ended,
    is_tainted,
    one_node,
    pause_removals,
    pool,
    protect,
    serving,
    settled,
)
from tests.controllers.worlds import configure, metric, runs_all, slots, told


def evicted(world):
    return [eviction.pod["metadata"]["labels"]["app"] for eviction in world.cluster.evictions]


@pytest.mark.parametrize(("detach", "least", "most"), [(150, 150, 220), (HOUR, 290, 400)])
def test_the_instance_outlives_its_volume_attachments_up_to_a_deadline(detach, least, most):
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    world, machine = one_node(m.daemon_set("csi"), *m.ebs_volume("data"), volumes=volumes)
    world.cluster.lifecycle.detach_seconds = detach
    drift(world)
    assert world.run_until(lambda: world.cluster.evictions)
    world.run(least)
    assert (machine.state, evicted(world)) == ("running", ["web"])
    assert world.run_until(lambda: machine.state != "running", within=most - least)


def test_a_pod_gets_the_whole_of_a_long_grace_period():
    world = settled(pool("m5.4xlarge"), m.deployment("web", 1, terminationGracePeriodSeconds=HOUR))
    (machine,) = world.ec2.live()
    world.cluster.lifecycle.stop_seconds = 50 * MINUTE
    configure(world, pool())
    assert world.run_until(lambda: world.cluster.evictions, within=HOUR)
    world.run(49 * MINUTE)
    assert (machine.state, is_tainted(world, machine)) == ("running", True)
    assert not told(world, "DrainCalledOff")
    assert world.run_until(has_ended(machine), within=3 * MINUTE)


def test_critical_pods_are_evicted_after_the_others_have_gone():
    world, machine = one_node(m.deployment("dns", 1, cpu="100m", priority=2_000_000_000))
    drift(world)
    assert world.run_until(has_ended(machine))
    first, second = world.cluster.evictions
    assert (evicted(world), first.at < second.at) == (["web", "dns"], True)


def test_a_pod_that_tolerates_the_taint_does_not_keep_the_drain_going_for_ever():
    world, machine = one_node(tolerations=[{"operator": "Exists"}])
    drift(world)
    assert world.run_until(has_ended(machine))
    world.run(2 * MINUTE)
    assert serving(world) == 1


def test_a_stuck_drain_says_why_and_holds_nothing_else_up():
    world, machine = one_node(m.pod_budget("web", maxUnavailable=0))
    ask_to_drain(world, machine)
    world.run(25 * MINUTE)
    assert "disruption budget" in told(world, "DrainStuck")[machine.name]
    assert (metric(world, "StuckDrains")[-1], len(world.ec2.machines)) == (1, 2)

    world.cluster.apply(m.deployment("burst", 80))
    assert runs_all(world, within=3 * MINUTE)
    world.cluster.scale("default/burst", 0)
    world.run(HOUR)
    assert (len(world.ec2.live()), machine.state) == (2, "running")

    world.cluster.delete("PodDisruptionBudget", "default/web")
    assert world.run_until(has_ended(machine), within=4 * MINUTE)


def test_a_cancelled_drain_lifts_the_taint_and_gives_back_the_replacement():
    world, machine = one_node(m.pod_budget("web", maxUnavailable=0))
    ask_to_drain(world, machine)
    world.run(5 * MINUTE)
    assert is_tainted(world, machine)
    cancel_drain(world, machine)
    world.run(10 * MINUTE)
    assert (world.ec2.live(), is_tainted(world, machine)) == ([machine], False)


@pytest.mark.parametrize(
    "stop",
    [
        lambda world: protect(world, world.cluster.nodes[0]),
        lambda world: protect(world, world.cluster.pods[0]),
        lambda world: world.cluster.apply(m.pod_budget("web", maxUnavailable=0)),
        pause_removals,
    ],
    ids=["node annotation", "pod annotation", "budget", "pause"],
)
def test_a_drain_by_choice_can_be_stopped_while_its_replacement_boots(stop):
    world, machine = one_node()
    drift(world)
    assert world.run_until(lambda: len(world.ec2.machines) == 2)
    stop(world)
    world.run(30 * MINUTE)
    assert (machine.state, is_tainted(world, machine)) == ("running", False)
    assert (world.cluster.evictions, len(world.ec2.machines)) == ([], 2)


def test_a_saving_that_stays_blocked_half_way_is_given_up():
    web = m.deployment("web", 2, cpu="100m"), m.pod_budget("web", maxUnavailable=1)
    world = settled(pool("m5.4xlarge"), *web)
    (machine,) = world.ec2.live()
    world.cluster.lifecycle.start_seconds = 9 * HOUR  # the first pod to move never gets ready
    configure(world, pool())
    world.run(HOUR)
    assert "disruption budget" in told(world, "DrainCalledOff")[machine.name]
    assert (serving(world), is_tainted(world, machine)) == (1, False)


@pytest.mark.parametrize("limits", [{}, {"nodes": 1}], ids=["free slot", "at the cap"])
def test_a_replacement_is_finished_whichever_write_the_reconciler_dies_after(limits):
    def replace_dying_after(fatal):
        world = settled(pool(limits=limits), m.deployment("web", 1))
        (machine,) = world.ec2.live()
        writes = []

        def gate(call, send):
            reply = send()
            if call.function == "reconciler" and not call.is_read and _changes_a_node(call):
                writes.append(call)
                if len(writes) == fatal:
                    raise Killed
            return reply

        world.gates.append(gate)
        drift(world, limits=limits)
        assert world.run_until(has_ended(machine), within=HOUR), fatal
        assert world.run_until(lambda: serving(world) == slots(world) == 1, within=HOUR), fatal
        assert (len(world.ec2.machines), len(world.cluster.evictions)) == (2, 1), fatal
        return len(writes)

    for fatal in range(1, replace_dying_after(0) + 1):
        replace_dying_after(fatal)


def _changes_a_node(call):
    """Returns False for the lease and the status row, which every pass writes."""
    return call.service != "dynamodb" or "'node'" in repr(call.arguments)
