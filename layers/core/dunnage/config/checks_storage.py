"""Finds what EBS, kubelet or the image's family would refuse in a class."""

import re
from collections.abc import Iterator, Mapping

from dunnage.config.bottlerocket_release import bottlerocket_release
from dunnage.config.checks_storage_boot import Faults, boot_faults
from dunnage.model import ebs
from dunnage.model.disk_layout import (
    BOOT_DEVICES,
    BOTTLEROCKET_DATA,
    BOTTLEROCKET_STRIPES,
    MAX_STRIPES,
    Layout,
    layout_of,
    system_devices,
)
from dunnage.model.disks import Aggregate, StoragePolicy, Volume
from dunnage.model.node_classes import Family, NodeClass
from dunnage.model.quantity import GIB, format_bytes

_MAPPINGS = "spec.blockDeviceMappings"
_POLICY = "spec.ephemeralStorage"
_NEEDS_VOLUME = "needs kubelet's volume in blockDeviceMappings, with a volumeSize"
_DEVICE = re.compile(r"(/dev/)?(xvd|sd|hd)[a-z]{1,2}[0-9]{0,2}")
_INITIALIZATION_RATES = range(100, 301)
# The first Bottlerocket releases whose apiclient can stripe each kind of disk.
_STRIPES_INSTANCE_STORE = (1, 22)
_STRIPES_EBS = (1, 51)


def check_class(node_class: NodeClass) -> list[tuple[str, str]]:
    """Returns each fault of a class that its schema lets through, as a field path and cause."""
    faults = [*_mapping_faults(node_class), *_policy_faults(node_class.storage)]
    if not faults:  # a layout can be worked out only from sound parts
        layout = layout_of(node_class)
        faults += [*_size_faults(node_class, layout), *_array_faults(node_class, layout)]
        faults += _speed_faults(node_class.storage, layout)
    faults += [*node_class.malformed, *_public_ip_faults(node_class)]
    return [*faults, *_release_faults(node_class), *boot_faults(node_class)]


def _public_ip_faults(node_class: NodeClass) -> Faults:
    if node_class.public_ip and sum(not each.is_efa_only for each in node_class.interfaces) > 1:
        cause = "EC2 gives no public address to an instance that starts with several IP interfaces"
        yield "spec.associatePublicIPAddress", cause


def _mapping_faults(node_class: NodeClass) -> Faults:
    volumes = node_class.volumes
    for index, volume in enumerate(volumes):
        path, earlier = f"{_MAPPINGS}[{index}]", volumes[:index]
        if not _DEVICE.fullmatch(volume.device):
            yield f"{path}.deviceName", f"{volume.device!r} is not a device such as /dev/xvdb"
        elif any(_disk_name(other) == _disk_name(volume) for other in earlier):
            yield f"{path}.deviceName", f"{volume.device} is mapped twice"
        if volume.root and any(other.root for other in earlier):
            yield f"{path}.rootVolume", "only one volume can hold kubelet's directory"
        elif (
            volume.root
            and node_class.family is Family.BOTTLEROCKET
            and volume.device in BOOT_DEVICES
        ):
            yield f"{path}.rootVolume", f"Bottlerocket keeps pods' data on {BOTTLEROCKET_DATA}"
        for field, cause in _volume_faults(volume):
            yield f"{path}.ebs.{field}", cause


def _disk_name(volume: Volume) -> str:
    """Returns the volume's attachment point. To EC2, sdb and /dev/xvdb are the same one."""
    return volume.device.removeprefix("/dev/").replace("sd", "xvd", 1)


