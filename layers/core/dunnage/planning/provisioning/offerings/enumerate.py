"""Lists what the pools could buy: each instance type, in each zone and capacity type."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dunnage.config.type_filter import types_allowed
from dunnage.model import labels
from dunnage.model.catalog import InstanceType
from dunnage.model.node_classes import NodeClass
from dunnage.model.pods import PodShape
from dunnage.model.pools import Pool, node_labels
from dunnage.model.quantity import GIB
from dunnage.model.requirements import ValueSet
from dunnage.model.resources import ACCELERATORS
from dunnage.model.situation import Situation
from dunnage.model.supply import ClassSupply, Reservation, Subnet
from dunnage.planning.allocatable import Machine, attachment_limit, machine_of, storage_allocatable
from dunnage.planning.disks import DiskBounds, disk_bounds
from dunnage.planning.provisioning.offerings.columns import Partition
from dunnage.planning.provisioning.offerings.min_values import is_type_label, type_labels
from dunnage.planning.provisioning.offerings.open_labels import pins_for
from dunnage.planning.provisioning.offerings.placement import Placements
from dunnage.planning.provisioning.offerings.price_overlays import PriceOverlays, on_target
from dunnage.planning.provisioning.vectors import EBS_DRIVER, STORAGE_AXIS, Axes, Vector

# A reservation is paid for anyway. A token price still makes a plan take no more than it needs.
# It is also the least that an overlay's price counts as, for the same reason.
RESERVED_SHARE = 0.001
_NOT_MADE = -2
_is_type_label = lru_cache(maxsize=1024)(is_type_label)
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
        extended = self.instance_type.extended
        return bool(extended) and any(name in extended for name in ACCELERATORS)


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
    node_types = _NodeTypes(situation, axes, names)

    @cache
    def prices_in(zone: str, capacity_type: str) -> NDArray[np.float64]:
        """Returns the price of each type in `names`, or NaN where it is not sold."""
        return np.array([catalog.price(name, zone, capacity_type) for name in names], dtype=float)

    overlays = PriceOverlays(situation.config, catalog, names)
    sold = []
    for _, pool in sorted(situation.config.pools.items()):
        if pool.node_class not in situation.supply.classes:
            continue
        positions = node_types.positions(pool)
        is_usable = positions >= 0
        for target in launch_targets(situation, pool, shapes, int(is_usable.sum())):
            prices = prices_in(target.zone, target.capacity_type)
            is_sold = is_usable & ~np.isnan(prices)
            if target.reservation:
                is_sold &= np.array(names, dtype=str) == target.reservation.instance_type
            overlaid = overlays.applied(target.labels, prices)
            sold.append(_Sold(target, positions[is_sold], prices[is_sold], overlaid[is_sold]))
    return OfferingTable(sold, node_types.made)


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
    allowed_ways = requirements.get(labels.CAPACITY_TYPE)
    for open_values in pins_for(pool, shapes, types * len(zones)):
        for zone in zones:
            subnets = tuple(subnet for subnet in supply.subnets if subnet.zone == zone)
            for capacity_type, reservation, placed in _ways_to_buy(supply, placements, zone):
                if not allowed_ways.allows(capacity_type):
                    continue
                pinned = open_values | placed
                given = node_labels(pool, catalog, _NO_TYPE, zone, capacity_type) | pinned
                target_labels = {
                    key: value for key, value in given.items() if not _is_type_label(key)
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


class _NodeTypes:
    """Makes each class's node types when a pool first allows them.

    Many classes make many thousands, so what they have in common is worked out once.
    """

    def __init__(self, situation: Situation, axes: Axes, names: Sequence[str]) -> None:
        self.made: list[NodeType] = []
        self._situation, self._axes = situation, axes
        self._types = [situation.catalog.types[name] for name in names]
        self._labels = cache(lambda number: type_labels(self._types[number]))
        self._by_class: dict[str, NDArray[np.intp]] = defaultdict(
            lambda: np.full(len(names), _NOT_MADE)
        )
        self._meeting = cache(self._types_meeting)
        # By the ids of the values that they come from, which are kept so that no id is used again.
        self._rooms: dict[int, tuple[Machine, Vector | None]] = {}
        self._disks: dict[int, tuple[DiskBounds, int, float]] = {}

    def positions(self, pool: Pool) -> NDArray[np.intp]:
        """Returns each type's position in `made`, or -1 if the pool or its class rules it out."""
        allowed = np.ones(len(self._types), dtype=bool)
        for key, values in pool.requirements.terms:
            if is_type_label(key):
                allowed &= self._meeting(key, values)
        positions = self._by_class[pool.node_class]
        node_class = self._situation.config.classes[pool.node_class]
        for number in np.flatnonzero(allowed & (positions == _NOT_MADE)).tolist():
            node_type = self._node_type(node_class, number)
            positions[number] = len(self.made) if node_type else -1
            self.made += [node_type] if node_type else []
        return np.where(allowed, positions, -1)

    def _types_meeting(self, key: str, values: ValueSet) -> NDArray[np.bool_]:
        names = types_allowed(key, values, self._situation.catalog)
        return np.array([instance_type.name in names for instance_type in self._types], dtype=bool)

    def _node_type(self, node_class: NodeClass, number: int) -> NodeType | None:
        """Returns a type as the class boots it, or None if that would make no working node."""
        situation, instance_type = self._situation, self._types[number]
        machine = machine_of(situation, node_class, instance_type)
        disks = disk_bounds(node_class, instance_type)
        if machine is None or disks is None:
            return None
        if id(machine) not in self._rooms:
            room = self._axes.room(machine.allocatable, {}) if machine.has_room else None
            self._rooms[id(machine)] = machine, room
        if (machine_room := self._rooms[id(machine)][1]) is None:
            return None
        smallest, largest, included_bytes, most_bytes = disks
        if id(disks) not in self._disks or situation.supply.observed:
            seen = storage_allocatable(situation, node_class, instance_type, machine.image, largest)
            growth = largest.hourly_cost - smallest.hourly_cost
            byte_cost = growth / max(1, most_bytes - included_bytes)
            self._disks[id(disks)] = disks, max(0, min(most_bytes, seen)), byte_cost
        amounts = list(machine_room)
        _, amounts[STORAGE_AXIS], byte_cost = self._disks[id(disks)]
        if EBS_DRIVER in self._axes.drivers:
            amounts[self._axes.axis_of(EBS_DRIVER)] = attachment_limit(instance_type, smallest)
        return NodeType(
            instance_type,
            node_class,
            machine.image,
            self._labels(number),
            tuple(amounts),
            smallest.filesystem_gib,
            smallest.hourly_cost,
            included_bytes,
            byte_cost,
            largest.filesystem_gib * GIB,
        )
