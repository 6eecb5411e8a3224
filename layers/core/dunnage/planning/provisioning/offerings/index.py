"""Indexes the offerings by label, room and cost, so that a query is a few bitwise ANDs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from operator import add, sub

import numpy as np

from dunnage.model import labels
from dunnage.model.bill import BilledNode
from dunnage.model.pods import Pod, PodShape
from dunnage.model.pricing import by_precedence
from dunnage.model.requirements import Requirements, ValueSet
from dunnage.model.resources import Resources
from dunnage.model.situation import Situation
from dunnage.model.supply import ANY, Stock
from dunnage.model.taints import Toleration, untolerated
from dunnage.planning.provisioning.offerings.bitsets import Bits, lowest, members, union
from dunnage.planning.provisioning.offerings.columns import Partition, Thresholds, flags_of
from dunnage.planning.provisioning.offerings.enumerate import (
    LaunchTarget,
    NodeType,
    enumerate_offerings,
)
from dunnage.planning.provisioning.offerings.extra_resources import (
    added_allocatable,
    extra_resources,
)
from dunnage.planning.provisioning.offerings.min_values import is_type_label, varied_enough
from dunnage.planning.provisioning.offerings.suspects import SuspectIndex
from dunnage.planning.provisioning.treatment import tolerates_soft_taints
from dunnage.planning.provisioning.vectors import CPU_AXIS, MEMORY_AXIS, STORAGE_AXIS, Axes, Vector

Images = Mapping[object, int]


def images_of(shape: PodShape, sizes: Mapping[str, int]) -> Images:
    """Returns the size in bytes of each of a pod's images, under keys that other pods share."""
    if shape.image_bytes:
        return {shape.images: shape.image_bytes}
    return {image: sizes[image] for image in shape.images if image in sizes}


@dataclass(frozen=True, slots=True, eq=False)
class _Space:
    """The room of a node type after some daemons, and the bytes of their requests and images."""

    room: Vector
    overhead: tuple[int, int]