def _volume_faults(volume: Volume) -> Faults:
    kind = ebs.VOLUME_TYPES.get(volume.type)
    if kind is None:
        yield "volumeType", f"{volume.type!r} is not one of {', '.join(ebs.VOLUME_TYPES)}"
        return
    if volume.size_gib is None:
        if not volume.snapshot:
            yield "volumeSize", "is needed when there is no snapshotID"
    elif not kind.min_gib <= volume.size_gib <= kind.max_gib:
        sizes = f"{kind.min_gib}Gi to {kind.max_gib}Gi"
        yield "volumeSize", f"{volume.type} volumes are {sizes}, not {volume.size_gib}Gi"
    if volume.type in ("st1", "sc1") and volume.device in BOOT_DEVICES:
        yield "volumeType", f"an instance cannot boot from {volume.type}"
    if volume.kms_key and not volume.encrypted:
        yield "kmsKeyID", "needs encrypted: true"
    if volume.initialization_rate is not None:
        if not volume.snapshot:
            yield "volumeInitializationRate", "needs a snapshotID"
        elif volume.initialization_rate not in _INITIALIZATION_RATES:
            yield "volumeInitializationRate", "must be 100 to 300 MiB/s"
    yield from (("iops", cause) for cause in _iops_faults(volume, kind))
    yield from (("throughput", cause) for cause in _throughput_faults(volume))


def _iops_faults(volume: Volume, kind: ebs.VolumeType) -> Iterator[str]:
    iops, size = volume.iops, volume.size_gib
    if iops is None:
        if volume.type in ("io1", "io2"):
            yield f"is needed for {volume.type}"
    elif not kind.max_iops:
        yield f"cannot be chosen for {volume.type}; use gp3, io1 or io2"
    elif not kind.min_iops <= iops <= kind.max_iops:
        yield f"{volume.type} takes {kind.min_iops} to {kind.max_iops} IOPS, not {iops}"
    elif size and iops > (most := max(kind.min_iops, size * kind.iops_per_gib)):
        yield f"{volume.type} gives {kind.iops_per_gib} IOPS per GiB, so {most} at most on {size}Gi"


def _throughput_faults(volume: Volume) -> Iterator[str]:
    if volume.throughput is None:
        return
    iops = volume.iops or ebs.GP3_IOPS
    if volume.type != "gp3":
        yield f"cannot be chosen for {volume.type}; use gp3"
    elif not ebs.GP3_THROUGHPUT <= volume.throughput <= ebs.GP3_MAX_THROUGHPUT:
        limits = f"{ebs.GP3_THROUGHPUT} to {ebs.GP3_MAX_THROUGHPUT}"
        yield f"gp3 takes {limits} MiB/s, not {volume.throughput}"
    elif volume.throughput * 4 > iops:
        yield f"{volume.throughput} MiB/s needs {volume.throughput * 4} IOPS; the volume has {iops}"


def _ratios(policy: StoragePolicy) -> Mapping[str, int]:
    """Returns the terms of the disk's size floor that are set, by field name."""
    named = {"base": policy.base, "perCPU": policy.per_cpu, "perMemoryGi": policy.per_memory_gi}
    return {name: amount for name, amount in named.items() if amount}


def _policy_faults(policy: StoragePolicy) -> Faults:
    if policy.fixed or policy.capacity is not None:
        fixer = "sizing: Fixed" if policy.capacity is None else "capacity"
        usual = StoragePolicy()
        growth = dict.fromkeys(_ratios(policy), True) | {
            "imageHeadroom": policy.image_headroom != usual.image_headroom,
            "max": policy.max != usual.max,
        }
        for name in filter(growth.get, growth):
            yield f"{_POLICY}.{name}", f"has no effect beside {fixer}"
    for name, size in (("capacity", policy.capacity), ("max", policy.max)):
        if size is not None and size < GIB:
            yield f"{_POLICY}.{name}", f"is {size} bytes; give a size with a unit, such as 100Gi"
    if policy.base > policy.max:
        yield f"{_POLICY}.base", f"is more than max ({format_bytes(policy.max)})"
    if policy.stripes is not None:
        if policy.aggregate is not Aggregate.RAID0:
            yield f"{_POLICY}.stripes", "needs aggregate: RAID0"
        elif not 1 <= policy.stripes <= MAX_STRIPES:
            yield f"{_POLICY}.stripes", f"must be 1 to {MAX_STRIPES}"
    if len(policy.devices) > 1 and policy.aggregate is Aggregate.NONE:
        yield f"{_POLICY}.devices", "several devices need aggregate: RAID0 or External"


