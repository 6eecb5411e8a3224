"""Finds placement groups, and turns the labels that a launch has pinned into EC2's arguments."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from dunnage.aws.calls import call, where
from dunnage.aws.errors import AwsError
from dunnage.aws.instances import Instances
from dunnage.aws.selectors import nothing_found
from dunnage.model import labels
from dunnage.model.node_classes import SelectorTerm
from dunnage.model.placement import PlacementGroup, Strategy

if TYPE_CHECKING:
    from types_boto3_ec2 import EC2Client
    from types_boto3_ec2.literals import MarketTypeType
    from types_boto3_ec2.type_defs import (
        DescribePlacementGroupsRequestTypeDef,
        LaunchTemplatePlacementRequestTypeDef,
    )


def find_placement_group(ec2: EC2Client, cluster_name: str, term: SelectorTerm) -> PlacementGroup:
    """Returns the available group with the term's id or name, or raises `AwsError`."""
    request: DescribePlacementGroupsRequestTypeDef = (
        {"GroupIds": [term.id]} if term.id else {"GroupNames": [str(term.name)]}
    )
    request["Filters"] = [where("state", "available")]
    reply = call(ec2.describe_placement_groups, **request)
    if not reply["PlacementGroups"]:
        raise nothing_found("the fields of placementGroupSelector", [term])
    item = reply["PlacementGroups"][0]
    name = item["GroupName"]
    try:
        strategy = Strategy(item["Strategy"])
    except ValueError:
        cause = f"placement group {name} has the strategy {item['Strategy']}"
        raise AwsError("Unsupported", f"{cause}, which is none of {', '.join(Strategy)}") from None
    # Others' instances fix a cluster group's zone, and take a spread group's racks.
    listed = {} if strategy is Strategy.PARTITION else Instances(ec2, cluster_name).list_group(name)
    foreign_zones = sorted(
        instance.zone
        for instance in listed.values()
        if instance.is_up and instance.tags.get(labels.TAG_CLUSTER) != cluster_name
    )
    partitions = item.get("PartitionCount", 0) if strategy is Strategy.PARTITION else 0
    return PlacementGroup(item["GroupId"], name, strategy, partitions, tuple(foreign_zones))


def placement_request(pinned: Mapping[str, str]) -> LaunchTemplatePlacementRequestTypeDef:
    """Returns the `Placement` of a launch template, which is empty for an ordinary launch."""
    placement: LaunchTemplatePlacementRequestTypeDef = {}
    if pinned.get(labels.TENANCY) == labels.DEDICATED:
        placement["Tenancy"] = "dedicated"
    if group := pinned.get(labels.PLACEMENT_GROUP_ID):
        placement["GroupId"] = group
    if partition := pinned.get(labels.PLACEMENT_PARTITION):
        placement["PartitionNumber"] = int(partition)
    return placement


def market_type(pinned: Mapping[str, str]) -> MarketTypeType | None:
    """Returns the market of a launch into a capacity block or an interruptible reservation."""
    if pinned.get(labels.RESERVATION_TYPE) == labels.CAPACITY_BLOCK:
        return "capacity-block"
    if pinned.get(labels.RESERVATION_INTERRUPTIBLE) == "true":
        return "interruptible-capacity-reservation"
    return None
