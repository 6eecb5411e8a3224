"""The real handlers, from pending pods to nodes."""

import pytest

from dunnage_sandbox import manifests
from dunnage_sandbox.account.account import Account, document_of
from dunnage_sandbox.timeline import Timeline
from dunnage_sandbox.world import World

LATENCY = 0.02  # of every call


def small_world(**pool):
    clock = Timeline()
    world = World(clock, Account(clock, document_of(["m6i.large", "m6i.2xlarge"])))
    world.configure([manifests.node_pool(**pool), manifests.node_class()])
    return world


def fleet_calls(world):
    """Makes every call take time. Returns a list that gains the time of each Fleet call."""
    times = []

    def gate(call, send):
        world.clock.sleep(LATENCY)
        if call.operation == "create_fleet":
            times.append(world.clock.elapsed)
        return send()

    world.gates.append(gate)
    return times


def test_six_nodes_are_launched_for_twenty_pods_and_fourteen_are_told_of_the_cap():
    world = small_world(limits={"nodes": "6"})
    world.cluster.apply(manifests.deployment("web", 20, alone=True))
    world.run(900)

    assert len(world.ec2.machines) == len(world.ec2.live()) == 6
    pending = {pod["metadata"]["name"] for pod in world.cluster.pending}
    told = {
        event["involvedObject"]["name"]
        for event in world.cluster.events
        if event["reason"] == "CapReached" and "pool default holds 6 of 6 nodes" in event["message"]
    }
    assert len(pending) == 14
    assert pending <= told


def test_pods_get_nodes_once_and_the_nodes_go_when_the_pods_do():
    world = small_world()
    world.cluster.apply(manifests.daemon_set("agent"), manifests.deployment("web", 12))
    world.run(120)
    assert not world.cluster.pending
    bought = len(world.ec2.machines)
    world.run(300)
    assert len(world.ec2.machines) == bought

    world.cluster.scale("default/web", 0)
    assert world.run_until(lambda: not world.ec2.live() and not world.cluster.nodes, within=1200)


# The watchers change over at 120 s.
@pytest.mark.parametrize("at", [75, 90.3, 118.5, 119.5, 119.9, 120.05, 120.1, 120.2, 120.5, 121])
def test_a_new_pod_leads_to_a_fleet_call_within_three_seconds(at):
    world = small_world()
    times = fleet_calls(world)
    # The reconciler's own ticks are dropped, so only the watcher can have woken it.
    world.lambdas.delays = lambda function, event: (
        [] if function == "reconciler" and event.get("source") == "aws.events" else [0.1]
    )
    world.run(at)
    world.cluster.apply(manifests.deployment("web", 1))
    world.run(3)
    assert len(times) == 1


def test_a_pod_that_comes_between_two_watchers_wakes_the_reconciler():
    world = small_world()
    times = fleet_calls(world)
    world.run(90)
    world.lambdas.delays = lambda function, _: [8] if function == "watcher" else [0.1]
    world.run(33)
    assert all(each.outcome != "running" for each in world.lambdas.invocations)

    world.cluster.apply(manifests.deployment("web", 1))
    world.run(8)
    assert len(times) == 1


@pytest.mark.parametrize("held_at", ["create_fleet", "release"])
def test_a_wake_up_that_finds_the_lease_taken_is_answered_by_its_holder(held_at):
    world = small_world()
    times = fleet_calls(world)
    held = []

    def hold_once(call, send):
        is_release = "#wakeups = :seen" in call.arguments.get("ConditionExpression", "")
        if not held and held_at == ("release" if is_release else call.operation):
            held.append(call.invocation)
            world.cluster.apply(manifests.deployment("second", 1, cpu="7"))
            world.clock.sleep(10)
        return send()

    world.run(65)
    world.gates.append(hold_once)
    world.cluster.apply(manifests.deployment("first", 1))
    world.run(15)

    (holder,) = held
    later = world.lambdas.invocations[world.lambdas.invocations.index(holder) + 1 :]
    assert [each.function for each in later] == ["reconciler"]
    assert "holds the lease" in later[0].lines[0]
    assert len(times) == len(world.ec2.machines) == 2
