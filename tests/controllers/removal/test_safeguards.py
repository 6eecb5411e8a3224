"""What stops a drain that has begun, with the real handlers in the sandbox."""

from dunnage.model.labels import HOSTNAME
from dunnage_sandbox import manifests as m
from dunnage_sandbox.joining import Boot
from tests.controllers.removal.stages import (
    MINUTE,
    ask_to_drain,
    drift,
    has_ended,
    is_tainted,
    is_untouched,
    one_node,
    pause_removals,
    pool,
    serving,
    settled,
)
from tests.controllers.worlds import told, world_of


def apply_at_the_taint(world, machine, manifest):
    """Applies the manifest when the node has the drain's taint, before any pod is evicted."""
    assert world.run_until(lambda: is_tainted(world, machine))
    assert not world.cluster.evictions
    world.cluster.apply(manifest)


def test_a_pause_holds_a_requested_drain_until_it_is_lifted():
    world, machine = one_node(m.pod_budget("web", maxUnavailable=0))
    ask_to_drain(world, machine)
    world.run(5 * MINUTE)
    assert is_tainted(world, machine)

    pause_removals(world)
    world.cluster.delete("PodDisruptionBudget", "default/web")
    world.run(5 * MINUTE)
    assert (machine.state, world.cluster.evictions) == ("running", [])

    pause_removals(world, False)
    assert world.run_until(has_ended(machine))


def test_no_instance_is_terminated_during_a_pause():
    world = world_of()
    pause_removals(world)
    world.kubelets.boot = lambda _: Boot(joins_after=None)
    world.cluster.apply(m.deployment("web", 1))
    assert world.run_until(world.ec2.live)
    (machine,) = world.ec2.live()
    world.run(20 * MINUTE)
    assert machine.state == "running"

    pause_removals(world, False)
    assert world.run_until(has_ended(machine), within=20 * MINUTE)


def test_drift_evicts_no_pod_that_has_nowhere_to_go():
    world, machine = one_node()
    drift(world)
    only_here = {"nodeName": machine.name, "nodeSelector": {HOSTNAME: machine.name}}
    apply_at_the_taint(world, machine, m.deployment("pinned", 1, cpu="100m", **only_here))
    world.run(5 * MINUTE)
    assert is_untouched(world, machine)
    assert "default/pinned" in told(world, "DrainCalledOff")[machine.name]


def test_an_empty_node_stays_when_a_pod_lands_on_it_as_it_is_tainted():
    world, machine = one_node()
    # A second node has room for the late pod, so nothing else stands in the way of its eviction.
    world.cluster.apply(m.deployment("large", 1, cpu="2500m", protected=True))
    assert world.run_until(lambda: serving(world, "large"))
    world.cluster.scale("default/web", 0)
    apply_at_the_taint(world, machine, m.deployment("late", 1, cpu="100m", nodeName=machine.name))
    world.run(3 * MINUTE)
    assert is_untouched(world, machine)
    assert "default/late" in told(world, "DrainCalledOff")[machine.name]


def test_at_the_cap_no_pod_is_evicted_unless_the_budget_lets_all_of_them_go_at_once():
    at_the_cap = {"limits": {"nodes": 1}}
    world = settled(pool(**at_the_cap), m.deployment("web", 3, cpu="100m"))
    (machine,) = world.ec2.live()
    drift(world, **at_the_cap)
    apply_at_the_taint(world, machine, m.pod_budget("web", maxUnavailable=1))
    world.run(3 * MINUTE)
    assert is_untouched(world, machine)
    assert "default/web" in told(world, "DrainCalledOff")[machine.name]


def test_a_repair_is_called_off_when_the_node_recovers():
    world = settled(pool(), m.deployment("web", 3, alone=True))
    machine = world.ec2.live()[0]
    world.kubelets.set_ready(machine.name, False)
    assert world.run_until(lambda: is_tainted(world, machine), within=40 * MINUTE)
    world.kubelets.set_ready(machine.name, True)
    world.run(3 * MINUTE)
    assert (machine.state, is_tainted(world, machine)) == ("running", False)
    assert machine.name in told(world, "DrainCalledOff")


def test_drift_spares_a_pod_with_no_controller_that_lands_after_evictions_began():
    world, machine = one_node()
    world.cluster.lifecycle.stop_seconds = 25
    drift(world)
    assert world.run_until(lambda: world.cluster.evictions)
    world.cluster.apply(m.pod("bare", cpu="100m", nodeName=machine.name))
    world.run(5 * MINUTE)
    assert (machine.state, serving(world, "bare")) == ("running", 1)