class OfferingIndex:
    """Every offering of a situation, numbered from the cheapest up.

    Elsewhere an offering is its number here, and a set of offerings is a bitset, whose lowest bit
    is therefore the cheapest.
    """

    def __init__(self, situation: Situation, axes: Axes, shapes: Sequence[PodShape]) -> None:
        self.situation = situation
        self.axes = axes
        self.offerings = enumerate_offerings(situation, axes, shapes)
        self.all: Bits = (1 << len(self.offerings)) - 1
        self.targets, self.node_types = self.offerings.targets, self.offerings.node_types
        self.by_value = cache(self._by_value)
        self.matching = cache(self._matching)
        self.tolerating = cache(self._tolerating)
        self.without_soft_taints = cache(self._without_soft_taints)
        self.no_smaller_than = cache(self._no_smaller_than)
        self._allowing = cache(self._offerings_allowing)

        self.static = self.of_targets(lambda target: target.pool.replicas is not None)
        self.with_min_values = self.of_targets(lambda target: bool(target.pool.min_values))
        self.accelerated = self.of_node_types(lambda node_type: node_type.has_accelerators)
        self.metal = self.of_node_types(lambda node_type: node_type.instance_type.metal)
        self.reserved = self.of_targets(lambda target: target.reservation is not None)
        self._fixed_disk = self.of_node_types(lambda node_type: not node_type.byte_cost)
        weights = self.targets.by(lambda target: target.pool.weight)
        self.by_weight = [weights[weight] for weight in sorted(weights, reverse=True)]
        self.in_stock = self._in_stock()
        self.zones = dict(sorted(self.targets.by(lambda target: target.zone).items()))
        self.costs = Thresholds(self.offerings.costs, np.arange(len(self.offerings)))

        self.daemons = [(pod, self.admitting(pod.shape)) for pod in situation.cluster.daemons]
        self.by_extra = extra_resources(situation, axes.resources, self.all, self.matching)
        spaces = self._spaces()
        space_of = np.fromiter(spaces, dtype=object, count=len(spaces))[spaces.positions]
        self.room: list[Vector] = [space.room for space in space_of]
        # The bytes of storage requests, and of images, that each offering's daemons take.
        self.overhead: list[tuple[int, int]] = [space.overhead for space in space_of]
        rooms = np.reshape([space.room for space in spaces], (-1, len(axes.names)))
        self.by_room = [Thresholds(amounts, spaces.positions) for amounts in rooms.T]
        self.bootable = spaces.where(lambda space: min(space.room) >= 0)
        self._disks = self.node_types.thresholds(lambda node_type: node_type.max_disk_bytes)
        self.included_bytes = self.node_types.thresholds(lambda node_type: node_type.included_bytes)
        self.suspects = SuspectIndex(
            situation.supply.suspects, self.targets, self.node_types, self.meeting_min_values
        )

    def of_targets(self, test: Callable[[LaunchTarget], bool]) -> Bits:
        """Returns the offerings whose launch target passes the test."""
        return self.targets.where(test)

    def of_node_types(self, test: Callable[[NodeType], bool]) -> Bits:
        """Returns the offerings whose node type passes the test."""
        return self.node_types.where(test)

    @cached_property
    def by_commitments(self) -> dict[frozenset[str], Bits]:
        """The offerings, partitioned by the names of the commitments that they can use."""
        on_demand = self.of_targets(lambda target: target.capacity_type == labels.ON_DEMAND)
        parts = {frozenset[str](): self.all}
        for commitment in self.situation.config.settings.commitments:
            covered = on_demand & self.matching(commitment.requirements)
            parts = {
                names: part
                for known, bits in parts.items()
                for names, part in (
                    (known | {commitment.name}, bits & covered),
                    (known, bits & ~covered),
                )
                if part
            }
        return parts

    @cached_property
    def in_list_order(self) -> list[Bits]:
        """Sets of offerings that the overlays leave in the order of their list costs."""
        if not self.offerings.is_overlaid:
            return []
        rest, parts = self.all, list[Bits]()
        disks = self.node_types.by(lambda node_type: node_type.disk_cost).values()
        for overlay in by_precedence(self.situation.config.overlays.values()):
            if overlay.price:
                matched = rest & self.matching(overlay.requirements)
                parts += (matched & same_disk for same_disk in disks)
                rest &= ~matched
        return [*parts, rest]

    def billed(self, offering: int) -> BilledNode:
        """Returns an offering's instance as the bill sees it."""
        names = next(names for names, bits in self.by_commitments.items() if bits >> offering & 1)
        table = self.offerings
        return BilledNode(table.prices.item(offering), table.overlaid_prices.item(offering), names)

    def extra_resources(self, offering: int) -> Resources:
        """Returns the resources that an offering's nodes advertise beyond those of their type."""
        return next(extra for extra, bits in self.by_extra.items() if bits >> offering & 1)

    def admitting(self, shape: PodShape) -> Bits:
        """Returns the offerings whose labels and taints let the pod on."""
        return (
            union(map(self.matching, shape.node_terms))
            & union(map(self.matching, shape.volume_terms))
            & self.tolerating(shape.tolerations)
        )

    def _without_soft_taints(self, tolerations: tuple[Toleration, ...]) -> Bits:
        """Returns the offerings with no PreferNoSchedule taint that these tolerations miss."""
        return self.of_targets(
            lambda target: tolerates_soft_taints(target.pool.taints, tolerations)
        )

    def holding(self, load: Sequence[float], image_bytes: int = 0) -> Bits:
        """Returns the offerings with room for this load and these images beside their daemons."""
        bits = self.bootable
        for by_amount, amount in zip(self.by_room, load, strict=True):
            if amount:
                bits &= by_amount.at_least(amount)
        if image_bytes:
            bits &= (
                self.by_room[STORAGE_AXIS].at_least(load[STORAGE_AXIS] + image_bytes)
                | self._fixed_disk
            )
            bits &= self._disks.at_least(image_bytes)
        return bits

    def meeting_min_values(self, bits: Bits) -> Bits:
        """Returns these offerings, less the targets in which they are too few for `minValues`."""
        if bits & self.with_min_values:
            for target in self.targets:
                sold = self.targets[target] if target.pool.min_values else 0
                if bits & sold and not target.reservation:
                    types = (
                        self.offerings[number].node_type.instance_type
                        for number in members(bits & sold)
                    )
                    if varied_enough(target.pool, types) is None:
                        bits &= ~sold
        return bits

    def cost(self, offering: int, storage: float) -> float:
        """Returns an offering's cost with a disk for `storage` bytes, before any rounding up."""
        cost, _, _, node_type = self.offerings[offering]
        return (
            cost + node_type.byte_cost * max(0.0, storage - node_type.included_bytes)
            if storage
            else cost
        )

    def cheapest(self, bits: Bits, storage: float) -> int:
        """Returns the cheapest of these offerings, with a disk for `storage` bytes.

        A dearer type can win by coming with enough disk, as one with instance store does.
        """
        first = lowest(bits)
        if storage and (roomy := bits & self.included_bytes.at_least(storage)):
            return min(first, lowest(roomy), key=lambda offering: self.cost(offering, storage))
        return first

    def in_emptiest_zone(self, offering: int, among: Bits, nodes: Mapping[str, int]) -> int:
        """Returns the same type at no more cost, in the zone that has the fewest nodes."""
        cost, _, _, node_type = self.offerings[offering]
        alike = among & self.node_types[node_type] & ~self.costs.above(cost)
        zones = [zone for zone, bits in self.zones.items() if bits & alike]
        return lowest(alike & self.zones[min(zones, key=nodes.__getitem__)])

    def _no_smaller_than(self, offering: int) -> Bits:
        """Returns the offerings that cost no less than this one and are about as large.

        Types of one size differ a little in what they reserve, so 90% of the room is enough.
        """
        cores, memory = (0.9 * amount for amount in self.room[offering][:2])
        roomy = self.by_room[CPU_AXIS].at_least(cores) & self.by_room[MEMORY_AXIS].at_least(memory)
        return roomy & self.costs.at_least(self.offerings[offering].cost)

    def _by_value(self, key: str) -> Mapping[str | None, Bits]:
        """Returns the offerings that have each value of a label. None stands for its absence."""
        if key in (labels.HOSTNAME, labels.NODE_NAME):
            return {"a name that is not yet known": self.all}
        if is_type_label(key):
            return self.node_types.by(lambda node_type: node_type.labels.get(key))
        return self.targets.by(lambda target: target.labels.get(key))

    def _offerings_allowing(self, key: str, allowed: ValueSet) -> Bits:
        by_value = self.by_value(key)
        return union(by_value[value] for value in by_value if allowed.allows(value))

    def _matching(self, requirements: Requirements) -> Bits:
        bits = self.all
        for key, allowed in requirements.terms:
            bits &= self._allowing(key, allowed)
        return bits

    def _tolerating(self, tolerations: tuple[Toleration, ...]) -> Bits:
        return self.of_targets(lambda target: untolerated(target.pool.taints, tolerations) is None)

    def _in_stock(self) -> Bits:
        """Returns the offerings that no shortage, pause or blocked class rules out."""
        supply, pauses = self.situation.supply, self.situation.pauses
        bits = self.of_targets(
            lambda target: (
                target.pool.node_class not in supply.blocked
                and not pauses.stops_launches(target.pool.name)
            )
        )
        return bits & ~self._short() if supply.shortages else bits

    def _short(self) -> Bits:
        """Returns the offerings that a shortage covers in every one of their subnets."""
        supply = self.situation.supply
        named = {stock.instance_type for stock in supply.shortages}
        # Types that no shortage names all fare alike, so they are asked about once.
        types = self.node_types.by(
            lambda node_type: name if (name := node_type.instance_type.name) in named else ANY
        )

        def is_short(name: str, target: LaunchTarget) -> bool:
            stock = name, target.zone, target.capacity_type
            return all(
                supply.shortage(Stock(*stock, subnet.id, target.pool.name))
                for subnet in target.subnets
            )

        return union(
            bits & self.of_targets(partial(is_short, name)) for name, bits in types.items()
        )

    def _spaces(self) -> Partition[_Space]:
        """Partitions the offerings by their node type, their daemons and their extra resources."""
        node_types, sizes = list(self.node_types), self.situation.cluster.image_sizes
        spaces: list[_Space] = []
        positions = np.zeros(len(self.offerings), dtype=np.intp)
        for daemons, running in self._by_daemons():
            expected = self.axes.total(pod.shape for pod in daemons)
            images = {
                image: size
                for pod in daemons
                for image, size in images_of(pod.shape, sizes).items()
            }
            for extra, having in self.by_extra.items():
                runs = flags_of(running & having, len(positions))
                present, among = np.unique(self.node_types.positions[runs], return_inverse=True)
                positions[runs] = len(spaces) + among
                spaces += (
                    self._space(node_types[position], extra, expected, sum(images.values()))
                    for position in present.tolist()
                )
        return Partition(spaces, positions)

    def _space(
        self, node_type: NodeType, extra: Resources, taken: Vector, image_bytes: int
    ) -> _Space:
        """Returns what is left of a node type beside daemons with these requests and images."""
        if shortfall := self.situation.supply.shortfalls.get(node_type.node_class.digest):
            taken = tuple(map(add, taken, self.axes.taken_by(shortfall.daemons)))
        whole = node_type.room
        if extra:
            added = self.axes.taken_by(added_allocatable(self.situation, node_type, extra))
            whole = tuple(map(add, whole, added))
        room = list(map(sub, whole, taken))
        if node_type.byte_cost:
            room[STORAGE_AXIS] -= min(image_bytes, max(0, room[STORAGE_AXIS]))
        # A daemon that wants a device which the type lacks takes nothing from it.
        free = [spare if offered else 0.0 for spare, offered in zip(room, whole, strict=True)]
        return _Space(tuple(free), (int(taken[STORAGE_AXIS]), image_bytes))

    def _by_daemons(self) -> Iterable[tuple[tuple[Pod, ...], Bits]]:
        """Partitions the offerings by the set of daemons that would run on them."""
        parts: list[tuple[tuple[Pod, ...], Bits]] = [((), self.all)]
        for pod, runs in self.daemons:
            parts = [
                part
                for pods, bits in parts
                for part in (((*pods, pod), bits & runs), (pods, bits & ~runs))
                if part[1]
            ]
        return parts
