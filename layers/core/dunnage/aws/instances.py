"""The instances that carry our cluster's tag."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from dunnage.aws.calls import call, listing, where
from dunnage.aws.errors import AwsError
from dunnage.aws.tags import ours, tags_of
from dunnage.model.instances import Instance

_BATCH = 500
_NOT_FOUND = "InvalidInstanceID.NotFound"
# One instance can bring any of these upon a whole call.
_ABOUT_ONE = ("InvalidInstanceID", "OperationNotPermitted", "UnauthorizedOperation")


class Instances:
    def __init__(self, ec2: Any, cluster_name: str) -> None:
        self._ec2 = ec2
        self._cluster_name = cluster_name

    def list(self) -> dict[str, Instance]:
        """All of them, in every state. EC2 may not yet show the latest changes."""
        return self._matching(ours(self._cluster_name))

    def find(self, instance_id: str) -> Instance | None:
        """Whatever its tags."""
        return self._matching(where("instance-id", instance_id)).get(instance_id)

    def terminate(self, ids: Collection[str]) -> None:
        """Raises only after trying them all.

        An id that EC2 does not know is passed over. It may be long gone or only just launched, so
        a return is no proof that an instance has ended.
        """
        ordered = sorted(set(ids))
        failures = [
            failure
            for start in range(0, len(ordered), _BATCH)
            for failure in self._terminate(ordered[start : start + _BATCH])
        ]
        if failures:
            raise failures[0]

    def associate(self, instance_id: str, allocation_id: str) -> None:
        """Safe to repeat, and never takes the address from another instance."""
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
        """The allocation of its Elastic IP."""
        found = call(self._ec2.describe_addresses, Filters=[where("instance-id", instance_id)])
        return next((str(address["AllocationId"]) for address in found["Addresses"]), None)

    def _matching(self, condition: Mapping[str, Any]) -> dict[str, Instance]:
        describe = self._ec2.describe_instances
        groups = listing(describe, "Reservations", Filters=[condition], MaxResults=1000)
        return {i["InstanceId"]: _instance(i) for group in groups for i in group["Instances"]}

    def _terminate(self, ids: Sequence[str]) -> Sequence[AwsError]:
        try:
            call(self._ec2.terminate_instances, InstanceIds=ids)
        except AwsError as error:
            if len(ids) > 1 and error.code.startswith(_ABOUT_ONE):
                half = len(ids) // 2
                return (*self._terminate(ids[:half]), *self._terminate(ids[half:]))
            return () if error.code == _NOT_FOUND else (error,)
        return ()

    def _primary_interface(self, instance_id: str) -> str:
        groups = call(self._ec2.describe_instances, InstanceIds=[instance_id])["Reservations"]
        for instance in (each for group in groups for each in group["Instances"]):
            for interface in instance.get("NetworkInterfaces", ()):
                attachment = interface["Attachment"]
                if attachment["DeviceIndex"] == attachment.get("NetworkCardIndex", 0) == 0:
                    return str(interface["NetworkInterfaceId"])
        raise AwsError("IncorrectInstanceState", f"{instance_id} has no network interface")


def _instance(item: Mapping[str, Any]) -> Instance:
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
        state_reason=item.get("StateReason", {}).get("Message", ""),
    )
