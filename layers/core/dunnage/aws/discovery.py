"""Looks up the subnets, images and other resources that a node class's selectors name."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import Future
from datetime import datetime
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from dunnage.aws.calls import pages
from dunnage.aws.images import find_images
from dunnage.aws.instances import Instances
from dunnage.aws.placement import find_placement_group
from dunnage.aws.reservations import selected_reservations, usable_reservations
from dunnage.aws.selectors import filters, nothing_found
from dunnage.model.node_classes import NodeClass, SelectorTerm
from dunnage.model.placement import PlacementGroup
from dunnage.model.supply import ClassSupply, ClusterInfo, Image, Subnet
from dunnage.model.workers import SERIAL, T, Workers, run_all

if TYPE_CHECKING:
    from types_boto3_ec2 import EC2Client
    from types_boto3_ec2.type_defs import CapacityReservationTypeDef
    from types_boto3_ssm import SSMClient

Terms = tuple[SelectorTerm, ...]


class Discovery:
    """Resolves node classes' selectors for one invocation. Shared terms are looked up once.

    Given `now`, it prefers images that are not yet deprecated, and offers no room in a capacity
    block that is about to end.
    """

    def __init__(
        self, ec2: EC2Client, ssm: SSMClient, cluster: ClusterInfo, now: datetime | None = None
    ) -> None:
        self._ec2, self._ssm, self._cluster, self._now = ec2, ssm, cluster, now
        self._lookups: dict[tuple[Callable[[Terms], Any], Terms], Future[Any]] = {}

    def look_up(
        self, classes: Iterable[NodeClass], workers: Workers, check_time: Callable[[], object]
    ) -> None:
        """Makes the calls for all these classes side by side, so that `supply` needs none."""
        wanted = (
            lookup
            for node_class in classes
            for lookup in (
                (self._find_images, node_class.image_terms),
                (self._find_subnets, node_class.subnet_terms),
                (self._find_security_groups, node_class.security_group_terms),
                (self._find_addresses, node_class.address_terms),
                (self._find_reservations, node_class.reservation_terms),
                (self._find_placement_group, _placement_terms(node_class)),
            )
            if lookup[1] and lookup not in self._lookups
        )
        lookups = list(dict.fromkeys(wanted))
        calls = [partial(find, terms) for find, terms in lookups]
        self._lookups.update(zip(lookups, run_all(workers, calls, check=check_time), strict=True))

    def supply(self, node_class: NodeClass) -> ClassSupply:
        """Returns what the class's selectors match. Raises `AwsError` if a needed one is empty."""
        group = self._once(self._find_placement_group, _placement_terms(node_class))
        reservations = self._once(self._find_reservations, node_class.reservation_terms)
        return ClassSupply(
            subnets=self._once(self._find_subnets, node_class.subnet_terms),
            images=self._once(self._find_images, node_class.image_terms),
            security_groups=self._once(self._find_security_groups, node_class.security_group_terms),
            addresses=self._once(self._find_addresses, node_class.address_terms),
            reservations=usable_reservations(reservations, group, self._now),
            placement_group=group,
            ipv6=":" in self._cluster.service_cidr,
        )

    def _once(self, find: Callable[[Terms], T], terms: Terms) -> T:
        if (find, terms) not in self._lookups:
            self._lookups[find, terms] = SERIAL.start(partial(find, terms))
        lookup: Future[T] = self._lookups[find, terms]
        return lookup.result()

    def _find_images(self, terms: Terms) -> tuple[Image, ...]:
        return find_images(self._ec2, self._ssm, terms, self._cluster.version, self._now)

    def _find_subnets(self, terms: Terms) -> tuple[Subnet, ...]:
        subnets = {
            item["SubnetId"]: item
            for term in terms
            for reply in pages(self._ec2.describe_subnets, Filters=filters(term, id="subnet-id"))
            for item in reply["Subnets"]
        }
        if not subnets:
            raise nothing_found("subnetSelectorTerms", terms)
        return tuple(
            Subnet(subnet_id, item["AvailabilityZone"], item["AvailableIpAddressCount"])
            for subnet_id, item in sorted(subnets.items())
        )

    def _find_security_groups(self, terms: Terms) -> tuple[str, ...]:
        group_ids = {
            item["GroupId"]
            for term in terms
            for reply in pages(
                self._ec2.describe_security_groups,
                Filters=filters(term, id="group-id", name="group-name"),
            )
            for item in reply["SecurityGroups"]
        }
        if not group_ids:
            raise nothing_found("securityGroupSelectorTerms", terms)
        return tuple(sorted(group_ids))

    def _find_addresses(self, terms: Terms) -> tuple[str, ...] | None:
        """Returns the Elastic IPs that are free or on our own instances, or None without terms."""
        if not terms:
            return None
        addresses = {
            item["AllocationId"]: item
            for term in terms
            for reply in pages(
                self._ec2.describe_addresses, Filters=filters(term, id="allocation-id")
            )
            for item in reply["Addresses"]
        }
        if not addresses:
            raise nothing_found("elasticIPSelectorTerms", terms)
        return tuple(
            allocation
            for allocation, item in sorted(addresses.items())
            if not item.get("AssociationId") or item.get("InstanceId") in self._our_instances
        )

    @cached_property
    def _our_instances(self) -> frozenset[str]:
        return frozenset(Instances(self._ec2, self._cluster.name).list())

    def _find_reservations(self, terms: Terms) -> list[CapacityReservationTypeDef]:
        return selected_reservations(self._ec2, terms)

    def _find_placement_group(self, terms: Terms) -> PlacementGroup | None:
        return find_placement_group(self._ec2, self._cluster.name, terms[0]) if terms else None


def _placement_terms(node_class: NodeClass) -> Terms:
    return (node_class.placement_term,) if node_class.placement_term else ()
