"""Plans keep within caps, subnets, reservations and what EC2 has in stock."""

from datetime import timedelta

import pytest

from dunnage.model.caps import Cap, summed
from dunnage.model.claims import State
from dunnage.model.configuration import Pauses, Settings
from dunnage.model.labels import (
    CAPACITY_TYPE,
    HOSTNAME,
    INSTANCE_PREFIX,
    ON_DEMAND,
    POOL,
    RESERVED,
    SPOT,
    ZONE,
)
from dunnage.model.node_classes import SelectorTerm
from dunnage.model.plan import Obstacle
from dunnage.model.pools import Limits
from dunnage.model.supply import ANY, Reservation, Shortage, Stock, Subnet, Supply
from dunnage.planning.provisioning import meets_min_values
from tests import builders as b
from tests.planning.plans import apps, planned, pods_by, reasons, types

SHORTAGE = Shortage("InsufficientInstanceCapacity", b.NOW + timedelta(minutes=3))
# Ten small nodes are a little cheaper than three large ones.
SMALL_IS_CHEAP = b.catalog(
    {b.instance_type("m5.large", 2, 8): 0.1, b.instance_type("m5.2xlarge", 8, 32): 0.44}
)


def loners(count, name="web", **fields):
    return b.pods(count, name, anti_affinities=(b.affinity(HOSTNAME, name),), **fields)


def supply(shortages=(), blocked=None, **fields):
    classes = {"default": b.class_supply(**fields)}
    return Supply(classes, blocked or {}, shortages=dict.fromkeys(shortages, SHORTAGE))


def nodes_bought(**fields):
    plan = planned(b.pods(12, cpu="1800m"), catalog=SMALL_IS_CHEAP, **fields)
    assert not plan.unplaced
    return len(plan.launches)


def test_few_slots_go_to_large_nodes():
    assert nodes_bought() == 12
    assert nodes_bought(pools=[b.pool(nodes=3)], settings=Settings(slot_value=0)) == 3


def test_the_last_slots_are_not_spent_on_a_small_saving():
    assert nodes_bought(pools=[b.pool(nodes=12)]) == 3
    assert nodes_bought(pools=[b.pool(nodes=12)], settings=Settings(slot_value=0)) == 12
    assert nodes_bought(pools=[b.pool(nodes=1000)]) == 12


def test_a_cost_for_each_node_favours_fewer():
    assert nodes_bought(pools=[b.pool(node_cost=0.05)]) == 3


def test_one_free_slot_gives_one_launch_and_names_the_cap_to_the_rest():
    nodes = [b.node(name, cordoned=True) for name in "ab"]
    plan = planned(
        loners(3), pools=[b.pool(nodes=3)], nodes=nodes, claims=list(map(b.claim, nodes))
    )
    assert len(plan.launches) == 1
    assert [unplaced.message for unplaced in plan.unplaced] == [
        "pool default holds 3 of 3 nodes"
    ] * 2


def test_pools_share_the_clusters_cap():
    pods = [pod for name in "xyz" for pod in loners(8, name, node_selector={POOL: name})]
    pools = [b.pool(name, nodes=8) for name in "xyz"]
    plan = planned(pods, pools=pools, settings=Settings(Limits({"nodes": 10})))
    assert (len(plan.launches), reasons(plan)) == (10, {Obstacle.CAP_REACHED: 14})


def test_higher_priority_goes_first_at_a_cap():
    pods = b.pods(30, "low", cpu=4) + b.pods(1, "high", cpu=30, priority=9)
    (launch,) = planned(pods, pools=[b.pool(nodes=1)]).launches
    assert apps(launch) == {"high"}


def test_lower_priority_shares_the_last_node_by_making_it_larger():
    pods = b.pods(1, "high", priority=9) + b.pods(40, "low")
    (launch,) = planned(pods, pools=[b.pool(nodes=1)]).launches
    assert (apps(launch), len(launch.pods)) == ({"high", "low"}, 31)


@pytest.mark.parametrize(
    ("measure", "limit"),
    [("nodes", 0), ("cpu", 22_000), ("memory", 50 << 30), ("hourlyCost", 1_000_000)],
)
def test_a_cap_holds_whichever_option_ec2_picks_and_is_nearly_used_up(measure, limit):
    plan = planned(b.pods(100), pools=[b.pool(limits=Limits({measure: limit}))])
    charged = summed(launch.charges for launch in plan.launches).get(Cap(measure, "default"), 0)
    assert 0.85 * limit <= charged <= limit
    assert set(reasons(plan)) == {Obstacle.CAP_REACHED}


