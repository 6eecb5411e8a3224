"""Simulates launch templates, and the faults that EC2 finds in one only when it launches."""

import base64
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from dunnage.model.clock import Clock
from dunnage_sandbox.account.images import Images
from dunnage_sandbox.account.replies import Item, page
from dunnage_sandbox.dynamodb.client import refusal

MISSING = "InvalidLaunchTemplateName.NotFoundException"

_MOST_TEMPLATES = 5000
_MOST_USER_DATA = 16 * 1024
# The least and most GiB, and the most IOPS a GiB.
_VOLUMES = {
    "gp3": (1, 65536, 500),
    "gp2": (1, 16384, 0),
    "io1": (4, 16384, 50),
    "io2": (4, 65536, 1000),
    "st1": (125, 16384, 0),
    "sc1": (125, 16384, 0),
    "standard": (1, 1024, 0),
}


class Templates:
    """The account's launch templates."""

    def __init__(self, clock: Clock, ec2: Any, images: Images) -> None:
        self.data: dict[str, Item] = {}  # LaunchTemplateData, by name
        self._made: dict[str, datetime] = {}
        self._clock, self._ec2, self._images = clock, ec2, images

    def create_launch_template(self, **request: Any) -> Item:
        name, data = request["LaunchTemplateName"], request["LaunchTemplateData"]
        if len(base64.b64decode(data.get("UserData", ""))) > _MOST_USER_DATA:
            message = f"User data is limited to {_MOST_USER_DATA} bytes"
            raise refusal("create_launch_template", "InvalidUserData.Malformed", message)
        if len(self.data) >= _MOST_TEMPLATES:
            message = f"A region holds at most {_MOST_TEMPLATES} launch templates"
            raise refusal("create_launch_template", "LaunchTemplateLimitExceeded", message)
        reply: Item = self._ec2.create_launch_template(**request)
        self.data[name], self._made[name] = data, self._clock.now()
        return reply

    def describe_launch_templates(self, **request: Any) -> Item:
        reply = self._ec2.describe_launch_templates(Filters=request.get("Filters", []))
        dated = [
            item | {"CreateTime": self._made[item["LaunchTemplateName"]]}
            for item in reply["LaunchTemplates"]
        ]
        return page("LaunchTemplates", dated, request, most=200)

    def delete_launch_template(self, **request: Any) -> Item:
        if self.data.pop(request["LaunchTemplateName"], None) is None:
            raise refusal("delete_launch_template", MISSING, "The launch template does not exist.")
        reply: Item = self._ec2.delete_launch_template(**request)
        return reply

    def overridden(self, name: str, override: Mapping[str, Any]) -> Item:
        """Returns a template's data with the image and volumes of a Fleet override.

        A mapping for a device that the template has is merged with it, field by field.
        """
        data = dict(self.data[name])
        if "ImageId" in override:
            data["ImageId"] = override["ImageId"]
        if "BlockDeviceMappings" in override:
            volumes: dict[str, Item] = {}
            for mapping in (*data.get("BlockDeviceMappings", ()), *override["BlockDeviceMappings"]):
                volumes.setdefault(mapping["DeviceName"], {}).update(mapping["Ebs"])
            data["BlockDeviceMappings"] = [
                {"DeviceName": device, "Ebs": ebs} for device, ebs in volumes.items()
            ]
        return data

    def fault(
        self, name: str, description: Mapping[str, Any], override: Mapping[str, Any] | None = None
    ) -> tuple[str, str] | None:
        """Returns EC2's code and message if this type cannot be launched from this template."""
        data = self.overridden(name, override or {})
        if "ImageId" not in data:
            return "MissingParameter", "The request must contain the parameter ImageId"
        image = self._images.kept.get(data["ImageId"])
        if image is None:
            return "InvalidAMIID.NotFound", f"The image id '[{data['ImageId']}]' does not exist"
        if image.architecture not in description["ProcessorInfo"]["SupportedArchitectures"]:
            return "InvalidParameterValue", f"The type cannot run an {image.architecture} image"
        for mapping in data.get("BlockDeviceMappings", ()):
            device = mapping["DeviceName"]
            if cause := _volume_fault(mapping["Ebs"], image.volumes.get(device, 0)):
                return "InvalidBlockDeviceMapping", f"{device}: {cause}"
        return None


def _volume_fault(ebs: Mapping[str, Any], snapshot_gib: int) -> str | None:
    kind, size, iops = ebs.get("VolumeType", "gp3"), ebs.get("VolumeSize"), ebs.get("Iops", 0)
    if size is None:
        return None if snapshot_gib or "SnapshotId" in ebs else "a size or a snapshot is required"
    least, most, iops_per_gib = _VOLUMES[kind]
    if not max(least, snapshot_gib) <= size <= most:
        return f"a {kind} volume of {size} GiB is out of range, or smaller than its snapshot"
    if iops > max(size * iops_per_gib, 3000 * (kind == "gp3")):
        return f"{iops} IOPS are too many for a {kind} volume of {size} GiB"
    if ebs.get("Throughput", 0) > (max(iops, 3000) / 4 if kind == "gp3" else 0):
        return "the throughput is too high for the volume's type and IOPS"
    return None
