"""Implements the filters, pages and tags that EC2's calls have in common."""

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from dunnage_sandbox.dynamodb.client import refusal

Item = dict[str, Any]

_FILTERS = {
    "allocation-id": "AllocationId",
    "group-id": "GroupId",
    "group-name": "GroupName",
    "image-id": "ImageId",
    "instance-id": "InstanceId",
    "instance-match-criteria": "InstanceMatchCriteria",
    "name": "Name",
    "owner-id": "OwnerId",
    "state": "State",
    "subnet-id": "SubnetId",
    "zone-type": "ZoneType",
}


def tag_list(tags: Mapping[str, str]) -> list[Item]:
    return [{"Key": key, "Value": value} for key, value in tags.items()]


def tagged(resource_type: str, tags: Mapping[str, str]) -> Item:
    """Returns the TagSpecifications argument that tags a new resource."""
    specification = {"ResourceType": resource_type, "Tags": tag_list(tags)}
    return {"TagSpecifications": [specification]} if tags else {}


def tags_for(resource_type: str, request: Mapping[str, Any]) -> dict[str, str]:
    """Returns the tags that a request asks for on one type of resource."""
    return {
        tag["Key"]: tag["Value"]
        for specification in request.get("TagSpecifications", ())
        if specification["ResourceType"] == resource_type
        for tag in specification["Tags"]
    }


def filtered(items: Iterable[Item], request: Mapping[str, Any]) -> list[Item]:
    """Returns the items that match all of a request's Filters."""
    matching = list(items)
    for condition in request.get("Filters", ()):
        matching = [
            item
            for item in matching
            if any(
                fnmatchcase(value, wanted.replace("[", "[[]"))  # EC2 knows only * and ?
                for value in _values(item, condition["Name"])
                for wanted in condition["Values"]
            )
        ]
    return matching


def _values(item: Item, name: str) -> list[str]:
    if name.startswith("tag:"):
        return [tag["Value"] for tag in item["Tags"] if tag["Key"] == name[4:]]
    if name == "tag-key":
        return [tag["Key"] for tag in item["Tags"]]
    if name == "availability-zone" and "Placement" in item:
        return [item["Placement"]["AvailabilityZone"]]
    if name not in _FILTERS:
        raise refusal("describe", "InvalidParameterValue", f"The filter '{name}' is invalid")
    return [item[_FILTERS[name]]] if _FILTERS[name] in item else []


def page(key: str, items: Sequence[Any], request: Mapping[str, Any], most: int = 1000) -> Item:
    """Returns the page that a request asks for, with a NextToken if there are more items."""
    size = request.get("MaxResults", most)
    if size > most:
        raise refusal("describe", "InvalidMaxResults", f"MaxResults cannot be above {most}")
    start = int(request.get("NextToken", 0))
    more = {"NextToken": str(start + size)} if start + size < len(items) else {}
    return {key: list(items[start : start + size])} | more
