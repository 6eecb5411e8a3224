"""Turns an item of EC2's DescribeInstanceTypes into an InstanceType with Karpenter's labels."""

import re
from collections.abc import Mapping
from typing import Any

from dunnage.config.pod_enis import pod_enis
from dunnage.model.catalog import InstanceType
from dunnage.model.labels import ARCH, INSTANCE_PREFIX, INSTANCE_TYPE, OS
from dunnage.model.resources import (
    AMD_GPU,
    EFA,
    GAUDI,
    NEURON,
    NEURON_CORE,
    NVIDIA_GPU,
    POD_ENI,
    Resources,
)

Item = Mapping[str, Any]

_DEVICE = ("Name", "Manufacturer", "Count")
# Every field that this module reads. A stored catalog keeps only these, to fit one table item.
_FIELDS = (
    "InstanceType",
    "Hypervisor",
    "BareMetal",
    "BurstablePerformanceSupported",
    "VCpuInfo.DefaultVCpus",
    "MemoryInfo.SizeInMiB",
    "ProcessorInfo.Manufacturer",
    "ProcessorInfo.SupportedArchitectures",
    "ProcessorInfo.SupportedFeatures",
    "PlacementGroupInfo.SupportedStrategies",
    "ProcessorInfo.SustainedClockSpeedInGhz",
    "NetworkInfo.DefaultNetworkCardIndex",
    "NetworkInfo.EfaInfo.MaximumEfaInterfaces",
    "NetworkInfo.EncryptionInTransitSupported",
    "NetworkInfo.Ipv4AddressesPerInterface",
    "NetworkInfo.MaximumNetworkInterfaces",
    "NetworkInfo.NetworkCards.BaselineBandwidthInGbps",
    "NetworkInfo.NetworkCards.MaximumNetworkInterfaces",
    "EbsInfo.AttachmentLimitType",
    "EbsInfo.EbsOptimizedInfo.BaselineIops",
    "EbsInfo.EbsOptimizedInfo.BaselineThroughputInMBps",
    "EbsInfo.EbsOptimizedInfo.MaximumBandwidthInMbps",
    "EbsInfo.EbsOptimizedSupport",
    "EbsInfo.MaximumEbsAttachments",
    "InstanceStorageInfo.Disks.Count",
    "InstanceStorageInfo.NvmeSupport",
    "InstanceStorageInfo.TotalSizeInGB",
    "GpuInfo.Gpus.MemoryInfo.SizeInMiB",
    "NeuronInfo.NeuronDevices.CoreInfo.Count",
    *(f"GpuInfo.Gpus.{name}" for name in _DEVICE),
    *(f"NeuronInfo.NeuronDevices.{name}" for name in _DEVICE),
    *(f"InferenceAcceleratorInfo.Accelerators.{name}" for name in _DEVICE),
)
_KEPT = {
    ".".join(field.split(".")[:depth])
    for field in _FIELDS
    for depth in range(1, field.count(".") + 2)
}

ARCHITECTURES = {"x86_64": "amd64", "arm64": "arm64"}
_GPUS = {"NVIDIA": NVIDIA_GPU, "AMD": AMD_GPU, "Habana": GAUDI}
_NESTABLE = re.compile(r"[cimrx](7i[ez]?|8id?)(-flex)?\.")
_CATEGORY_AND_GENERATION = re.compile(r"([a-z]+)(?:-[0-9]+tb)?([0-9]+)?")


def trimmed(value: Any, path: str = "") -> Any:
    """Returns an item of DescribeInstanceTypes without the fields that Dunnage does not read."""
    if isinstance(value, list):
        return [trimmed(element, path) for element in value]
    if isinstance(value, Mapping):
        return {
            key: trimmed(inner, f"{path}{key}.")
            for key, inner in value.items()
            if path + key in _KEPT
        }
    return value


def instance_type_from(item: Item) -> InstanceType | None:
    """Returns the type that an item describes, or None if it runs no Linux node, as with a Mac."""
    architectures = item["ProcessorInfo"]["SupportedArchitectures"]
    if isinstance(architectures, str):
        raise TypeError("SupportedArchitectures must be a list")
    arch = next(
        (ARCHITECTURES[listed] for listed in architectures if listed in ARCHITECTURES), None
    )
    if arch is None:
        return None
    name, network, ebs = item["InstanceType"], item["NetworkInfo"], item.get("EbsInfo", {})
    cards = network.get("NetworkCards")
    card = cards[network.get("DefaultNetworkCardIndex", 0)] if cards else network
    nitro = item.get("Hypervisor") != "xen"
    local = _local_nvme(item)
    local_disks = sum(int(disk["Count"]) for disk in local.get("Disks", ()))
    shared = nitro and ebs.get("AttachmentLimitType") != "dedicated"
    # Where slots are shared, EC2's figure is already net of the first interface and local disks.
    taken = 1 + local_disks if shared else 0
    slots = int(ebs["MaximumEbsAttachments"]) + taken if "MaximumEbsAttachments" in ebs else 28
    bandwidth = ebs.get("EbsOptimizedInfo", {})
    interfaces = _positive(card, "MaximumNetworkInterfaces")
    addresses = _positive(network, "Ipv4AddressesPerInterface")
    strategies = item.get("PlacementGroupInfo", {}).get("SupportedStrategies")
    labels = {
        INSTANCE_PREFIX + trait: _label(value)
        for trait, value in (_traits(item) | {"pods": interfaces * (addresses - 1) + 2}).items()
        if value is not None
    }
    return InstanceType(
        name=name,
        vcpus=_positive(item["VCpuInfo"], "DefaultVCpus"),
        memory_mib=_positive(item["MemoryInfo"], "SizeInMiB"),
        arch=arch,
        labels={INSTANCE_TYPE: name, ARCH: arch, OS: "linux", **labels},
        extended=_extended(item),
        interfaces=interfaces,
        addresses_per_interface=addresses,
        nitro=nitro,
        metal=bool(item.get("BareMetal")),
        burstable=bool(item.get("BurstablePerformanceSupported")),
        local_disks=local_disks,
        local_gb=int(local.get("TotalSizeInGB", 0)),
        attachment_slots=slots,
        slots_are_shared=shared,
        ebs_mb_per_second=float(bandwidth.get("BaselineThroughputInMBps", 0)),
        ebs_iops=int(bandwidth.get("BaselineIops", 0)),
        cards=tuple(int(each.get("MaximumNetworkInterfaces", 1)) for each in cards or ()),
        placement_strategies=None if strategies is None else frozenset(strategies),
        nested_virtualization=_is_nestable(item),
    )


