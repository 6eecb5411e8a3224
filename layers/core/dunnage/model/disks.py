"""EBS volumes, and the filesystem that kubelet gets from them."""

from dataclasses import dataclass, field
from enum import StrEnum

from dunnage.model.quantity import GIB, TIB


@dataclass(frozen=True, slots=True)
class Volume:
    """One EBS volume of a node, as a block device mapping describes it."""

    device: str
    size_gib: int | None  # None leaves the size to the snapshot
    type: str = "gp3"
    iops: int | None = None
    throughput: int | None = None  # MiB/s
    encrypted: bool = True
    kms_key: str | None = None
    snapshot: str | None = None
    initialization_rate: int | None = None
    delete_on_termination: bool = True
    root: bool = False  # `rootVolume`: kubelet's directory is on it


class Aggregate(StrEnum):
    """Who joins a node's volumes into one filesystem: nobody, Dunnage, or the user's own script."""

    NONE = "None"
    RAID0 = "RAID0"
    EXTERNAL = "External"


@dataclass(frozen=True, slots=True)
class StoragePolicy:
    """A class's `ephemeralStorage`. Sizes are bytes."""

    fixed: bool = False
    base: int = 0
    per_cpu: int = 0
    per_memory_gi: int = 0
    image_headroom: int = 10 * GIB
    max: int = 2 * TIB
    aggregate: Aggregate = Aggregate.NONE
    devices: tuple[str, ...] = ()
    stripes: int | None = None
    capacity: int | None = None
    throughput_per_cpu: float = 0  # MiB/s
    iops_per_cpu: float = 0


@dataclass(frozen=True, slots=True)
class Disk:
    """The storage of one node: its EBS volumes, their cost, and kubelet's filesystem."""

    volumes: tuple[Volume, ...]
    filesystem_gib: int
    hourly_cost: float  # of all the volumes
    striped: tuple[str, ...] = ()  # the devices that our user data makes an array of
    instance_store: bool = False  # the filesystem is on local disks
    why: str = field(default="", compare=False)  # how the size came about
