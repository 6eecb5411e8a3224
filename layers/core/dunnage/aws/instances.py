"""Lists and terminates the cluster's EC2 instances, and gives them Elastic IPs."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from dunnage.aws.calls import call, pages, where
from dunnage.aws.errors import AwsError
from dunnage.aws.tags import ours, tags_of
from dunnage.aws.termination import terminate_instances
from dunnage.model import labels
from dunnage.model.instances import Instance

if TYPE_CHECKING:
    from types_boto3_ec2 import EC2Client
    from types_boto3_ec2.type_defs import (
        DescribeInstancesResultTypeDef,
        FilterTypeDef,
        InstanceTypeDef,
    )

# botocore takes about 100 KB to decode one instance, nearly all of it for fields that go unused.
_PAGE_SIZE = 250
_IDS_PER_CALL = 200
_UNKNOWN_ID_CODES = ("InvalidInstanceID.NotFound", "InvalidInstanceID.Malformed")
_LABELS_OF_LIFECYCLE = {
    "capacity-block": {
        labels.RESERVATION_TYPE: labels.CAPACITY_BLOCK,
        labels.RESERVATION_INTERRUPTIBLE: "false",
    },
    "interruptible-capacity-reservation": {
        labels.RESERVATION_TYPE: labels.DEFAULT,
        labels.RESERVATION_INTERRUPTIBLE: "true",
    },
}


class Instances:
    """The EC2 instances of one cluster. A listing is by instance id, and is whole or raises."""

    def __init__(self, ec2: EC2Client, cluster_name: str) -> None:
        self._ec2 = ec2
        self._cluster_name = cluster_name

    def list(self) -> dict[str, Instance]:
        """Returns the instances that carry the cluster's tag, in every state.

        EC2 may not yet show the latest changes. While a zone is impaired, it may fail the call or
        leave that zone out.
        """
        return self._matching(ours(self._cluster_name))

    def list_zone(self, zone: str) -> dict[str, Instance]:
        """Returns the cluster's instances in one zone. It works while another zone is impaired."""
        return self._matching(ours(self._cluster_name), where("availability-zone", zone))

    def list_ids(self, ids: Collection[str]) -> dict[str, Instance]:
        """Returns the instances with these ids, whatever their tags.

        An id that EC2 does not know is left out, at the cost of a few more calls. An id in an
        impaired zone can fail the whole listing, so ask for each zone's ids apart.
        """
        ordered = sorted(set(ids))
        instances: dict[str, Instance] = {}
        for start in range(0, len(ordered), _IDS_PER_CALL):
            instances |= self._with_ids(ordered[start : start + _IDS_PER_CALL])
        return instances

    def list_group(self, name: str) -> dict[str, Instance]:
        """Returns the instances in a placement group, whoever launched them."""
        return self._matching(where("placement-group-name", name))

    def find(self, instance_id: str) -> Instance | None:
        """Returns the instance with this id whatever its tags, or None if EC2 lists none."""
        return self._matching(where("instance-id", instance_id)).get(instance_id)

    def terminate(self, ids: Collection[str], zones: Mapping[str, str] | None = None) -> None:
        """Terminates all the instances that it can, then raises `TerminationError` for the rest.

        `zones` gives each id's zone, so that a zone that fails is set apart in a few calls.
        An id that EC2 does not know is passed over. It may be long gone or only just launched, so
        a return is no proof that an instance has ended.
        """
        terminate_instances(self._ec2, ids, zones or {})

    def associate(self, instance_id: str, allocation_id: str) -> None:
        """Gives an instance an Elastic IP. It is safe to repeat, and takes none from another."""
        (address,) = call(self._ec2.describe_addresses, AllocationIds=[allocation_id])["Addresses"]
        if address.get("InstanceId") != instance_id:
            # EC2 refuses an instance id once the CNI has attached a second interface.
            call(
                self._ec2.associate_address,
                AllocationId=allocation_id,
                NetworkInterfaceId=self._primary_interface(instance_id),
                AllowReassociation=False,
            )

    def address_of(self, instance_id: str) -> str | None:
        """Returns the allocation id of the instance's Elastic IP, or None if it has none."""
        reply = call(self._ec2.describe_addresses, Filters=[where("instance-id", instance_id)])
        return next((address["AllocationId"] for address in reply["Addresses"]), None)

    def _matching(self, *conditions: FilterTypeDef) -> dict[str, Instance]:
        describe = self._ec2.describe_instances
        return _by_id(pages(describe, Filters=[*conditions], MaxResults=_PAGE_SIZE))

    def _with_ids(self, ids: Sequence[str]) -> dict[str, Instance]:
        # Not by a filter, which may leave an impaired zone out in silence.
        try:
            return _by_id(pages(self._ec2.describe_instances, InstanceIds=ids))
        except AwsError as error:
            if error.code not in _UNKNOWN_ID_CODES:
                raise
        # One unknown id fails the call, and only the message says which.
        half = len(ids) // 2
        return self._with_ids(ids[:half]) | self._with_ids(ids[half:]) if half else {}

    def _primary_interface(self, instance_id: str) -> str:
        for item in _items([call(self._ec2.describe_instances, InstanceIds=[instance_id])]):
            for interface in item.get("NetworkInterfaces", ()):
                attachment = interface["Attachment"]
                if attachment["DeviceIndex"] == attachment.get("NetworkCardIndex", 0) == 0:
                    return interface["NetworkInterfaceId"]
        raise AwsError("IncorrectInstanceState", f"{instance_id} has no network interface")


def _items(replies: Iterable[DescribeInstancesResultTypeDef]) -> Iterable[InstanceTypeDef]:
    for reply in replies:
        for reservation in reply["Reservations"]:
            yield from reservation["Instances"]


def _by_id(replies: Iterable[DescribeInstancesResultTypeDef]) -> dict[str, Instance]:
    instances: dict[str, Instance] = {}
    for reply in replies:
        instances |= {item["InstanceId"]: _instance(item) for item in _items([reply])}
        reply["Reservations"] = []  # frees this page before the next one is decoded
    return instances


def _instance(item: InstanceTypeDef) -> Instance:
    state_reason = item.get("StateReason", {})
    return Instance(
        id=item["InstanceId"],
        instance_type=item["InstanceType"],
        state=item["State"]["Name"],
        zone=item["Placement"]["AvailabilityZone"],
        subnet=item.get("SubnetId", ""),
        spot=item.get("InstanceLifecycle") == "spot",
        launched_at=item["LaunchTime"],
        image=item.get("ImageId", ""),
        reservation=item.get("CapacityReservationId"),
        tags=tags_of(item),
        state_reason=state_reason.get("Message", ""),
        state_reason_code=state_reason.get("Code", ""),
        labels=_placement_labels(item),
    )


def _placement_labels(item: InstanceTypeDef) -> dict[str, str]:
    """Returns the labels of an instance's placement, as its launch would have pinned them."""
    placement = item["Placement"]
    pinned = dict(_LABELS_OF_LIFECYCLE.get(item.get("InstanceLifecycle", ""), {}))
    if placement.get("Tenancy") == labels.DEDICATED:
        pinned[labels.TENANCY] = labels.DEDICATED
    if group := placement.get("GroupId"):
        pinned[labels.PLACEMENT_GROUP_ID] = group
    if partition := placement.get("PartitionNumber"):
        pinned[labels.PLACEMENT_PARTITION] = str(partition)
    return pinned
