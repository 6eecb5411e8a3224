from types import SimpleNamespace

import pytest
from botocore.exceptions import EndpointConnectionError, NoCredentialsError, ReadTimeoutError

from dunnage.aws.fleet import Doubt, Trouble, send
from dunnage.model.disks import Disk, Volume
from dunnage_sandbox.account.account import Account
from dunnage_sandbox.dynamodb.client import refusal
from tests.aws.builders import failing, launch, node_class, request
from tests.builders import ZONE_A


def kinds(result):
    return [(refused.kind, refused.instance_type) for refused in result.refusals]


def test_a_launch_reaches_moto_with_its_type_subnet_and_tags(account):
    result = launch(account, count=2, of=node_class(tags={"team": "a b;$(c)"}))

    groups = account.backend.client("ec2").describe_instances()["Reservations"]
    held = [instance for group in groups for instance in group["Instances"]]
    assert {instance["InstanceId"] for instance in held} == {
        instance.id for instance in result.instances
    }
    assert len(held) == 2
    assert held[0]["InstanceType"] == "m5.large"
    assert held[0]["SubnetId"] == account.network.subnet_in(ZONE_A).id
    tags = {tag["Key"]: tag["Value"] for tag in held[0]["Tags"]}
    assert tags["team"] == "a b;$(c)"
    assert (tags["dunnage:cluster"], tags["dunnage:launch"]) == ("demo", "launch-1")
    assert not any(key.startswith("karpenter.") for key in tags)


def test_a_class_cannot_override_the_tag_that_makes_an_instance_ours(account):
    launch(account, of=node_class(tags={"dunnage:cluster": "other", "Name": "mine"}))

    (machine,) = account.ec2.live()
    assert (machine.tags["dunnage:cluster"], machine.tags["Name"]) == ("demo", "mine")


def test_on_demand_follows_our_order_and_spot_is_left_to_fleet(account):
    on_demand = launch(account, "m5.xlarge", "m5.large")
    spot = launch(account, "m5.xlarge", "m5.large", capacity_type="spot", token="other")

    assert on_demand.instances[0].instance_type == "m5.xlarge"
    assert spot.instances[0].instance_type == "m5.large"
    assert [machine.capacity_type for machine in account.ec2.live()] == ["on-demand", "spot"]


def test_a_replay_launches_nothing_more(account, ec2):
    stored = request(account, count=3)

    assert send(ec2, stored) == send(ec2, stored)
    assert len(account.ec2.live()) == 3


def test_a_token_that_was_used_otherwise_is_doubt_not_refusal(account):
    launch(account)

    with pytest.raises(Doubt, match="IdempotentParameterMismatch"):
        launch(account, count=2)


def test_a_partly_filled_launch_gives_its_instances_and_what_ran_out(account):
    account.market.limit(2, instance_type="m5.large")
    account.market.limit(1, instance_type="c5.*")

    result = launch(account, "m5.large", "c5.large", count=5)

    assert [instance.instance_type for instance in result.instances] == ["m5.large"] * 2 + [
        "c5.large"
    ]
    assert kinds(result) == [(Trouble.CAPACITY, "m5.large"), (Trouble.CAPACITY, "c5.large")]


def test_a_launch_that_found_no_stock_has_used_up_its_token(account):
    account.market.limit(0)
    launch(account)
    account.market.stock.clear()

    assert not launch(account).instances
    assert launch(account, token="fresh").instances


def test_a_quota_is_told_from_stock_and_leaves_the_other_capacity_type(account):
    account.market.quotas["spot"] = 4

    spot = launch(account, count=3, capacity_type="spot")

    assert (len(spot.instances), kinds(spot)) == (2, [(Trouble.QUOTA, "m5.large")])
    assert len(launch(account, count=3, token="other").instances) == 3


def test_a_subnet_that_runs_out_of_addresses_says_so(account):
    account.network.subnet_in(ZONE_A).free = 3

    result = launch(account, count=2)

    assert (len(result.instances), kinds(result)) == (1, [(Trouble.ADDRESSES, "m5.large")])


def test_a_reserved_launch_takes_only_what_the_reservation_holds(account):
    reservation = account.market.reserve("m5.large", ZONE_A, 1, {})

    result = launch(account, count=2, reservation=reservation)

    assert [machine.reservation for machine in account.ec2.live()] == [reservation]
    assert [refused.code for refused in result.refusals] == ["ReservationCapacityExceeded"]


def test_a_template_that_has_been_removed_refuses_the_whole_request(account, ec2):
    stored = request(account)
    ec2.delete_launch_template(LaunchTemplateName=next(iter(account.templates.data)))

    assert kinds(send(ec2, stored)) == [(Trouble.TEMPLATE_MISSING, None)]


@pytest.mark.parametrize(
    ("instance_type", "volume"),
    [("m6g.large", Volume("/dev/xvda", 20)), ("m5.large", Volume("/dev/xvda", 8))],
    ids=["another architecture", "smaller than the snapshot"],
)
def test_a_template_that_ec2_cannot_use_is_no_shortage(account, instance_type, volume):
    result = launch(account, instance_type, disk=Disk((volume,), 20, 0))

    assert (result.instances, kinds(result)) == ((), [(Trouble.OTHER, instance_type)])


def test_past_a_thousand_instances_at_once_launches_are_throttled(clock):
    account = Account(clock)
    assert len(launch(account, count=1000).instances) == 1000

    assert kinds(launch(account, count=10, token="next")) == [(Trouble.THROTTLED, None)]
    clock.sleep(5)
    assert len(launch(account, count=10, token="next").instances) == 10


@pytest.mark.parametrize(
    "error",
    [
        refusal("create_fleet", "InternalError", "", status=500),
        refusal("create_fleet", "Unavailable", "", status=503),
        refusal("create_fleet", "RequestTimeout", "", status=408),
        ReadTimeoutError(endpoint_url="ec2"),
        EndpointConnectionError(endpoint_url="ec2"),
    ],
)
def test_a_failure_that_may_have_launched_is_doubt(error):
    with pytest.raises(Doubt):
        send(SimpleNamespace(create_fleet=failing(error)), {})


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (refusal("create_fleet", "RequestLimitExceeded", "", status=503), Trouble.THROTTLED),
        (refusal("create_fleet", "UnauthorizedOperation", "", status=403), Trouble.OTHER),
        (NoCredentialsError(), Trouble.OTHER),
    ],
)
def test_a_failure_that_cannot_have_launched_is_a_refusal(error, kind):
    assert kinds(send(SimpleNamespace(create_fleet=failing(error)), {})) == [(kind, None)]


def test_a_reply_that_names_nothing_is_doubt():
    with pytest.raises(Doubt, match="EmptyReply"):
        send(SimpleNamespace(create_fleet=lambda: {"FleetId": "fleet-1"}), {})
