"""The bill of a set of nodes, against figures worked out from the documented rules."""

import pytest

from dunnage.model.bill import billed_node, hourly_bill
from dunnage.model.configuration import Config
from dunnage.model.labels import CAPACITY_TYPE, INSTANCE_TYPE, SPOT
from dunnage.model.pricing import Commitment
from tests.builders import CATALOG, node, requires
from tests.prices.priced import FAMILY, committed, overlay, reserved, savings_plan


def bill(kinds, *commitments, overlays=(), capacity_type="on-demand"):
    config = Config(settings=committed(*commitments), overlays={one.name: one for one in overlays})
    nodes = [
        billed_node(
            config,
            node(kind=kind, capacity_type=capacity_type).labels,
            CATALOG.price(kind, "us-east-1a", capacity_type),
        )
        for kind in kinds
    ]
    result = hourly_bill(config, CATALOG, nodes)
    shares = sum(result.node_costs[one] for one in nodes)
    assert shares + result.unused_cost == pytest.approx(result.hourly_cost)
    assert hourly_bill(config, CATALOG, nodes[::-1]).hourly_cost == result.hourly_cost
    return result


def used(result):
    return {use.commitment.name: pytest.approx(use.used) for use in result.uses}


def test_an_unused_commitment_is_a_cost():
    result = bill(["c5.large"], savings_plan("m5", 1.0), reserved("r5.xlarge", 2))
    assert result.unused_cost == pytest.approx(1.0 + 2 * 0.252 * 0.6)
    assert result.hourly_cost == pytest.approx(result.unused_cost + 0.085)


def test_a_savings_plan_may_cover_part_of_a_node_and_the_rest_is_at_list_price():
    result = bill(["m5.xlarge"] * 2, savings_plan("m5", 1.5 * 0.192 * 0.7))
    assert result.hourly_cost == pytest.approx(1.5 * 0.192 * 0.7 + 0.5 * 0.192)


def test_reserved_instances_are_used_first_and_then_the_highest_discount():
    low, high = savings_plan(None, 1.0, 0.2, "low"), savings_plan(None, 0.096, 0.5, "high")
    result = bill(["m5.xlarge"] * 3, low, high, reserved("m5.xlarge", 1, 0.1))
    assert used(result) == {"m5.xlarge": 1, "high": 0.096, "low": 0.192 * 0.8}


def test_a_wide_commitment_leaves_a_narrow_one_the_nodes_that_only_they_share():
    wide, narrow = savings_plan(None, 0.085, 0.5), savings_plan("m5", 0.192 * 0.7)
    assert bill(["m5.xlarge", "c5.xlarge"], wide, narrow).unused_cost == 0


def test_spot_uses_no_commitment():
    assert used(bill(["m5.xlarge"], savings_plan("m5", 1.0), capacity_type=SPOT)) == {"m5-plan": 0}


def test_an_unused_reserved_instance_of_several_types_is_taken_to_be_the_cheapest():
    family = Commitment("m5", requires((FAMILY, "In", "m5")), 0.5, count=2)
    assert bill(["m5.2xlarge"], family).hourly_cost == pytest.approx((0.384 + 0.096) / 2)


def test_only_the_heaviest_overlay_sets_the_price_which_is_never_negative():
    overlays = [
        overlay(name="all", factor=0.5),
        overlay((INSTANCE_TYPE, "In", "m5.large"), name="one", amount=-1, weight=2),
        overlay((CAPACITY_TYPE, "In", SPOT), name="spot", amount=9, weight=3),
    ]
    assert bill(["m5.large", "c5.xlarge"], overlays=overlays).hourly_cost == pytest.approx(0.085)


@pytest.mark.parametrize(("change", "owed"), [(0.05, 0.05), (-0.05, 0)])
def test_a_commitment_is_used_at_list_price_and_does_not_pay_what_an_overlay_adds(change, owed):
    result = bill(["m5.xlarge"], savings_plan("m5", 1.0), overlays=[overlay(amount=change)])
    assert used(result) == {"m5-plan": 0.192 * 0.7}
    assert result.hourly_cost == pytest.approx(1.0 + owed)
