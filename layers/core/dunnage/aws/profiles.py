"""Finds the instance profile that EC2 needs for a node class's `role`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dunnage.aws.calls import call
from dunnage.aws.errors import AwsError

if TYPE_CHECKING:
    from types_boto3_iam import IAMClient
    from types_boto3_iam.type_defs import InstanceProfileTypeDef


def instance_profile_of(iam: IAMClient, role: str) -> str:
    """Returns the name of a profile that holds the role, which is given by name, path or ARN."""
    if not (names := instance_profiles_of(iam, role)):
        raise AwsError(
            "NoInstanceProfile",
            f"role {role.rpartition('/')[2]} is in no instance profile; make one with `aws iam "
            "create-instance-profile` and `aws iam add-role-to-instance-profile`",
        )
    return names[0]


def instance_profiles_of(iam: IAMClient, role: str) -> list[str]:
    """Returns the names of all the profiles that hold the role, the best first."""
    name = role.rpartition("/")[2]
    reply = call(iam.list_instance_profiles_for_role, RoleName=name, MaxItems=1000)
    ranked = sorted(
        (_is_borrowed(profile), profile["InstanceProfileName"])
        for profile in reply["InstanceProfiles"]
    )
    return [name for _, name in ranked]


def _is_borrowed(profile: InstanceProfileTypeDef) -> bool:
    """Returns whether Karpenter or an EKS node group made the profile, and so may delete it."""
    return "/karpenter/" in profile["Path"] or profile["InstanceProfileName"].startswith("eks-")
