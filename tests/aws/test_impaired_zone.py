"""Listing and terminating instances while one zone, or one instance, makes EC2 fail whole calls."""

from datetime import UTC, datetime

import pytest
from botocore.exceptions import ClientError, ReadTimeoutError

from dunnage.aws.errors import AwsError
from dunnage.aws.instances import Instances
from dunnage.aws.termination import TerminationError


def client_error(code, status):
    reply = {"Error": {"Code": code}, "ResponseMetadata": {"HTTPStatusCode": status}}
    return ClientError(reply, "Operation")


UNAVAILABLE = client_error("Unavailable", 503)
TIMEOUT = ReadTimeoutError(endpoint_url="ec2")


class Ec2:
    """Has instances in zones a, b and c in turn. A call that touches a failing one fails whole."""

    def __init__(self, count):
        self.zones = {f"i-{number:04}": "abc"[number % 3] for number in range(count)}
        self.untagged, self.terminated, self.errors, self.state_reasons = set(), set(), {}, {}
        self.calls = 0

    def impair(self, zone, error=UNAVAILABLE):
        self.errors |= {key: error for key in self.zones if self.zones[key] == zone}

    def describe_instances(self, **request):
        assert not ("InstanceIds" in request and "MaxResults" in request)
        ids = request.get("InstanceIds") or list(self.zones)
        for condition in request.get("Filters", ()):
            if condition["Name"] == "availability-zone":
                ids = [key for key in ids if self.zones[key] in condition["Values"]]
            else:
                assert condition == {"Name": "tag:dunnage:cluster", "Values": ["demo"]}
                ids = [key for key in ids if key not in self.untagged]
        self._touch(ids)
        return {"Reservations": [{"Instances": [self._item(key) for key in ids]}]}

    def terminate_instances(self, **request):
        self._touch(request["InstanceIds"])
        self.terminated.update(request["InstanceIds"])
        return {}

    def _touch(self, ids):
        self.calls += 1
        for key in ids:
            if key not in self.zones:
                raise client_error("InvalidInstanceID.NotFound", 400)
            if key in self.errors:
                raise self.errors[key]

    def _item(self, key):
        return {
            "InstanceId": key,
            "InstanceType": "m5.large",
            "State": {"Name": "running"},
            "StateReason": self.state_reasons.get(key, {}),
            "Placement": {"AvailabilityZone": self.zones[key]},
            "LaunchTime": datetime(2026, 1, 1, tzinfo=UTC),
        }


def test_a_healthy_zone_is_listed_while_the_whole_listing_fails():
    ec2 = Ec2(9)
    ec2.impair("a")
    ec2.untagged.add("i-0004")
    instances = Instances(ec2, "demo")

    assert set(instances.list_zone("b")) == {"i-0001", "i-0007"}
    with pytest.raises(AwsError, match="Unavailable"):
        instances.list()
    with pytest.raises(AwsError, match="Unavailable"):
        instances.list_zone("a")


def test_a_listing_by_id_leaves_out_unknown_ids_and_ignores_tags():
    ec2 = Ec2(450)
    ec2.untagged.add("i-0004")

    listed = Instances(ec2, "demo").list_ids([*ec2.zones, "i-0100-gone", "i-gone"])

    assert set(listed) == set(ec2.zones)
    assert ec2.calls < 40


def test_a_listing_of_no_ids_makes_no_call():
    ec2 = Ec2(3)

    assert (Instances(ec2, "demo").list_ids([]), ec2.calls) == ({}, 0)


def test_a_listing_by_id_that_fails_in_part_gives_nothing():
    ec2 = Ec2(450)
    ec2.errors["i-0449"] = UNAVAILABLE

    with pytest.raises(AwsError, match="Unavailable"):
        Instances(ec2, "demo").list_ids([*ec2.zones, "i-0440-gone"])


@pytest.mark.parametrize(
    ("code", "message", "reclaimed"),
    [
        ("Server.SpotInstanceTermination", "", True),
        ("Server.SpotInstanceShutdown", "", True),
        ("Client.InternalError", "The key alias/Spot is unusable", False),
    ],
)
def test_a_spot_reclaim_is_told_by_its_code(code, message, reclaimed):
    ec2 = Ec2(1)
    ec2.state_reasons["i-0000"] = {"Code": code, "Message": message}

    (instance,) = Instances(ec2, "demo").list().values()

    assert (instance.state_reason_code, instance.was_reclaimed) == (code, reclaimed)


@pytest.mark.parametrize("error", [UNAVAILABLE, TIMEOUT])
def test_a_zone_that_fails_does_not_stop_terminations_in_the_others(error):
    ec2 = Ec2(300)
    ec2.impair("a", error)

    with pytest.raises(TerminationError, match=r"i-0000, i-0003, .* and 90 more") as caught:
        Instances(ec2, "demo").terminate(ec2.zones, ec2.zones)

    assert set(caught.value.failures) == set(ec2.errors)
    assert ec2.terminated == set(ec2.zones) - set(ec2.errors)
    assert ec2.calls <= (4 if error is TIMEOUT else 22)


def test_a_zone_that_fails_is_found_by_halving_when_no_zones_are_given():
    ec2 = Ec2(30)
    ec2.impair("a")

    with pytest.raises(TerminationError) as caught:
        Instances(ec2, "demo").terminate(ec2.zones)

    assert caught.value.code == "Unavailable"
    assert ec2.terminated == set(ec2.zones) - set(ec2.errors)


@pytest.mark.parametrize(
    "error", [client_error("OperationNotPermitted", 400), client_error("InternalError", 500)]
)
def test_one_instance_that_fails_is_named_and_the_rest_are_terminated(error):
    ec2 = Ec2(600)
    ec2.errors["i-0123"] = error

    with pytest.raises(TerminationError, match=r"not terminated: i-0123$"):
        Instances(ec2, "demo").terminate([*ec2.zones, "i-gone"], ec2.zones)

    assert len(ec2.terminated) == 599


@pytest.mark.parametrize(
    ("error", "most_calls"),
    [(UNAVAILABLE, 20), (TIMEOUT, 4), (client_error("RequestLimitExceeded", 503), 1)],
)
def test_terminating_takes_few_calls_when_all_of_ec2_fails(error, most_calls):
    ec2 = Ec2(500)
    ec2.errors = dict.fromkeys(ec2.zones, error)

    with pytest.raises(TerminationError) as caught:
        Instances(ec2, "demo").terminate(ec2.zones, ec2.zones)

    assert len(caught.value.failures) == 500
    assert ec2.calls <= most_calls
