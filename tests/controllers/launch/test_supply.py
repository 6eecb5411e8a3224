"""EC2 cannot deliver, and the same invocation finds something else."""

from collections import Counter

from dunnage.ledger.launch_history import LaunchHistory
from dunnage.ledger.status import read_status
from dunnage.model.labels import CAPACITY_TYPE, ZONE
from dunnage_sandbox import manifests as m
from dunnage_sandbox.dynamodb.client import refusal
from tests.controllers.worlds import (
    ZONE_A,
    ZONE_B,
    ZONE_C,
    before,
    configure,
    meddle,
    runs_all,
    slots,
    told,
    world_of,
)


def first_invocation(world):
    assert world.run_until(lambda: any(one.ended for one in world.lambdas.invocations))
    return world.ec2.live()


def test_a_spot_pool_with_no_stock_gives_way_to_one_of_lower_weight():
    spot = m.node_pool("spot", weight=100, allowed={CAPACITY_TYPE: ["spot"]})
    world = world_of(spot, m.node_pool("fallback", weight=10), types=None)
    world.account.market.limit(left=0, capacity_type="spot")
    world.cluster.apply(m.deployment("web", 20))
    machines = first_invocation(world)
    assert {machine.tags["dunnage:pool"] for machine in machines} == {"fallback"}
    assert slots(world) == len(machines)
    assert runs_all(world)


def test_the_fallback_is_reached_even_when_each_refusal_is_slow():
    spot = m.node_pool("spot", weight=100, allowed={CAPACITY_TYPE: ["spot"]})
    world = world_of(spot, m.node_pool("fallback", weight=10), types=None)
    world.account.market.limit(left=0, capacity_type="spot")
    meddle(world, "create_fleet", lambda send: (world.clock.sleep(16), send())[1], times=99)
    world.cluster.apply(m.deployment("web", 1))
    assert world.run_until(world.ec2.live, within=100)


def test_what_ran_short_is_not_asked_for_again_by_the_next_invocation():
    world = world_of(m.node_pool(allowed={CAPACITY_TYPE: ["spot", "on-demand"]}))
    world.account.market.limit(left=0, capacity_type="spot")
    world.cluster.apply(m.deployment("web", 1, alone=True))
    assert [machine.capacity_type for machine in first_invocation(world)] == ["on-demand"]
    asked = len(world.account.fleet.requests)
    world.cluster.scale("default/web", 2)
    world.run(70)
    assert len(world.ec2.live()) == 2
    assert len(world.account.fleet.requests) == asked + 1


def test_a_partly_filled_launch_keeps_what_it_got_and_buys_the_rest_elsewhere():
    world = world_of(m.node_pool(limits={"nodes": 9}), types=("m5.large",))
    world.account.market.limit(left=1, zone=ZONE_A)
    world.cluster.apply(m.deployment("web", 9, alone=True))
    zones = [machine.zone for machine in first_invocation(world)]
    assert (len(zones), zones.count(ZONE_A), slots(world)) == (9, 1, 9)


def test_a_spot_quota_falls_back_to_on_demand():
    world = world_of(m.node_pool(allowed={CAPACITY_TYPE: ["spot", "on-demand"]}))
    world.account.market.quotas["spot"] = 4
    world.cluster.apply(m.deployment("web", 5, alone=True))
    machines = first_invocation(world)
    assert len(machines) == 5
    assert {machine.capacity_type for machine in machines} == {"spot", "on-demand"}


def test_with_no_stock_at_all_pods_are_told_and_ec2_is_asked_ever_less_often():
    world = world_of()
    world.account.market.limit(left=0)
    world.cluster.apply(m.deployment("web", 1))
    world.run(3600)
    assert slots(world) == 0
    assert "InsufficientInstanceCapacity" in next(iter(told(world, "NoCapacity").values()))
    asked = Counter(
        (override["InstanceType"], override["SubnetId"])
        for request in world.account.fleet.requests
        for config in request["LaunchTemplateConfigs"]
        for override in config["Overrides"]
    )
    assert max(asked.values()) <= 5  # after 0, 3, 9, 21 and 45 minutes
    world.account.market.stock.clear()
    assert runs_all(world, within=3900)


def test_a_subnet_short_of_addresses_is_avoided_and_a_pod_tied_to_it_is_told():
    world = world_of(m.node_pool(allowed={ZONE: [ZONE_A, ZONE_B]}))
    world.account.network.subnet_in(ZONE_A).free = 3
    world.cluster.apply(m.deployment("web", 4, alone=True))
    world.cluster.apply(m.pod("tied", nodeSelector={ZONE: ZONE_A}))
    world.run(300)
    assert [machine.zone for machine in world.ec2.machines.values()] == [ZONE_B] * 4
    assert "address" in told(world, "NoCapacity")["tied"].lower()


def test_throttling_is_waited_out_and_blames_nothing():
    world = world_of()
    throttled = refusal("create_fleet", "RequestLimitExceeded", "Slow down", status=503)
    meddle(world, "create_fleet", before(throttled), times=4)
    world.cluster.apply(m.deployment("web", 1))
    assert len(first_invocation(world)) == slots(world) == 1
    experience = LaunchHistory(world.table)
    assert not experience.shortages(world.clock.now())
    assert not experience.breakers


def test_a_launch_that_ec2_rejects_opens_the_breaker_and_says_why():
    world = world_of()
    denied = refusal("create_fleet", "UnauthorizedOperation", "not allowed to pass the role")
    meddle(world, "create_fleet", before(denied), times=99)
    world.cluster.apply(m.pod("web"))
    assert first_invocation(world) == []
    assert "not allowed to pass the role" in told(world, "NoCapacity")["web"]
    assert read_status(world.table).open_breakers == 1


def test_capacity_reservations_are_used_first():
    world = world_of()
    world.account.market.reserve("m5.xlarge", ZONE_C, 2, {"use": "nodes"})
    configure(
        world,
        m.node_pool(allowed={CAPACITY_TYPE: ["reserved", "on-demand"]}),
        m.node_class(capacityReservationSelectorTerms=[{"tags": {"use": "nodes"}}]),
    )
    world.cluster.apply(m.deployment("web", 3, alone=True))
    assert runs_all(world)
    assert sorted(bool(machine.reservation) for machine in world.ec2.live()) == [False, True, True]
    kinds = sorted(node["metadata"]["labels"][CAPACITY_TYPE] for node in world.cluster.nodes)
    assert kinds == ["on-demand", "reserved", "reserved"]
