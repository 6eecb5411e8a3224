"""Tags, in EC2's form and in ours."""

from collections.abc import Mapping
from typing import Any

from dunnage.aws.calls import where
from dunnage.model.labels import TAG_CLUSTER, TAG_NODE_CLASS
from dunnage.model.node_classes import NodeClass


def class_tags(cluster_name: str, node_class: NodeClass) -> dict[str, str]:
    """What everything made for a class carries. The IAM policy rests on the cluster tag."""
    return {**node_class.tags, TAG_CLUSTER: cluster_name, TAG_NODE_CLASS: node_class.name}


def ours(cluster_name: str) -> dict[str, Any]:
    """The filter for what we made."""
    return where(f"tag:{TAG_CLUSTER}", cluster_name)


def tagging(resource_type: str, tags: Mapping[str, str]) -> dict[str, Any]:
    listed = [{"Key": key, "Value": value} for key, value in sorted(tags.items())]
    return {"ResourceType": resource_type, "Tags": listed}


def tags_of(resource: Mapping[str, Any]) -> dict[str, str]:
    return {tag["Key"]: tag["Value"] for tag in resource.get("Tags", ())}
