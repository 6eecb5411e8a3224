"""Launches avoid what earlier failures are blamed on, as far as their pods allow."""

from datetime import timedelta

import pytest

from dunnage.model import labels
from dunnage.model.blame import Suspect, Trait
from dunnage.model.labels import CAPACITY_TYPE, HOSTNAME, INSTANCE_TYPE, ON_DEMAND, SPOT, ZONE
from dunnage.model.pools import Limits
from dunnage.model.supply import ANY, Image, Shortage, Stock, Subnet
from tests.builders import (
    NOW,
    PRICES,
    ZONE_A,
    ZONE_B,
    ZONE_C,
    affinity,
    catalog,
    class_supply,
    instance_type,
    pod,
    pods,
    pool,
    requires,
    spread,
)
from tests.planning.plans import planned, pods_by, supply, types

FAMILY = labels.INSTANCE_PREFIX + "family"
DEAD_ZONE = Trait.ZONE, ZONE_A


def suspecting(*values, node_class="", **fields):
    suspects = tuple(Suspect(trait, value, "failed", node_class) for trait, value in values)
    return supply(suspects=suspects, **fields)


def only_launch(pending, *values, **fields):
    (launch,) = planned(pending, **{"supply": suspecting(*values)} | fields).launches
    return launch


def families(launch):
    return {option.instance_type.name.partition(".")[0] for option in launch.options}


def test_a_launch_and_its_alternatives_avoid_a_suspected_type_or_family():
    assert families(only_launch([pod()])) == {"c5", "m5"}
    assert families(only_launch([pod()], (Trait.FAMILY, "c5"))) == {"m5"}
    launch = only_launch([pod()], (Trait.INSTANCE_TYPE, "m5.large"))
    assert [option.instance_type.name for option in launch.options] == ["c5.large"]


def test_a_denied_category_and_size_is_avoided():
    assert families(only_launch([pod()], (Trait.CATEGORY_AND_SIZE, "c*.large"))) == {"m5"}


def test_when_all_are_suspected_the_least_suspected_is_used():
    zones = [(Trait.ZONE, zone) for zone in (ZONE_A, ZONE_C, ZONE_B)]
    assert only_launch([pod()], *zones).zone == ZONE_B


def test_a_pod_that_needs_a_suspected_value_gets_it_and_avoids_the_rest():
    zonal = pod(volume_terms=(requires((ZONE, "In", ZONE_A)),))
    launch = only_launch([zonal], DEAD_ZONE, (Trait.FAMILY, "c5"))
    assert (launch.zone, families(launch)) == (ZONE_A, {"m5"})


def test_a_required_spread_uses_a_suspected_zone_as_little_as_it_may():
    replicas = pods(5, spreads=(spread(ZONE, "web"),))
    plan = planned(replicas, supply=suspecting(DEAD_ZONE))
    assert pods_by(plan, ZONE) == {ZONE_A: 1, ZONE_B: 2, ZONE_C: 2}


@pytest.mark.parametrize(
    "preference",
    [
        {"spreads": (spread(ZONE, "web", required=False),)},
        {"preferred_terms": ((100, requires((ZONE, "In", ZONE_A))),)},
        {"anti_affinities": (affinity(ZONE, "web", weight=100),)},
    ],
)
def test_a_narrow_suspect_outranks_preferences(preference):
    assert ZONE_A in pods_by(planned(pods(6, **preference)), ZONE)
    assert ZONE_A not in pods_by(planned(pods(6, **preference), supply=suspecting(DEAD_ZONE)), ZONE)


def test_a_pod_goes_to_a_suspected_zone_if_one_that_must_join_it_is_tied_there():
    follower = pod("follower", affinities=(affinity(ZONE, "web"),), node_selector={ZONE: ZONE_A})
    plan = planned([*pods(1), follower], supply=suspecting(DEAD_ZONE))
    assert pods_by(plan, ZONE) == {ZONE_A: 2}


@pytest.mark.parametrize("rules", [{}, {"spreads": (spread(ZONE, "web"),)}])
def test_a_broad_suspect_comes_after_the_pods_preferences_and_before_weight(rules):
    pools = [pool("spot", capacity_types=(SPOT,), weight=50), pool()]
    likes_spot = {"preferred_terms": ((1, requires((CAPACITY_TYPE, "In", SPOT))),)}
    for suspect in ((Trait.CAPACITY_TYPE, SPOT), (Trait.POOL, "spot")):
        assert only_launch(pods(1, **rules), suspect, pools=pools).capacity_type == ON_DEMAND
        assert only_launch(pods(1, **rules, **likes_spot), suspect, pools=pools).pool == "spot"


