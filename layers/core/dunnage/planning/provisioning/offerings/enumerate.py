"""What the pools could buy: each instance type, in each market that sells it."""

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
    """All that a launch settles but its type and subnet."""

    pool: Pool
    zone: str
    capacity_type: str
    subnets: tuple[Subnet, ...]
    labels: Mapping[str, str]
    pinned: Mapping[str, str]
    reservation: Reservation | None = None


@dataclass(frozen=True, slots=True, eq=False)
class NodeType:
    """An instance type as one class boots it."""

    instance_type: InstanceType
    node_class: NodeClass
    image: str
    labels: Mapping[str, str]
    room: Vector  # before daemons, on the largest disk
    least_gib: int  # the smallest disk
    disk_cost: float  # of that disk
    included: float  # bytes of requests that the smallest disk takes
    byte_cost: float  # of each byte beyond those; 0 for a disk that does not grow
    most_bytes: int  # the largest disk

    @property
    def has_accelerators(self) -> bool:
        return any(name in self.instance_type.extended for name in ACCELERATORS)


class Offering(NamedTuple):
    cost: float  # what plans minimise: instance, smallest disk and `nodeCost`
    price: float  # of the instance, as billed
    market: LaunchTarget
    model: NodeType

    @property
    def labels(self) -> dict[str, str]:
        return {**self.market.labels, **self.model.labels}


def enumerate_offerings(
    situation: Situation, axes: Axes, shapes: Sequence[PodShape]
) -> list[Offering]:
    """Cheapest first. Whether they are in stock and within the caps is not asked here."""
    offers: list[Offering] = []
    models: dict[tuple[str, str], NodeType | None] = {}
    types = [(one, type_labels(one)) for _, one in sorted(situation.catalog.types.items())]
    for _, pool in sorted(situation.config.pools.items()):
        if pool.node_class not in situation.supply.classes:
            continue
        of_type = Requirements(tuple(t for t in pool.requirements.terms if is_type_label(t[0])))
        allowed = []
        for instance_type, known in types:
            if of_type.matches(known):
                key = pool.node_class, instance_type.name
                if key not in models:
                    models[key] = _model(situation, axes, pool, instance_type)
                if model := models[key]:
                    allowed.append(model)
        for market in launch_targets(situation, pool, shapes, len(allowed)):
            offers += _sold_in(situation, market, allowed)
    offers.sort(key=lambda offer: offer.cost)
    return offers


def launch_targets(
    situation: Situation, pool: Pool, shapes: Sequence[PodShape], types: int
) -> Iterator[LaunchTarget]:
    catalog, supply = situation.catalog, situation.supply.classes[pool.node_class]
    of_market = Requirements(tuple(t for t in pool.requirements.terms if not is_type_label(t[0])))
    zones = sorted({subnet.zone for subnet in supply.subnets}.intersection(catalog.zones))
    for pinned in pins_for(pool, shapes, types * len(zones)):
        for zone in zones:
            subnets = tuple(subnet for subnet in supply.subnets if subnet.zone == zone)
            for capacity_type, reservation in _capacity_types(supply, zone):
                given = node_labels(pool, catalog, _NO_TYPE, zone, capacity_type) | pinned
                known = {key: value for key, value in given.items() if not is_type_label(key)}
                if reservation:
                    known[labels.RESERVATION_ID] = reservation.id
                if of_market.matches(known):
                    yield LaunchTarget(
                        pool, zone, capacity_type, subnets, known, pinned, reservation
                    )


def _capacity_types(supply: ClassSupply, zone: str) -> list[tuple[str, Reservation | None]]:
    reserved = [(labels.RESERVED, one) for one in supply.reservations if one.zone == zone]
    return [*reserved, (labels.SPOT, None), (labels.ON_DEMAND, None)]


def _sold_in(
    situation: Situation, market: LaunchTarget, models: list[NodeType]
) -> Iterator[Offering]:
    reserved = market.reservation
    for model in models:
        name = model.instance_type.name
        price = situation.catalog.price(name, market.zone, market.capacity_type)
        if price is not None and (reserved is None or reserved.instance_type == name):
            cost = price + model.disk_cost + market.pool.node_cost
            yield Offering(cost * RESERVED_SHARE if reserved else cost, price, market, model)


def _model(
    situation: Situation, axes: Axes, pool: Pool, instance_type: InstanceType
) -> NodeType | None:
    node_class = situation.config.classes[pool.node_class]
    machine = machine_of(situation, node_class, instance_type)
    disks = _disks(node_class, instance_type)
    if machine is None or disks is None:
        return None
    least, most, included, scratch = disks
    volumes = {EBS_DRIVER: attachment_limit(instance_type, least)}
    room = list(axes.room(machine.allocatable, volumes))
    observed = storage_allocatable(situation, node_class, instance_type, machine.image, most)
    room[STORAGE_AXIS] = max(0, min(scratch, observed))
    return NodeType(
        instance_type,
        node_class,
        machine.image,
        type_labels(instance_type),
        tuple(room),
        least.filesystem_gib,
        least.hourly_cost,
        included,
        (most.hourly_cost - least.hourly_cost) / max(1, scratch - included),
        most.filesystem_gib * GIB,
    )


@lru_cache(maxsize=16384)
def _disks(node_class: NodeClass, kind: InstanceType) -> tuple[Disk, Disk, int, int] | None:
    """The smallest and the largest disk, and the bytes of requests that each takes."""
    least = size_disk(node_class, kind, 0)
    if least is None:
        return None
    most = largest_disk(node_class, kind)
    growth = (most.filesystem_gib - least.filesystem_gib) * GIB
    return least, most, largest_request(node_class, kind, growth), largest_request(node_class, kind)
