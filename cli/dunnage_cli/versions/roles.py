"""Finds the instance profile that a class launches with."""

from dunnage.aws.calls import call
from dunnage.aws.errors import AwsError
from dunnage.aws.profiles import instance_profile_of
from dunnage.model.node_classes import NodeClass
from dunnage_cli.deployment import Deployment


def passable_profile(deployment: Deployment, node_class: NodeClass) -> tuple[str, str]:
    """Returns a class's instance profile and the ARN of its role.

    Raises AwsError, with what to do, if there is none or the stack may not pass the role.
    """
    iam, outputs = deployment.outside.client("iam"), deployment.outputs
    if profile := node_class.instance_profile:
        name = profile.rpartition("/")[2]
    else:
        role = str(node_class.role)
        is_stacks = role.rpartition("/")[2] == outputs.get("NodeRoleName")
        own = outputs.get("NodeInstanceProfileName") if is_stacks else None
        profile = name = own or instance_profile_of(iam, role)
    roles = call(iam.get_instance_profile, InstanceProfileName=name)["InstanceProfile"]["Roles"]
    if not roles:
        raise AwsError("EmptyInstanceProfile", f"instance profile {name} holds no role")
    arn, passable = roles[0]["Arn"], outputs["PassableRoleArns"].split(",")
    if arn not in passable:
        raise AwsError(
            "RoleNotPassable",
            f"the stack may pass {', '.join(passable)}, but not {arn}; "
            "add it to the parameter ExtraNodeRoleArns and deploy again",
        )
    return profile, arn
