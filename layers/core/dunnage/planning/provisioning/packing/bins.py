"""Models a bin: the pods of one new node, and the offerings that could hold them all."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass

from dunnage.model.caps import Charges
from dunnage.model.plan import Option
from dunnage.model.supply import Subnet
from dunnage.planning.provisioning.offerings.bitsets import Bits
from dunnage.planning.provisioning.offerings.index import OfferingIndex
from dunnage.planning.provisioning.pod_groups import PodBatch, PodGroup
from dunnage.planning.provisioning.topology.constraints import NodeOccupancy
from dunnage.planning.provisioning.vectors import STORAGE_AXIS, Vector, times_within


@dataclass(frozen=True, slots=True)
class Grant:
    """The offering, subnet and options that a bin has been granted under the caps."""

    offering: int
    subnet: Subnet
    options: Mapping[int, Option]  # by offering: the planned one, then those for `minValues`
    charges: Charges  # on the counters that have a limit


class Bin:
    """A new node in the making. Its offering stays open until it is admitted under the caps."""

    __slots__ = (
        "attached",
        "batches",
        "grant",
        "images",
        "index",
        "load",
        "occupancy",
        "offerings",
        "replica",
        "with_room",
    )

    def __init__(self, index: OfferingIndex, offerings: Bits, *, replica: bool = False) -> None:
        self.index = index
        self.offerings = offerings  # those that its pods may run on, whatever their room
        self.replica = replica
        self.batches: dict[PodBatch, int] = {}
        self.load: Vector = index.axes.zero
        self.images: Mapping[object, int] = {}
        self.attached: frozenset[object] = frozenset()  # the volume claims that pods share
        self.with_room: Bits | None = None  # a cache of the offerings with room for its load
        self.occupancy = NodeOccupancy()
        self.grant: Grant | None = None

    @property
    def pods(self) -> int:
        return sum(self.batches.values())

    @property
    def image_bytes(self) -> int:
        return sum(self.images.values())

    def fitting(self) -> Bits:
        """Returns the offerings that admit and hold all its pods, and meet `minValues`."""
        if self.with_room is None:
            self.with_room = self.index.holding(self.load, self.image_bytes)
        return self.index.meeting_min_values(self.offerings & self.with_room)

    def best_offering(self) -> int:
        """Returns the cheapest offering that holds it, or -1 if none does."""
        return self.index.cheapest(self.fitting(), self.load[STORAGE_AXIS])

    def zones_open(self) -> tuple[bool, ...]:
        """Returns whether it may go in several zones, then whether it may go in each.

        As a sort key, it puts bins that are tied to one zone before those that can even zones out.
        """
        is_open = [bool(subset & self.offerings) for subset in self.index.zones.values()]
        return (sum(is_open) > 1, *is_open)

    def cost(self, offering: int) -> float:
        """Returns what it would cost on this offering, with the disk that its pods need."""
        return self.index.cost(offering, self.load[STORAGE_AXIS])

    def may_share_with(self, batch: PodBatch) -> bool:
        """Returns whether the batch may join the bin's pods.

        Pods that a launch has failed get their own nodes, so that a second failure delays no
        others.
        """
        is_retry = batch.group.is_retry
        return not self.batches or any(held.group.is_retry == is_retry for held in self.batches)

    def space_on(self, offering: int, among: Bits, batch: PodBatch, most: int) -> int:
        """Returns how many of the batch's pods could join if the bin were this offering.

        `among` are the offerings, this one included, from which `minValues` must still be met.
        """
        group = batch.group
        if group.constraints.has_hostname_rules:
            most = self.occupancy.space_for(group.constraints, most)
        most = most and times_within(group.own_need, self.load, self.index.room[offering], most)
        if most and (
            group.images or self.images or group.shared_axes or self.index.with_min_values
        ):
            return self.space_within(among, batch, most, offering)
        return most

    def space_within(
        self, offerings: Bits, batch: PodBatch, most: int, needing: int | None = None
    ) -> int:
        """Returns how many of the batch's pods could join if the bin may be any of these offerings.

        With `needing`, that one offering must still hold them.
        """
        group, index = batch.group, self.index
        allowed = self.offerings & batch.offerings & offerings
        if allowed and group.constraints.has_hostname_rules:
            most = self.occupancy.space_for(group.constraints, most)
        image_bytes = sum({**self.images, **group.images}.values())
        wanted = offerings if needing is None else 1 << needing
        fits, count, base = 0, 1, self._load_with_claims_of(group)
        while allowed and fits < most:
            load = [
                used + count * amount for used, amount in zip(base, group.own_need, strict=True)
            ]
            if index.meeting_min_values(allowed & index.holding(load, image_bytes)) & wanted:
                fits = count
            else:
                most = count - 1
            count = (fits + most + 1) // 2
        return fits

    def add(self, batch: PodBatch, count: int) -> None:
        """Adds pods of a batch, without checking that they fit."""
        group = batch.group
        self.batches[batch] = self.batches.get(batch, 0) + count
        self.offerings &= batch.offerings
        if group.shared_axes:
            self.load = self._load_with_claims_of(group)
            self.attached = self.attached.union(group.shared_axes)
        need = group.own_need if count == 1 else [count * amount for amount in group.own_need]
        self.load, self.with_room = tuple(map(operator.add, self.load, need)), None
        if group.images:
            self.images = {**self.images, **group.images}
        if group.constraints.has_hostname_rules:
            self.occupancy.add(group.constraints, count)

    def _load_with_claims_of(self, group: PodGroup) -> Vector:
        """Returns its load once the claims that the group's pods share are attached."""
        if not group.shared_axes:
            return self.load
        return tuple(map(operator.add, self.load, group.attaching(self.attached)))

    def with_batches(self, batches: Mapping[PodBatch, int]) -> "Bin":
        """Returns a bin with the same choice of offerings, and these pods in place of its own."""
        other = Bin(self.index, self.offerings, replica=self.replica)
        for batch, count in batches.items():
            if count:
                other.add(batch, count)
        return other

    def no_smaller_than(self, offering: int) -> "Bin":
        """Returns a copy that is kept to types at least as large as this one, if any holds it.

        The spare room is for other pods that kube-scheduler will send there.
        """
        larger = self.copy()
        larger.offerings &= self.index.no_smaller_than(offering)
        return larger if larger.fitting() else self

    def copy(self) -> "Bin":
        duplicate = Bin(self.index, self.offerings, replica=self.replica)
        duplicate.batches, duplicate.occupancy = dict(self.batches), self.occupancy.copy()
        duplicate.load, duplicate.images, duplicate.with_room = (
            self.load,
            self.images,
            self.with_room,
        )
        duplicate.attached = self.attached
        return duplicate

    def merged_with(self, other: "Bin") -> "Bin | None":
        """Returns one bin with the pods of both, or None if their hostname rules forbid that.

        The result may be too large for any offering.
        """
        # Most refusals are found here, before the cost of adding any pod.
        if self.occupancy.ceilings and not all(
            self.occupancy.space_for(batch.group.constraints, 1) for batch in other.batches
        ):
            return None
        both = self.copy()
        both.offerings &= other.offerings
        for batch, count in other.batches.items():
            if both.occupancy.space_for(batch.group.constraints, count) < count:
                return None
            both.add(batch, count)
        return both
