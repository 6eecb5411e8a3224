"""Placement groups, dedicated tenancy and the end of reservations, through the real handlers."""

from collections import Counter
from dataclasses import replace
from datetime import timedelta

import pytest

from dunnage.ledger.ledger import Ledger
from dunnage.ledger.status import read_status
from dunnage.model import labels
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
    told,
    world_of,
)

IN_GROUP = {"placementGroupSelector": {"name": "group"}}
RESERVING = (
    m.node_pool(allowed={labels.CAPACITY_TYPE: ["reserved", "on-demand"]}),
    m.node_class(capacityReservationSelectorTerms=[{"tags": {"use": "eks"}}]),
)


def grouped(strategy, *documents, partitions=0):
    world = world_of(m.node_class(**IN_GROUP), *documents, types=["m5.large"])
    world.ec2.placement.add("group", strategy, partitions)
    return world


def run_alone(world, count, name="web", **pods):
    world.cluster.apply(m.deployment(name, count, alone=True, **pods))
    assert runs_all(world)


def node_labels(world, key):
    return Counter(node["metadata"]["labels"].get(key) for node in world.cluster.nodes)


def is_replaced(world, within=900):
    old = set(world.ec2.live())
    return world.run_until(lambda: old.isdisjoint(world.ec2.live()), within=within)


def test_a_cluster_group_stays_in_one_zone_which_is_the_one_that_a_pod_needs():
    world = grouped("cluster")
    world.cluster.apply(m.pod("tied", nodeSelector={labels.ZONE: ZONE_B}))
    run_alone(world, 3)
    run_alone(world, 5, "later")
    assert set(node_labels(world, labels.ZONE)) == {ZONE_B}
    assert len(world.account.fleet.requests) == len(world.account.fleet.tokens) <= 3


def test_a_cluster_group_that_others_use_is_joined_in_their_zone():
    world = grouped("cluster")
    (group,), image = world.ec2.placement.groups, next(iter(world.account.images.kept), "ami-1")
    template = {"ImageId": image, "Placement": {"GroupId": group}}
    world.ec2.launch("m5.large", world.account.network.subnet_in(ZONE_C).id, template, {})
    world.run(5)
    run_alone(world, 2)
    assert {machine.zone for machine in world.ec2.live()} == {ZONE_C}


def test_an_empty_cluster_group_moves_on_from_a_zone_that_has_no_capacity():
    world = grouped("cluster")
    world.account.market.limit(0, zone=ZONE_A)
    run_alone(world, 2)
    assert set(node_labels(world, labels.ZONE)) == {ZONE_B}


def test_a_full_spread_group_buys_no_more_and_shuts_out_no_other_pool():
    in_zone = {labels.ZONE: [ZONE_A]}
    pools = m.node_pool(allowed=in_zone), m.node_pool("plain", class_name="plain", allowed=in_zone)
    world = grouped("spread", *pools, m.node_class("plain"))
    world.cluster.apply(m.deployment("web", 8, alone=True, nodeSelector={labels.POOL: "default"}))
    assert world.run_until(lambda: len(world.ec2.live()) == 7)
    world.cluster.apply(m.pod("other", nodeSelector={labels.POOL: "plain"}))
    assert world.run_until(lambda: len(world.ec2.live()) == 8, within=70)
    asked = len(world.account.fleet.requests)
    world.run(600)
    assert len(world.account.fleet.requests) == asked
    assert len(world.cluster.pending) == 1


def test_one_plan_asks_for_no_more_than_seven_nodes_of_a_spread_group_in_a_zone():
    world = grouped("spread", m.node_pool(allowed={labels.ZONE: [ZONE_A, ZONE_B]}))
    world.cluster.apply(m.deployment("web", 15, alone=True))
    world.run(70)
    asked = (request["TargetCapacitySpecification"] for request in world.account.fleet.requests)
    assert sum(target["TotalTargetCapacity"] for target in asked) == 14
    assert len(world.ec2.live()) == 14
    assert f"is full in {ZONE_A}" in "".join(told(world, "NoCapacity").values())


def test_nodes_are_spread_over_partitions_that_no_pod_asks_about():
    world = grouped("partition", m.node_pool(allowed={labels.ZONE: [ZONE_A]}), partitions=3)
    run_alone(world, 6)
    assert node_labels(world, labels.PLACEMENT_PARTITION) == {"1": 2, "2": 2, "3": 2}


