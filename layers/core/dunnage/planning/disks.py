"""Sizes a node's disk for its pods. docs/storage.md walks through the same steps by hand."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from dunnage.model import ebs
from dunnage.model.catalog import InstanceType
from dunnage.model.disk_layout import Layout, layout_of
from dunnage.model.disks import Aggregate, Disk, Volume
from dunnage.model.node_classes import Family, NodeClass
from dunnage.model.quantity import GIB
from dunnage.planning.allocatable_reserves import Reserve, reserves_of
from dunnage.planning.disks_speed import Speed, provisioned, speed_of

# Images that add up to less are no reason by themselves to grow a disk.
LARGE_IMAGES = GIB

_layout_of = lru_cache(maxsize=256)(layout_of)


@dataclass(frozen=True, slots=True, eq=False)
class _Range:
    """The smallest and largest disks that one class can give one instance type."""

    layout: Layout
    reserve: Reserve
    least: Disk
    most_gib: int
    grows: bool
    speed: Speed


class DiskBounds(NamedTuple):
    """The smallest and the largest disk, and the bytes of requests that each holds."""

    smallest: Disk
    largest: Disk
    included_bytes: int
    most_bytes: int


def size_disk(
    node_class: NodeClass, instance_type: InstanceType, requested: int, image_bytes: int = 0
) -> Disk | None:
    """Returns the disk for pods and daemons that request so many bytes, or None if none fits."""
    sizes = _range(node_class, instance_type)
    if type_obstacle(node_class, instance_type):
        return None
    if not requested and image_bytes < LARGE_IMAGES:
        return sizes.least
    fit = sizes.reserve.capacity_for(requested)
    if not sizes.grows:
        return sizes.least if max(fit, image_bytes) <= sizes.most_gib * GIB else None
    headroom = node_class.storage.image_headroom
    needed = fit + headroom + image_bytes
    if needed <= sizes.least.filesystem_gib * GIB:
        return sizes.least
    if needed > sizes.most_gib * GIB:
        return None
    images = f" + {_gi(image_bytes)} of images" if image_bytes else ""
    use = f"to offer the {_gi(requested)} requested" if requested else "that kubelet reserves"
    why = f"{_gi(fit)} {use} + {_gi(headroom)} headroom{images} = {_gi(needed)}, rounded up"
    gib = min(_round_up_size(math.ceil(needed / GIB)), sizes.most_gib)
    return replace(_grown(sizes.layout, gib, sizes.least.striped, sizes.speed), why=why)


def largest_disk(node_class: NodeClass, instance_type: InstanceType) -> Disk:
    """Returns the largest disk that the class allows on the type."""
    return _largest(_range(node_class, instance_type))


def _largest(sizes: _Range) -> Disk:
    if sizes.most_gib <= sizes.least.filesystem_gib:
        return sizes.least
    disk = _grown(sizes.layout, sizes.most_gib, sizes.least.striped, sizes.speed)
    return replace(disk, why="the most that the class allows")


def largest_request(
    node_class: NodeClass, instance_type: InstanceType, image_bytes: int = 0
) -> int:
    """Returns the most bytes for which `size_disk` finds a disk, if it finds any."""
    sizes = _range(node_class, instance_type)
    besides = node_class.storage.image_headroom + image_bytes if sizes.grows else 0
    return sizes.reserve.left_of(sizes.most_gib * GIB - besides)


def disk_bounds(node_class: NodeClass, instance_type: InstanceType) -> DiskBounds | None:
    """Returns the disks that the class allows on the type, or None if it allows none."""
    if type_obstacle(node_class, instance_type):
        return None
    return _bounds(_range(node_class, instance_type), node_class.storage.image_headroom)


@lru_cache(maxsize=4096)
def _bounds(sizes: _Range, image_headroom: int) -> DiskBounds:
    smallest, largest = sizes.least, _largest(sizes)
    most = sizes.most_gib * GIB - (image_headroom if sizes.grows else 0)
    growth = (largest.filesystem_gib - smallest.filesystem_gib) * GIB if sizes.grows else 0
    left_of = sizes.reserve.left_of
    return DiskBounds(smallest, largest, left_of(most - growth), left_of(most))


def too_large(
    node_class: NodeClass, instance_type: InstanceType, requested: int, image_bytes: int = 0
) -> str:
    """Returns a message that says, with the figures, why `size_disk` finds no disk."""
    if obstacle := type_obstacle(node_class, instance_type):
        return obstacle
    sizes = _range(node_class, instance_type)
    images = f" beside {_gi(image_bytes)} of images" if image_bytes else ""
    room = _gi(largest_request(node_class, instance_type, image_bytes))
    if sizes.grows:
        limit = (
            f"may grow to {sizes.most_gib}Gi (ephemeralStorage.max), which offers {room}"
            f" after {_gi(node_class.storage.image_headroom)} of headroom"
        )
    else:
        limit = f"is fixed at {sizes.most_gib}Gi ({sizes.least.why}), which offers {room}"
    return (
        f"needs {_gi(requested)} of ephemeral-storage{images}, "
        f"but the disk of class {node_class.name} {limit}"
    )


@lru_cache(maxsize=16384)
def type_obstacle(node_class: NodeClass, instance_type: InstanceType) -> str:
    """Returns why the type cannot take the class's volumes at any size, or "" if it can."""
    disk = _range(node_class, instance_type).least
    is_nvme = instance_type.nitro or instance_type.metal
    if disk.striped and node_class.family is Family.BOTTLEROCKET and not is_nvme:
        return f"Bottlerocket stripes only NVMe volumes, which {instance_type.name} lacks"
    if spare_slots(instance_type, disk) < 0:
        return f"{instance_type.name} cannot attach {len(disk.volumes)} volumes"
    return ""


