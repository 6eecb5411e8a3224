"""Builds a catalog of us-east-1 from rules, for planning with no AWS account.

On-demand prices follow AWS's list of July 2026: to within 1%, or 10% for bare metal. Spot prices
are an estimate, and so is EBS bandwidth. Every type is taken to be sold in every zone.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from dunnage.config.builtin_families import (
    ACCELERATED,
    BURSTABLE,
    BURSTABLE_SIZES,
    regular_families,
)

SPOT_SHARE = 0.4  # of the on-demand price

_ZONES = {"us-east-1a": "use1-az1", "us-east-1b": "use1-az2", "us-east-1c": "use1-az4"}
_COMMON_FAMILY = re.compile(
    r"[cmr](5[ad]?|6[ag]|6id?|7[agi]|8g)|m4|[mr]6gd|i3en|i4i|t3a?|t4g|g4dn|g[56]|p4d|inf2"
)
_UNCOMMON_SIZES = ("nano", "micro", "small", "metal")

_XEN = ("c4", "m4", "r4", "i3", "t2")
_AMD_HOSTS = ("g5", "g6", "g6e", "gr6", "p5", "inf2")
_NEURON_CORES = {"inf1": 4, "inf2": 2, "trn1": 2, "trn1n": 2}
_EFA_INTERFACES = {"p3dn": 1, "p4d": 4, "p4de": 4, "p5en": 16, "p6-b200": 8, "p6-b300": 16}
_ADDRESSES_BY_INTERFACES = {2: 4, 3: 10, 4: 15, 7: 50, 8: 30, 15: 50}
_NETWORK_EXCEPTIONS = {"m4.large": (2, 10), "m4.16xlarge": (8, 30), "i4i.24xlarge": (15, 30)}


class _Priced(NamedTuple):
    """An item of DescribeInstanceTypes, with its on-demand price in dollars an hour."""

    item: dict[str, Any]
    price: float


def builtin_document(*, full: bool = False) -> dict[str, Any]:
    """Returns the built-in catalog as a JSON document, in the form that `--catalog` reads.

    Unless it is `full` it has only the common types, among which plans are quicker.
    """
    types = [
        priced
        for priced in (*_regular(), *_burstable(), *_accelerated())
        if full or _is_common(priced.item["InstanceType"])
    ]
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
                "spot": round(price * SPOT_SHARE, 6),
            }
            for item, price in types
            for zone in _ZONES
        ],
    }


def _is_common(name: str) -> bool:
    family, _, size = name.partition(".")
    return bool(_COMMON_FAMILY.fullmatch(family)) and not size.startswith(_UNCOMMON_SIZES)


def _regular() -> Iterator[_Priced]:
    for name, family in regular_families().items():
        sizes = {_size(vcpus): vcpus for vcpus in family.sizes} | dict(family.metal)
        for size, vcpus in sizes.items():
            item = _item(f"{name}.{size}", vcpus, vcpus * family.gib, int(vcpus * family.local_gb))
            premium = 1.0
            if size in family.metal:
                del item["Hypervisor"]
                item["BareMetal"] = True
                premium = family.metal_premium if vcpus == min(family.metal.values()) else 1.0
            yield _Priced(item, family.price * vcpus * premium)


def _burstable() -> Iterator[_Priced]:
    for family, rate in BURSTABLE.items():
        for size, (vcpus, gib, interfaces, addresses) in BURSTABLE_SIZES.items():
            if family == "t2":
                vcpus, interfaces = 1 if gib < 4 else vcpus, min(interfaces, 3)
            item = _item(f"{family}.{size}", vcpus, gib, 0, (interfaces, addresses))
            yield _Priced(item | {"BurstablePerformanceSupported": True}, rate * gib)


def _accelerated() -> Iterator[_Priced]:
    for family, (chip, chip_mib, gib_per_vcpu, sizes) in ACCELERATED.items():
        for vcpus, (price, count, local_gb, interfaces) in sizes.items():
            network = (interfaces, _ADDRESSES_BY_INTERFACES[interfaces])
            item = _item(f"{family}.{_size(vcpus)}", vcpus, vcpus * gib_per_vcpu, local_gb, network)
            device = {"Name": chip, "Count": count, "MemoryInfo": {"SizeInMiB": chip_mib}}
            if cores := _NEURON_CORES.get(family):
                item["NeuronInfo"] = {"NeuronDevices": [device | {"CoreInfo": {"Count": cores}}]}
            else:
                item["GpuInfo"] = {"Gpus": [device | {"Manufacturer": "NVIDIA"}]}
            if adapters := _EFA_INTERFACES.get(family):
                item["NetworkInfo"]["EfaInfo"] = {"MaximumEfaInterfaces": adapters}
            yield _Priced(item, price)


def _size(vcpus: int) -> str:
    return {1: "medium", 2: "large", 4: "xlarge"}.get(vcpus, f"{vcpus // 4}xlarge")


def _usual_network(vcpus: int) -> tuple[int, int]:
    """Returns the interfaces, and the addresses on each, that most types of this size have."""
    interfaces = next(
        (count for most, count in ((1, 2), (2, 3), (12, 4), (48, 8)) if vcpus <= most), 15
    )
    return interfaces, _ADDRESSES_BY_INTERFACES[interfaces]


def _manufacturer(family: str) -> str:
    """Returns the maker of a family's processor, which the letter after its generation names."""
    letter = re.sub(r"^[a-z]+[0-9]+", "", family)[:1]
    if family in _AMD_HOSTS or letter == "a":
        return "AMD"
    return "AWS" if letter == "g" else "Intel"


def _item(
    name: str, vcpus: int, gib: float, local_gb: int, network: tuple[int, int] | None = None
) -> dict[str, Any]:
    family = name.partition(".")[0]
    maker = _manufacturer(family)
    interfaces, addresses = network or _NETWORK_EXCEPTIONS.get(name) or _usual_network(vcpus)
    item: dict[str, Any] = {
        "InstanceType": name,
        "Hypervisor": "xen" if family in _XEN else "nitro",
        "VCpuInfo": {"DefaultVCpus": vcpus},
        "MemoryInfo": {"SizeInMiB": round(gib * 1024)},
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
