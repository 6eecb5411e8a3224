"""Works out what a node of a given type will offer its pods, and what it will cost."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

from dunnage.config.kubelet_settings import kubelet_settings
from dunnage.config.schema.values import INT32_MAX
from dunnage.config.type_support import unsupported
from dunnage.model.caps import node_charges, resource_charges
from dunnage.model.catalog import InstanceType
from dunnage.model.disks import Disk
from dunnage.model.node_classes import Family, NodeClass
from dunnage.model.plan import KubeletSizing, Option
from dunnage.model.pools import Pool
from dunnage.model.quantity import GIB, MIB
from dunnage.model.resources import CPU, EFA, MEMORY, PODS, STORAGE, Resources
from dunnage.model.situation import Situation
from dunnage.model.supply import Build, Subnet
from dunnage.planning.allocatable_reserves import RESERVED_STORAGE, Reserves, reserves_of
from dunnage.planning.disks import size_disk, spare_slots

_HYPERVISOR_SHARE = 0.075
_ARM_CMA_MIB = 64
_ADDRESSES_PER_PREFIX = 16
_HUGE_PAGES = "hugepages-2Mi"
_DEFAULT_CLASS = NodeClass("")


@dataclass(frozen=True, slots=True)
class Machine:
    """The resources of an instance type under one class, except storage, which the disk sets."""

    image: str
    kubelet: KubeletSizing
    capacity: Resources
    allocatable: Resources
    # Whether kubelet's reserves leave anything, or else it does not start. No shortfall counts.
    has_room: bool = True


@dataclass(frozen=True, slots=True, eq=False)
class _KubeletRules:
    """All of a class that bears on a `Machine`. Classes that agree in it share one object."""

    family: Family
    reserves: Reserves
    max_pods: int | None
    pods_per_core: int | None
    efa_cards: tuple[int, ...] | None  # of the EFA-only interfaces; None without networkInterfaces


_shared_rules = lru_cache(maxsize=256)(_KubeletRules)


@lru_cache(maxsize=256)
def _rules_of(node_class: NodeClass) -> _KubeletRules:
    kubelet = kubelet_settings(node_class)
    efa_cards = tuple(each.card for each in node_class.interfaces if each.is_efa_only)
    return _shared_rules(
        node_class.family,
        reserves_of(node_class),
        kubelet.max_pods,
        kubelet.pods_per_core,
        efa_cards if node_class.interfaces else None,
    )


def machine_of(
    situation: Situation, node_class: NodeClass, instance_type: InstanceType
) -> Machine | None:
    """Returns the type's resources under the class, or None if the class cannot launch it.

    They allow for the memory observed on such nodes, and for the class's shortfall.
    """
    image = _image(situation, node_class, instance_type)
    if image is None:
        return None
    settings = situation.config.settings
    seen = situation.supply.observed
    observed = seen.get(Build(node_class.digest, instance_type.name, image)) if seen else None
    rules, networking = _rules_of(node_class), (settings.reserved_enis, settings.prefix_delegation)
    machine = _machine(rules, instance_type, image, *networking, observed)
    shortfall = situation.supply.shortfalls.get(node_class.digest)
    if shortfall is None:
        return machine
    # Observed memory lacks the shortfall already, so the shortfall is taken from the estimate.
    estimated = _machine(rules, instance_type, image, *networking, None)
    amounts = dict((estimated.allocatable - shortfall.allocatable).items())
    memory = machine.allocatable[MEMORY]
    amounts[MEMORY] = (
        min(memory, amounts.get(MEMORY, 0)) if shortfall.allocatable[MEMORY] else memory
    )
    allocatable = Resources((name, max(0, amount)) for name, amount in amounts.items())
    return replace(machine, allocatable=allocatable)


def default_machine(instance_type: InstanceType) -> Machine:
    """Returns the type's resources under a class that sets nothing, as Karpenter estimates them."""
    return _machine(_rules_of(_DEFAULT_CLASS), instance_type, "", 0, False, None)


def storage_allocatable(
    situation: Situation, node_class: NodeClass, instance_type: InstanceType, image: str, disk: Disk
) -> int:
    """Returns allocatable ephemeral storage in bytes: as seen on such a disk, or else estimated."""
    build = Build(node_class.digest, instance_type.name, image, disk.filesystem_gib)
    observed = situation.supply.observed.get(build)
    return _estimated_storage(node_class, disk) if observed is None else observed


def disk_for(
    situation: Situation,
    node_class: NodeClass,
    instance_type: InstanceType,
    image: str,
    requested: int,
    image_bytes: int = 0,
) -> Disk | None:
    """Returns the disk that `size_disk` would, passing over sizes seen to offer too little."""
    asked = requested
    while disk := size_disk(node_class, instance_type, asked, image_bytes):
        shortfall = requested - storage_allocatable(
            situation, node_class, instance_type, image, disk
        )
        if shortfall <= 0:
            return disk
        asked = _estimated_storage(node_class, disk) + shortfall
    return None


