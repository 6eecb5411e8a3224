"""What a caller can tell from Fleet's errors without reading their messages."""

from types import SimpleNamespace

import pytest
from botocore.exceptions import ClientError, ReadTimeoutError

from dunnage.aws.fleet import Doubt, FleetOrder, Trouble, fleet_request, requested_types, send
from dunnage.model.node_classes import NodeClass

NO_SPOT_ROLE = "AuthFailure.ServiceLinkedRoleCreationNotPermitted"


def raising(error):
    def create_fleet():
        raise error

    return SimpleNamespace(create_fleet=create_fleet)


def failing_whole(code, message="", status=403):
    error = {"Code": code, "Message": message}
    reply = {"Error": error, "ResponseMetadata": {"HTTPStatusCode": status}}
    return raising(ClientError(reply, "CreateFleet"))


def failing_one_type(code, message=""):
    override = {"Overrides": {"InstanceType": "m5.large"}}
    error = {"ErrorCode": code, "ErrorMessage": message, "LaunchTemplateAndOverrides": override}
    return SimpleNamespace(create_fleet=lambda: {"Errors": [error]})


@pytest.mark.parametrize("failing", [failing_whole, failing_one_type])
@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("UnauthorizedOperation", (Trouble.OTHER, True, False)),
        ("AccessDenied", (Trouble.OTHER, True, False)),
        (NO_SPOT_ROLE, (Trouble.QUOTA, False, True)),
        ("MaxSpotInstanceCountExceeded", (Trouble.QUOTA, False, False)),
        ("InvalidParameterValue", (Trouble.OTHER, False, False)),
    ],
)
def test_a_denial_and_a_missing_spot_role_are_told_by_their_codes(failing, code, expected):
    (refusal,) = send(failing(code), {}).refusals

    assert (refusal.kind, refusal.is_denial, refusal.bars_spot) == expected


@pytest.mark.parametrize(
    ("code", "kind"),
    [("InvalidFleetConfiguration", Trouble.CAPACITY), ("UnauthorizedOperation", Trouble.OTHER)],
)
def test_a_message_is_read_only_for_a_code_with_two_meanings(code, kind):
    ec2 = failing_one_type(code, "It is not supported in your requested Availability Zone.")

    assert [refusal.kind for refusal in send(ec2, {}).refusals] == [kind]


@pytest.mark.parametrize(
    ("ec2", "code"),
    [
        (failing_whole("InternalError", status=500), "InternalError"),
        (raising(ReadTimeoutError(endpoint_url="ec2")), "ReadTimeoutError"),
    ],
)
def test_an_unknown_outcome_carries_the_code_of_its_cause(ec2, code):
    with pytest.raises(Doubt) as caught:
        send(ec2, {})

    assert caught.value.code == code


def test_a_request_gives_back_the_types_of_all_its_templates():
    choices = (("small", "m5.large"), ("small", "c5.large"), ("big", "m5.xlarge"))
    order = FleetOrder("demo", "1", "token", "pool", NodeClass("c"), "subnet", "spot", 1, choices)

    assert requested_types(fleet_request(order)) == ["m5.large", "c5.large", "m5.xlarge"]