def _positive(fields: Item, key: str) -> int:
    value = fields[key]
    if type(value) is not int or value < 1:
        raise ValueError(f"{key} must be a whole number above 0, not {value!r}")
    return value


def _is_nestable(item: Item) -> bool:
    """Returns whether the type supports nested virtualization."""
    features = item["ProcessorInfo"].get("SupportedFeatures")
    if features is not None or "PlacementGroupInfo" in item:
        return "nested-virtualization" in (features or ())
    # A built-in or older catalog has neither field, so the family has to tell.
    return bool(_NESTABLE.match(item["InstanceType"])) and not item.get("BareMetal")


def _local_nvme(item: Item) -> Item:
    local: Item = item.get("InstanceStorageInfo", {})
    return {} if local.get("NvmeSupport") == "unsupported" else local


def _label(value: object) -> str:
    return str(value).lower().replace(" ", "-")


def _traits(item: Item) -> dict[str, object]:
    """Returns the `instance-*` labels without their prefix, with None for any the type lacks."""
    family, _, size = item["InstanceType"].partition(".")
    scheme = _CATEGORY_AND_GENERATION.match(family)
    if scheme is None or not size:
        raise ValueError("InstanceType must be a name such as m6i.large")
    processor, network, ebs = item["ProcessorInfo"], item["NetworkInfo"], item.get("EbsInfo", {})
    gbps = sum(card.get("BaselineBandwidthInGbps", 0) for card in network.get("NetworkCards", ()))
    optimized = ebs.get("EbsOptimizedInfo") if ebs.get("EbsOptimizedSupport") == "default" else None
    traits = {
        "category": scheme[1],
        "generation": scheme[2],
        "family": family,
        "size": size,
        "capability-flex": "-flex" in family,
        "cpu": item["VCpuInfo"]["DefaultVCpus"],
        "cpu-manufacturer": processor.get("Manufacturer"),
        "cpu-sustained-clock-speed-mhz": round(processor.get("SustainedClockSpeedInGhz", 0) * 1000)
        or None,
        "memory": item["MemoryInfo"]["SizeInMiB"],
        "ebs-bandwidth": (optimized or {}).get("MaximumBandwidthInMbps"),
        "network-bandwidth": round(gbps * 1000) or None,
        "encryption-in-transit-supported": network.get("EncryptionInTransitSupported", False),
        "hypervisor": item.get("Hypervisor", ""),  # empty on metal
        "local-nvme": _local_nvme(item).get("TotalSizeInGB"),
        "tenancy": "default",
    }
    if len(gpus := _gpus(item)) == 1:
        traits |= _device_traits("gpu", gpus[0])
        traits["gpu-memory"] = gpus[0].get("MemoryInfo", {}).get("SizeInMiB")
    accelerators = _neurons(item) or item.get("InferenceAcceleratorInfo", {}).get("Accelerators")
    if accelerators and len(accelerators) == 1:
        traits |= _device_traits("accelerator", {"Manufacturer": "AWS", **accelerators[0]})
    return traits


def _device_traits(kind: str, device: Item) -> dict[str, object]:
    return {f"{kind}-{name.lower()}": device.get(name) for name in _DEVICE}


def _gpus(item: Item) -> list[Item]:
    return list(item.get("GpuInfo", {}).get("Gpus", ()))


def _neurons(item: Item) -> list[Item]:
    return list(item.get("NeuronInfo", {}).get("NeuronDevices", ()))


def _extended(item: Item) -> Resources:
    amounts = {
        NEURON: sum(device["Count"] for device in _neurons(item)),
        NEURON_CORE: sum(
            device["Count"] * device["CoreInfo"]["Count"] for device in _neurons(item)
        ),
        EFA: int(item["NetworkInfo"].get("EfaInfo", {}).get("MaximumEfaInterfaces", 0)),
        POD_ENI: pod_enis(item),
    }
    for gpu in _gpus(item):
        if resource := _GPUS.get(gpu["Manufacturer"]):
            amounts[resource] = amounts.get(resource, 0) + gpu["Count"]
    return Resources(amounts)
