"""The roles in the template, against the calls that the real handlers make in the sandbox."""

import pytest

from dunnage.aws.dry_runs import DRY_RUNS
from dunnage.aws.errors import AwsError
from dunnage.model.labels import TAG_CLUSTER
from dunnage_sandbox import manifests as m
from dunnage_sandbox.dynamodb.client import refusal
from dunnage_sandbox.gates import KUBERNETES
from tests.aws.builders import failing
from tests.controllers.worlds import ZONE_A, configure, runs_all, world_of
from tests.stack.iam import Need, ec2_arn, granting, listed, needs
from tests.stack.stacks import ACCOUNT, FUNCTIONS, REGION, Stack

KEY = f"arn:aws:kms:{REGION}:{ACCOUNT}:key/1234abcd-12ab-34cd-56ef-1234567890ab"
PARAMETERS = {
    "NodeRoleName": "nodes",
    "ExtraNodeRoleArns": f"arn:aws:iam::{ACCOUNT}:role/edge",
    "VolumeKeyArns": KEY,
    "ImageParameterArns": f"arn:aws:ssm:{REGION}:{ACCOUNT}:parameter/images/*",
}
TAGS = {"use": "edge"}
CAPACITY_TYPE = "karpenter.sh/capacity-type"

# Used by Lambda itself on the role's behalf, or by EBS for images under another key.
NOT_BY_HANDLERS = ("logs:", "sqs:SendMessage", "kms:DescribeKey", "kms:ReEncrypt")


def edge_class(account):
    """Returns a class that uses every feature that takes a permission of its own."""
    account.add_role("edge")
    account.addresses.add(TAGS)
    account.ec2.placement.add("edge", "spread")
    account.market.reserve("m5.large", ZONE_A, 1, TAGS)
    image = account.images.add("edge")
    account.client("ssm").put_parameter(Name="/images/edge", Value=image, Type="String")
    disk = {"volumeSize": "40Gi", "encrypted": True, "kmsKeyID": KEY, "snapshotID": "snap-0123abcd"}
    return m.node_class(
        "edge",
        role="edge",
        amiFamily="AL2023",
        placementGroupSelector={"name": "edge"},
        amiSelectorTerms=[{"ssmParameter": "/images/edge"}],
        elasticIPSelectorTerms=[{"tags": TAGS}],
        capacityReservationSelectorTerms=[{"tags": TAGS}],
        blockDeviceMappings=[{"deviceName": "/dev/xvda", "ebs": disk}],
    )


@pytest.fixture(scope="module")
def asked():
    """Gives each function's needs, from the first catalog to the removal of the last template."""
    world, asked = world_of(watcher=True, fetch_catalog=True), []

    def record(call, send):
        if call.service != KUBERNETES:
            for need in needs(call.service, call.operation, call.arguments, world.account):
                asked.append((call.function, need))
        return send()

    world.gates.append(record)
    pools = {"spot": "default", "on-demand": "default", "reserved": "edge"}
    configure(
        world,
        m.node_class(),
        edge_class(world.account),
        *(
            m.node_pool(kind, class_name=name, allowed={CAPACITY_TYPE: [kind]})
            for kind, name in pools.items()
        ),
    )
    world.lambdas.invoke("reconciler")  # ahead of the catalog function, so that it fetches its own
    world.run(10)
    for kind in pools:
        world.cluster.apply(m.deployment(kind, 1, nodeSelector={CAPACITY_TYPE: kind}))
    assert runs_all(world)
    world.lambdas.invoke("reconciler", {"detail-type": DRY_RUNS, "detail": {"request": "1"}})
    world.run(1)
    assert world.account.diagnostics.dry_runs
    pricing = world.account.layer["pricing"]
    pricing["get_products"] = failing(refusal("get_products", "AccessDeniedException", "no"))
    world.lambdas.tolerate = lambda error: isinstance(error, AwsError)
    world.lambdas.invoke("catalog")  # which looks at the stored one, for prices to go on with
    world.reclaim(
        next(machine.id for machine in world.ec2.live() if machine.capacity_type == "spot")
    )
    world.run(300)
    for kind in pools:
        world.cluster.scale(f"default/{kind}", 0)
    assert world.run_until(lambda: not world.account.templates.data, within=3 * 3600)
    return asked


