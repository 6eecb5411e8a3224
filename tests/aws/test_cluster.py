"""EKS, IAM and Lambda, of which the functions ask little."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest

from dunnage.aws.eks import describe_cluster
from dunnage.aws.errors import AwsError
from dunnage.aws.profiles import instance_profile_of
from dunnage.aws.wake import wake


@pytest.mark.parametrize("cidr", ["10.100.0.0/16", "fd30:1c53:5f8a::/108"])
def test_a_cluster_gives_what_a_node_needs_to_join(account, cidr):
    account.cluster = replace(account.cluster, service_cidr=cidr)

    assert describe_cluster(account.client("eks"), "demo") == account.cluster


def test_a_cluster_that_is_absent_or_still_being_made_is_an_error(account):
    with pytest.raises(AwsError, match="No cluster found for name: other"):
        describe_cluster(account.client("eks"), "other")

    making = SimpleNamespace(describe_cluster=lambda name: {"cluster": {"status": "CREATING"}})
    with pytest.raises(AwsError, match="is CREATING"):
        describe_cluster(making, "demo")


@pytest.mark.parametrize(
    ("theirs", "path"),
    [("demo_123", "/karpenter/us-east-1/demo/"), ("demo_15263850527659566410", "/")],
)
def test_karpenters_own_profile_is_never_chosen_and_a_node_groups_is_last(account, theirs, path):
    iam = account.client("iam")
    account.add_role("workers", theirs, path)
    with pytest.raises(AwsError, match=f"only in Karpenter's .*{theirs}.* --role-name workers`"):
        instance_profile_of(iam, "workers")

    for profile in ("eks-0abc", "workers"):
        iam.create_instance_profile(InstanceProfileName=profile)
        iam.add_role_to_instance_profile(InstanceProfileName=profile, RoleName="workers")

    assert instance_profile_of(iam, "arn:aws:iam::123456789012:role/path/workers") == "workers"


def test_a_role_in_no_profile_is_told_how_to_get_one(account):
    iam = account.client("iam")
    iam.create_role(RoleName="bare", AssumeRolePolicyDocument="{}")

    with pytest.raises(AwsError, match="create-instance-profile"):
        instance_profile_of(iam, "bare")


def test_a_wake_up_does_not_wait_for_the_reconciler(account):
    sent = []
    client = account.client("lambda")
    account.layer["lambda"]["invoke"] = lambda **request: sent.append(request) or {}

    wake(client, "dunnage-reconciler", "a pod is pending")

    (request,) = sent
    assert (request["FunctionName"], request["InvocationType"]) == ("dunnage-reconciler", "Event")
    assert json.loads(request["Payload"])["detail"] == {"why": "a pod is pending"}