def test_a_narrow_suspect_outranks_weight():
    pools = [pool("first", (FAMILY, "In", "c5"), weight=50), pool()]
    assert only_launch([pod()], (Trait.FAMILY, "c5"), pools=pools).pool == "default"


def test_a_suspected_image_is_avoided():
    images = (Image("ami-c5", requires((FAMILY, "In", "c5"))), Image("ami-rest"))
    feedback = suspecting((Trait.IMAGE, "ami-c5"), classes={"default": class_supply(images=images)})
    assert {option.image for option in only_launch([pod()], supply=feedback).options} == {
        "ami-rest"
    }


@pytest.mark.parametrize(("node_class", "chosen"), [("default", "m5.large"), ("other", "c5.large")])
def test_a_suspect_binds_only_its_class(node_class, chosen):
    feedback = suspecting((Trait.FAMILY, "c5"), node_class=node_class)
    assert types(planned([pod()], supply=feedback)) == [chosen]


@pytest.mark.parametrize(("free", "chosen"), [(100, {"a-2", "b"}), (0, {"b"})])
def test_a_suspected_subnet_is_avoided_while_any_other_has_room(free, chosen):
    subnets = (Subnet("a-1", ZONE_A, 4000), Subnet("a-2", ZONE_A, free), Subnet("b", ZONE_B))
    feedback = suspecting((Trait.SUBNET, "a-1"), classes={"default": class_supply(subnets=subnets)})
    plan = planned(pods(2, anti_affinities=(affinity(HOSTNAME, "web"),)), supply=feedback)
    assert {launch.subnet for launch in plan.launches} == chosen
    zonal = pod(node_selector={ZONE: ZONE_A})
    assert only_launch([zonal], supply=feedback).subnet == ("a-2" if free else "a-1")


def test_suspects_are_used_when_the_rest_is_out_of_stock():
    shortage = Shortage("InsufficientInstanceCapacity", NOW + timedelta(minutes=3))
    shortages = {Stock(ANY, ANY, ANY, subnet): shortage for subnet in ("subnet-b", "subnet-c")}
    assert only_launch([pod()], supply=suspecting(DEAD_ZONE, shortages=shortages)).zone == ZONE_A


def test_suspects_are_used_when_the_rest_is_capped():
    pools = [pool("suspected"), pool(nodes=1)]
    apart = pods(3, anti_affinities=(affinity(HOSTNAME, "web"),))
    plan = planned(apart, pools=pools, supply=suspecting((Trait.POOL, "suspected")))
    assert pods_by(plan, labels.POOL) == {"default": 1, "suspected": 2}


def test_suspects_are_used_when_the_rest_has_no_room_under_a_cap_for_the_pods_disk():
    pools = [pool("suspected"), pool(limits=Limits({"ephemeral-storage": 50}))]
    launch = only_launch([pod(storage="200Gi")], (Trait.POOL, "suspected"), pools=pools)
    assert launch.pool == "suspected"


@pytest.mark.parametrize("rules", [{}, {"spreads": (spread(ZONE, "web"),)}])
def test_avoiding_suspects_never_leads_to_an_accelerated_or_metal_type(rules):
    sold = catalog(PRICES | {instance_type("i3.metal", 72, 512, metal=True): 5.0})
    ordinary = [(Trait.FAMILY, family) for family in ("c5", "m5", "r5")]
    assert families(only_launch(pods(1, **rules), *ordinary, catalog=sold)) == {"r5"}


def test_a_zone_that_has_only_accelerated_types_is_not_a_way_round_a_suspected_one():
    pools = [pool("cpu", (ZONE, "In", ZONE_A)), pool("gpu", (INSTANCE_TYPE, "In", "g5.xlarge"))]
    launch = only_launch(pods(1, spreads=(spread(ZONE, "web"),)), DEAD_ZONE, pools=pools)
    assert (launch.pool, families(launch)) == ("cpu", {"c5", "m5"})


def test_static_replicas_avoid_suspects():
    feedback = suspecting(DEAD_ZONE, (Trait.FAMILY, "c5"))
    plan = planned(pools=[pool(replicas=4)], supply=feedback)
    assert sorted(launch.zone for launch in plan.launches) == [ZONE_B, ZONE_B, ZONE_C, ZONE_C]
    assert all(families(launch) == {"m5"} for launch in plan.launches)
