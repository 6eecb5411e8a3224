"""Stands in for kubelet, by working out the Node that an instance would register.

It is worked out from what the instance was given, never from the plan, and shares no arithmetic
with the planner. A plan that its user data or launch template does not deliver shows up here.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from dunnage.kube.transport import Json
from dunnage.model import labels
from dunnage.model.quantity import GIB, MIB
from dunnage.model.resources import (
    AMD_GPU,
    CPU,
    EFA,
    GAUDI,
    MEMORY,
    NEURON,
    NEURON_CORE,
    NVIDIA_GPU,
    PODS,
    STORAGE,
    Resources,
    parse_amount,
)
from dunnage.model.taints import Taint
from dunnage_sandbox.kubelet_settings import BootFailure, KubeletSettings, read_user_data

__all__ = ["BootFailure", "Machine", "node_for", "taint_json"]

_HYPERVISOR_SHARE = Fraction(75, 1000)
_GRAVITON_RESERVED_MIB = 64
_GPUS = {"NVIDIA": NVIDIA_GPU, "AMD": AMD_GPU, "Habana": GAUDI}
_EVICTION = {MEMORY: ("memory.available", "100Mi"), STORAGE: ("nodefs.available", "10%")}
_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?", re.ASCII)
_LOCAL_ZONE = re.compile(r"(?<=\d)-[a-z]{3}-\d$")
_KUBERNETES_DOMAIN = re.compile(r"([^/]+\.)?(kubernetes|k8s)\.io/")
_KUBELET_DOMAIN = re.compile(r"([^/]+\.)?(kubelet|node)\.kubernetes\.io/")


@dataclass(frozen=True, slots=True)
class Machine:
    """What a kubelet can know of the instance that it runs on."""

    instance_id: str
    name: str  # its private DNS name
    zone: str
    zone_id: str
    template: Mapping[str, Any]  # LaunchTemplateData
    description: Mapping[str, Any]  # its type's item of DescribeInstanceTypes


def node_for(machine: Machine) -> Json:
    """Returns an instance's Node, already Ready. Raises BootFailure if it would never join."""
    settings = read_user_data(machine.template.get("UserData", ""))
    own_labels = _own_labels(machine)
    _check_labels(settings.labels, own_labels)
    capacity = _capacity(machine, settings)
    allocatable = capacity - _withheld(machine.description, capacity, settings)
    if min(allocatable[CPU], allocatable[MEMORY], allocatable[STORAGE]) < 0:
        raise BootFailure(f"kubelet reserves more than the node has: {capacity}")
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": machine.name, "labels": settings.labels | own_labels},
        "spec": {
            "providerID": f"aws:///{machine.zone}/{machine.instance_id}",
            "taints": [taint_json(taint) for taint in settings.taints],
        },
        "status": {
            "capacity": capacity.quantities(),
            "allocatable": allocatable.quantities(),
            "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady"}],
        },
    }


def taint_json(taint: Taint) -> Json:
    """Returns a taint as it is written in a Node's spec."""
    value = {"value": taint.value} if taint.value else {}
    return {"key": taint.key, "effect": taint.effect} | value


def _is_arm(description: Mapping[str, Any]) -> bool:
    return "arm64" in description["ProcessorInfo"]["SupportedArchitectures"]


def _own_labels(machine: Machine) -> dict[str, str]:
    """Returns the labels that kubelet and EKS's cloud controller set on every node."""
    current = {
        labels.HOSTNAME: machine.name,
        labels.OS: "linux",
        labels.ARCH: "arm64" if _is_arm(machine.description) else "amd64",
        labels.INSTANCE_TYPE: machine.description["InstanceType"],
        labels.REGION: _LOCAL_ZONE.sub("", machine.zone[:-1]),
        labels.ZONE: machine.zone,
        labels.ZONE_ID: machine.zone_id,
    }
    return current | {old: current[new] for old, new in labels.ALIASES.items()}


def _check_labels(asked: Mapping[str, str], own: Mapping[str, str]) -> None:
    for key, value in asked.items():
        if _KUBERNETES_DOMAIN.match(key) and not _KUBELET_DOMAIN.match(key) and key not in own:
            raise BootFailure(f"kubelet may not set the label {key}")
        if not _LABEL_VALUE.fullmatch(value):
            raise BootFailure(f"{value!r} is no value for the label {key}")


