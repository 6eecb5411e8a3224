"""Simulates placement groups, and the launches that EC2 refuses because of one."""

from collections.abc import Iterable, Mapping
from typing import Any

from dunnage_sandbox.account.replies import Item, filtered
from dunnage_sandbox.dynamodb.client import refusal

_SPREAD_IN_ZONE = 7
_UNKNOWN = "InvalidPlacementGroup.Unknown"


class PlacementGroups:
    """The account's placement groups."""

    def __init__(self) -> None:
        self.groups: dict[str, Item] = {}  # by id
        self._made = 0

    def add(self, name: str, strategy: str, partitions: int = 0) -> str:
        """Creates a group, and returns its id."""
        self._made += 1
        key = f"pg-{self._made:017x}"
        fields = {"GroupId": key, "GroupName": name, "Strategy": strategy, "State": "available"}
        self.groups[key] = fields | ({"PartitionCount": partitions} if partitions else {})
        return key

    def describe_placement_groups(self, **request: Any) -> Item:
        ids, names = request.get("GroupIds", ()), request.get("GroupNames", ())
        found = [
            group
            for key, group in self.groups.items()
            if key in ids or group["GroupName"] in names or not (ids or names)
        ]
        if len(found) < len(ids) + len(names):
            message = f"The placement group '{[*ids, *names][0]}' is unknown."
            raise refusal("describe_placement_groups", _UNKNOWN, message)
        return {"PlacementGroups": filtered(found, request)}

    def fault(
        self, placement: Mapping[str, Any], zone: str, zones_of_members: Iterable[str]
    ) -> tuple[str, str] | None:
        """Returns EC2's code and message if a group cannot take one more instance in a zone."""
        group, zones = self.groups.get(placement["GroupId"]), list(zones_of_members)
        if group is None:
            return _UNKNOWN, f"The placement group '{placement['GroupId']}' is unknown."
        if placement.get("PartitionNumber", 0) > group.get("PartitionCount", 0):
            return "InvalidParameterValue", "The placement group has no such partition."
        if group["Strategy"] == "cluster" and set(zones) - {zone}:
            return "InvalidParameterValue", "The placement group is in use in another zone."
        if group["Strategy"] == "spread" and zones.count(zone) >= _SPREAD_IN_ZONE:
            return "UnfulfillableCapacity", "The spread placement group is full in this zone."
        return None
