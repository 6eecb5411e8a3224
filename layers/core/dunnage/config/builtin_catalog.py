"""A small catalog of us-east-1, for planning with no AWS account.

On-demand prices follow AWS's list of July 2026, to within 1%. Spot prices are an estimate, and so
is EBS bandwidth. Every type is taken to be sold in every zone.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

_ZONES = {"us-east-1a": "use1-az1", "us-east-1b": "use1-az2", "us-east-1c": "use1-az4"}
_SPOT_SHARE = 0.4

# Dollars a vCPU-hour of the c, m and r family with each suffix, and the vCPUs of its sizes.
_TO_64 = (2, 4, 8, 16, 32, 48, 64)
_GENERAL = {
    "4": ((None, 0.05, None), (2, 4, 8, 16, 40, 64)),
    "5": ((0.0425, 0.048, 0.063), (*_TO_64, 96)),
    "5a": ((0.0385, 0.043, 0.0565), (*_TO_64, 96)),
    "5d": ((0.048, 0.0565, 0.072), (*_TO_64, 96)),
    "6a": ((0.03825, 0.0432, 0.0567), (*_TO_64, 96, 128, 192)),
    "6i": ((0.0425, 0.048, 0.063), (*_TO_64, 96, 128)),
    "6id": ((0.0504, 0.059325, 0.0756), (*_TO_64, 96, 128)),
    "6g": ((0.034, 0.0385, 0.0504), (1, *_TO_64)),
    "6gd": ((None, 0.0452, 0.0576), (1, *_TO_64)),
    "7a": ((0.05132, 0.05796, 0.076075), (1, *_TO_64, 96, 128, 192)),
    "7i": ((0.044625, 0.0504, 0.06615), (*_TO_64, 96, 192)),
    "7g": ((0.03625, 0.0408, 0.05355), (1, *_TO_64)),
    "8g": ((0.03988, 0.04488, 0.05891), (1, *_TO_64, 96, 192)),
}
_C5_SIZES = (2, 4, 8, 16, 36, 48, 72, 96)
_LOCAL_GB_PER_VCPU = {"5d": 37.5, "6id": 59.375, "6gd": 59.375}

# Dollars a vCPU-hour, local GB a vCPU, and the vCPUs of the sizes.
_STORAGE = {
    "i3en": (0.113, 625, (2, 4, 8, 12, 24, 48, 96)),
    "i4i": (0.0858, 234.375, (*_TO_64, 96, 128)),
}

# Dollars a GiB-hour; then each size's vCPUs, GiB, interfaces and addresses an interface.
_BURSTABLE = {"t3": 0.0104, "t3a": 0.0094, "t4g": 0.0084}
_BURSTABLE_SIZES = {
    "medium": (2, 4, 3, 6),
    "large": (2, 8, 3, 12),
    "xlarge": (4, 16, 4, 15),
    "2xlarge": (8, 32, 4, 15),
}

# The chip, its MiB, and GiB a vCPU; then by vCPUs: dollars an hour, chips, local GB, interfaces.
_ACCELERATED = {
    ("g4dn", "T4", 16384, 4): {
        4: (0.526, 1, 125, 3),
        8: (0.752, 1, 225, 3),
        16: (1.204, 1, 225, 3),
        32: (2.176, 1, 900, 4),
        48: (3.912, 4, 900, 8),
        64: (4.352, 1, 900, 4),
    },
    ("g5", "A10G", 22888, 4): {
        4: (1.006, 1, 250, 4),
        8: (1.212, 1, 450, 4),
        16: (1.624, 1, 600, 8),
        32: (2.448, 1, 900, 8),
        48: (5.672, 4, 3800, 15),
        64: (4.096, 1, 1900, 8),
        96: (8.144, 4, 3800, 15),
        192: (16.288, 8, 7600, 7),
    },
    ("g6", "L4", 22888, 4): {
        4: (0.8048, 1, 250, 4),
        8: (0.9776, 1, 450, 4),
        16: (1.3232, 1, 600, 8),
        32: (2.0144, 1, 900, 8),
        48: (4.6016, 4, 3760, 8),
        64: (3.3968, 1, 1880, 15),
        96: (6.6752, 4, 3760, 15),
        192: (13.3504, 8, 7520, 15),
    },
    ("p4d", "A100", 40960, 12): {96: (21.9576, 8, 8000, 15)},
    ("inf2", "Inferentia2", 32768, 4): {
        4: (0.7582, 1, 0, 4),
        32: (1.96786, 1, 0, 8),
        96: (6.49063, 6, 0, 15),
        192: (12.9813, 12, 0, 15),
    },
}

_ADDRESSES_BY_INTERFACES = {2: 4, 3: 10, 4: 15, 7: 50, 8: 30, 15: 50}
_NETWORK_EXCEPTIONS = {"m4.large": (2, 10), "m4.16xlarge": (8, 30), "i4i.24xlarge": (15, 30)}


class _Priced(NamedTuple):
    """An item of DescribeInstanceTypes, with its on-demand price in dollars an hour."""

    item: dict[str, Any]
    price: float


def builtin_document() -> dict[str, Any]:
    """Returns the built-in catalog as a JSON document, in the form that `--catalog` reads."""
    types = [*_general(), *_storage(), *_burstable(), *_accelerated()]
    return {
        "region": "us-east-1",
        "pricedAt": "2026-07",
        "approximate": True,
        "zones": [{"name": name, "id": zone_id} for name, zone_id in _ZONES.items()],
        "instanceTypes": [item for item, _ in types],
        "offerings": [
            {
                "instanceType": item["InstanceType"],
                "zone": zone,
                "onDemand": round(price, 6),
                "spot": round(price * _SPOT_SHARE, 6),
            }
            for item, price in types
            for zone in _ZONES
        ],
    }


def _general() -> Iterator[_Priced]:
    for suffix, (rates, sizes) in _GENERAL.items():
        for category, gib_per_vcpu, rate in zip("cmr", (2, 4, 8), rates, strict=True):
            if rate is None:
                continue
            family = category + suffix
            local = 25 if family == "c5d" else _LOCAL_GB_PER_VCPU.get(suffix, 0)
            for vcpus in _C5_SIZES if family in ("c5", "c5d") else sizes:
                item = _item(_name(family, vcpus), vcpus, vcpus * gib_per_vcpu, int(vcpus * local))
                yield _Priced(item, rate * vcpus)


def _storage() -> Iterator[_Priced]:
    for family, (rate, local, sizes) in _STORAGE.items():
        for vcpus in sizes:
            item = _item(_name(family, vcpus), vcpus, vcpus * 8, int(vcpus * local))
            yield _Priced(item, rate * vcpus)


def _burstable() -> Iterator[_Priced]:
    for family, rate in _BURSTABLE.items():
        for size, (vcpus, gib, interfaces, addresses) in _BURSTABLE_SIZES.items():
            item = _item(f"{family}.{size}", vcpus, gib, 0, (interfaces, addresses))
            yield _Priced(item | {"BurstablePerformanceSupported": True}, rate * gib)


def _accelerated() -> Iterator[_Priced]:
    for (family, chip, chip_mib, gib_per_vcpu), sizes in _ACCELERATED.items():
        for vcpus, (price, count, local_gb, interfaces) in sizes.items():
            network = (interfaces, _ADDRESSES_BY_INTERFACES[interfaces])
            item = _item(_name(family, vcpus), vcpus, vcpus * gib_per_vcpu, local_gb, network)
            device = {"Name": chip, "Count": count, "MemoryInfo": {"SizeInMiB": chip_mib}}
            if family == "inf2":
                item["NeuronInfo"] = {"NeuronDevices": [device | {"CoreInfo": {"Count": 2}}]}
            else:
                item["GpuInfo"] = {"Gpus": [device | {"Manufacturer": "NVIDIA"}]}
            if family == "p4d":
                item["NetworkInfo"]["EfaInfo"] = {"MaximumEfaInterfaces": 4}
            yield _Priced(item, price)


def _name(family: str, vcpus: int) -> str:
    size = {1: "medium", 2: "large", 4: "xlarge"}.get(vcpus, f"{vcpus // 4}xlarge")
    return f"{family}.{size}"


def _usual_network(vcpus: int) -> tuple[int, int]:
    """Returns the interfaces, and the addresses on each, that most types of this size have."""
    interfaces = next(
        count for most, count in ((1, 2), (2, 3), (12, 4), (48, 8), (192, 15)) if vcpus <= most
    )
    return interfaces, _ADDRESSES_BY_INTERFACES[interfaces]


def _manufacturer(family: str) -> str:
    if family in ("g5", "g6", "inf2") or family.endswith("a"):
        return "AMD"
    return "AWS" if family.endswith(("g", "gd")) else "Intel"


def _item(
    name: str, vcpus: int, gib: int, local_gb: int, network: tuple[int, int] | None = None
) -> dict[str, Any]:
    family = name.partition(".")[0]
    maker = _manufacturer(family)
    interfaces, addresses = network or _NETWORK_EXCEPTIONS.get(name) or _usual_network(vcpus)
    item: dict[str, Any] = {
        "InstanceType": name,
        "Hypervisor": "xen" if family == "m4" else "nitro",
        "VCpuInfo": {"DefaultVCpus": vcpus},
        "MemoryInfo": {"SizeInMiB": gib * 1024},
        "ProcessorInfo": {
            "Manufacturer": maker,
            "SupportedArchitectures": ["arm64" if maker == "AWS" else "x86_64"],
        },
        "NetworkInfo": {
            "MaximumNetworkInterfaces": interfaces,
            "Ipv4AddressesPerInterface": addresses,
        },
        "EbsInfo": {
            "EbsOptimizedInfo": {
                "BaselineThroughputInMBps": min(37.5 * vcpus, 5000),
                "BaselineIops": min(1500 * vcpus, 160_000),
            }
        },
    }
    if local_gb:
        item["InstanceStorageInfo"] = {"TotalSizeInGB": local_gb, "Disks": [{"Count": 1}]}
    return item
