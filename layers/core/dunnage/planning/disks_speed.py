"""Provisions the throughput and IOPS that a class asks for, within what EBS and EC2 allow."""

import math
from dataclasses import replace
from typing import NamedTuple

from dunnage.model import ebs
from dunnage.model.catalog import InstanceType
from dunnage.model.disks import StoragePolicy, Volume
from dunnage.model.quantity import MIB


class Speed(NamedTuple):
    """The throughput, in MiB/s, and the IOPS that each of kubelet's volumes should have."""

    throughput: int = 0
    iops: int = 0


def ebs_bandwidth(instance_type: InstanceType) -> float:
    """Returns the MiB/s that the type sustains to EBS, or infinity if EC2 does not say."""
    return instance_type.ebs_mb_per_second * 10**6 / MIB or math.inf


def speed_of(policy: StoragePolicy, instance_type: InstanceType, members: int) -> Speed:
    """Returns one volume's share of what the policy asks for, held to what the type sustains."""
    if not members or not (policy.throughput_per_cpu or policy.iops_per_cpu):
        return Speed()

    def share(per_cpu: float, limit: float) -> int:
        return int(
            min(math.ceil(round(per_cpu * instance_type.vcpus / members, 6)), limit / members)
        )

    most_iops = instance_type.ebs_iops or math.inf
    bandwidth = min(ebs_bandwidth(instance_type), most_iops / ebs.GP3_IOPS_PER_MIB)
    return Speed(share(policy.throughput_per_cpu, bandwidth), share(policy.iops_per_cpu, most_iops))


def provisioned(volume: Volume, speed: Speed) -> Volume:
    """Returns the volume with as much of `speed` as its type and size allow, and never slower."""
    kind = ebs.VOLUME_TYPES[volume.type]
    if not kind.max_iops or volume.size_gib is None:
        return volume
    most_iops = max(kind.min_iops, min(kind.max_iops, volume.size_gib * kind.iops_per_gib))
    iops = speed.iops
    throughput = min(speed.throughput, kind.max_throughput, most_iops // ebs.GP3_IOPS_PER_MIB)
    if volume.type == "gp3" and throughput > ebs.throughput(volume):
        volume = replace(volume, throughput=throughput)
        iops = max(iops, throughput * ebs.GP3_IOPS_PER_MIB)
    iops = min(iops, most_iops)
    return replace(volume, iops=iops) if iops > (volume.iops or kind.min_iops) else volume