def _size_faults(node_class: NodeClass, layout: Layout) -> Faults:
    policy = node_class.storage
    mapped = [volume.device for volume in layout.volumes]
    for index, device in enumerate(policy.devices):
        if device not in mapped:
            yield f"{_POLICY}.devices[{index}]", f"{device!r} is not in blockDeviceMappings"
        elif device in policy.devices[:index]:
            yield f"{_POLICY}.devices[{index}]", f"{device} is listed twice"
    if not layout.can_grow and policy.aggregate is Aggregate.NONE:
        for name in _ratios(policy):
            yield f"{_POLICY}.{name}", _NEEDS_VOLUME
    if policy.capacity is None or not layout.can_grow or policy.aggregate is Aggregate.EXTERNAL:
        return
    if policy.capacity > (total := sum(map(ebs.gib_of, layout.members))) * GIB:
        advice = "raise volumeSize or, if your user data adds the rest, set aggregate: External"
        yield f"{_POLICY}.capacity", f"is more than the {total}Gi of its volumes; {advice}"
    for stripe in layout.members[-1:] if policy.stripes else ():
        yield from ((f"{_POLICY}.capacity", cause) for _, cause in _volume_faults(stripe))


def _speed_faults(policy: StoragePolicy, layout: Layout) -> Faults:
    for name, amount, types in (
        ("throughputPerCPU", policy.throughput_per_cpu, ("gp3",)),
        ("iopsPerCPU", policy.iops_per_cpu, ("gp3", "io1", "io2")),
    ):
        others = [member for member in layout.members if member.type not in types]
        if amount and not layout.can_grow:
            yield f"{_POLICY}.{name}", _NEEDS_VOLUME
        elif amount and others:
            cause = f"cannot be chosen for {others[0].device}, which is {others[0].type}"
            yield f"{_POLICY}.{name}", f"{cause}; use {' or '.join(types)}"


def _array_faults(node_class: NodeClass, layout: Layout) -> Faults:
    policy, path = node_class.storage, f"{_POLICY}.aggregate"
    if policy.aggregate is Aggregate.EXTERNAL and policy.capacity is None and not layout.can_grow:
        yield path, "needs data volumes with a volumeSize in blockDeviceMappings, or a capacity"
    if policy.aggregate is not Aggregate.RAID0:
        return
    if node_class.family is Family.CUSTOM:
        yield (
            path,
            "a Custom class's user data is passed on untouched; stripe there and use External",
        )
    elif not layout.members and not policy.devices:
        yield (
            path,
            "has nothing to stripe; list data volumes in blockDeviceMappings, or set stripes",
        )
    elif policy.stripes and (policy.devices or set(layout.members) & set(node_class.volumes)):
        yield f"{_POLICY}.stripes", "makes its own volumes; remove it, or the data volumes listed"
    else:
        for member in layout.members:
            if cause := _member_fault(node_class, member):
                yield f"{_POLICY}.devices" if policy.devices else path, f"{member.device} {cause}"


def _member_fault(node_class: NodeClass, member: Volume) -> str:
    if node_class.family is Family.BOTTLEROCKET and member.device not in BOTTLEROCKET_STRIPES:
        return (
            f"cannot be striped: Bottlerocket takes only {BOTTLEROCKET_STRIPES[0]} to "
            f"{BOTTLEROCKET_STRIPES[-1]}; rename it, use stripes, or use aggregate: External"
        )
    if member.device in system_devices(node_class):
        return "holds the operating system, so it cannot be striped"
    if member.snapshot:
        return "comes from a snapshot, and a volume with data on it is never striped"
    if not member.device.startswith("/dev/"):
        return f"must be written /dev/{member.device} to be striped"
    return ""


def _release_faults(node_class: NodeClass) -> Faults:
    if node_class.storage.aggregate is Aggregate.RAID0:
        feature, needed = "aggregate: RAID0", _STRIPES_EBS
    elif node_class.instance_store_raid:
        feature, needed = "instanceStorePolicy: RAID0", _STRIPES_INSTANCE_STORE
    else:
        return
    for index, term in enumerate(node_class.image_terms):
        release = bottlerocket_release(term.alias or "")
        if release and release < needed:
            cause = f"{feature} needs Bottlerocket {needed[0]}.{needed[1]}.0 or later"
            yield f"spec.amiSelectorTerms[{index}].alias", cause
