"""Whether the account has what the pools launch with."""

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
    _, arn = passable_profile(deployment, node_class)
    return node_entry(deployment, arn)


def selectors(deployment: Deployment, node_class: NodeClass) -> Result:
    runtime = deployment.runtime
    ec2, ssm = runtime.client("ec2"), runtime.client("ssm")
    found = Discovery(ec2, ssm, runtime.cluster, runtime.clock.now()).supply(node_class)
    vpc = described(deployment)["resourcesVpcConfig"]["vpcId"]
    subnets = call(ec2.describe_subnets, SubnetIds=[each.id for each in found.subnets])["Subnets"]
    groups = call(ec2.describe_security_groups, GroupIds=list(found.security_groups))
    strays = [each["SubnetId"] for each in subnets if each["VpcId"] != vpc]
    strays += [each["GroupId"] for each in groups["SecurityGroups"] if each["VpcId"] != vpc]
    if strays:
        return failed(f"{', '.join(strays)}: not in the cluster's VPC {vpc}; narrow the selectors")
    if short := [each for each in found.subnets if (each.free_addresses or 0) < _FEW_ADDRESSES]:
        left = (f"{each.id} ({each.zone}) has {each.free_addresses}" for each in short)
        return warning(f"few addresses are free: {', '.join(left)}")
    return ok(_summary(found))


def spot_role(deployment: Deployment) -> Result:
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


def _summary(found: ClassSupply) -> str:
    zones = counted(len({subnet.zone for subnet in found.subnets}), "zone")
    parts = [
        f"{counted(len(found.subnets), 'subnet')} in {zones}",
        counted(len(found.security_groups), "security group"),
        counted(len(found.images), "AMI"),
    ]
    if found.addresses is not None:
        parts.append(counted(len(found.addresses), "Elastic IP"))
    return ", ".join(parts)
