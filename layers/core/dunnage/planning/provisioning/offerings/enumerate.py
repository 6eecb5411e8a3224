"""Lists what the pools could buy: each instance type, in each zone and capacity type."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dunnage.config.type_filter import types_meeting
from dunnage.model import labels
from dunnage.model.catalog import InstanceType
from dunnage.model.node_classes import NodeClass
from dunnage.model.pods import PodShape
from dunnage.model.pools import Pool, node_labels
from dunnage.model.quantity import GIB
from dunnage.model.resources import ACCELERATORS
from dunnage.model.situation import Situation
from dunnage.model.supply import ClassSupply, Reservation, Subnet
from dunnage.planning.allocatable import attachment_limit, machine_of, storage_allocatable
from dunnage.planning.disks import disk_bounds
from dunnage.planning.provisioning.offerings.columns import Partition
from dunnage.planning.provisioning.offerings.min_values import is_type_label, type_labels
from dunnage.planning.provisioning.offerings.open_labels import pins_for
from dunnage.planning.provisioning.offerings.placement import Placements
from dunnage.planning.provisioning.offerings.price_overlays import PriceOverlays, on_target
from dunnage.planning.provisioning.vectors import EBS_DRIVER, STORAGE_AXIS, Axes, Vector

# A reservation is paid for anyway. A token price still makes a plan take no more than it needs.
# It is also the least that an overlay's price counts as, for the same reason.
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

    cost: float  # what plans minimise: instance under overlays, smallest disk and `nodeCost`
    price: float  # the list price of the instance
    target: LaunchTarget
    node_type: NodeType

    @property
    def labels(self) -> dict[str, str]:
        return {**self.target.labels, **self.node_type.labels}


class _Sold(NamedTuple):
    """The offerings of one launch target, as arrays."""

    target: LaunchTarget
    node_types: NDArray[np.intp]  # positions in a list that all targets share
    prices: NDArray[np.float64]
    overlaid_prices: NDArray[np.float64]


class OfferingTable:
    """Offerings, numbered from the cheapest up. They are kept as arrays until one is looked up."""

    def __init__(self, sold: Sequence[_Sold], node_types: Sequence[NodeType]) -> None:
        targets = [part.target for part in sold]
        target = np.repeat(np.arange(len(sold)), [len(part.prices) for part in sold] or 0)
        node_type = np.concatenate([np.empty(0, np.intp), *(part.node_types for part in sold)])
        prices = np.concatenate([np.empty(0), *(part.prices for part in sold)])
        overlaid = np.concatenate([np.empty(0), *(part.overlaid_prices for part in sold)])
        costs = np.maximum(overlaid, RESERVED_SHARE * prices)
        costs += np.array([kind.disk_cost for kind in node_types])[node_type]
        costs += np.array([where.pool.node_cost for where in targets])[target]
        costs *= np.array([RESERVED_SHARE if where.reservation else 1 for where in targets])[target]
        self.is_overlaid = not np.array_equal(prices, overlaid)
        # Of the types that an overlay gives one price, the one that is listed lowest comes first.
        order = np.lexsort((prices, costs) if self.is_overlaid else (costs,))
        self.costs, self.prices, self.overlaid_prices = costs[order], prices[order], overlaid[order]
        self.targets = Partition(targets, target[order])
        self.node_types = Partition(node_types, node_type[order])
        self._targets, self._node_types = list(self.targets), list(self.node_types)
        self._made: list[Offering | None] = [None] * len(order)

    def __len__(self) -> int:
        return len(self._made)

    def __iter__(self) -> Iterator[Offering]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, number: int) -> Offering:
        offering = self._made[number]
        if offering is None:
            offering = self._made[number] = Offering(
                self.costs.item(number),
                self.prices.item(number),
                self._targets[self.targets.positions[number]],
                self._node_types[self.node_types.positions[number]],
            )
        return offering


def enumerate_offerings(
    situation: Situation, axes: Axes, shapes: Sequence[PodShape]
) -> OfferingTable:
    """Returns every offering, cheapest first, whether or not it is in stock and within the caps."""
    catalog = situation.catalog
    names = sorted(catalog.types)
    node_types: list[NodeType] = []

    @cache
    def position_of(node_class: str, name: str) -> int:
        """Returns where the class's node type is in `node_types`, or -1 if it has none."""
        node_type = _node_type(situation, axes, node_class, catalog.types[name])
        if node_type is None:
            return -1
        node_types.append(node_type)
        return len(node_types) - 1

    @cache
    def positions_of(node_class: str, allowed: frozenset[str]) -> NDArray[np.intp]:
        """Returns the position for each of `names`, or -1 for a type that is not allowed."""
        positions = [position_of(node_class, name) if name in allowed else -1 for name in names]
        return np.array(positions, dtype=np.intp)

    @cache
    def prices_in(zone: str, capacity_type: str) -> NDArray[np.float64]:
        """Returns the price of each type in `names`, or NaN where it is not sold."""
        return np.array([catalog.price(name, zone, capacity_type) for name in names], dtype=float)

    overlays = PriceOverlays(situation.config, catalog, names)
    sold = []
    for _, pool in sorted(situation.config.pools.items()):
        if pool.node_class not in situation.supply.classes:
            continue
        allowed = types_meeting(pool.requirements, catalog)
        positions = positions_of(pool.node_class, allowed)
        is_usable = positions >= 0
        for target in launch_targets(situation, pool, shapes, int(is_usable.sum())):
            prices = prices_in(target.zone, target.capacity_type)
            is_sold = is_usable & ~np.isnan(prices)
            if target.reservation:
                is_sold &= np.array(names, dtype=str) == target.reservation.instance_type
            overlaid = overlays.applied(target.labels, prices)
            sold.append(_Sold(target, positions[is_sold], prices[is_sold], overlaid[is_sold]))
    return OfferingTable(sold, node_types)


