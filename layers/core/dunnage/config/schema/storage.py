"""The schema of a class's `blockDeviceMappings` and `ephemeralStorage`."""

import math
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, ValidationInfo, field_validator

from dunnage.config.schema.section import Section, left_out
from dunnage.config.schema.values import NUMBER, Natural, Size, Text, Word, matching
from dunnage.model.disks import Aggregate, StoragePolicy, Volume
from dunnage.model.quantity import GIB, format_bytes

_DEFAULT = StoragePolicy()
_PerCPU = Annotated[float, Field(ge=0, le=1_000_000, allow_inf_nan=False), NUMBER]


class Ebs(Section):
    """The size, type and encryption of one EBS volume."""

    hints: ClassVar = {"size": "the field is volumeSize", "type": "the field is volumeType"}

    snapshot_id: (
        Annotated[Text, matching("snap-[0-9a-z]+", "an id such as snap-0abc", or_placeholder=True)]
        | None
    ) = Field(None, alias="snapshotID", description="The snapshot that the volume starts from.")
    volume_size: Size | None = Field(
        None,
        validate_default=True,
        description="Rounded up to GiB. A floor, unless `ephemeralStorage.sizing` is `Fixed`.",
    )
    volume_type: Literal["gp3", "gp2", "io1", "io2", "st1", "sc1", "standard"] = "gp3"
    iops: Natural | None = Field(None, description="For gp3, io1 and io2.")
    throughput: Natural | None = Field(None, description="MiB/s, for gp3.")
    encrypted: bool = True
    kms_key_id: Word | None = Field(None, alias="kmsKeyID", description="An id, alias or ARN.")
    volume_initialization_rate: Natural | None = Field(
        None, description="MiB/s at which the snapshot is fetched."
    )
    delete_on_termination: bool = True

    @field_validator("volume_size", mode="wrap")
    @classmethod
    def _is_known(cls, written: Any, parse: Any, info: ValidationInfo) -> Any:
        if written is None and left_out(info, "snapshot_id"):
            raise ValueError("is required without a snapshotID")
        return parse(written)


class BlockDeviceMapping(Section):
    """An EBS volume, and the device name at which each node attaches it."""

    device_name: Word = Field(description="Such as `/dev/xvda`.")
    ebs: Ebs
    root_volume: bool = Field(False, description="Kubelet's directory is on this volume.")

    def compiled(self) -> Volume:
        ebs = self.ebs
        return Volume(
            device=self.device_name,
            size_gib=None if ebs.volume_size is None else math.ceil(ebs.volume_size / GIB),
            type=ebs.volume_type,
            iops=ebs.iops,
            throughput=ebs.throughput,
            encrypted=ebs.encrypted,
            kms_key=ebs.kms_key_id,
            snapshot=ebs.snapshot_id,
            initialization_rate=ebs.volume_initialization_rate,
            delete_on_termination=ebs.delete_on_termination,
            root=self.root_volume,
        )


def _size(default: int, description: str, **options: Any) -> Any:
    shown = {"default": format_bytes(default)}
    return Field(default, description=description, json_schema_extra=dict(shown), **options)


class EphemeralStorage(Section):
    """The rules for the size, speed and stripes of the filesystem behind kubelet."""

    capacity: Size | None = Field(
        None, description="States the size of the filesystem outright. Implies `Fixed`."
    )
    sizing: Literal["FromRequests", "Fixed"] = Field(
        "FromRequests", description="`Fixed` gives the volumes exactly the sizes written."
    )
    base: Size = _size(0, "With the next two, a floor: base + perCPU x vCPUs + perMemoryGi x GiB.")
    per_cpu: Size = _size(0, "Added to the floor for each vCPU.", alias="perCPU")
    per_memory_gi: Size = _size(0, "Added to the floor for each GiB of memory.")
    image_headroom: Size = _size(
        _DEFAULT.image_headroom, "For the OS and images, on top of what pods request."
    )
    max: Size = _size(_DEFAULT.max, "The filesystem never grows past this.")
    aggregate: Aggregate = Field(
        Aggregate.NONE,
        description="`RAID0`: Dunnage stripes the volumes. `External`: your user data does.",
    )
    devices: tuple[Word, ...] = Field(
        (), description="The volumes in the array; all but the root when left out."
    )
    stripes: Natural | None = Field(
        None, description="With `RAID0` and no data volumes listed, how many to make."
    )
    throughput_per_cpu: _PerCPU = Field(
        0,
        alias="throughputPerCPU",
        description="MiB/s for each vCPU, as far as gp3 and the instance type allow.",
    )
    iops_per_cpu: _PerCPU = Field(
        0,
        alias="iopsPerCPU",
        description="IOPS for each vCPU, as far as the volumes and the instance type allow.",
    )

    @field_validator("sizing")
    @classmethod
    def _agrees_with_capacity(cls, sizing: str, info: ValidationInfo) -> str:
        if sizing != "Fixed" and info.data.get("capacity") is not None:
            raise ValueError("capacity states the size, which implies Fixed; remove one of them")
        return sizing

    def compiled(self) -> StoragePolicy:
        return StoragePolicy(
            fixed=self.sizing == "Fixed" or self.capacity is not None,
            **self.model_dump(exclude={"sizing"}),
        )
