"""Finds the instance profile that EC2 needs for a node class's `role`."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from dunnage.aws.calls import call
from dunnage.aws.errors import AwsError

if TYPE_CHECKING:
    from types_boto3_iam import IAMClient
    from types_boto3_iam.type_defs import InstanceProfileTypeDef

# Karpenter names a profile `<cluster>_<hash>`, with a 64-bit hash in decimal.
_KARPENTERS_NAME = re.compile(r".+_\d{13,20}")


def instance_profile_of(iam: IAMClient, role: str) -> str:
    """Returns the name of a profile that holds the role, which is given by name, path or ARN."""
    profiles, name = _profiles_holding(iam, role), role.rpartition("/")[2]
    if usable := _best_first(profiles):
        return usable[0]
    lack = "is in no instance profile"
    if profiles:
        theirs = profiles[0]["InstanceProfileName"]
        lack = f"is only in Karpenter's instance profile {theirs}, which Karpenter will delete"
    raise AwsError(
        "NoInstanceProfile",
        f"role {name} {lack}; make one with `aws iam create-instance-profile "
        f"--instance-profile-name {name}` and `aws iam add-role-to-instance-profile "
        f"--instance-profile-name {name} --role-name {name}`",
    )


def instance_profiles_of(iam: IAMClient, role: str) -> list[str]:
    """Returns the names of the profiles that hold the role, the best first, less Karpenter's."""
    return _best_first(_profiles_holding(iam, role))


def _profiles_holding(iam: IAMClient, role: str) -> list[InstanceProfileTypeDef]:
    name = role.rpartition("/")[2]
    reply = call(iam.list_instance_profiles_for_role, RoleName=name, MaxItems=1000)
    return reply["InstanceProfiles"]


def _best_first(profiles: list[InstanceProfileTypeDef]) -> list[str]:
    """Returns the profiles' names, without Karpenter's, and with those of node groups last."""
    names = (
        profile["InstanceProfileName"]
        for profile in profiles
        if not profile["Path"].startswith("/karpenter/")
        and not _KARPENTERS_NAME.fullmatch(profile["InstanceProfileName"])
    )
    return sorted(names, key=lambda name: (name.startswith("eks-"), name))
