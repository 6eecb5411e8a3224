"""The limits and list prices of each EBS volume type."""

from collections.abc import Mapping
from dataclasses import dataclass

from dunnage.model.disks import Volume

HOURS_A_MONTH = 730
# Taken for a volume whose size only its snapshot or the image knows.
DEFAULT_GIB = 20

GP3_IOPS = 3000
GP3_THROUGHPUT = 125
GP3_MAX_THROUGHPUT = 2000
GP3_IOPS_PER_MIB = 4  # the IOPS that each MiB/s of throughput needs
_GP3_THROUGHPUT_PRICE = 0.04


@dataclass(frozen=True, slots=True)
class VolumeType:
    """The limits and prices of an EBS volume type. Prices are dollars a month in us-east-1."""

    min_gib: int
    max_gib: int
    gib_price: float
    max_throughput: int  # MiB/s
    min_iops: int = 0
    max_iops: int = 0  # 0 where IOPS cannot be chosen
    iops_per_gib: int = 0
    iops_prices: tuple[tuple[int, float], ...] = ()  # above so many IOPS, each costs this


VOLUME_TYPES: Mapping[str, VolumeType] = {
    "gp3": VolumeType(1, 65536, 0.08, GP3_MAX_THROUGHPUT, GP3_IOPS, 80000, 500, ((3000, 0.005),)),
    "gp2": VolumeType(1, 16384, 0.10, 250),
    "io1": VolumeType(4, 16384, 0.125, 1000, 100, 64000, 50, ((0, 0.065),)),
    "io2": VolumeType(
        4, 65536, 0.125, 4000, 100, 256000, 1000, ((0, 0.065), (32000, 0.046), (64000, 0.032))
    ),
    "st1": VolumeType(125, 16384, 0.045, 500),
    "sc1": VolumeType(125, 16384, 0.015, 250),
    "standard": VolumeType(1, 1024, 0.05, 90),
}


def gib_of(volume: Volume) -> int:
    """Returns the volume's size in GiB, or an assumed size if only its snapshot knows."""
    return DEFAULT_GIB if volume.size_gib is None else volume.size_gib


def hourly_cost(volume: Volume) -> float:
    """Returns the volume's list price in dollars an hour, with its IOPS and throughput."""
    kind = VOLUME_TYPES[volume.type]
    monthly = gib_of(volume) * kind.gib_price
    iops = volume.iops or 0
    for threshold, price in reversed(kind.iops_prices):
        monthly += max(0, iops - threshold) * price
        iops = min(iops, threshold)
    monthly += max(0, (volume.throughput or 0) - GP3_THROUGHPUT) * _GP3_THROUGHPUT_PRICE
    return monthly / HOURS_A_MONTH


def throughput(volume: Volume) -> float:
    """Returns the most MiB/s that the volume delivers."""
    if volume.type == "gp3":
        return volume.throughput or GP3_THROUGHPUT
    most = VOLUME_TYPES[volume.type].max_throughput
    return min(most, volume.iops / 4) if volume.iops else most
