"""Checks that the functions and the nodes can reach the cluster, and may do their work in it."""

from typing import Any

from dunnage.aws.calls import call
from dunnage.aws.errors import AwsError
from dunnage_cli.deployment import Deployment
from dunnage_cli.doctor.results import Result, failed, ok, warning

# What rbac.yaml grants each function's group: by API group and resource, the verbs.
NEEDS: dict[str, dict[tuple[str, str], tuple[str, ...]]] = {
    "reconciler": {
        ("", "nodes"): ("get", "list", "patch", "delete"),
        ("", "pods"): ("list", "delete"),
        ("", "pods/eviction"): ("create",),
        ("", "events"): ("list", "create"),
        ("", "limitranges"): ("list",),
        ("", "namespaces"): ("list",),
        ("", "persistentvolumeclaims"): ("list",),
        ("", "persistentvolumes"): ("list",),
        ("apps", "daemonsets"): ("list",),
        ("node.k8s.io", "runtimeclasses"): ("list",),
        ("policy", "poddisruptionbudgets"): ("list",),
        ("storage.k8s.io", "csinodes"): ("list",),
        ("storage.k8s.io", "storageclasses"): ("list",),
        ("storage.k8s.io", "volumeattachments"): ("list",),
        ("karpenter.sh", "nodeclaims"): ("list",),
        ("karpenter.sh", "nodepools"): ("list",),
    },
    "watcher": {("", "nodes"): ("list", "watch"), ("", "pods"): ("list", "watch")},
    "interruption": {
        ("", "nodes"): ("get", "patch"),
        ("", "pods"): ("list",),
        ("", "pods/eviction"): ("create",),
    },
}

_REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
_MOST_NAMED = 4


def described(deployment: Deployment) -> dict[str, Any]:
    """Returns EKS's whole description of the stack's cluster."""
    eks = deployment.outside.client("eks")
    return dict(call(eks.describe_cluster, name=deployment.cluster_name)["cluster"])


def endpoint(deployment: Deployment) -> Result:
    """Checks that the functions have a network path to the API server."""
    network = described(deployment)["resourcesVpcConfig"]
    in_vpc = "FunctionSecurityGroupId" in deployment.outputs
    is_open = network["endpointPublicAccess"] and "0.0.0.0/0" in network["publicAccessCidrs"]
    if in_vpc and network["endpointPrivateAccess"]:
        return ok("private, and the functions are in the VPC")
    if is_open:
        return ok("public")
    if in_vpc:
        return warning("public for some addresses only; the NAT gateway's must be among them")
    return failed(
        "private or restricted by address, and the functions are outside the VPC; "
        "deploy with VpcId, SubnetIds and ClusterSecurityGroupId"
    )


def function_entry(deployment: Deployment, function: str) -> Result:
    """Checks that a function's role has an access entry in its Kubernetes group."""
    role, group = deployment.outputs[f"{function.title()}RoleArn"], f"dunnage:{function}"
    entry = _entry(deployment, role)
    if entry is None:
        return failed(f"{role} has none; deploy the stack again")
    if group not in entry.get("kubernetesGroups", ()):
        return failed(f"{role} is not in the group {group}; add it to its access entry")
    return ok(f"in the group {group}")


def node_entry(deployment: Deployment, role: str) -> Result:
    """Checks that nodes with the role of this ARN may join the cluster."""
    entry = _entry(deployment, role)
    if entry and entry["type"] == "EC2_LINUX":
        return ok(f"{role} may join")
    if entry:
        return failed(f"{role} has an entry of type {entry['type']}; nodes need EC2_LINUX")
    advice = f"{role} has no access entry; make one of type EC2_LINUX"
    if described(deployment)["accessConfig"]["authenticationMode"] == "API":
        return failed(advice)
    return warning(f"{advice}, unless the aws-auth ConfigMap lets it join")


def rbac(deployment: Deployment, function: str) -> Result:
    """Checks a function's RBAC by asking the API server, so that the user's own roles count."""
    group = f"dunnage:{function}"
    refused = []
    for (api_group, path), verbs in NEEDS[function].items():
        resource, _, subresource = path.partition("/")
        for verb in verbs:
            about = {"group": api_group, "resource": resource, "subresource": subresource}
            review = {
                "apiVersion": "authorization.k8s.io/v1",
                "kind": "SubjectAccessReview",
                "spec": {"groups": [group], "resourceAttributes": about | {"verb": verb}},
            }
            reply = deployment.runtime.transport.request("POST", _REVIEWS, body=review)
            if not reply["status"]["allowed"]:
                refused.append(f"{verb} {path}")
    if not refused:
        return ok(f"{group} may do all that it needs")
    more = f" and {len(refused) - _MOST_NAMED} more" if len(refused) > _MOST_NAMED else ""
    named = ", ".join(refused[:_MOST_NAMED]) + more
    return failed(f"{group} may not {named}; run `kubectl apply -f rbac.yaml`")


def _entry(deployment: Deployment, role: str) -> dict[str, Any] | None:
    eks = deployment.outside.client("eks")
    try:
        reply = call(
            eks.describe_access_entry, clusterName=deployment.cluster_name, principalArn=role
        )
    except AwsError as error:
        if error.code == "ResourceNotFoundException":
            return None
        raise
    return dict(reply["accessEntry"])
