"""Lists what the pools could buy: each instance type, in each zone and capacity type."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from dunnage.model import labels
from dunnage.model.catalog import InstanceType
from dunnage.model.disks import Disk
from dunnage.model.node_classes import NodeClass
from dunnage.model.pods import PodShape
from dunnage.model.pools import Pool, node_labels
from dunnage.model.quantity import GIB
from dunnage.model.requirements import Requirements
from dunnage.model.resources import ACCELERATORS
from dunnage.model.situation import Situation
from dunnage.model.supply import ClassSupply, Reservation, Subnet
from dunnage.planning.allocatable import attachment_limit, machine_of, storage_allocatable
from dunnage.planning.disks import largest_disk, largest_request, size_disk
from dunnage.planning.provisioning.offerings.min_values import is_type_label, type_labels
from dunnage.planning.provisioning.offerings.open_labels import pins_for
from dunnage.planning.provisioning.vectors import EBS_DRIVER, STORAGE_AXIS, Axes, Vector

# A reservation is paid for anyway. A token price still makes a plan take no more than it needs.
RESERVED_SHARE = 0.001
_NO_TYPE = InstanceType("", 0, 0, "")


@dataclass(frozen=True, slots=True, eq=False)
class LaunchTarget:
    """A pool, zone, capacity type and set of labels: all of a launch but its type and subnet."""

    pool: Pool
    zone: str
    capacity_type: str
    subnets: tuple[Subnet, ...]
    labels: Mapping[str, str]
    pinned: Mapping[str, str]
    reservation: Reservation | None = None


@dataclass(frozen=True, slots=True, eq=False)
class NodeType:
    """An instance type with the image, room and range of disks that one node class gives it."""

    instance_type: InstanceType
    node_class: NodeClass
    image: str
    labels: Mapping[str, str]
    room: Vector  # before daemons, on the largest disk
    min_disk_gib: int  # the size of the smallest disk
    disk_cost: float  # dollars an hour for the smallest disk
    included_bytes: float  # the storage requests that the smallest disk holds
    byte_cost: float  # dollars an hour for each byte beyond those; 0 if the disk cannot grow
    max_disk_bytes: int  # the size of the largest disk

    @property
    def has_accelerators(self) -> bool:
        return any(name in self.instance_type.extended for name in ACCELERATORS)


class Offering(NamedTuple):
    """One node type in one launch target, with its cost in dollars an hour."""

    cost: float  # what plans minimise: instance, smallest disk and `nodeCost`
    price: float  # of the instance, as billed
    target: LaunchTarget
    node_type: NodeType

    @property
    def labels(self) -> dict[str, str]:
        return {**self.target.labels, **self.node_type.labels}


def enumerate_offerings(
    situation: Situation, axes: Axes, shapes: Sequence[PodShape]
) -> list[Offering]:
    """Returns every offering, cheapest first, whether or not it is in stock and within the caps."""
    offerings: list[Offering] = []
    node_types: dict[tuple[str, str], NodeType | None] = {}
    types = [
        (instance_type, type_labels(instance_type))
        for _, instance_type in sorted(situation.catalog.types.items())
    ]
    for _, pool in sorted(situation.config.pools.items()):
        if pool.node_class not in situation.supply.classes:
            continue
        on_type = Requirements(tuple(t for t in pool.requirements.terms if is_type_label(t[0])))
        allowed = []
        for instance_type, described in types:
            if on_type.matches(described):
                key = pool.node_class, instance_type.name
                if key not in node_types:
                    node_types[key] = _node_type(situation, axes, pool, instance_type)
                if node_type := node_types[key]:
                    allowed.append(node_type)
        for target in launch_targets(situation, pool, shapes, len(allowed)):
            offerings += _sold_in(situation, target, allowed)
    offerings.sort(key=lambda offering: offering.cost)
    return offerings


def launch_targets(
    situation: Situation, pool: Pool, shapes: Sequence[PodShape], types: int
) -> Iterator[LaunchTarget]:
    """Yields each launch target that the pool's requirements allow.

    `types` is how many instance types the pool allows, which bounds the sets of open labels.
    """
    catalog, supply = situation.catalog, situation.supply.classes[pool.node_class]
    on_target = Requirements(tuple(t for t in pool.requirements.terms if not is_type_label(t[0])))
    zones = sorted({subnet.zone for subnet in supply.subnets}.intersection(catalog.zones))
    for pinned in pins_for(pool, shapes, types * len(zones)):
        for zone in zones:
            subnets = tuple(subnet for subnet in supply.subnets if subnet.zone == zone)
            for capacity_type, reservation in _capacity_types(supply, zone):
                given = node_labels(pool, catalog, _NO_TYPE, zone, capacity_type) | pinned
                target_labels = {
                    key: value for key, value in given.items() if not is_type_label(key)
                }
                if reservation:
                    target_labels[labels.RESERVATION_ID] = reservation.id
                if on_target.matches(target_labels):
                    yield LaunchTarget(
                        pool, zone, capacity_type, subnets, target_labels, pinned, reservation
                    )


def _capacity_types(supply: ClassSupply, zone: str) -> list[tuple[str, Reservation | None]]:
    reserved = [
        (labels.RESERVED, reservation)
        for reservation in supply.reservations
        if reservation.zone == zone
    ]
    return [*reserved, (labels.SPOT, None), (labels.ON_DEMAND, None)]


def _sold_in(
    situation: Situation, target: LaunchTarget, node_types: list[NodeType]
) -> Iterator[Offering]:
    reserved = target.reservation
    for node_type in node_types:
        name = node_type.instance_type.name
        price = situation.catalog.price(name, target.zone, target.capacity_type)
        if price is not None and (reserved is None or reserved.instance_type == name):
            cost = price + node_type.disk_cost + target.pool.node_cost
            yield Offering(cost * RESERVED_SHARE if reserved else cost, price, target, node_type)


def _node_type(
    situation: Situation, axes: Axes, pool: Pool, instance_type: InstanceType
) -> NodeType | None:
    """Returns the type as the pool's class boots it, or None if it has no image or disk for it."""
    node_class = situation.config.classes[pool.node_class]
    machine = machine_of(situation, node_class, instance_type)
    disks = _disks(node_class, instance_type)
    if machine is None or disks is None:
        return None
    smallest, largest, included_bytes, storage = disks
    volumes = {EBS_DRIVER: attachment_limit(instance_type, smallest)}
    room = list(axes.room(machine.allocatable, volumes))
    observed = storage_allocatable(situation, node_class, instance_type, machine.image, largest)
    room[STORAGE_AXIS] = max(0, min(storage, observed))
    return NodeType(
        instance_type,
        node_class,
        machine.image,
        type_labels(instance_type),
        tuple(room),
        smallest.filesystem_gib,
        smallest.hourly_cost,
        included_bytes,
        (largest.hourly_cost - smallest.hourly_cost) / max(1, storage - included_bytes),
        largest.filesystem_gib * GIB,
    )


@lru_cache(maxsize=16384)
def _disks(
    node_class: NodeClass, instance_type: InstanceType
) -> tuple[Disk, Disk, int, int] | None:
    """Returns the smallest and the largest disk, and the bytes of requests that each holds."""
    smallest = size_disk(node_class, instance_type, 0)
    if smallest is None:
        return None
    largest = largest_disk(node_class, instance_type)
    growth = (largest.filesystem_gib - smallest.filesystem_gib) * GIB
    return (
        smallest,
        largest,
        largest_request(node_class, instance_type, growth),
        largest_request(node_class, instance_type),
    )
