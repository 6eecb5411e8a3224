"""Commitments in plans: used up first and no further, in launches and in consolidation."""

import random
from dataclasses import replace

import pytest

from dunnage.model.claims import State
from dunnage.model.labels import HOSTNAME, INSTANCE_TYPE, ON_DEMAND, SPOT, ZONE
from dunnage.model.pools import Limits
from dunnage.model.pricing import Commitment
from dunnage.planning.planner import plan
from tests import builders
from tests.builders import ZONE_C, affinity, pods, pool, requires, situation
from tests.planning.plans import planned, types
from tests.planning.removal import clusters
from tests.planning.removal.clusters import bought, draining, full_node, node_with, running
from tests.prices.priced import FAMILY, bill_after, committed, reserved, savings_plan

# Without a commitment each such pod gets a c5.xlarge, at 0.17. An r5.xlarge is 0.252.
SIX = pods(6, cpu="3500m")
TWO_R5 = 2 * 0.252 * 0.7
BOTH_KINDS = pytest.mark.parametrize("two", [savings_plan("r5", TWO_R5), reserved("r5.xlarge", 2)])
XLARGE = (INSTANCE_TYPE, "In", "c5.xlarge", "m5.xlarge", "r5.xlarge")


@BOTH_KINDS
@pytest.mark.parametrize("is_guided", [False, True])
def test_a_commitment_is_used_up_and_the_rest_is_the_cheapest_type(two, is_guided):
    made = planned(
        SIX, pools=[pool("default", XLARGE)], settings=committed(two, is_guided=is_guided)
    )
    assert types(made) == ["c5.xlarge"] * 4 + ["r5.xlarge"] * 2
    assert made.hourly_cost == pytest.approx(4 * 0.17 + 2 * 0.252, abs=0.02)  # at list prices


@pytest.mark.parametrize(("nodes_covered", "nodes"), [(0.2, 0), (0.5, 1), (1.2, 1), (1.9, 2)])
def test_what_is_left_of_a_plan_buys_a_node_only_if_that_lowers_the_bill(nodes_covered, nodes):
    settings = committed(savings_plan("r5", nodes_covered * 0.252 * 0.7))
    assert types(planned(SIX, settings=settings)).count("r5.xlarge") == nodes


def test_a_commitment_with_room_to_spare_buys_no_larger_node_than_is_needed():
    assert types(planned(pods(1), settings=committed(savings_plan("m5", 50.0)))) == ["m5.large"]


@BOTH_KINDS
def test_a_commitment_is_used_before_spot(two):
    made = planned(SIX, pools=[pool(capacity_types=(SPOT, ON_DEMAND))], settings=committed(two))
    on_demand = [launch for launch in made.launches if launch.capacity_type == ON_DEMAND]
    assert [launch.planned.instance_type.name for launch in on_demand] == ["r5.xlarge"] * 2


@BOTH_KINDS
@pytest.mark.parametrize("state", [State.RESERVED, State.LAUNCHED])
def test_nodes_in_flight_have_used_their_share(two, state):
    first = planned(SIX[:1], settings=committed(two))
    claims = [replace(claim, state=state) for claim in builders.claims_for(first)]
    assert types(planned(SIX, claims=claims, settings=committed(two))).count("r5.xlarge") == 1


def test_the_pods_of_a_leaving_node_take_over_its_share():
    leaving = node_with("old", "r5.xlarge", 1, cpu="3500m", claim=draining())
    made = plan(running(leaving, settings=committed(reserved("r5.xlarge", 1))))
    assert bought(made) == ["r5.xlarge"]


def test_fleet_is_offered_nothing_that_would_leave_the_commitment_unused():
    made = planned(
        SIX, pools=[pool("default", XLARGE)], settings=committed(reserved("m5.xlarge", 1))
    )
    offered = {tuple(one.instance_type.name for one in launch.options) for launch in made.launches}
    assert offered == {("m5.xlarge",), ("c5.xlarge", "m5.xlarge", "r5.xlarge")}


def test_min_values_add_alternatives_behind_the_committed_type():
    varied = pool("default", XLARGE, min_values={FAMILY: 2})
    [launch] = planned(
        SIX[:1], pools=[varied], settings=committed(reserved("r5.xlarge", 1))
    ).launches
    assert [option.instance_type.name for option in launch.options] == ["r5.xlarge", "c5.xlarge"]


def test_a_commitment_for_one_zone_is_used_there():
    zonal = Commitment("c", requires((FAMILY, "In", "r5"), (ZONE, "In", ZONE_C)), 0.4, count=2)
    launches = planned(SIX, settings=committed(zonal)).launches
    assert [one.zone for one in launches if one.node.labels[FAMILY] == "r5"] == [ZONE_C] * 2


