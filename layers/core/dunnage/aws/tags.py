"""Converts tags between EC2's form and a mapping, and says which tags our resources carry."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from dunnage.aws.calls import where
from dunnage.model.disks import Disk
from dunnage.model.labels import (
    TAG_CLUSTER,
    TAG_DISK_COST,
    TAG_DISK_GIB,
    TAG_EKS_CLUSTER,
    TAG_NODE_CLASS,
)
from dunnage.model.node_classes import NodeClass

if TYPE_CHECKING:
    from types_boto3_ec2.literals import ResourceTypeType
    from types_boto3_ec2.type_defs import FilterTypeDef, TagSpecificationTypeDef


def class_tags(cluster_name: str, node_class: NodeClass) -> dict[str, str]:
    """Returns the tags of all that is made for a class. The IAM policy needs the cluster tag."""
    own = {
        TAG_CLUSTER: cluster_name,
        TAG_EKS_CLUSTER: cluster_name,
        TAG_NODE_CLASS: node_class.name,
    }
    return {**node_class.tags, **own}


def disk_tags(disk: Disk) -> dict[str, str]:
    """Returns the tags from which an instance's disk is known if its row is lost."""
    return {TAG_DISK_GIB: str(disk.filesystem_gib), TAG_DISK_COST: f"{disk.hourly_cost:.9f}"}


def ours(cluster_name: str) -> FilterTypeDef:
    """Returns the EC2 filter for the resources that Dunnage made for this cluster."""
    return where(f"tag:{TAG_CLUSTER}", cluster_name)


def tagging(resource_type: ResourceTypeType, tags: Mapping[str, str]) -> TagSpecificationTypeDef:
    """Returns the part of an EC2 request that tags the resources of one type as they are made."""
    return {
        "ResourceType": resource_type,
        "Tags": [{"Key": key, "Value": value} for key, value in sorted(tags.items())],
    }


def tags_of(resource: Mapping[str, Any]) -> dict[str, str]:
    """Returns the tags of any resource that EC2 describes."""
    return {tag["Key"]: tag["Value"] for tag in resource.get("Tags", ())}
