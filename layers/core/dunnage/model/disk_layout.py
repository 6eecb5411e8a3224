"""Fills in a class's default volumes, and finds those that kubelet's filesystem is on."""

import math
from dataclasses import dataclass
from string import ascii_lowercase

from dunnage.model.disks import Aggregate, Volume
from dunnage.model.ebs import DEFAULT_GIB
from dunnage.model.node_classes import Family, NodeClass
from dunnage.model.quantity import GIB

BOOT_DEVICES = ("/dev/xvda", "/dev/sda1")
BOTTLEROCKET_DATA = "/dev/xvdb"
MAX_STRIPES = 24
# The only names under which Bottlerocket will stripe an EBS volume.
BOTTLEROCKET_STRIPES = tuple(f"/dev/xvdd{letter}" for letter in ascii_lowercase[:MAX_STRIPES])
_LINUX_STRIPES = tuple(f"/dev/xvd{letter}" for letter in ascii_lowercase[1:])


@dataclass(frozen=True, slots=True)
class Layout:
    """All the EBS volumes of a class's nodes, and which of them hold kubelet's filesystem."""

    volumes: tuple[Volume, ...]
    members: tuple[Volume, ...]  # those behind the filesystem; none when only the image knows

    @property
    def can_grow(self) -> bool:
        """Whether kubelet's volumes can be resized, which needs each one's size to be known.

        A volume that is smaller than its snapshot fails to launch.
        """
        return bool(self.members) and all(member.size_gib for member in self.members)


def layout_of(node_class: NodeClass) -> Layout:
    """Returns the class's volumes before any growth, with its family's defaults and its stripes."""
    volumes = _with_defaults(node_class)
    policy = node_class.storage
    if policy.devices:
        return Layout(
            volumes, tuple(volume for volume in volumes if volume.device in policy.devices)
        )
    if policy.aggregate is Aggregate.NONE:
        return Layout(volumes, _kubelet_volume(node_class.family, volumes))
    system = system_devices(node_class)
    members = tuple(volume for volume in volumes if volume.device not in system)
    if members or not policy.stripes:
        return Layout(volumes, members)
    stripes = _stripes(node_class, volumes, policy.stripes)
    return Layout(volumes + stripes, stripes)


def system_devices(node_class: NodeClass) -> tuple[str, ...]:
    """Returns the devices that are in use before an array can be built."""
    if node_class.family is Family.BOTTLEROCKET and node_class.storage.aggregate is Aggregate.RAID0:
        return (*BOOT_DEVICES, BOTTLEROCKET_DATA)
    return BOOT_DEVICES


def _with_defaults(node_class: NodeClass) -> tuple[Volume, ...]:
    written = {volume.device for volume in node_class.volumes}
    if node_class.family is Family.BOTTLEROCKET:
        defaults = [Volume(BOOT_DEVICES[0], 4), Volume(BOTTLEROCKET_DATA, DEFAULT_GIB)]
    elif node_class.family is Family.CUSTOM or written.intersection(BOOT_DEVICES):
        defaults = []
    else:
        defaults = [Volume(BOOT_DEVICES[0], DEFAULT_GIB)]
    return (*(volume for volume in defaults if volume.device not in written), *node_class.volumes)


def _kubelet_volume(family: Family, volumes: tuple[Volume, ...]) -> tuple[Volume, ...]:
    if marked := tuple(volume for volume in volumes if volume.root):
        return marked
    if family is Family.CUSTOM:
        return volumes[-1:]  # as Karpenter does
    usual = (BOTTLEROCKET_DATA,) if family is Family.BOTTLEROCKET else BOOT_DEVICES
    return tuple(volume for volume in volumes if volume.device in usual)[:1]


def _stripes(node_class: NodeClass, beside: tuple[Volume, ...], count: int) -> tuple[Volume, ...]:
    names = BOTTLEROCKET_STRIPES if node_class.family is Family.BOTTLEROCKET else _LINUX_STRIPES
    stripe_gib = math.ceil((node_class.storage.capacity or DEFAULT_GIB * GIB) / GIB / count)
    # Pods' data moves to the stripes, so it keeps the key that the user chose for it.
    key = next((volume.kms_key for volume in reversed(beside) if volume.kms_key), None)
    return tuple(Volume(name, stripe_gib, kms_key=key) for name in names[:count])
