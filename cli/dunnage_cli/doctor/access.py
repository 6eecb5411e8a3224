"""Checks that the functions and the nodes can reach the cluster, and may do their work in it."""

from http import HTTPStatus
from typing import Any

from dunnage.aws.calls import call
from dunnage.aws.errors import AwsError
from dunnage.kube.transport import KubeError
from dunnage_cli.deployment import Deployment
from dunnage_cli.doctor.results import Result, failed, ok, warning

_Verbs = dict[tuple[str, str], tuple[str, ...]]

# The reconciler needs these only under `placement: Guided`, and these under `source: Cluster`.
_TO_GUIDE = ("", "pods", "patch")
_TO_READ_THE_CLUSTER: _Verbs = {
    ("", "podtemplates"): ("list",),
    ("apps", "deployments"): ("list",),
    ("apps", "replicasets"): ("list",),
    ("apps", "statefulsets"): ("list",),
    ("autoscaling.x-k8s.io", "capacitybuffers"): ("list",),
    ("autoscaling.x-k8s.io", "capacitybuffers/status"): ("patch",),
    ("coordination.k8s.io", "leases"): ("list",),
    ("karpenter.k8s.aws", "ec2nodeclasses"): ("list",),
    ("karpenter.k8s.aws", "ec2nodeclasses/status"): ("patch",),
    ("karpenter.sh", "nodeoverlays"): ("list",),
    ("karpenter.sh", "nodeoverlays/status"): ("patch",),
    ("karpenter.sh", "nodepools/status"): ("patch",),
}
_ONLY_NAMED = {"leases": "karpenter-leader-election"}

# What rbac.yaml grants each function's group: by API group and resource, the verbs.
NEEDS: dict[str, _Verbs] = {
    "reconciler": {
        ("", "nodes"): ("get", "list", "patch", "delete"),
        ("", "pods"): ("list", "delete", "patch"),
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
        **_TO_READ_THE_CLUSTER,
    },
    "watcher": {("", "nodes"): ("list", "watch"), ("", "pods"): ("list", "watch")},
    "interruption": {
        ("", "nodes"): ("get", "patch"),
        ("", "pods"): ("list",),
        ("", "pods/eviction"): ("create",),
    },
}

_REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
_POLICY = "dunnage-only-adds-its-toleration"
_POLICY_KINDS = ("validatingadmissionpolicies", "validatingadmissionpolicybindings")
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
    group, settings = f"dunnage:{function}", deployment.config().settings
    needed = [
        (api_group, path, verb)
        for (api_group, path), verbs in NEEDS[function].items()
        for verb in verbs
        if settings.reads_cluster or (api_group, path) not in _TO_READ_THE_CLUSTER
        if settings.is_guided or (api_group, path, verb) != _TO_GUIDE
    ]
    refused = [f"{need[2]} {need[1]}" for need in needed if not _may(deployment, group, *need)]
    may_patch_pods = function == "reconciler" and _may(deployment, group, *_TO_GUIDE)
    if not refused and may_patch_pods and not _has_policy(deployment):
        return failed(
            f"{group} may patch pods, and the admission policy {_POLICY} is not there to confine "
            "that; run `kubectl apply -f rbac.yaml` on Kubernetes 1.30 or later, or take that verb "
            "out of the role"
        )
    if not refused:
        return ok(f"{group} may do all that it needs")
    more = f" and {len(refused) - _MOST_NAMED} more" if len(refused) > _MOST_NAMED else ""
    named = ", ".join(refused[:_MOST_NAMED]) + more
    return failed(f"{group} may not {named}; run `kubectl apply -f rbac.yaml`")


def _may(deployment: Deployment, group: str, api_group: str, path: str, verb: str) -> bool:
    resource, _, subresource = path.partition("/")
    about = {"group": api_group, "resource": resource, "subresource": subresource, "verb": verb}
    if resource in _ONLY_NAMED:
        about["name"] = _ONLY_NAMED[resource]
    review = {
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SubjectAccessReview",
        "spec": {"groups": [group], "resourceAttributes": about},
    }
    reply = deployment.runtime.transport.request("POST", _REVIEWS, body=review)
    return bool(reply["status"]["allowed"])


def _has_policy(deployment: Deployment) -> bool:
    try:
        for kind in _POLICY_KINDS:
            path = f"/apis/admissionregistration.k8s.io/v1/{kind}/{_POLICY}"
            deployment.runtime.transport.request("GET", path)
    except KubeError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
        return False
    return True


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
