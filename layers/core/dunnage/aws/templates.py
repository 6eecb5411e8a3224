"""Makes and removes launch templates. Each is named by its content, so it is never changed."""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, cast

from dunnage.aws.calls import call, pages, where
from dunnage.aws.errors import AwsError
from dunnage.aws.interfaces import network_interfaces
from dunnage.aws.placement import market_type, placement_request
from dunnage.aws.tags import class_tags, disk_tags, ours, tagging
from dunnage.model.disks import Disk, Volume
from dunnage.model.node_classes import NodeClass

if TYPE_CHECKING:
    from types_boto3_ec2 import EC2Client
    from types_boto3_ec2 import type_defs as ec2_types

    _Override = ec2_types.FleetLaunchTemplateOverridesRequestTypeDef

_PREFIX = "dunnage-"
_USUAL_ROOT = "/dev/xvda"
# Long past the life of any invocation that has made a template and not yet recorded its use.
_GRACE = timedelta(hours=1)
_REMOVALS_PER_CALL = 25  # EC2 refills the allowance for changes at about five a second
# A request repeats the volumes for each of up to 60 types, and is stored in one row.
_MOST_VOLUMES_IN_REQUEST = 4


@dataclass(frozen=True, slots=True)
class TemplateSpec:
    """Everything that decides the content of one launch template."""

    node_class: NodeClass
    security_groups: tuple[str, ...]
    image: str
    disk: Disk
    user_data: str
    reservation: str | None = None
    efa: int = 0  # interfaces
    ipv6: bool = False  # the cluster's address family
    spot: bool = False
    labels: Mapping[str, str] = field(default_factory=dict, hash=False)  # pinned by the launch


@dataclass(frozen=True, slots=True)
class Template:
    """A launch template, made or not, and what a Fleet request must add to it."""

    name: str
    data: ec2_types.RequestLaunchTemplateDataTypeDef
    tags: Mapping[str, str]
    override: _Override


def fits_in_request(disk: Disk) -> bool:
    """Whether a Fleet request can describe the disk. It has no field for an initialization rate."""
    has_rate = any(volume.initialization_rate for volume in disk.volumes)
    return 0 < len(disk.volumes) <= _MOST_VOLUMES_IN_REQUEST and not has_rate


class Templates:
    """The cluster's launch templates, for one invocation. They are listed only once."""

    def __init__(self, ec2: EC2Client, cluster_name: str) -> None:
        self._ec2 = ec2
        self._cluster_name = cluster_name
        self._needed: set[str] = set()
        self._created: set[str] = set()
        self._images: dict[str, ec2_types.ImageTypeDef] = {}

    def ensure(self, spec: TemplateSpec) -> str:
        """Returns the name of a template that holds all of `spec`, and makes it if need be."""
        tags = class_tags(self._cluster_name, spec.node_class)
        template = _named(_template_data(spec, self._volumes(spec), tags), tags, {})
        if self.missing([template]):
            self.create(template)
        return template.name

    def describe(self, spec: TemplateSpec, *, disk_in_request: bool) -> Template:
        """Returns a template for `spec` without its image, and if asked without its disk.

        Fleet takes those with each instance type, so that one template serves many launches.
        """
        tags = class_tags(self._cluster_name, spec.node_class)
        data = _template_data(spec, self._volumes(spec), tags)
        override: _Override = {"ImageId": data.pop("ImageId")}
        if disk_in_request:
            override["BlockDeviceMappings"] = cast(
                "list[ec2_types.FleetBlockDeviceMappingRequestTypeDef]",
                data.pop("BlockDeviceMappings"),
            )
            data["TagSpecifications"] = _class_taggings(spec, tags)
        return _named(data, tags, override)

    def missing(self, templates: Sequence[Template]) -> list[Template]:
        """Returns those that are yet to be made. All the given ones then count as in use."""
        self._needed.update(template.name for template in templates)
        return [
            template
            for template in templates
            if template.name not in self._listed and template.name not in self._created
        ]

    def create(self, template: Template) -> None:
        """Makes a template. Several workers may call this at once."""
        try:
            call(
                self._ec2.create_launch_template,
                LaunchTemplateName=template.name,
                LaunchTemplateData=template.data,
                TagSpecifications=[tagging("launch-template", template.tags)],
            )
        except AwsError as error:
            # Another invocation was first, or the listing lags. The content is the same.
            if "AlreadyExists" not in error.code:
                raise
        self._created.add(template.name)

    def remove_unused(self, in_use: Collection[str], now: datetime) -> list[str]:
        """Removes the oldest few templates that are not in use, and returns their names.

        A running instance has no need of its template.
        """
        kept = {*in_use, *self._needed}
        unused = [
            name
            for name, created_at in self._listed.items()
            if name not in kept and now - created_at > _GRACE
        ]
        removed = sorted(unused, key=lambda name: (self._listed[name], name))[:_REMOVALS_PER_CALL]
        for name in removed:
            self._remove(name)
        return removed

    def remove_all(self) -> None:
        """Removes every launch template of the cluster."""
        for name in list(self._listed):
            self._remove(name)

    def _remove(self, name: str) -> None:
        try:
            call(self._ec2.delete_launch_template, LaunchTemplateName=name)
        except AwsError as error:
            if "NotFound" not in error.code:
                raise
        del self._listed[name]

    @cached_property
    def _listed(self) -> dict[str, datetime]:
        replies = pages(
            self._ec2.describe_launch_templates,
            Filters=[ours(self._cluster_name)],
            MaxResults=200,
        )
        return {
            template["LaunchTemplateName"]: template["CreateTime"]
            for reply in replies
            for template in reply["LaunchTemplates"]
            if template["LaunchTemplateName"].startswith(_PREFIX)
        }

    def _volumes(self, spec: TemplateSpec) -> tuple[Volume, ...]:
        if all(term.alias for term in spec.node_class.image_terms):
            return spec.disk.volumes
        if spec.image not in self._images:
            images = call(
                self._ec2.describe_images,
                Filters=[where("image-id", spec.image)],
                IncludeDeprecated=True,
            )["Images"]
            if not images:
                raise AwsError("InvalidAMIID.NotFound", f"image {spec.image} does not exist")
            self._images[spec.image] = images[0]
        return _fitted(spec, self._images[spec.image])


