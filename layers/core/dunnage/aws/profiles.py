"""From a node class's `role` to the instance profile that EC2 wants."""

from typing import Any

from dunnage.aws.calls import call
from dunnage.aws.errors import AwsError


def instance_profile_of(iam: Any, role: str) -> str:
    """The name of a profile that holds the role, which is given by name, path or ARN."""
    name = role.rpartition("/")[2]
    reply = call(iam.list_instance_profiles_for_role, RoleName=name, MaxItems=1000)
    if not reply["InstanceProfiles"]:
        raise AwsError(
            "NoInstanceProfile",
            f"role {name} is in no instance profile; make one with `aws iam "
            "create-instance-profile` and `aws iam add-role-to-instance-profile`",
        )
    best = min(reply["InstanceProfiles"], key=lambda p: (_is_borrowed(p), p["InstanceProfileName"]))
    return str(best["InstanceProfileName"])


def _is_borrowed(profile: dict[str, Any]) -> bool:
    """Karpenter and EKS node groups delete the profiles that they made, so those come last."""
    return "/karpenter/" in profile["Path"] or profile["InstanceProfileName"].startswith("eks-")
