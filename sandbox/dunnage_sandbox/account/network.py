"""Simulates subnets and their addresses, and security groups."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import IPv4Address
from itertools import count
from typing import Any

from dunnage_sandbox.account.replies import Item, tagged

_BLOCK = 4096  # a /20, for the nodes' own addresses
_PLENTY = 65_000  # with their pods'


@dataclass(eq=False)
class Subnet:
    """A subnet, and the addresses that its nodes have taken."""

    id: str
    zone: str
    first: IPv4Address
    free: int  # below 0 when its nodes would take more addresses than there are
    taken: set[int] = field(default_factory=set)


class Network:
    """The cluster's VPC."""

    def __init__(self, ec2: Any) -> None:
        self.subnets: dict[str, Subnet] = {}
        self.reuse_addresses = False  # whether a new instance may get an ended one's node name
        self._ec2 = ec2
        self.vpc = ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]

    def add_subnet(self, zone: str, tags: Mapping[str, str], free: int = _PLENTY) -> Subnet:
        start = IPv4Address("10.0.0.0") + _BLOCK * len(self.subnets)
        made = self._ec2.create_subnet(
            VpcId=self.vpc, AvailabilityZone=zone, CidrBlock=f"{start}/20", **tagged("subnet", tags)
        )
        subnet = Subnet(made["Subnet"]["SubnetId"], zone, start + 4, free)
        self.subnets[subnet.id] = subnet
        return subnet

    def add_security_group(self, name: str, tags: Mapping[str, str]) -> str:
        made = self._ec2.create_security_group(
            VpcId=self.vpc, GroupName=name, Description=name, **tagged("security-group", tags)
        )
        return str(made["GroupId"])

    def subnet_in(self, zone: str) -> Subnet:
        """Returns the first subnet in a zone."""
        return next(subnet for subnet in self.subnets.values() if subnet.zone == zone)

    def take(self, subnet: Subnet, addresses: int) -> IPv4Address:
        """Takes that many addresses from a subnet for a node, and returns the node's own."""
        start = 0 if self.reuse_addresses else len(subnet.taken)
        offset = next(n for n in count(start) if n not in subnet.taken)
        subnet.taken.add(offset)
        subnet.free -= addresses
        return subnet.first + offset

    def give_back(self, subnet: Subnet, address: IPv4Address, addresses: int) -> None:
        """Frees the addresses that `take` took for a node."""
        subnet.free += addresses
        if self.reuse_addresses:
            subnet.taken.remove(int(address) - int(subnet.first))

    def describe_subnets(self, **request: Any) -> Item:
        items = self._ec2.describe_subnets(**request)["Subnets"]
        return {
            "Subnets": [
                item | {"AvailableIpAddressCount": max(0, subnet.free)}
                for item in items
                if (subnet := self.subnets.get(item["SubnetId"]))
            ]
        }