def spare_slots(instance_type: InstanceType, disk: Disk) -> int:
    """Returns the attachment slots left once the node has its volumes and all its interfaces."""
    taken = max(1, len(disk.volumes))
    if instance_type.slots_are_shared:
        # EC2's figure already allows for the first interface and for local disks.
        taken += instance_type.interfaces - 1
    return instance_type.attachment_slots - taken


@lru_cache(maxsize=16384)
def _range(node_class: NodeClass, instance_type: InstanceType) -> _Range:
    policy = node_class.storage
    local_gb = instance_type.local_gb if node_class.instance_store_raid else 0
    ratio = (
        policy.base
        + policy.per_cpu * instance_type.vcpus
        + policy.per_memory_gi * instance_type.memory_mib // 1024
    )
    speed = speed_of(policy, instance_type, len(_layout_of(node_class).members))
    return _shared_range(node_class, local_gb, math.ceil(ratio / GIB), speed)


@lru_cache(maxsize=4096)
def _shared_range(node_class: NodeClass, local_gb: int, ratio_gib: int, speed: Speed) -> _Range:
    """Returns the disk range from only what matters of a type, so that most types share one."""
    policy, layout = node_class.storage, _layout_of(node_class)
    reserve = reserves_of(node_class).storage
    is_ours = policy.aggregate is Aggregate.RAID0
    if local_gb:
        # An EBS array would stand idle beside the local one.
        kept = tuple(
            volume for volume in layout.volumes if not (is_ours and volume in layout.members)
        )
        gib = local_gb * 10**9 // GIB
        disk = Disk(kept, gib, _cost(kept), (), True, f"{local_gb} GB of instance store")
        return _Range(layout, reserve, disk, gib, grows=False, speed=speed)

    striped = tuple(member.device for member in layout.members) if is_ours else ()
    written = sum(map(ebs.gib_of, layout.members)) or ebs.DEFAULT_GIB
    volumes = tuple(
        provisioned(volume, speed) if volume in layout.members else volume
        for volume in layout.volumes
    )
    disk = Disk(volumes, written, _cost(volumes), striped)
    if policy.capacity is not None:
        disk = replace(disk, filesystem_gib=policy.capacity // GIB, why="the capacity stated")
    elif not layout.can_grow:
        disk = replace(disk, why="assumed, as the class states no volumeSize")
    elif policy.fixed:
        disk = replace(disk, why="sizing: Fixed")
    else:
        ebs_limit = sum(ebs.VOLUME_TYPES[member.type].max_gib for member in layout.members)
        most = min(policy.max // GIB, ebs_limit)
        if min(ratio_gib, most) > written:
            why = f"base + perCPU + perMemoryGi = {ratio_gib}Gi"
            why += ", held to the maximum" if ratio_gib > most else ""
            disk = replace(_grown(layout, min(ratio_gib, most), striped, speed), why=why)
        else:
            is_written = set(layout.members) <= set(node_class.volumes)
            disk = replace(disk, why="the volumes as written" if is_written else "the default size")
        return _Range(
            layout, reserve, disk, max(most, disk.filesystem_gib), grows=True, speed=speed
        )
    return _Range(layout, reserve, disk, disk.filesystem_gib, grows=False, speed=speed)


@lru_cache(maxsize=4096)
def _grown(layout: Layout, gib: int, striped: tuple[str, ...], speed: Speed) -> Disk:
    """Returns the disk grown to `gib`. The smallest members grow first: equal ones stripe best."""

    def size(member: Volume, level: int) -> int:
        return max(ebs.gib_of(member), min(level, ebs.VOLUME_TYPES[member.type].max_gib))

    def total(level: int) -> int:
        return sum(size(member, level) for member in layout.members)

    level = bisect_left(range(gib), gib, key=total)
    volumes = tuple(
        provisioned(replace(volume, size_gib=size(volume, level)), speed)
        if volume in layout.members
        else volume
        for volume in layout.volumes
    )
    return Disk(volumes, total(level), _cost(volumes), striped)


def _round_up_size(gib: int) -> int:
    """Rounds a size up to 4, 5, 6 or 7 times a power of two: 20, 24, 28, 32, 40, 48 and so on."""
    step = 1 << max(0, gib.bit_length() - 3)
    return math.ceil(gib / step) * step


def _cost(volumes: tuple[Volume, ...]) -> float:
    # With no volumes listed, the image's own root volume is still paid for.
    return sum(map(ebs.hourly_cost, volumes or (Volume("", None),)))


def _gi(amount: int) -> str:
    return f"{amount / GIB:.1f}".removesuffix(".0") + "Gi"
