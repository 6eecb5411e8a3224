"""What EKS says of the cluster."""

from typing import Any

from dunnage.aws.calls import call
from dunnage.aws.errors import AwsError
from dunnage.model.supply import ClusterInfo


def describe_cluster(eks: Any, name: str) -> ClusterInfo:
    cluster = call(eks.describe_cluster, name=name)["cluster"]
    network = cluster.get("kubernetesNetworkConfig", {})
    cidr = network.get("serviceIpv6Cidr") or network.get("serviceIpv4Cidr")
    certificate = cluster.get("certificateAuthority", {}).get("data")
    if not (cluster.get("endpoint") and certificate and cidr):
        status = cluster.get("status", "not ready")
        raise AwsError("ClusterNotReady", f"cluster {name} is {status} and cannot be joined yet")
    return ClusterInfo(name, cluster["endpoint"], certificate, cidr, cluster["version"])