def test_zone_and_subnet_caps_send_nodes_elsewhere():
    limits = Limits(nodes_by_zone={b.ZONE_A: 1}, nodes_by_subnet={b.subnet_of(b.ZONE_B): 2})
    plan = planned(loners(9), settings=Settings(limits))
    assert pods_by(plan, ZONE) == {b.ZONE_A: 1, b.ZONE_B: 2, b.ZONE_C: 6}


def test_there_are_no_more_nodes_than_elastic_ips():
    classes = [b.node_class(address_terms=(SelectorTerm(id="any"),))]
    plan = planned(loners(3), classes=classes, supply=supply(addresses=("eip-1", "eip-2")))
    assert [unplaced.message for unplaced in plan.unplaced] == [
        "class default holds 2 of 2 Elastic IPs"
    ]


def test_a_full_pool_overflows_into_a_lighter_one():
    pools = [b.pool("first", weight=9, nodes=2), b.pool("second")]
    assert pods_by(planned(loners(5), pools=pools), POOL) == {"first": 2, "second": 3}


def test_an_offering_that_is_out_of_stock_is_passed_over():
    plan = planned([b.pod()], supply=supply([Stock("c5.large", ANY, ON_DEMAND)]))
    assert types(plan) == ["m5.large"]


def test_a_pool_without_stock_gives_way_to_a_lighter_one():
    pools = [b.pool("spot", capacity_types=[SPOT], weight=100), b.pool("steady", weight=10)]
    plan = planned(b.pods(20), pools=pools, supply=supply([Stock(ANY, ANY, SPOT)]))
    assert pods_by(plan, POOL) == {"steady": 20}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"supply": supply([Stock(ANY, ANY, ON_DEMAND)])}, "InsufficientInstanceCapacity"),
        ({"supply": supply(blocked={"default": "its breaker is open"})}, "breaker"),
        ({"supply": Supply(blocked={"default": "no subnet matches"})}, "no subnet"),
        ({"pauses": Pauses(launches=frozenset("*"))}, "paused"),
    ],
)
def test_a_pod_is_told_why_nothing_can_be_had(fields, words):
    (unplaced,) = planned([b.pod()], **fields).unplaced
    assert unplaced.reason is Obstacle.NO_CAPACITY
    assert words in unplaced.message


def test_a_subnet_without_addresses_is_avoided():
    subnets = (Subnet("subnet-a", b.ZONE_A, 3), Subnet("subnet-b", b.ZONE_B, 2000))
    pods = [*loners(4), b.pod("tied", node_selector={ZONE: b.ZONE_A})]
    plan = planned(pods, supply=supply(subnets=subnets))
    assert pods_by(plan, ZONE) == {b.ZONE_B: 4}
    assert "subnet subnet-a has only 3 addresses" in plan.unplaced[0].message


def test_a_booting_node_is_yet_to_take_its_addresses():
    discovered = supply(subnets=(Subnet("subnet-a", b.ZONE_A, 25),))
    booting = b.claim(b.node(kind="c5.large"), State.LAUNCHED, node=None)
    assert planned([b.pod(memory="5Gi")], supply=discovered).launches
    assert not planned([b.pod(memory="5Gi")], supply=discovered, claims=[booting]).launches


def test_reservations_are_used_first():
    discovered = supply(reservations=(Reservation("cr-1", "m5.xlarge", b.ZONE_B, 2),))
    plan = planned(
        loners(5), pools=[b.pool(capacity_types=[RESERVED, ON_DEMAND])], supply=discovered
    )
    assert pods_by(plan, CAPACITY_TYPE) == {RESERVED: 2, ON_DEMAND: 3}
    assert {launch.reservation for launch in plan.launches} == {"cr-1", None}


def test_a_cap_leaves_room_for_the_types_that_min_values_needs():
    variety = {INSTANCE_PREFIX + "family": 3}
    pool = b.pool(min_values=variety, limits=Limits({"cpu": 10_000}))
    plan = planned(loners(5), pools=[pool])
    assert [meets_min_values(pool, launch.options) for launch in plan.launches] == [True, True]