def _named(
    data: ec2_types.RequestLaunchTemplateDataTypeDef, tags: Mapping[str, str], override: _Override
) -> Template:
    digest = hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()
    return Template(_PREFIX + digest[:32], data, tags, override)


def _fitted(spec: TemplateSpec, image: ec2_types.ImageTypeDef) -> tuple[Volume, ...]:
    """Returns the planned volumes, adapted to the image's root device name and snapshot sizes."""
    volumes, root = spec.disk.volumes, image["RootDeviceName"]
    # Under any name but the image's, the root volume would be a spare disk beside a small root.
    misnamed = (
        all(volume.device != root for volume in volumes) and _USUAL_ROOT not in spec.disk.striped
    )
    snapshot_sizes = {
        mapping["DeviceName"]: mapping["Ebs"].get("VolumeSize", 0)
        for mapping in image["BlockDeviceMappings"]
        if "Ebs" in mapping
    }
    sized_by_user = {volume.device for volume in spec.node_class.volumes if volume.size_gib}
    fitted = []
    for volume in volumes:
        device = root if misnamed and volume.device == _USUAL_ROOT else volume.device
        size = volume.size_gib
        # EC2 refuses a volume below its snapshot's size. One that the user wrote is theirs to fix.
        if size and volume.device not in sized_by_user:
            size = max(size, snapshot_sizes.get(device, 0))
        fitted.append(replace(volume, device=device, size_gib=size))
    return tuple(fitted)


def _template_data(
    spec: TemplateSpec, volumes: tuple[Volume, ...], tags: Mapping[str, str]
) -> ec2_types.RequestLaunchTemplateDataTypeDef:
    node_class, metadata = spec.node_class, spec.node_class.metadata
    if node_class.instance_profile is None:
        raise AwsError(
            "NoInstanceProfile",
            f"the role of class {node_class.name} has no instance profile yet; run `dunnage apply`",
        )
    profile = node_class.instance_profile
    metadata_options = {
        "HttpEndpoint": metadata.endpoint,
        "HttpProtocolIpv6": metadata.ipv6,
        "HttpPutResponseHopLimit": metadata.hop_limit,
        "HttpTokens": metadata.tokens,
        # An account may turn this on by default, and EC2 then refuses tag keys with a slash.
        "InstanceMetadataTags": "disabled",
    }
    data: ec2_types.RequestLaunchTemplateDataTypeDef = {
        "ImageId": spec.image,
        "IamInstanceProfile": {"Arn": profile} if profile.startswith("arn:") else {"Name": profile},
        "BlockDeviceMappings": [
            {"DeviceName": volume.device, "Ebs": _ebs(volume)} for volume in volumes
        ],
        "NetworkInterfaces": network_interfaces(
            node_class, spec.security_groups, spec.efa, ipv6=spec.ipv6
        ),
        # The class's schema allows only the values that EC2 does.
        "MetadataOptions": cast(
            "ec2_types.LaunchTemplateInstanceMetadataOptionsRequestTypeDef", metadata_options
        ),
        "Monitoring": {"Enabled": node_class.detailed_monitoring},
        "TagSpecifications": [
            tagging("instance", disk_tags(spec.disk)),
            *_class_taggings(spec, tags),
        ],
    }
    if spec.user_data:
        data["UserData"] = base64.b64encode(spec.user_data.encode()).decode()
    if spec.reservation:
        data["CapacityReservationSpecification"] = {
            "CapacityReservationPreference": "capacity-reservations-only",
            "CapacityReservationTarget": {"CapacityReservationId": spec.reservation},
        }
    elif node_class.reservation_terms:
        # Where the plan hands out reservations, no other launch may slip into an open one.
        data["CapacityReservationSpecification"] = {"CapacityReservationPreference": "none"}
    if market := market_type(spec.labels):
        data["InstanceMarketOptions"] = {"MarketType": market}
    if placement := placement_request(spec.labels):
        data["Placement"] = placement
    if (is_nested := node_class.nested_virtualization) is not None:
        data["CpuOptions"] = {"NestedVirtualization": "enabled" if is_nested else "disabled"}
    return data


def _class_taggings(
    spec: TemplateSpec, tags: Mapping[str, str]
) -> list[ec2_types.TagSpecificationTypeDef]:
    """Returns the tags of the resources that a Fleet request cannot tag."""
    spot_request = [tagging("spot-instances-request", tags)] if spec.spot else []
    return [tagging("network-interface", tags), *spot_request]


def _ebs(volume: Volume) -> ec2_types.LaunchTemplateEbsBlockDeviceRequestTypeDef:
    fields = {
        "VolumeSize": volume.size_gib,
        "VolumeType": volume.type,
        "Iops": volume.iops,
        "Throughput": volume.throughput,
        "Encrypted": volume.encrypted,
        "KmsKeyId": volume.kms_key,
        "SnapshotId": volume.snapshot,
        "VolumeInitializationRate": volume.initialization_rate,
        "DeleteOnTermination": volume.delete_on_termination,
    }
    given = {name: value for name, value in fields.items() if value is not None}
    return cast("ec2_types.LaunchTemplateEbsBlockDeviceRequestTypeDef", given)
