"""One zone of three is dead, or EC2 cannot list it. Caps hold, and launches go on elsewhere."""

import pytest
from botocore.exceptions import ReadTimeoutError

from dunnage.ledger.status import read_status
from dunnage.model.labels import ZONE
from dunnage_sandbox import manifests as m
from dunnage_sandbox.account.machines import Impairment
from dunnage_sandbox.dynamodb.client import refusal
from tests.controllers.worlds import (
    ZONE_A,
    after,
    before,
    meddle,
    metric,
    peak,
    pending_apps,
    runs_all,
    slots,
    world_of,
)

MINUTE, HOUR = 60, 3600
UNAVAILABLE = refusal("describe_instances", "Unavailable", "Try again", status=503)


def spread_over_three_zones(nodes, **pool):
    world = world_of(m.node_pool(**pool))
    world.cluster.apply(m.deployment("web", nodes, alone=True))
    assert runs_all(world)
    world.run(6 * MINUTE)
    assert sum(machine.zone == ZONE_A for machine in world.ec2.live()) == nodes // 3
    return world


def zones_since(world, count):
    return [machine.zone for machine in list(world.ec2.machines.values())[count:]]


def test_pods_leave_a_dead_zone_and_launches_avoid_it_even_once_its_nodes_are_gone():
    world = spread_over_three_zones(12)
    world.kubelets.fail_zone(ZONE_A)
    world.run(10 * MINUTE)
    assert (len(zones_since(world, 12)), pending_apps(world)) == (4, [])
    assert "4 of its 4 nodes" in read_status(world.table).impaired_zones[ZONE_A]
    assert metric(world, "ImpairedZones")[-1] == 1
    world.run(HOUR)
    assert all(machine.zone != ZONE_A for machine in world.ec2.live())
    world.cluster.scale("default/web", 18)
    assert runs_all(world)
    assert ZONE_A not in zones_since(world, 12)


def test_launches_return_to_a_zone_as_soon_as_its_nodes_are_well():
    world = spread_over_three_zones(6)
    world.kubelets.fail_zone(ZONE_A)
    world.run(3 * MINUTE)
    world.kubelets.recover_zone(ZONE_A)
    world.run(2 * MINUTE)
    world.cluster.scale("default/web", 12)
    assert runs_all(world)
    assert zones_since(world, 6).count(ZONE_A) == 2


def test_with_no_node_there_to_show_it_a_dead_zone_is_found_by_launches_that_never_join():
    world = world_of()
    world.kubelets.fail_zone(ZONE_A)
    world.cluster.apply(m.deployment("web", 12, alone=True))
    assert runs_all(world, within=20 * MINUTE)
    world.cluster.scale("default/web", 18)
    assert runs_all(world, within=4 * MINUTE)
    assert ZONE_A not in zones_since(world, 12)


def test_a_pod_that_needs_the_impaired_zone_still_gets_a_try_there():
    world = spread_over_three_zones(6)
    world.kubelets.fail_zone(ZONE_A)
    world.run(2 * MINUTE)
    world.cluster.apply(m.pod("tied", nodeSelector={ZONE: ZONE_A}))
    world.run(MINUTE)
    assert zones_since(world, 6) == [ZONE_A]


@pytest.mark.parametrize("is_dead", [False, True], ids=["nodes Ready", "nodes NotReady"])
@pytest.mark.parametrize("by_id", ["answer", "fail", "omit"])
def test_the_cap_holds_while_ec2_leaves_a_zone_out_of_its_list(by_id, is_dead):
    world = spread_over_three_zones(6, limits={"nodes": 6})
    most = peak(world)
    world.ec2.impaired[ZONE_A] = Impairment(by_tag="omit", by_id=by_id, by_zone=by_id)
    if is_dead:
        world.kubelets.fail_zone(ZONE_A)
    world.cluster.scale("default/web", 8)
    world.run(20 * MINUTE)
    assert ZONE_A in read_status(world.table).impaired_zones
    world.run(HOUR)
    assert (most[0], slots(world)) == (6, 6)


def test_a_lone_instance_that_no_list_shows_keeps_its_slot_while_its_node_is_ready():
    world = spread_over_three_zones(3, limits={"nodes": 3})
    world.ec2.impaired[ZONE_A] = Impairment(by_tag="omit", by_id="omit", by_zone="omit")
    world.cluster.scale("default/web", 4)
    world.run(30 * MINUTE)
    assert len(world.ec2.machines) == 3


def test_a_launch_in_doubt_is_not_given_up_on_the_word_of_a_list_that_omits_its_zone():
    world = world_of(m.node_pool(limits={"nodes": 1}, allowed={ZONE: [ZONE_A]}))
    world.ec2.impaired[ZONE_A] = Impairment(by_tag="omit")
    meddle(world, "create_fleet", after(ReadTimeoutError(endpoint_url="ec2")), times=3)
    world.cluster.apply(m.pod("web"))
    assert runs_all(world, within=30 * MINUTE)
    assert len(world.ec2.machines) == 1


@pytest.mark.parametrize("by_zone", ["answer", "fail"])
def test_launches_go_on_while_the_list_by_tag_fails(by_zone):
    world = spread_over_three_zones(3, limits={"nodes": 7})
    world.ec2.impaired[ZONE_A] = Impairment(by_tag="fail", by_zone=by_zone)
    world.cluster.scale("default/web", 9)
    world.run(20 * MINUTE)
    assert (len(world.ec2.machines), len(world.cluster.pending)) == (7, 2)
    assert by_zone == "answer" or ZONE_A not in zones_since(world, 3)


def test_when_every_list_fails_launches_go_on_from_the_ledger_and_nothing_is_removed():
    world = spread_over_three_zones(3, limits={"nodes": 5})
    meddle(world, "describe_instances", before(UNAVAILABLE), times=10**6)
    world.cluster.scale("default/web", 9)
    world.run(10 * MINUTE)
    assert (len(world.ec2.machines), len(world.cluster.pending)) == (5, 4)
    world.cluster.scale("default/web", 0)
    world.run(20 * MINUTE)
    assert len(world.ec2.live()) == 5


def test_nothing_is_launched_from_a_ledger_that_is_known_to_lack_a_node():
    world = spread_over_three_zones(3, limits={"nodes": 4})
    meddle(world, "describe_instances", before(UNAVAILABLE), times=10**6)
    known = world.ec2.live()[0]
    tags = {**known.tags, "dunnage:launch": "forgotten"}
    world.ec2.launch("m5.large", known.subnet, known.template, tags)
    world.run(2 * MINUTE)
    world.cluster.scale("default/web", 9)
    world.run(5 * MINUTE)
    assert len(world.ec2.machines) == 4
    assert any("has no row" in problem for problem in read_status(world.table).problems)
