"""Launch templates, named by their content, so that they are reused and never changed."""

import base64
import hashlib
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from dunnage.aws.calls import call, listing, where
from dunnage.aws.errors import AwsError
from dunnage.aws.tags import class_tags, ours, tagging
from dunnage.model.disks import Disk, Volume
from dunnage.model.labels import TAG_DISK_COST, TAG_DISK_GIB
from dunnage.model.node_classes import NodeClass

_PREFIX = "dunnage-"
_USUAL_ROOT = "/dev/xvda"
# Long past the life of any invocation that has made a template and not yet recorded its use.
_GRACE = timedelta(hours=1)
_REMOVALS_PER_CALL = 25  # EC2 refills the allowance for changes at about five a second


@dataclass(frozen=True, slots=True)
class TemplateSpec:
    node_class: NodeClass
    security_groups: tuple[str, ...]
    image: str
    disk: Disk
    user_data: str
    reservation: str | None = None
    efa: int = 0  # interfaces
    ipv6: bool = False  # the cluster's address family


class Templates:
    """For one invocation: it lists the templates once, and remembers what it has seen."""

    def __init__(self, ec2: Any, cluster_name: str) -> None:
        self._ec2 = ec2
        self._cluster_name = cluster_name
        self._names: dict[TemplateSpec, str] = {}
        self._images: dict[str, Mapping[str, Any]] = {}

    def ensure(self, spec: TemplateSpec) -> str:
        if spec not in self._names:
            tags = class_tags(self._cluster_name, spec.node_class)
            data = _template_data(spec, self._volumes(spec), tags)
            digest = hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()
            name = _PREFIX + digest[:32]
            if name not in self._listed:
                self._create(name, data, tags)
            self._names[spec] = name
        return self._names[spec]

    def remove_unused(self, in_use: Collection[str], now: datetime) -> list[str]:
        """Removes the oldest few. A running instance has no need of its template."""
        kept = {*in_use, *self._names.values()}
        unused = [n for n, made in self._listed.items() if n not in kept and now - made > _GRACE]
        removed = sorted(unused, key=lambda name: (self._listed[name], name))[:_REMOVALS_PER_CALL]
        for name in removed:
            self._remove(name)
        return removed

    def remove_all(self) -> None:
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
        templates = listing(
            self._ec2.describe_launch_templates,
            "LaunchTemplates",
            Filters=[ours(self._cluster_name)],
            MaxResults=200,
        )
        made = {each["LaunchTemplateName"]: each["CreateTime"] for each in templates}
        return {name: time for name, time in made.items() if name.startswith(_PREFIX)}

    def _create(self, name: str, data: Mapping[str, Any], tags: Mapping[str, str]) -> None:
        try:
            call(
                self._ec2.create_launch_template,
                LaunchTemplateName=name,
                LaunchTemplateData=data,
                TagSpecifications=[tagging("launch-template", tags)],
            )
        except AwsError as error:
            # Another invocation was first, or the listing lags. The content is the same.
            if "AlreadyExists" not in error.code:
                raise

    def _volumes(self, spec: TemplateSpec) -> tuple[Volume, ...]:
        if all(term.alias for term in spec.node_class.image_terms):
            return spec.disk.volumes
        if spec.image not in self._images:
            found = call(
                self._ec2.describe_images,
                Filters=[where("image-id", spec.image)],
                IncludeDeprecated=True,
            )["Images"]
            if not found:
                raise AwsError("InvalidAMIID.NotFound", f"image {spec.image} does not exist")
            self._images[spec.image] = found[0]
        return _fitted(spec, self._images[spec.image])