def make_option(
    situation: Situation,
    pool: Pool,
    instance_type: InstanceType,
    subnet: Subnet,
    capacity_type: str,
    disk: Disk,
) -> Option | None:
    """Returns the price, resources and cap charges of one way to launch a node.

    Returns None when the type is not sold there, or the class cannot launch it.
    """
    node_class = situation.config.classes[pool.node_class]
    price = situation.catalog.price(instance_type.name, subnet.zone, capacity_type)
    machine = machine_of(situation, node_class, instance_type)
    if price is None or machine is None:
        return None
    storage = storage_allocatable(situation, node_class, instance_type, machine.image, disk)
    filesystem = max(disk.filesystem_gib * GIB, storage)
    return Option(
        instance_type=instance_type,
        price=price,
        disk=disk,
        image=machine.image,
        kubelet=machine.kubelet,
        capacity=Resources([*machine.capacity.items(), (STORAGE, filesystem)]),
        allocatable=Resources([*machine.allocatable.items(), (STORAGE, storage)]),
        charges=node_charges(
            pool=pool.name,
            zone=subnet.zone,
            subnet=subnet.id,
            instance_type=instance_type,
            hourly_cost=price + disk.hourly_cost,
            disk_gib=disk.filesystem_gib,
            addresses=node_class.name if node_class.address_terms else "",
        )
        | resource_charges(pool, machine.capacity),
    )


def attachment_limit(instance_type: InstanceType, disk: Disk) -> int:
    """Returns how many EBS volumes the node's pods may attach."""
    return max(0, spare_slots(instance_type, disk))


def _image(situation: Situation, node_class: NodeClass, instance_type: InstanceType) -> str | None:
    supply = situation.supply.classes.get(node_class.name)
    if supply is None or unsupported(node_class, supply, instance_type):
        return None
    image = supply.image_for(instance_type.labels)
    return image.id if image else None


def _estimated_storage(node_class: NodeClass, disk: Disk) -> int:
    return reserves_of(node_class).storage.left_of(disk.filesystem_gib * GIB)


@lru_cache(maxsize=16384)
def _machine(
    rules: _KubeletRules,
    instance_type: InstanceType,
    image: str,
    reserved_enis: int,
    prefix_delegation: bool,
    observed_memory: int | None,
) -> Machine:
    reserves = rules.reserves
    efa_only = (rules.efa_cards or ()).count(0)  # pods' addresses are all on the first card
    pods = _pod_slots(rules, instance_type, reserved_enis + efa_only, prefix_delegation)
    # Amazon Linux reserves memory by the interfaces' limit, whatever maxPods is.
    counted = (
        pods if rules.family is Family.BOTTLEROCKET else _addresses(instance_type, efa_only) + 2
    )
    usual = {
        CPU: _reserved_millicores(instance_type.vcpus),
        MEMORY: (255 + 11 * counted) * MIB,
        STORAGE: RESERVED_STORAGE,
    }
    kube = Resources(usual | reserves.kube)

    cpu = instance_type.vcpus * 1000
    free_cpu = max(0, cpu - (len(reserves.cpu_ids) * 1000 or kube[CPU] + reserves.system[CPU]))
    if max(reserves.cpu_ids, default=0) >= instance_type.vcpus:
        free_cpu = pods = 0  # kubelet does not start if it is to reserve a CPU that is not there
    kept = reserves.memory_eviction.plus(
        kube[MEMORY] + reserves.system[MEMORY] + reserves.huge_pages
    )
    if observed_memory is None:
        memory = _estimated_memory(instance_type)
        free_memory = kept.left_of(memory)
    else:
        memory, free_memory = kept.capacity_for(observed_memory), observed_memory
    common = [*instance_type.extended.items(), (PODS, pods), (_HUGE_PAGES, reserves.huge_pages)]
    if rules.efa_cards is not None:
        common.append((EFA, len(rules.efa_cards)))
    return Machine(
        image,
        KubeletSizing(pods, kube),
        Resources([*common, (CPU, cpu), (MEMORY, memory)]),
        Resources([*common, (CPU, free_cpu), (MEMORY, free_memory)]),
        has_room=bool(free_cpu and free_memory),
    )


def _estimated_memory(instance_type: InstanceType) -> int:
    mib = instance_type.memory_mib - (_ARM_CMA_MIB if instance_type.arch == "arm64" else 0)
    return (mib - math.ceil(mib * _HYPERVISOR_SHARE)) * MIB


def _reserved_millicores(vcpus: int) -> int:
    """Returns the CPU that EKS reserves for kubelet by default.

    That is 6% of the first core, 1% of the second, 0.5% of the next two and 0.25% of the rest.
    """
    return 50 + 5 * min(vcpus, 2) + 5 * min(vcpus, 4) + 5 * max(0, vcpus - 4) // 2


def _addresses(instance_type: InstanceType, reserved_enis: int = 0) -> int:
    """Returns the IP addresses that the type has for pods. Each interface keeps one for itself."""
    usable = max(0, instance_type.interfaces - reserved_enis)
    return usable * (instance_type.addresses_per_interface - 1)


def _pod_slots(
    rules: _KubeletRules, instance_type: InstanceType, reserved_enis: int, prefix_delegation: bool
) -> int:
    addresses = _addresses(instance_type, reserved_enis)
    if rules.max_pods is not None:
        slots = min(rules.max_pods, INT32_MAX)  # a stored class's user data may say more
    elif not addresses:
        slots = 0
    elif prefix_delegation and (instance_type.nitro or instance_type.metal):
        recommended = 250 if instance_type.vcpus > 30 else 110
        slots = min(addresses * _ADDRESSES_PER_PREFIX + 2, recommended)
    else:
        slots = addresses + 2  # aws-node and kube-proxy use the host's address
    if rules.pods_per_core:
        return min(slots, rules.pods_per_core * instance_type.vcpus)
    return slots
