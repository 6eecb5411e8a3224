"""Overlays in plans, and the extended resources that are learned from running nodes."""

from dataclasses import replace

import pytest

from dunnage.model.labels import INSTANCE_TYPE, POOL, ZONE
from dunnage.model.plan import Obstacle
from dunnage.model.pools import Limits
from dunnage.model.resources import MEMORY, Resources
from dunnage.planning.planner import plan
from tests.builders import NOW, ZONE_B, pods, pool, situation
from tests.planning.plans import reasons, types
from tests.planning.removal.clusters import bought, full_node, node_with, running
from tests.prices.priced import FAMILY, FUSE, overlaid, overlay

ONE = pods(1, cpu="3500m")
C5 = (FAMILY, "In", "c5")
WANTS_FUSE = pods(1, "mount", "3500m", extended={FUSE: 1})


@pytest.mark.parametrize(
    ("given", "kind"),
    [
        (overlay(C5, factor=1.2), "m5.xlarge"),
        (overlay(C5, amount=0.01), "c5.xlarge"),
        (overlay((INSTANCE_TYPE, "In", "r5.xlarge"), factor=0, amount=0.1), "r5.xlarge"),
        (overlay((FAMILY, "In", "m5"), factor=0), "m5.xlarge"),
        (overlay(factor=0, amount=1), "c5.xlarge"),
        (overlay(C5, (POOL, "In", "other"), factor=9), "c5.xlarge"),
    ],
)
def test_an_overlay_steers_the_choice_and_the_plan_keeps_list_prices(given, kind):
    cluster = overlaid(situation(ONE), given)
    made = plan(cluster)
    assert types(made) == [kind]
    assert made.launches[0].planned.price == cluster.catalog.price(kind, ZONE_B, "on-demand")
    assert made.lower_bound == pytest.approx(plan(situation(ONE)).lower_bound)


def test_the_heavier_overlay_wins():
    dear, cheap = overlay(C5, name="z", factor=9), overlay(C5, name="a", factor=0.9, weight=1)
    assert types(plan(overlaid(situation(ONE), dear, cheap))) == ["c5.xlarge"]


def test_an_overlay_may_price_one_zone():
    made = plan(overlaid(situation(ONE), overlay((ZONE, "In", ZONE_B), factor=0.9)))
    assert made.launches[0].zone == ZONE_B


def test_a_type_that_an_overlay_makes_dear_is_no_alternative():
    [launch] = plan(overlaid(situation(ONE), overlay((FAMILY, "In", "m5"), factor=3))).launches
    assert [option.instance_type.name for option in launch.options] == ["c5.xlarge", "r5.xlarge"]


def test_a_cap_in_dollars_counts_list_prices():
    capped = situation(ONE, pools=[pool(limits=Limits({"hourlyCost": 100_000}))])
    assert reasons(plan(overlaid(capped, overlay(factor=0.1)))) == {Obstacle.CAP_REACHED: 1}


def test_consolidation_goes_by_the_overlaid_prices():
    assert bought(plan(overlaid(running(full_node("a")), overlay(C5, factor=2)))) == ["m5.xlarge"]
    dearer = running(node_with("a", "r5.xlarge", 1, cpu="3500m"))
    assert plan(dearer).removals
    assert not plan(overlaid(dearer, overlay((FAMILY, "In", "r5"), factor=0.6))).removals


def test_a_stated_resource_is_offered_only_by_the_nodes_that_match():
    assert reasons(plan(situation(WANTS_FUSE))) == {Obstacle.TOO_LARGE: 1}
    stated = overlay((FAMILY, "In", "m5"), capacity={FUSE: 1})
    [launch] = plan(overlaid(situation(WANTS_FUSE), stated)).launches
    assert {option.instance_type.labels[FAMILY] for option in launch.options} == {"m5"}
    assert launch.node.allocatable[FUSE] == 1


def test_each_resource_comes_from_the_heaviest_overlay_that_names_it():
    wanting = situation(pods(4, cpu="100m", extended={FUSE: 1, "example.com/key": 1}))
    light = overlay(name="light", capacity={FUSE: 4, "example.com/key": 9})
    heavy = overlay(name="heavy", capacity={FUSE: 2}, weight=5)
    assert [len(launch.pods) for launch in plan(overlaid(wanting, light, heavy)).launches] == [2, 2]


def test_a_pools_limit_on_a_stated_resource_holds():
    wanting = pods(3, cpu="100m", extended={FUSE: 1})
    limited = situation(wanting, pools=[pool(limits=Limits({FUSE: 2}))])
    made = plan(overlaid(limited, overlay(capacity={FUSE: 1})))
    assert (len(made.launches), reasons(made)) == (2, {Obstacle.CAP_REACHED: 1})


def test_huge_pages_come_out_of_memory():
    cluster = situation(pods(1, memory="5Gi"), pools=[pool("default", (FAMILY, "In", "m5"))])
    [plain] = plan(cluster).launches
    [paged] = plan(overlaid(cluster, overlay(capacity={"hugepages-2Mi": 2**30}))).launches
    assert plain.node.allocatable[MEMORY] - paged.node.allocatable[MEMORY] == 2**30
    assert types(plan(overlaid(cluster, overlay(capacity={"hugepages-2Mi": 2**32})))) == [
        "m5.xlarge"
    ]


def advertising(name, amount, kind="m5.xlarge", **fields):
    """Returns a full node that advertises so much of the resource."""
    node, claim, on_node = node_with(name, kind, 1, cpu="3500m", **fields)
    return replace(node, allocatable=node.allocatable + Resources({FUSE: amount})), claim, on_node


def launched_for_fuse(*nodes, overlays=()):
    launches = plan(overlaid(running(*nodes, pods=WANTS_FUSE), *overlays)).launches
    return [
        (launch.planned.instance_type.name, launch.node.allocatable[FUSE])
        for launch in launches
        if not launch.replaces
    ]


def test_a_resource_that_all_a_pools_nodes_advertise_is_learned_at_its_least():
    assert launched_for_fuse(advertising("a", 20), advertising("b", 8)) == [("c5.xlarge", 8)]


def test_a_resource_that_only_some_types_advertise_is_learned_for_those():
    nodes = advertising("a", 20), advertising("b", 0, "c5.xlarge")
    assert launched_for_fuse(*nodes) == [("m5.xlarge", 20)]


def test_a_resource_seen_only_beside_gpus_is_not_expected_of_other_types():
    assert launched_for_fuse(advertising("a", 7, "g5.xlarge")) == [("g5.xlarge", 7)]


def test_a_node_that_lacks_the_resource_counts_only_once_its_plugin_has_had_time():
    assert launched_for_fuse(advertising("a", 20), advertising("b", 0, claim={"ready_at": NOW}))
    assert not launched_for_fuse(advertising("a", 20), advertising("b", 0))


def test_what_an_overlay_states_comes_before_what_is_learned():
    stated = overlay(capacity={FUSE: 3})
    assert launched_for_fuse(advertising("a", 20), overlays=[stated]) == [("c5.xlarge", 3)]