def _fitted(spec: TemplateSpec, image: Mapping[str, Any]) -> tuple[Volume, ...]:
    """The planned volumes, on an image that is laid out unlike EKS's own."""
    volumes, root = spec.disk.volumes, image["RootDeviceName"]
    # Under any name but the image's, the root volume would be a spare disk beside a small root.
    misnamed = all(v.device != root for v in volumes) and _USUAL_ROOT not in spec.disk.striped
    least = {m["DeviceName"]: m["Ebs"] for m in image["BlockDeviceMappings"] if "Ebs" in m}
    written = {volume.device for volume in spec.node_class.volumes if volume.size_gib}
    fitted = []
    for volume in volumes:
        device = root if misnamed and volume.device == _USUAL_ROOT else volume.device
        size = volume.size_gib
        # EC2 refuses a volume below its snapshot's size. One that the user wrote is theirs to fix.
        if size and volume.device not in written:
            size = max(size, least.get(device, {}).get("VolumeSize", 0))
        fitted.append(replace(volume, device=device, size_gib=size))
    return tuple(fitted)


def _template_data(
    spec: TemplateSpec, volumes: tuple[Volume, ...], tags: Mapping[str, str]
) -> dict[str, Any]:
    node_class, metadata = spec.node_class, spec.node_class.metadata
    if node_class.instance_profile is None:
        raise AwsError(
            "NoInstanceProfile",
            f"the role of class {node_class.name} has no instance profile yet; run `dunnage apply`",
        )
    profile_key = "Arn" if node_class.instance_profile.startswith("arn:") else "Name"
    disk_tags = {
        TAG_DISK_GIB: str(spec.disk.filesystem_gib),
        TAG_DISK_COST: f"{spec.disk.hourly_cost:.9f}",
    }
    return _present(
        ImageId=spec.image,
        IamInstanceProfile={profile_key: node_class.instance_profile},
        UserData=base64.b64encode(spec.user_data.encode()).decode() or None,
        BlockDeviceMappings=[_mapping(volume) for volume in volumes],
        NetworkInterfaces=_interfaces(spec),
        MetadataOptions={
            "HttpEndpoint": metadata.endpoint,
            "HttpProtocolIpv6": metadata.ipv6,
            "HttpPutResponseHopLimit": metadata.hop_limit,
            "HttpTokens": metadata.tokens,
            # An account may turn this on by default, and EC2 then refuses tag keys with a slash.
            "InstanceMetadataTags": "disabled",
        },
        Monitoring={"Enabled": node_class.detailed_monitoring},
        CapacityReservationSpecification=_reservation(spec),
        TagSpecifications=[tagging("instance", disk_tags), tagging("network-interface", tags)],
    )


def _mapping(volume: Volume) -> dict[str, Any]:
    ebs = _present(
        VolumeSize=volume.size_gib,
        VolumeType=volume.type,
        Iops=volume.iops,
        Throughput=volume.throughput,
        Encrypted=volume.encrypted,
        KmsKeyId=volume.kms_key,
        SnapshotId=volume.snapshot,
        VolumeInitializationRate=volume.initialization_rate,
        DeleteOnTermination=volume.delete_on_termination,
    )
    return {"DeviceName": volume.device, "Ebs": ebs}


def _interfaces(spec: TemplateSpec) -> list[dict[str, Any]]:
    """The primary interface and, for EFA, one on each further network card."""
    shared = _present(
        Groups=sorted(spec.security_groups),
        DeleteOnTermination=True,
        InterfaceType="efa" if spec.efa else None,
    )
    prefixes = spec.node_class.ip_prefix_count or None
    primary = _present(DeviceIndex=0, AssociatePublicIpAddress=spec.node_class.public_ip)
    if spec.ipv6:
        primary |= _present(Ipv6AddressCount=1, PrimaryIpv6=True, Ipv6PrefixCount=prefixes)
    else:
        primary |= _present(Ipv4PrefixCount=prefixes)
    further = [{"NetworkCardIndex": card, "DeviceIndex": 1} for card in range(1, spec.efa)]
    return [shared | each for each in (primary, *further)]


def _reservation(spec: TemplateSpec) -> dict[str, Any] | None:
    if spec.reservation:
        return {
            "CapacityReservationPreference": "capacity-reservations-only",
            "CapacityReservationTarget": {"CapacityReservationId": spec.reservation},
        }
    # Where the plan hands out reservations, no other launch may slip into an open one.
    return {"CapacityReservationPreference": "none"} if spec.node_class.reservation_terms else None


def _present(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
