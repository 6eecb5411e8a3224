"""Reads from EKS what a node needs to know to join the cluster."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dunnage.aws.calls import call
from dunnage.aws.errors import AwsError
from dunnage.model.supply import ClusterInfo

if TYPE_CHECKING:
    from types_boto3_eks import EKSClient


def describe_cluster(eks: EKSClient, name: str) -> ClusterInfo:
    """Returns the cluster's connection details. Raises `AwsError` if it cannot be joined yet."""
    cluster = call(eks.describe_cluster, name=name)["cluster"]
    network = cluster.get("kubernetesNetworkConfig", {})
    cidr = network.get("serviceIpv6Cidr") or network.get("serviceIpv4Cidr")
    certificate = cluster.get("certificateAuthority", {}).get("data")
    if not (cluster.get("endpoint") and certificate and cidr):
        status = cluster.get("status", "not ready")
        raise AwsError("ClusterNotReady", f"cluster {name} is {status} and cannot be joined yet")
    return ClusterInfo(name, cluster["endpoint"], certificate, cidr, cluster["version"])