def launch_targets(
    situation: Situation, pool: Pool, shapes: Sequence[PodShape], types: int
) -> Iterator[LaunchTarget]:
    """Yields each launch target that the pool's requirements allow.

    `types` is how many instance types the pool allows, which bounds the sets of open labels.
    """
    catalog, supply = situation.catalog, situation.supply.classes[pool.node_class]
    requirements = on_target(pool.requirements)
    zones = sorted({subnet.zone for subnet in supply.subnets}.intersection(catalog.zones))
    placements = Placements(situation, pool, shapes)
    for open_values in pins_for(pool, shapes, types * len(zones)):
        for zone in zones:
            subnets = tuple(subnet for subnet in supply.subnets if subnet.zone == zone)
            for capacity_type, reservation, placed in _ways_to_buy(supply, placements, zone):
                pinned = open_values | placed
                given = node_labels(pool, catalog, _NO_TYPE, zone, capacity_type) | pinned
                target_labels = {
                    key: value for key, value in given.items() if not is_type_label(key)
                }
                if reservation:
                    target_labels[labels.RESERVATION_ID] = reservation.id
                if requirements.matches(target_labels):
                    yield LaunchTarget(
                        pool, zone, capacity_type, subnets, target_labels, pinned, reservation
                    )


def _ways_to_buy(
    supply: ClassSupply, placements: Placements, zone: str
) -> list[tuple[str, Reservation | None, dict[str, str]]]:
    """Returns each capacity type and reservation of a zone, with each set of placement labels."""
    reserved = [
        (labels.RESERVED, reservation)
        for reservation in supply.reservations
        if reservation.zone == zone
    ]
    return [
        (capacity_type, reservation, placed)
        for capacity_type, reservation in (*reserved, (labels.SPOT, None), (labels.ON_DEMAND, None))
        for placed in placements.in_zone(zone, reservation)
    ]


def _node_type(
    situation: Situation, axes: Axes, class_name: str, instance_type: InstanceType
) -> NodeType | None:
    """Returns the type as the class boots it, or None if that would make no working node."""
    node_class = situation.config.classes[class_name]
    machine = machine_of(situation, node_class, instance_type)
    disks = disk_bounds(node_class, instance_type)
    if machine is None or disks is None or not machine.has_room:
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
