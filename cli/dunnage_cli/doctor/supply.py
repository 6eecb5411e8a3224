"""Checks that the account has what the pools launch with."""

from dunnage.aws.calls import call
from dunnage.aws.discovery import Discovery
from dunnage.aws.errors import AwsError
from dunnage.model.labels import CAPACITY_TYPE, SPOT
from dunnage.model.node_classes import NodeClass
from dunnage.model.supply import ClassSupply
from dunnage_cli.deployment import Deployment
from dunnage_cli.doctor.access import described, node_entry
from dunnage_cli.doctor.results import Result, failed, ok, warning
from dunnage_cli.terminal import counted
from dunnage_cli.versions.roles import passable_profile

_FEW_ADDRESSES = 50  # what one large node's first interface takes


def role(deployment: Deployment, node_class: NodeClass) -> Result:
    """Checks that the stack may pass a class's role, and that the role may join the cluster."""
    _, arn = passable_profile(deployment, node_class)
    return node_entry(deployment, arn)


def selectors(deployment: Deployment, node_class: NodeClass) -> Result:
    """Checks that a class's selectors find usable resources in the cluster's VPC."""
    runtime = deployment.runtime
    ec2, ssm = runtime.client("ec2"), runtime.client("ssm")
    supply = Discovery(ec2, ssm, runtime.cluster, runtime.clock.now()).supply(node_class)
    vpc = described(deployment)["resourcesVpcConfig"]["vpcId"]
    subnets = call(ec2.describe_subnets, SubnetIds=[subnet.id for subnet in supply.subnets])
    groups = call(ec2.describe_security_groups, GroupIds=list(supply.security_groups))
    strays = [subnet["SubnetId"] for subnet in subnets["Subnets"] if subnet["VpcId"] != vpc]
    strays += [group["GroupId"] for group in groups["SecurityGroups"] if group["VpcId"] != vpc]
    if strays:
        return failed(f"{', '.join(strays)}: not in the cluster's VPC {vpc}; narrow the selectors")
    if not any(subnet.free_addresses for subnet in supply.subnets):
        full = ", ".join(subnet.id for subnet in supply.subnets)
        return failed(f"every subnet is full ({full}); free addresses, or select another")
    nearly_full = [
        f"{subnet.id} ({subnet.zone}) "
        + (f"has {subnet.free_addresses}" if subnet.free_addresses else "is full")
        for subnet in supply.subnets
        if (subnet.free_addresses or 0) < _FEW_ADDRESSES
    ]
    if nearly_full:
        return warning(f"few addresses are free: {', '.join(nearly_full)}")
    return ok(_summary(supply))


def spot_role(deployment: Deployment) -> Result:
    """Checks that the account has EC2's spot service role, if any pool allows spot."""
    pools = deployment.config().pools.values()
    if not any(pool.requirements.get(CAPACITY_TYPE).allows(SPOT) for pool in pools):
        return ok("no pool allows spot")
    try:
        call(deployment.outside.client("iam").get_role, RoleName="AWSServiceRoleForEC2Spot")
    except AwsError as error:
        if error.code != "NoSuchEntity":
            raise
        return failed("AWSServiceRoleForEC2Spot is missing; deploy with CreateSpotServiceRole=true")
    return ok("AWSServiceRoleForEC2Spot exists")


def _summary(supply: ClassSupply) -> str:
    zones = counted(len({subnet.zone for subnet in supply.subnets}), "zone")
    parts = [
        f"{counted(len(supply.subnets), 'subnet')} in {zones}",
        counted(len(supply.security_groups), "security group"),
        counted(len(supply.images), "AMI"),
    ]
    if supply.addresses is not None:
        parts.append(counted(len(supply.addresses), "Elastic IP"))
    return ", ".join(parts)
