import pytest

from dunnage.aws.errors import AwsError
from dunnage.aws.instances import Instances
from dunnage_sandbox.account.account import Account
from dunnage_sandbox.dynamodb.client import refusal
from tests.aws.builders import launched, stranger
from tests.builders import ZONE_A


@pytest.fixture(params=["moto", "memory"])
def either(request, clock):
    """The simulation's backend is held to what moto does."""
    return request.getfixturevalue("account") if request.param == "moto" else Account(clock)


def instances_of(account):
    return Instances(account.client("ec2"), account.cluster_name)


def test_only_our_clusters_instances_are_listed(either, clock):
    (ours,) = launched(either, capacity_type="spot")
    stranger(either)
    stranger(either, {"dunnage:cluster": "demo-2", "kubernetes.io/cluster/demo": "owned"})
    started = clock.now()
    clock.sleep(30)

    (instance,) = instances_of(either).list().values()

    assert (instance.id, instance.instance_type, instance.zone) == (ours, "m5.large", ZONE_A)
    assert (instance.spot, instance.launched_at) == (True, started)
    assert instance.subnet == either.network.subnet_in(ZONE_A).id
    assert instance.tags["dunnage:disk-gib"] == "20"


def test_a_listing_lags_and_an_ended_instance_lingers(either, clock):
    either.ec2.lag = lambda _: 5
    instances = instances_of(either)
    (key,) = launched(either)
    clock.after(30, lambda: either.ec2.end(key, "Client.InternalError: the key is unusable"))

    seen = []
    for seconds in (4, 2, 28, 2, 30, 3600):
        clock.sleep(seconds)
        seen.append(instances.list().get(key))

    states = [instance and instance.state for instance in seen]
    assert states == [None, "pending", "running", "shutting-down", "terminated", None]
    assert (seen[4].subnet, seen[4].state_reason) == (
        "",
        "Client.InternalError: the key is unusable",
    )


def test_every_page_is_read_and_a_page_that_fails_fails_the_listing(clock):
    account = Account(clock)
    launched(account, count=1000)
    clock.sleep(5)
    launched(account, token="more")
    clock.sleep(5)
    assert len(instances_of(account).list()) == 1001

    def first_page_only(**request):
        if "NextToken" in request:
            raise refusal("describe_instances", "RequestLimitExceeded", "", status=503)
        return account.ec2.describe_instances(**request)

    account.layer["ec2"]["describe_instances"] = first_page_only
    with pytest.raises(AwsError, match="RequestLimitExceeded"):
        instances_of(account).list()


def test_an_unknown_id_does_not_save_the_others_from_termination(either, clock):
    ids = launched(either, count=4)
    clock.sleep(30)

    instances_of(either).terminate([*ids[1:], "i-0ffffffffffffffff"])

    clock.sleep(30)
    assert [machine.id for machine in either.ec2.live()] == ids[:1]


def test_a_protected_instance_is_reported_once_the_others_have_been_ended(account, clock):
    ids = launched(account, count=4)
    clock.sleep(30)

    def terminate(**request):
        if min(ids) in request["InstanceIds"]:
            raise refusal("terminate_instances", "OperationNotPermitted", "protected")
        return account.ec2.terminate_instances(**request)

    account.layer["ec2"]["terminate_instances"] = terminate
    with pytest.raises(AwsError, match="protected"):
        instances_of(account).terminate(ids)

    clock.sleep(30)
    assert [machine.id for machine in account.ec2.live()] == [min(ids)]


def test_an_address_stays_with_its_instance_until_that_ends(either, clock):
    first, second = launched(either, count=2)
    address, instances = either.addresses.add({}), instances_of(either)
    clock.sleep(30)

    instances.associate(first, address)
    instances.associate(first, address)
    with pytest.raises(AwsError, match="AlreadyAssociated"):
        instances.associate(second, address)
    assert (instances.address_of(first), instances.address_of(second)) == (address, None)

    either.ec2.end(first)
    clock.sleep(30)
    instances.associate(second, address)
    assert instances.address_of(second) == address


def test_an_instance_that_is_still_pending_takes_no_address(account, clock):
    (key,) = launched(account)
    clock.sleep(3)

    with pytest.raises(AwsError, match="IncorrectInstanceState"):
        instances_of(account).associate(key, account.addresses.add({}))


def test_the_layer_shows_instances_past_motos_first_page(account, clock):
    ids = launched(account, count=101)
    clock.sleep(5)

    assert set(instances_of(account).list()) == set(ids)
