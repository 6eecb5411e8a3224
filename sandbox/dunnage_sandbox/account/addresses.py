"""Simulates Elastic IPs."""

from collections.abc import Mapping
from typing import Any

from dunnage_sandbox.account.machines import Ec2, Machine
from dunnage_sandbox.account.replies import Item, filtered, tagged
from dunnage_sandbox.dynamodb.client import refusal


class Addresses:
    """The account's Elastic IPs. An association ends with its instance."""

    def __init__(self, backend: Any, ec2: Ec2) -> None:
        self._holders: dict[str, Machine] = {}
        self._backend, self._ec2 = backend, ec2

    def add(self, tags: Mapping[str, str]) -> str:
        """Allocates an Elastic IP, and returns its allocation id."""
        made = self._backend.allocate_address(Domain="vpc", **tagged("elastic-ip", tags))
        return str(made["AllocationId"])

    def holders(self) -> dict[str, Machine]:
        """Returns the instance that holds each associated address, by allocation id."""
        return {
            key: holder for key, holder in self._holders.items() if holder.state != "terminated"
        }

    def describe_addresses(self, **request: Any) -> Item:
        holders = self.holders()
        shown = []
        # The backend knows nothing of associations, so it cannot filter by them.
        by_holder = [term for term in request.get("Filters", ()) if term["Name"] == "instance-id"]
        others = [term for term in request.get("Filters", ()) if term not in by_holder]
        for item in self._backend.describe_addresses(**request | {"Filters": others})["Addresses"]:
            holder = holders.get(item["AllocationId"])
            association = holder and {
                "AssociationId": "eipassoc" + holder.id[1:],
                "InstanceId": holder.id,
                "NetworkInterfaceId": holder.interface,
            }
            shown.append(item | (association or {}))
        return {"Addresses": filtered(shown, {"Filters": by_holder})}

    def associate_address(self, **request: Any) -> Item:
        key, interface = request["AllocationId"], request["NetworkInterfaceId"]
        machine = next((other for other in self._ec2.live() if other.interface == interface), None)
        if machine is None:
            message = f"The networkInterface ID '{interface}' does not exist"
            raise refusal("associate_address", "InvalidNetworkInterfaceID.NotFound", message)
        if machine.state not in ("running", "stopped"):
            message = f"The instance {machine.id} is not in a valid state for this operation."
            raise refusal("associate_address", "IncorrectInstanceState", message)
        if key in self.holders() and not request.get("AllowReassociation", True):
            message = f"resource {key} is already associated"
            raise refusal("associate_address", "Resource.AlreadyAssociated", message)
        self._holders = {
            held: other for held, other in self._holders.items() if other is not machine
        }
        self._holders[key] = machine
        return {"AssociationId": "eipassoc" + machine.id[1:]}
