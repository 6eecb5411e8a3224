"""Replacement with no free slot. Every count of instances is EC2's own."""

from dunnage.model.claims import Reason
from dunnage.model.labels import CAPACITY_TYPE
from dunnage_sandbox import manifests as m
from tests.controllers.removal.stages import (
    MINUTE,
    drift,
    kinds,
    least_serving,
    pool,
    reasons,
    serving,
    settled,
)
from tests.controllers.worlds import configure, peak, runs_all, told

THREE = {"limits": {"nodes": 3}}


def three_full_small_nodes(*more, **options):
    world = settled(
        pool("m5.xlarge", **THREE), m.deployment("web", 9, cpu="1250m"), *more, **options
    )
    assert kinds(world) == ["m5.xlarge"] * 3
    return world, peak(world)


def test_three_full_small_nodes_grow_to_take_twice_the_load():
    world, most = three_full_small_nodes(m.pod_budget("web", minAvailable=6))
    least = least_serving(world)
    configure(world, pool("m5.xlarge", "m5.2xlarge", **THREE))
    world.cluster.scale("default/web", 18)
    assert runs_all(world, within=15 * MINUTE)
    assert (kinds(world), most, least) == (["m5.2xlarge"] * 3, [3], [6])
    assert list(reasons(world).values()) == [Reason.GROW_AT_CAP] * 3


def test_one_replacement_is_enough_where_a_type_is_large_enough():
    world, most = three_full_small_nodes()
    configure(world, pool(**THREE))
    world.cluster.scale("default/web", 18)
    assert runs_all(world, within=5 * MINUTE)
    assert (len(world.cluster.evictions), most) == (3, [3])


def test_no_node_grows_unless_its_pods_may_all_be_down_at_once():
    world, _ = three_full_small_nodes(m.pod_budget("web", minAvailable=7))
    configure(world, pool(**THREE))
    world.cluster.scale("default/web", 18)
    world.run(20 * MINUTE)
    assert (len(world.ec2.machines), world.cluster.evictions) == (3, [])


def test_the_old_type_comes_back_when_the_larger_one_is_out_of_stock():
    world, most = three_full_small_nodes()
    world.account.market.limit(0, instance_type="m5.2xlarge")
    configure(world, pool("m5.xlarge", "m5.2xlarge", **THREE))
    world.cluster.scale("default/web", 18)
    assert world.run_until(lambda: len(world.ec2.machines) == 4)
    assert world.run_until(lambda: serving(world) == 9, within=2 * MINUTE)
    assert (kinds(world), most) == (["m5.xlarge"] * 3, [3])


def test_pods_are_not_taken_down_again_and_again_for_a_type_that_stays_out_of_stock():
    world, _ = three_full_small_nodes()
    world.account.market.limit(0, instance_type="m5.2xlarge")
    configure(world, pool("m5.xlarge", "m5.2xlarge", **THREE))
    world.cluster.scale("default/web", 18)
    world.run(120 * MINUTE)
    assert 1 <= len(reasons(world)) <= 3


def test_the_slot_is_kept_while_ec2_has_nothing_at_all():
    cap_of_one = m.settings(limits={"nodes": 1})
    world = settled(pool("m5.xlarge"), m.deployment("web", 3, cpu="1250m"))
    taints = [{"key": "batch", "effect": "NoSchedule"}]
    batch = pool("m5.large", name="batch", node={"taints": taints})
    configure(world, cap_of_one, pool("m5.xlarge", "m5.2xlarge"), batch)
    world.account.market.limit(0, instance_type="m5.*xlarge")
    world.cluster.scale("default/web", 6)
    assert world.run_until(lambda: not world.ec2.live())
    wanted = {
        "tolerations": [{"operator": "Exists"}],
        "nodeSelector": {"karpenter.sh/nodepool": "batch"},
    }
    world.cluster.apply(m.deployment("batch", 1, **wanted))
    world.run(10 * MINUTE)
    assert not world.ec2.live()
    world.account.market.stock.clear()
    assert world.run_until(lambda: serving(world) >= 3, within=3 * MINUTE)


def test_drifted_nodes_are_replaced_one_at_a_time():
    world, most = three_full_small_nodes()
    least = least_serving(world)
    drift(world, "m5.xlarge", disruption={"budgets": [{"nodes": "100%"}]}, **THREE)
    world.run(20 * MINUTE)
    assert list(reasons(world).values()) == [Reason.DRIFTED] * 3
    assert (serving(world), most, least) == (9, [3], [6])


def test_an_interrupted_nodes_replacement_waits_for_its_slot():
    spot = pool(allowed={CAPACITY_TYPE: ["spot"]}, limits={"nodes": 1})
    world = settled(spot, m.deployment("web", 2))
    most = peak(world)
    world.reclaim(world.ec2.live()[0].id)
    world.run(3 * MINUTE)
    assert (serving(world), len(world.ec2.machines), most) == (2, 2, [1])


def test_pods_at_the_cap_are_told_that_a_stuck_drain_holds_a_slot():
    web = m.deployment("web", 1, protected=True)
    world = settled(pool(limits={"nodes": 1}), web)
    (machine,) = world.ec2.live()
    world.schedule_retirement(machine.id)
    world.run(30 * MINUTE)
    world.cluster.apply(m.deployment("other", 30, cpu="4"))
    world.run(3 * MINUTE)
    message = told(world, "CapReached")["other-0"]
    assert f"{machine.name} is stuck draining" in message
