"""What Fleet refuses to one launch must not stop others, nor be blamed on the wrong thing."""

import pytest
from botocore.exceptions import ReadTimeoutError

from dunnage.ledger.launch_history import LaunchHistory
from dunnage.model.labels import ZONE
from dunnage_sandbox import manifests as m
from dunnage_sandbox.dynamodb.client import refusal
from tests.controllers.worlds import ZONE_A, before, meddle, told, world_of

SEE_THE_OTHERS = (
    "UnfulfillableCapacity",
    "Failed to fulfill capacity. Please review errors in the response.",
)
NO_STOCK = "InsufficientInstanceCapacity", "We currently do not have sufficient capacity."
NOT_SOLD_HERE = (
    "InvalidFleetConfiguration",
    "Your requested instance type (m5.large) is not supported in your requested Availability Zone.",
)


def refuse(world, first, others, times):
    """Fleet's next replies have one error for the first override, and one for each of the rest."""
    left = [times]

    def gate(call, send):
        if call.operation != "create_fleet" or not left[0]:
            return send()
        left[0] -= 1
        overrides = [o for c in call.arguments["LaunchTemplateConfigs"] for o in c["Overrides"]]
        assert len(overrides) > 1 or first == others
        causes = [first, *[others] * (len(overrides) - 1)]
        errors = [
            {"ErrorCode": code, "ErrorMessage": why, "LaunchTemplateAndOverrides": {"Overrides": o}}
            for o, (code, why) in zip(overrides, causes, strict=True)
        ]
        return {"FleetId": "fleet-1", "Instances": [], "Errors": errors}

    world.gates.append(gate)


def test_throttling_among_the_errors_puts_no_type_out_of_stock():
    world = world_of(types=None)
    refuse(world, ("RequestLimitExceeded", "Request limit exceeded."), SEE_THE_OTHERS, times=2)
    world.cluster.apply(m.pod("web"))
    world.run(30)
    assert len(world.ec2.live()) == 1
    assert not LaunchHistory(world.table).shortages(world.clock.now())


@pytest.mark.parametrize(
    ("first", "others"),
    [
        (NOT_SOLD_HERE, NOT_SOLD_HERE),
        (("InternalError", "An internal error has occurred."),) * 2,
        (("InvalidParameterCombination", "This type cannot boot the image."), NO_STOCK),
    ],
    ids=["not sold in the zone", "a fault in the zone", "one odd type among others"],
)
def test_an_error_about_some_offerings_does_not_open_the_class_s_breaker(first, others):
    world = world_of(types=None)
    refuse(world, first, others, times=3)
    world.cluster.apply(m.pod("web"))
    world.run(30)
    assert len(world.ec2.live()) == 1


@pytest.mark.parametrize(
    "error",
    [
        ReadTimeoutError(endpoint_url="ec2"),
        refusal("create_launch_template", "Unavailable", "Try again", status=503),
    ],
)
def test_a_moment_in_which_ec2_makes_no_template_is_not_the_class_s_fault(error):
    world = world_of()
    meddle(world, "create_launch_template", before(error), times=3)
    world.cluster.apply(m.pod("web"))
    world.run(30)
    assert len(world.ec2.live()) == 1


def test_a_pod_tied_to_a_zone_with_no_stock_does_not_close_its_pool_to_others():
    world = world_of(types=None)
    world.account.market.limit(left=0, zone=ZONE_A)
    world.cluster.apply(m.pod("tied", nodeSelector={ZONE: ZONE_A}))
    world.run(30)
    assert "tied" in told(world, "NoCapacity")
    world.cluster.apply(m.pod("free"))
    world.run(40)
    assert len(world.ec2.live()) == 1