def refused(asked, stack):
    statements = {function: stack.statements(function) for function in FUNCTIONS}
    return [(who, need) for who, need in asked if not granting(statements[who], need)]


def test_every_call_is_allowed(asked):
    assert refused(asked, Stack(**PARAMETERS)) == []


def test_every_call_is_allowed_in_a_vpc(asked):
    network = {"VpcId": "vpc-1", "SubnetIds": "subnet-1", "ClusterSecurityGroupId": "sg-1"}
    assert refused(asked, Stack(**PARAMETERS, **network)) == []


@pytest.mark.parametrize("function", FUNCTIONS)
def test_no_role_has_an_action_that_goes_unused(asked, function):
    statements = Stack(**PARAMETERS).statements(function)
    granted = {
        (statement["Sid"], action)
        for statement in statements
        for action in listed(statement["Action"])
        if not action.startswith(NOT_BY_HANDLERS)
    }
    used = {
        (sid, need.action)
        for who, need in asked
        if who == function
        for sid in granting(statements, need)
    }
    assert granted - used == set()


@pytest.mark.parametrize(
    ("change", "action"),
    [
        ({"NodeRoleName": "other"}, "iam:PassRole"),
        ({"ExtraNodeRoleArns": ""}, "iam:PassRole"),
        ({"VolumeKeyArns": ""}, "kms:CreateGrant"),
        ({"ImageParameterArns": ""}, "ssm:GetParameters"),
        ({"ClusterName": "other"}, "ec2:RunInstances"),
        ({"ClusterName": "other"}, "ec2:TerminateInstances"),
    ],
)
def test_a_stack_deployed_otherwise_refuses_the_same_calls(asked, change, action):
    assert action in {need.action for _, need in refused(asked, Stack(**PARAMETERS | change))}


@pytest.mark.parametrize(
    "need",
    [
        Need("ec2:TerminateInstances", ec2_arn("instance", "i-1")),
        Need("ec2:RunInstances", ec2_arn("instance")),
        Need("ec2:RunInstances", ec2_arn("launch-template", "lt-1")),
        Need("ec2:DeleteLaunchTemplate", ec2_arn("launch-template", "lt-1")),
        Need("ec2:AssociateAddress", ec2_arn("network-interface", "eni-1")),
        Need("ec2:DeleteNetworkInterface", ec2_arn("network-interface", "eni-1")),
        Need("ec2:CreateTags", ec2_arn("instance"), {f"aws:RequestTag/{TAG_CLUSTER}": "demo"}),
        Need("iam:PassRole", f"arn:aws:iam::{ACCOUNT}:role/nodes", {"iam:PassedToService": "x"}),
        Need("ssm:GetParameters", f"arn:aws:ssm:{REGION}:{ACCOUNT}:parameter/password"),
    ],
    ids=lambda need: need.action,
)
def test_no_function_may_touch_what_is_not_ours(need):
    stack = Stack(**PARAMETERS, VpcId="vpc-1")
    assert not any(granting(stack.statements(function), need) for function in FUNCTIONS)


def test_only_the_reconciler_may_launch_terminate_or_move_a_counter(asked):
    stack = Stack(**PARAMETERS)
    weighty = [
        need
        for _, need in asked
        if need.action in ("ec2:CreateFleet", "ec2:TerminateInstances", "dynamodb:UpdateItem")
    ]
    able = {
        name for name in FUNCTIONS for need in weighty if granting(stack.statements(name), need)
    }
    assert able == {"reconciler"}
