"""Counts EC2's instances against the caps as they are written, with none of Dunnage's code."""

from collections import Counter
from functools import lru_cache

from tests.simulation.scenario import ZONES

GP3_A_GIB_HOUR = 0.08 / 730
SMALLEST_DISK = 20


def written(limits, addresses):
    """Returns the limit of each cap, by (pool, measure). A cap of the cluster has no pool name."""
    caps = {("solo", "addresses"): addresses} if addresses else {}
    for pool, given in limits.items():
        for measure, limit in given.items():
            if measure == "nodesPerZone" and isinstance(limit, int):
                limit = dict.fromkeys(ZONES, limit)
            if isinstance(limit, dict):
                caps |= {(pool, f"nodes in {place}"): most for place, most in limit.items()}
            else:
                caps[pool, measure] = float(str(limit).removesuffix("Gi"))
    return caps


def for_pods(caps):
    """Returns the limits of `written` with each surge taken off its cap on nodes."""
    return {
        (pool, measure): limit - (caps.get((pool, "surge"), 0) if measure == "nodes" else 0)
        for (pool, measure), limit in caps.items()
    }


def weight(pool, description, zone, subnet, price, disk_gib):
    """Returns what one instance adds to each cap."""
    amounts = {
        "nodes": 1,
        "addresses": 1,
        f"nodes in {zone}": 1,
        f"nodes in {subnet}": 1,
        "hourlyCost": price + disk_gib * GP3_A_GIB_HOUR,
        "cpu": description["VCpuInfo"]["DefaultVCpus"],
        "memory": description["MemoryInfo"]["SizeInMiB"] / 1024,
        "nvidia.com/gpu": sum(
            gpu["Count"] for gpu in description.get("GpuInfo", {}).get("Gpus", ())
        ),
    }
    return Counter(
        {(scope, measure): n for scope in ("", pool) for measure, n in amounts.items() if n}
    )


def pool_of(machine):
    return machine.tags["dunnage:pool"]


@lru_cache(maxsize=256)
def weight_of(machine):
    disk = sum(device["Ebs"]["VolumeSize"] for device in machine.template["BlockDeviceMappings"])
    return weight(
        pool_of(machine), machine.description, machine.zone, machine.subnet, machine.price, disk
    )


def used_by(machines):
    used = Counter()
    for machine in machines:
        used.update(weight_of(machine))
    return used
