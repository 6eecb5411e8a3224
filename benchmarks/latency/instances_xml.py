"""Writes EC2's reply to DescribeInstances, as bulky as it is for nodes that run the VPC CNI."""

from collections.abc import Iterable
from typing import Any
from xml.sax.saxutils import escape

from dunnage_sandbox.account.machines import Machine

_INTERFACES, _ADDRESSES = 3, 15  # what an m5.2xlarge with 30 pods has


def described_instances(machines: Iterable[Machine]) -> str:
    """Returns the XML that lists these instances, each in a reservation of its own."""
    reservations = [
        {"reservationId": "r-0", "ownerId": "123456789012", "instancesSet": [_instance(machine)]}
        for machine in machines
    ]
    return _xml({"DescribeInstancesResponse": {"reservationSet": reservations}})


def _xml(value: Any) -> str:
    if isinstance(value, dict):
        return "".join(f"<{name}>{_xml(part)}</{name}>" for name, part in value.items())
    if isinstance(value, list):
        return "".join(_xml({"item": item}) for item in value)
    return escape(str(value))


def _instance(machine: Machine) -> dict[str, Any]:
    launched_at = f"{machine.launched_at:%Y-%m-%dT%H:%M:%S.000Z}"
    address = {"privateIpAddress": machine.address, "privateDnsName": machine.name}
    place = {"subnetId": machine.subnet, "vpcId": "vpc-0123456789abcdef0", **address}
    groups = [{"groupId": "sg-0123456789abcdef0", "groupName": "nodes"}]
    attached = {"status": "attached", "attachTime": launched_at, "deleteOnTermination": "true"}
    interface = {
        "networkInterfaceId": machine.interface,
        "status": "in-use",
        "macAddress": "02:00:00:00:00:01",
        "interfaceType": "interface",
        "groupSet": groups,
        "attachment": {"attachmentId": "eni-attach-0", "deviceIndex": 0, **attached},
        "privateIpAddressesSet": [address | {"primary": "false"}] * _ADDRESSES,
        **place,
    }
    return {
        "instanceId": machine.id,
        "imageId": machine.template["ImageId"],
        "instanceState": {"code": 16, "name": "running"},
        "instanceType": machine.instance_type,
        "instanceLifecycle": "spot",
        "launchTime": launched_at,
        "usageOperationUpdateTime": launched_at,
        "placement": {"availabilityZone": machine.zone, "tenancy": "default"},
        "monitoring": {"state": "disabled"},
        "architecture": "x86_64",
        "rootDeviceType": "ebs",
        "rootDeviceName": "/dev/xvda",
        "blockDeviceMapping": [{"deviceName": "/dev/xvda", "ebs": {"volumeId": "v", **attached}}],
        "iamInstanceProfile": {"arn": "arn:aws:iam::123456789012:instance-profile/nodes"},
        "cpuOptions": {"coreCount": 4, "threadsPerCore": 2},
        "metadataOptions": {"state": "applied", "httpTokens": "required"},
        "groupSet": groups,
        "tagSet": [{"key": key, "value": value} for key, value in machine.tags.items()],
        "networkInterfaceSet": [interface] * _INTERFACES,
        **place,
    }