def _capacity(machine: Machine, settings: KubeletSettings) -> Resources:
    description = machine.description
    cores = description["VCpuInfo"]["DefaultVCpus"]
    mib = description["MemoryInfo"]["SizeInMiB"] - _GRAVITON_RESERVED_MIB * _is_arm(description)
    pods = settings.max_pods or _addresses(description)
    return Resources(
        {
            CPU: cores * 1000,
            MEMORY: math.floor(mib * (1 - _HYPERVISOR_SHARE)) * MIB,
            STORAGE: _filesystem(machine, settings),
            PODS: min(pods, settings.pods_per_core * cores or pods),
            "hugepages-2Mi": settings.huge_pages * 2 * MIB,
            **_devices(machine),
        }
    )


def _addresses(description: Mapping[str, Any]) -> int:
    """Returns the pod addresses of an instance type, which is the images' default maxPods."""
    network = description["NetworkInfo"]
    cards = network.get("NetworkCards") or [network]
    interfaces = cards[network.get("DefaultNetworkCardIndex", 0)]["MaximumNetworkInterfaces"]
    return int(interfaces * (network["Ipv4AddressesPerInterface"] - 1) + 2)


def _filesystem(machine: Machine, settings: KubeletSettings) -> int:
    local = machine.description.get("InstanceStorageInfo", {})
    if settings.instance_store and local and local.get("NvmeSupport") != "unsupported":
        return int(local["TotalSizeInGB"]) * 10**9
    sizes = {
        mapping["DeviceName"].removeprefix("/dev/"): mapping["Ebs"].get("VolumeSize", 20)
        for mapping in machine.template.get("BlockDeviceMappings", ())
    }
    if missing := settings.moved_to - sizes.keys():
        raise BootFailure(f"the user data waits for {', '.join(sorted(missing))}, not attached")
    # Without a mapping, a volume is as large as the image's snapshot.
    devices = settings.moved_to or {settings.data_device}
    return int(sum(sizes.get(device, 20) for device in devices)) * GIB


def _devices(machine: Machine) -> dict[str, int]:
    """Returns the extended resources that the device plugins advertise."""
    devices = {}
    for gpu in machine.description.get("GpuInfo", {}).get("Gpus", ()):
        devices[_GPUS[gpu["Manufacturer"]]] = gpu["Count"] or gpu.get("LogicalGpuCount", 0)
    for chip in machine.description.get("NeuronInfo", {}).get("NeuronDevices", ()):
        devices[NEURON] = chip["Count"]
        devices[NEURON_CORE] = chip["Count"] * chip["CoreInfo"]["Count"]
    interfaces = machine.template.get("NetworkInterfaces", ())
    devices[EFA] = sum(card.get("InterfaceType", "").startswith("efa") for card in interfaces)
    return devices


def _withheld(
    description: Mapping[str, Any], capacity: Resources, settings: KubeletSettings
) -> Resources:
    cores = capacity[CPU] // 1000
    millis = 60 + 10 * (cores > 1) + 5 * min(2, max(0, cores - 2)) + int(2.5 * max(0, cores - 4))
    image_default = {
        CPU: f"{millis}m",
        MEMORY: f"{255 + 11 * _addresses(description)}Mi",
        STORAGE: "1Gi",
    }
    kube_reserved = image_default | settings.kube_reserved
    withheld = {}
    for name in image_default:
        withheld[name] = parse_amount(name, kube_reserved[name])
        withheld[name] += parse_amount(name, settings.system_reserved.get(name, 0))
    withheld[MEMORY] += settings.huge_pages * 2 * MIB
    if settings.reserved_cpus:
        withheld[CPU] = settings.reserved_cpus * 1000
    for name, (signal, default) in _EVICTION.items():
        withheld[name] += _threshold(settings.eviction_hard.get(signal, default), capacity[name])
    return Resources(withheld)


def _threshold(text: str, capacity: int) -> int:
    if not text.endswith("%"):
        return parse_amount(MEMORY, text)
    # kubelet reads 100% as no threshold at all.
    return math.ceil(capacity * (Fraction(text[:-1]) % 100) / 100)
