"""The Settings that turn a kind of removal off, and repair on the monitoring agent's conditions."""

from dataclasses import replace

import pytest

from dunnage.model.claims import Notice, Reason
from dunnage.model.configuration import Settings
from dunnage.model.labels import CAPACITY_TYPE, ON_DEMAND, SPOT
from dunnage.planning.planner import plan
from dunnage.planning.removal.planner import why_kept
from dunnage_sandbox import manifests as m
from tests.controllers.removal import stages
from tests.controllers.removal.stages import MINUTE, claim_of, has_ended, is_tainted, one_node
from tests.controllers.worlds import configure, told, world_of
from tests.planning.removal.clusters import ago, full_node, node_with, pool, removed, running

SPOT_ONLY = {"allowed": {CAPACITY_TYPE: ["spot"]}}


def report(world, machine, condition, status):
    """Sets a condition of the instance's Node, as the node monitoring agent does."""
    store = world.cluster.store
    node = store["nodes"][machine.name]
    others = [each for each in node["status"]["conditions"] if each["type"] != condition]
    changed = {"type": condition, "status": status, "lastTransitionTime": store.timestamp()}
    store.patch(node, {"status": {"conditions": [*others, changed]}})


def faulty(name, condition="KernelReady", minutes=30):
    return full_node(name, failed_conditions=((condition, ago(minutes=minutes)),))


def test_an_ignored_rebalance_recommendation_replaces_nothing_but_does_not_hold_up_expiry():
    fields = {"pools": [pool(capacity_types=(SPOT,), consolidate_after=None)]}
    noticed = {"capacity_type": SPOT, "claim": {"notice": Notice.REBALANCE}}
    ignoring = {"settings": Settings(replaces_on_rebalance=False), **fields}
    assert removed(plan(running(full_node("a", **noticed), **fields))) == {"a": Reason.INTERRUPTED}
    kept = running(full_node("a", **noticed), **ignoring)
    assert not plan(kept).removals
    assert "reclaim its spot instance, but the Settings have rebalance: Ignore" in why_kept(
        kept, "a"
    )
    old = running(full_node("a", created_at=ago(days=31), **noticed), **ignoring)
    assert removed(plan(old)) == {"a": Reason.EXPIRED}


def test_ignoring_rebalances_calls_off_a_drain_and_leaves_spot_warnings_in_force():
    spot = stages.pool(**SPOT_ONLY)
    world, machine = one_node(node_pool=spot)
    world.recommend_rebalance(machine.id)
    assert world.run_until(lambda: is_tainted(world, machine))
    configure(world, spot, m.settings(rebalance="Ignore"))
    world.lambdas.invoke("reconciler")
    world.run(15 * MINUTE)
    assert told(world, "DrainCalledOff")[machine.name] == "the Settings have rebalance: Ignore"
    assert stages.is_untouched(world, machine)
    world.reclaim(machine.id)
    assert world.run_until(lambda: world.cluster.evictions, within=30)


@pytest.mark.parametrize("minutes", [1, 60])
def test_with_repair_disabled_a_broken_node_stays_and_says_why(minutes):
    broken = full_node("a", ready=False, ready_changed_at=ago(minutes=minutes))
    situation = running(broken, settings=Settings(repairs=False))
    assert not plan(situation).removals
    assert why_kept(situation, "a") == "it is NotReady, but the Settings have repair: Disabled"


@pytest.mark.parametrize(
    ("condition", "minutes"), [("AcceleratedHardwareReady", 10), ("NetworkingReady", 30)]
)
def test_a_fault_that_the_agent_reports_is_repaired_after_its_time(condition, minutes):
    assert not plan(running(faulty("a", condition, minutes - 1))).removals
    (removal,) = plan(running(faulty("a", condition, minutes))).removals
    assert removal.reason is Reason.UNHEALTHY
    assert removal.message == f"{condition}=False for over {minutes} minutes"


def test_a_fault_that_over_a_fifth_of_the_nodes_share_stops_repair_and_nothing_else():
    well = [full_node(f"n{index}") for index in range(6)]
    situation = running(*well, *map(faulty, "abc"), node_with("idle"))
    assert removed(plan(situation)) == {"idle": Reason.EMPTY}
    assert "3 of 10 nodes are unhealthy, which looks like an outage" in why_kept(situation, "a")


def test_a_ready_node_whose_accelerator_has_failed_is_replaced():
    world, machine = one_node()
    report(world, machine, "AcceleratedHardwareReady", "False")
    assert not world.run_until(lambda: is_tainted(world, machine), within=9 * MINUTE)
    assert world.run_until(has_ended(machine), within=6 * MINUTE)
    assert world.run_until(lambda: stages.serving(world) == 1)


@pytest.mark.parametrize("why", ["the node has recovered", "the Settings have repair: Disabled"])
def test_a_repair_is_called_off_by_recovery_and_by_the_setting(why):
    world, machine = one_node(protected=True)
    report(world, machine, "AcceleratedHardwareReady", "False")
    assert world.run_until(lambda: is_tainted(world, machine), within=12 * MINUTE)
    if "recovered" in why:
        report(world, machine, "AcceleratedHardwareReady", "True")
    else:
        configure(world, m.settings(repair="Disabled"))
    world.run(15 * MINUTE)
    assert told(world, "DrainCalledOff")[machine.name] == why
    assert stages.is_untouched(world, machine)


def test_with_repair_disabled_an_instance_whose_node_was_deleted_still_goes():
    world, machine = one_node()
    configure(world, m.settings(repair="Disabled"))
    world.cluster.delete("Node", machine.name)
    assert world.run_until(has_ended(machine), within=15 * MINUTE)


def test_without_spot_to_spot_only_that_trade_is_ruled_out():
    def situation(*nodes):
        pools = [pool(capacity_types=(SPOT, ON_DEMAND))]
        return running(*nodes, pools=pools, settings=Settings(spot_to_spot=False))

    oversized = situation(node_with("a", "m5.4xlarge", 1, capacity_type=SPOT))
    assert not plan(oversized).removals
    assert why_kept(oversized, "a").endswith("but the Settings have spotToSpot: Disabled")
    allowed = replace(oversized, config=replace(oversized.config, settings=Settings()))
    assert plan(allowed).removals
    assert plan(situation(node_with("a", "m5.4xlarge", 1))).removals
    both = plan(situation(*(node_with(name, pods=1, capacity_type=SPOT) for name in "ab")))
    assert (len(both.removals), both.launches) == (1, ())


def test_disabling_spot_to_spot_calls_off_a_trade_that_has_evicted_nothing():
    spot = stages.pool(**SPOT_ONLY)
    world = world_of(spot, types=None)
    world.cluster.apply(m.deployment("web", 1, cpu="30"), m.deployment("api", 1, cpu="500m"))
    world.run(3 * MINUTE)
    (machine,) = world.ec2.live()
    world.cluster.scale("default/web", 0)
    assert world.run_until(lambda: is_tainted(world, machine), within=20 * MINUTE)
    assert claim_of(world, machine).leaving.waits_for
    configure(world, spot, m.settings(spotToSpot="Disabled"))
    world.lambdas.invoke("reconciler")
    world.run(3 * MINUTE)
    assert told(world, "DrainCalledOff")[machine.name] == "the Settings have spotToSpot: Disabled"
    assert stages.is_untouched(world, machine)
