"""Tests that a long list of instances is decoded in little memory."""

import weakref
from types import SimpleNamespace

from dunnage.aws.instances import Instances
from dunnage.model.pods import EPOCH


class Item(dict):
    """A described instance, to which a weak reference can be made."""


def test_only_one_modest_page_of_instances_is_held_at_a_time():
    alive = weakref.WeakValueDictionary()
    usual = {
        "InstanceType": "m5.large",
        "State": {"Name": "running"},
        "Placement": {"AvailabilityZone": "us-east-1a"},
        "LaunchTime": EPOCH,
    }

    def describe_instances(**request):
        assert not alive
        assert request["MaxResults"] <= 250
        start = int(request.get("NextToken", 0))
        end = min(start + request["MaxResults"], 600)
        items = [Item(usual, InstanceId=f"i-{number}") for number in range(start, end)]
        alive.update((item["InstanceId"], item) for item in items)
        return {"Reservations": [{"Instances": items}], "NextToken": str(end) if end < 600 else ""}

    ec2 = SimpleNamespace(describe_instances=describe_instances)
    assert len(Instances(ec2, "prod").list()) == 600
