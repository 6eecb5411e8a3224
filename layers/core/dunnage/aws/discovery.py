"""What a class's selectors find in the account."""

from collections.abc import Callable, Iterable
from datetime import datetime
from functools import cache, cached_property
from typing import Any

from dunnage.aws.calls import listing, where
from dunnage.aws.images import find_images
from dunnage.aws.instances import Instances
from dunnage.aws.selectors import filters, nothing_found
from dunnage.model.node_classes import NodeClass, SelectorTerm
from dunnage.model.supply import ClassSupply, ClusterInfo, Image, Reservation, Subnet

Terms = tuple[SelectorTerm, ...]


class Discovery:
    """For one invocation: terms that several classes share are looked up once.

    Given `now`, it prefers images that are not yet deprecated.
    """

    def __init__(
        self, ec2: Any, ssm: Any, cluster: ClusterInfo, now: datetime | None = None
    ) -> None:
        self._ec2, self._ssm, self._cluster, self._now = ec2, ssm, cluster, now
        self._once: Callable[[Callable[[Terms], Any], Terms], Any] = cache(lambda f, t: f(t))

    def supply(self, node_class: NodeClass) -> ClassSupply:
        return ClassSupply(
            subnets=self._once(self._subnets, node_class.subnet_terms),
            images=self._once(self._images, node_class.image_terms),
            security_groups=self._once(self._security_groups, node_class.security_group_terms),
            addresses=self._once(self._addresses, node_class.address_terms),
            reservations=self._once(self._reservations, node_class.reservation_terms),
        )

    def _images(self, terms: Terms) -> tuple[Image, ...]:
        return find_images(self._ec2, self._ssm, terms, self._cluster.version, self._now)

    def _subnets(self, terms: Terms) -> tuple[Subnet, ...]:
        queries = (filters(term, id="subnet-id") for term in terms)
        found = _union(self._ec2.describe_subnets, "Subnets", "SubnetId", queries)
        if not found:
            raise nothing_found("subnetSelectorTerms", terms)
        return tuple(
            Subnet(subnet_id, item["AvailabilityZone"], item["AvailableIpAddressCount"])
            for subnet_id, item in found.items()
        )

    def _security_groups(self, terms: Terms) -> tuple[str, ...]:
        queries = (filters(term, id="group-id", name="group-name") for term in terms)
        found = _union(self._ec2.describe_security_groups, "SecurityGroups", "GroupId", queries)
        if not found:
            raise nothing_found("securityGroupSelectorTerms", terms)
        return tuple(found)

    def _addresses(self, terms: Terms) -> tuple[str, ...] | None:
        if not terms:
            return None
        queries = (filters(term, id="allocation-id") for term in terms)
        found = _union(self._ec2.describe_addresses, "Addresses", "AllocationId", queries)
        if not found:
            raise nothing_found("elasticIPSelectorTerms", terms)
        return tuple(
            allocation
            for allocation, item in found.items()
            if not item.get("AssociationId") or item.get("InstanceId") in self._our_instances
        )

    @cached_property
    def _our_instances(self) -> frozenset[str]:
        return frozenset(Instances(self._ec2, self._cluster.name).list())

    def _reservations(self, terms: Terms) -> tuple[Reservation, ...]:
        """Finding none is no fault: reservations end, and the class goes on without them."""
        names = {"owner": "owner-id", "match_criteria": "instance-match-criteria"}
        found = {
            item["CapacityReservationId"]: item
            for term in terms
            for item in listing(
                self._ec2.describe_capacity_reservations,
                "CapacityReservations",
                Filters=[*filters(term, **names), where("state", "active")],
            )
            # There is no filter for ids, and asking for one that has lapsed is an error.
            if term.id in (None, item["CapacityReservationId"]) and _is_ordinary(item)
        }
        return tuple(
            Reservation(
                key, item["InstanceType"], item["AvailabilityZone"], item["AvailableInstanceCount"]
            )
            for key, item in sorted(found.items())
        )


def _union(
    method: Any, key: str, id_key: str, queries: Iterable[list[dict[str, Any]]]
) -> dict[str, Any]:
    """What any of the queries finds, in order of id."""
    found = {
        item[id_key]: item for query in queries for item in listing(method, key, Filters=query)
    }
    return dict(sorted(found.items()))


def _is_ordinary(reservation: dict[str, Any]) -> bool:
    """Capacity blocks, interruptible and dedicated reservations need launches of another kind."""
    return (
        reservation.get("ReservationType", "default") == "default"
        and reservation["Tenancy"] == "default"
        and reservation["InstancePlatform"] == "Linux/UNIX"
        and not reservation.get("Interruptible")
    )