def test_pods_can_be_spread_by_partition():
    world = grouped("partition", partitions=3)
    rule = {
        "topologyKey": labels.PLACEMENT_PARTITION,
        "maxSkew": 1,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "db"}},
    }
    world.cluster.apply(m.deployment("db", 3, cpu="100m", topologySpreadConstraints=[rule]))
    assert runs_all(world)
    assert set(node_labels(world, labels.PLACEMENT_PARTITION)) == {"1", "2", "3"}


def test_a_group_that_does_not_exist_launches_nothing_and_is_named():
    world = world_of(m.node_class(**IN_GROUP))
    world.cluster.apply(m.pod("web"))
    world.run(70)
    assert not world.ec2.machines
    assert any("'group' is unknown" in event["message"] for event in world.cluster.events)


@pytest.mark.parametrize(
    "changed",
    [
        {},
        {"placementGroupSelector": {"name": "other"}},
        IN_GROUP | {"connectionTracking": {"udpTimeout": 30}},
    ],
)
def test_a_node_drifts_when_its_group_or_interfaces_change(changed):
    world = grouped("cluster")
    world.ec2.placement.add("other", "spread")
    run_alone(world, 1)
    configure(world, m.node_class(**changed))
    assert is_replaced(world)


def test_naming_the_same_group_by_its_id_drifts_no_node():
    world = grouped("cluster")
    run_alone(world, 1)
    configure(
        world, m.node_class(placementGroupSelector={"id": next(iter(world.ec2.placement.groups))})
    )
    world.run(400)
    assert len(world.ec2.machines) == 1


def test_a_node_from_before_connection_tracking_was_applied_does_not_drift():
    world = world_of()
    run_alone(world, 1)
    ledger = Ledger(world.table)
    for claim in list(ledger.claims.values()):
        ledger.save(replace(claim, network_digest=""))
    configure(world, m.node_class(connectionTracking={"udpTimeout": 30}))
    world.run(400)
    assert len(world.ec2.machines) == 1


def test_only_pods_that_ask_for_dedicated_hardware_cause_it_to_be_bought():
    world = world_of(types=["m5.large"])
    world.cluster.apply(m.pod("audited", nodeSelector={labels.TENANCY: "dedicated"}))
    run_alone(world, 7, cpu="1500m")
    assert node_labels(world, labels.TENANCY)["dedicated"] == 1


def reserved_world(**fields):
    world = world_of(*RESERVING, types=["m5.large"])
    key = world.account.market.reserve("m5.large", ZONE_A, 2, {"use": "eks"}, **fields)
    run_alone(world, 1)
    assert node_labels(world, labels.RESERVATION_ID) == {key: 1}
    return world, world.account.market.reservations[key]


def test_a_capacity_block_is_left_before_ec2_ends_its_instances_and_is_not_entered_again():
    world, block = reserved_world(ReservationType="capacity-block")
    block["EndDate"] = world.clock.now() + timedelta(minutes=45)
    world.run(200)
    assert [claim.notice for claim in Ledger(world.table).claims.values()] == [None]
    assert is_replaced(world)
    assert world.clock.now() < block["EndDate"] - timedelta(minutes=30)
    assert runs_all(world)
    assert [machine.reservation for machine in world.ec2.machines.values()][1:] == [None]


def test_a_block_of_a_type_that_has_no_price_is_named_in_the_status():
    world = world_of(*RESERVING, types=["m5.large"])
    block = {"ReservationType": "capacity-block"}
    key = world.account.market.reserve("p6.48xlarge", ZONE_A, 2, {"use": "eks"}, **block)
    world.run(70)
    (note,) = read_status(world.table).notes
    assert f"capacity block {key} is not used, as the catalog has no on-demand price" in note


def test_a_node_outlives_an_ordinary_reservation_as_on_demand():
    world, reservation = reserved_world()
    reservation["State"] = "expired"
    world.run(400)
    assert len(world.ec2.machines) == 1
    assert node_labels(world, labels.CAPACITY_TYPE) == {"on-demand": 1}
    assert node_labels(world, labels.RESERVATION_ID) == {None: 1}
    assert told(world, "ReservationEnded")


def test_a_failed_listing_of_reservations_changes_no_node():
    world, _ = reserved_world()
    error = refusal("describe_capacity_reservations", "Unavailable", "Try again.", status=503)
    meddle(world, "describe_capacity_reservations", before(error), times=1000)
    world.run(400)
    assert len(world.ec2.machines) == 1
    assert node_labels(world, labels.CAPACITY_TYPE) == {"reserved": 1}


def test_a_node_drifts_from_a_reservation_that_its_class_stops_selecting():
    world, reservation = reserved_world()
    reservation["Tags"] = []
    assert is_replaced(world)
