"""Every count here is EC2's own."""

from collections import Counter

import pytest
from botocore.exceptions import ReadTimeoutError

from dunnage.ledger.control import Control
from dunnage.model.configuration import Pauses
from dunnage_sandbox import manifests as m
from tests.controllers.worlds import (
    ZONE_A,
    after,
    configure,
    meddle,
    peak,
    runs_all,
    told,
    world_of,
)


def test_two_planners_share_the_last_slot():
    world = world_of(m.node_pool(limits={"nodes": 3}))
    world.cluster.apply(m.deployment("web", 2, alone=True))
    assert runs_all(world)
    # The first stalls with its plan made, until its lease has passed on to a second.
    meddle(world, "transact_write_items", lambda send: (world.clock.sleep(200), send())[1])
    world.cluster.scale("default/web", 5)
    world.run(600)
    assert len(world.ec2.machines) == 3
    capped = told(world, "CapReached")
    assert sum(pod["metadata"]["name"] in capped for pod in world.cluster.pending) == 2
    assert "3 of 3 nodes" in next(iter(capped.values()))


def test_the_cluster_cap_binds_pools_together_and_lowering_it_evicts_nothing():
    pools = [m.node_pool(name, limits={"nodes": 8}) for name in "abc"]
    world = world_of(*pools, m.settings(limits={"nodes": 10}))
    most = peak(world)
    for name in "abc":
        wanted = {"karpenter.sh/nodepool": name}
        world.cluster.apply(m.deployment(name, 8, alone=True, nodeSelector=wanted))
    world.run(300)
    configure(world, *pools, m.settings(limits={"nodes": 4}))
    world.run(900)
    assert (most[0], len(world.ec2.live())) == (10, 10)
    assert not world.cluster.evictions


def test_a_cap_of_zero_allows_nothing():
    world = world_of(m.node_pool(limits={"nodes": 0}))
    world.cluster.apply(m.deployment("web", 1))
    world.run(120)
    assert not world.ec2.machines
    assert len(told(world, "CapReached")) == 1


def test_three_slots_buy_three_large_nodes():
    world = world_of(m.node_pool(limits={"nodes": 3}))
    world.cluster.apply(m.deployment("web", 30, cpu="1500m"))
    assert runs_all(world)
    assert [machine.instance_type for machine in world.ec2.machines.values()] == ["m5.4xlarge"] * 3


def test_zone_and_subnet_caps_hold():
    world = world_of()
    subnet = world.account.network.subnet_in(ZONE_A).id
    settings = m.settings(limits={"nodesPerSubnet": {subnet: 1}})
    configure(world, m.node_pool(limits={"nodesPerZone": 2}), settings)
    world.cluster.apply(m.deployment("web", 9, alone=True))
    world.run(300)
    zones = Counter(machine.zone for machine in world.ec2.machines.values())
    assert zones[ZONE_A] == 1
    assert sorted(zones.values()) == [1, 2, 2]


@pytest.mark.parametrize(
    ("limits", "measure", "most"),
    [
        ({"cpu": 10}, lambda one: one.description["VCpuInfo"]["DefaultVCpus"], 10),
        ({"memory": "40Gi"}, lambda one: one.description["MemoryInfo"]["SizeInMiB"], 40 * 1024),
        ({"hourlyCost": 0.5}, lambda one: one.price, 0.5),
    ],
    ids=["cpu", "memory", "dollars"],
)
def test_a_cap_holds_even_if_fleet_picks_the_largest_alternative(limits, measure, most):
    world = world_of(m.node_pool(limits=limits))
    world.account.fleet.prefer = lambda choices: choices[::-1]
    world.cluster.apply(m.deployment("web", 20, alone=True))
    world.run(600)
    assert most / 2 < sum(map(measure, world.ec2.live())) <= most


def test_nodes_of_others_count_toward_the_cluster_cap():
    world = world_of(m.settings(limits={"nodes": 3}))
    for name, labels in (("group", {}), ("fargate", {"eks.amazonaws.com/compute-type": "fargate"})):
        node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}}
        world.cluster.store.put(node | {"spec": {"unschedulable": True}, "status": {}})
    world.cluster.apply(m.deployment("web", 5, alone=True))
    world.run(300)
    assert len(world.ec2.machines) == 2


def test_a_node_with_no_instance_still_counts_while_a_launch_is_in_doubt():
    world = world_of(m.settings(limits={"nodes": 3}))
    node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "hybrid"}}
    world.cluster.store.put(node | {"spec": {"unschedulable": True}, "status": {}})
    meddle(world, "create_fleet", after(ReadTimeoutError(endpoint_url="ec2")), times=99)
    world.ec2.lag = lambda machine: 100
    world.cluster.apply(m.deployment("web", 5, alone=True))
    world.run(300)
    assert len(world.ec2.machines) == 2


def test_a_cap_that_is_lowered_while_a_plan_is_being_made_binds_that_plan():
    world = world_of(m.node_pool(limits={"nodes": 5}))

    def lower(send):
        configure(world, m.node_pool(limits={"nodes": 2}))
        return send()

    meddle(world, "create_launch_template", lower)
    world.cluster.apply(m.deployment("web", 5, alone=True))
    world.run(300)
    assert len(world.ec2.machines) == 2


def test_a_pause_stops_one_pool_until_it_is_lifted():
    world = world_of(m.node_pool("a"), m.node_pool("b"))
    Control(world.table).set_pauses(Pauses(launches=frozenset("a")))
    for name in "ab":
        world.cluster.apply(m.deployment(name, 1, nodeSelector={"karpenter.sh/nodepool": name}))
    world.run(300)
    assert [machine.tags["dunnage:pool"] for machine in world.ec2.live()] == ["b"]
    Control(world.table).set_pauses(Pauses())
    assert runs_all(world)


def test_a_thousand_nodes_are_launched_by_one_invocation_in_few_calls():
    world = world_of(m.node_pool(limits={"nodes": 1000}))
    for subnet in world.account.network.subnets.values():
        subnet.free = 60_000
    for name, cpu, count in (("small", "1500m", 400), ("medium", "3", 300), ("large", "7", 300)):
        pods = m.deployment(name, count, cpu=cpu)
        port = {"containerPort": 80, "hostPort": 80}
        pods["spec"]["template"]["spec"]["containers"][0]["ports"] = [port]
        world.cluster.apply(pods)
    assert world.run_until(lambda: any(one.ended for one in world.lambdas.invocations))
    assert len(world.lambdas.invocations) == 1
    assert len(world.ec2.machines) == 1000
    assert len(world.account.fleet.requests) < 30