def test_a_heavier_pool_comes_first_and_the_commitment_once_it_is_full():
    heavy = pool("heavy", (INSTANCE_TYPE, "In", "c5.xlarge"), weight=10, nodes=5)
    settings = committed(reserved("r5.xlarge", 2))
    made = planned(SIX, pools=[heavy, pool()], settings=settings)
    assert types(made) == ["c5.xlarge"] * 5 + ["r5.xlarge"]


@pytest.mark.parametrize(
    ("limits", "committed_nodes"),
    [({"nodes": 3}, 2), ({"nodes": 1}, 0), ({"hourlyCost": 1_150_000}, 1)],
)
def test_a_commitment_never_takes_room_under_a_cap_that_pods_need(limits, committed_nodes):
    settings = committed(reserved("r5.xlarge", 2))
    made = planned(SIX, pools=[pool(limits=Limits(limits))], settings=settings)
    assert not made.unplaced
    assert types(made).count("r5.xlarge") == committed_nodes


def test_static_replicas_use_a_commitment():
    made = planned(pools=[pool(replicas=3)], settings=committed(reserved("r5.xlarge", 2)))
    assert types(made) == ["c5.large", "r5.xlarge", "r5.xlarge"]


@pytest.mark.parametrize("is_guided", [False, True])
def test_a_large_varied_plan_uses_the_commitment_for_the_pods_that_suit_it(is_guided):
    draw = random.Random(1)
    lean = [
        pod
        for number in range(12)
        for pod in pods(15, f"lean{number}", f"{draw.randint(3, 12)}00m", "1500Mi")
    ]
    apart = pods(4, "apart", anti_affinities=(affinity(HOSTNAME, "apart"),))
    hungry = pods(30, "hungry", "900m", "7Gi")
    settings = committed(savings_plan("r5", 8 * 0.252 * 0.7), is_guided=is_guided)
    cluster = situation([*lean, *apart, *hungry], settings=settings)
    made = plan(cluster)
    bill = bill_after(cluster, made)
    assert not made.unplaced
    assert bill.unused_cost < 0.01
    on_r5 = [pod for one in made.launches if one.node.labels[FAMILY] == "r5" for pod in one.pods]
    assert sum(pod in hungry for pod in on_r5) >= 24
    unaware = plan(
        replace(cluster, config=replace(cluster.config, settings=committed(is_guided=is_guided)))
    )
    assert bill.hourly_cost < bill_after(cluster, unaware).hourly_cost


def r5_nodes(count):
    return [node_with(f"r5-{number}", "r5.xlarge", 1, cpu="3500m") for number in range(count)]


@BOTH_KINDS
def test_only_the_nodes_beyond_a_commitment_are_traded_for_a_cheaper_type(two):
    assert len(plan(running(*r5_nodes(2))).removals) == 2
    assert not plan(running(*r5_nodes(2), settings=committed(two))).removals
    made = plan(running(*r5_nodes(3), settings=committed(two)))
    assert (len(made.removals), bought(made)) == (1, ["c5.xlarge"])


@BOTH_KINDS
def test_consolidation_moves_pods_onto_an_unused_commitment_and_no_further(two):
    made = plan(
        running(*(full_node(f"c5-{number}") for number in range(5)), settings=committed(two))
    )
    assert (len(made.removals), bought(made)) == (2, ["r5.xlarge"] * 2)


def test_committed_nodes_are_not_merged_for_a_saving_that_is_not_on_the_bill():
    halves = [node_with(name, "r5.xlarge", 1) for name in "ab"]
    assert not plan(running(*halves, settings=committed(reserved("r5.xlarge", 2)))).removals


@pytest.mark.parametrize("seed", range(12))
def test_no_consolidation_raises_the_bill_whichever_option_fleet_picks(seed):
    draw = random.Random(seed)
    kinds = ["c5.xlarge", "m5.xlarge", "m5.2xlarge", "r5.xlarge"]
    nodes = [node_with(f"n{n}", draw.choice(kinds), draw.randint(1, 3)) for n in range(6)]
    settings = committed(
        reserved(draw.choice(kinds), draw.randint(1, 2)),
        savings_plan(draw.choice(["m5", "r5", None]), draw.uniform(0.1, 0.6)),
        minimum_saving=0,
    )
    both = clusters.pool(capacity_types=draw.choice([(ON_DEMAND,), (ON_DEMAND, SPOT)]))
    cluster = running(*nodes, pools=[both], settings=settings)
    made = plan(cluster)
    for _ in range(8):
        picked = [replace(one, options=(draw.choice(one.options),)) for one in made.launches]
        after = bill_after(cluster, replace(made, launches=tuple(picked)))
        assert after.hourly_cost <= bill_after(cluster).hourly_cost + 1e-9
