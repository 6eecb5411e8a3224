"""A new node in the making: some pods, and the offers that could hold them all."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass

from dunnage.model.caps import Charges
from dunnage.model.plan import Option
from dunnage.model.supply import Subnet
from dunnage.planning.provisioning.offerings.bitsets import Bits
from dunnage.planning.provisioning.offerings.index import OfferingIndex
from dunnage.planning.provisioning.pod_groups import PodBatch
from dunnage.planning.provisioning.topology.constraints import NodeOccupancy
from dunnage.planning.provisioning.vectors import STORAGE_AXIS, Vector, times_within


@dataclass(frozen=True, slots=True)
class Grant:
    """What a bin has been granted under the caps."""

    offering: int
    subnet: Subnet
    options: Mapping[int, Option]  # by offer: the planned one, then any that `minValues` needs
    charges: Charges  # on the counters that have a limit


class Bin:
    __slots__ = (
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
        self.offerings = offerings  # by labels and taints alone
        self.replica = replica
        self.batches: dict[PodBatch, int] = {}
        self.load: Vector = index.axes.zero
        self.images: Mapping[object, int] = {}
        self.with_room: Bits | None = None  # the offers with room for its load, once asked for
        self.occupancy = NodeOccupancy()
        self.grant: Grant | None = None

    @property
    def pods(self) -> int:
        return sum(self.batches.values())

    @property
    def image_bytes(self) -> int:
        return sum(self.images.values())

    def fitting(self) -> Bits:
        if self.with_room is None:
            self.with_room = self.index.holding(self.load, self.image_bytes)
        return self.index.meeting_min_values(self.offerings & self.with_room)

    def best_offering(self) -> int:
        """-1 if none holds it."""
        return self.index.cheapest(self.fitting(), self.load[STORAGE_AXIS])

    def zones_open(self) -> tuple[bool, ...]:
        """Sorts bins that are tied to one zone before those that may even the zones out."""
        is_open = [bool(subset & self.offerings) for subset in self.index.zones.values()]
        return (sum(is_open) > 1, *is_open)

    def cost(self, offering: int) -> float:
        return self.index.cost(offering, self.load[STORAGE_AXIS])

    def may_share_with(self, batch: PodBatch) -> bool:
        """Returns whether the batch may join. Pods that a launch has failed get their own nodes,
        so that a second failure holds up no other pod."""
        is_retry = batch.group.is_retry
        return not self.batches or any(held.group.is_retry == is_retry for held in self.batches)

    def space_on(self, offering: int, among: Bits, batch: PodBatch, most: int) -> int:
        """How many of the lot's pods could join if the bin were this offer, one of `among`."""
        group = batch.group
        if group.constraints.has_hostname_rules:
            most = self.occupancy.space_for(group.constraints, most)
        most = most and times_within(group.need, self.load, self.index.room[offering], most)
        if most and (group.images or self.images or self.index.with_min_values):
            return self.space_within(among, batch, most, offering)
        return most

    def space_within(
        self, offerings: Bits, batch: PodBatch, most: int, needing: int | None = None
    ) -> int:
        """How many of the lot's pods could join, if the bin may be any of these offers."""
        group, index = batch.group, self.index
        allowed = self.offerings & batch.offerings & offerings
        if allowed and group.constraints.has_hostname_rules:
            most = self.occupancy.space_for(group.constraints, most)
        image_bytes = sum({**self.images, **group.images}.values())
        wanted = offerings if needing is None else 1 << needing
        fits, count = 0, 1
        while allowed and fits < most:
            load = [
                used + count * amount for used, amount in zip(self.load, group.need, strict=True)
            ]
            if index.meeting_min_values(allowed & index.holding(load, image_bytes)) & wanted:
                fits = count
            else:
                most = count - 1
            count = (fits + most + 1) // 2
        return fits

    def add(self, batch: PodBatch, count: int) -> None:
        group = batch.group
        self.batches[batch] = self.batches.get(batch, 0) + count
        self.offerings &= batch.offerings
        need = group.need if count == 1 else [count * amount for amount in group.need]
        self.load, self.with_room = tuple(map(operator.add, self.load, need)), None
        if group.images:
            self.images = {**self.images, **group.images}
        if group.constraints.has_hostname_rules:
            self.occupancy.add(group.constraints, count)

    def with_batches(self, batches: Mapping[PodBatch, int]) -> "Bin":
        """A bin on the same terms with these pods instead."""
        other = Bin(self.index, self.offerings, replica=self.replica)
        for batch, count in batches.items():
            if count:
                other.add(batch, count)
        return other

    def no_smaller_than(self, offering: int) -> "Bin":
        """With room to spare for pods that kube-scheduler will send, if `minValues` allows."""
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
        return duplicate

    def merged_with(self, other: "Bin") -> "Bin | None":
        """Both bins' pods in one, if their rules allow it. It may be too large for any offer."""
        both = self.copy()
        both.offerings &= other.offerings
        for batch, count in other.batches.items():
            if both.occupancy.space_for(batch.group.constraints, count) < count:
                return None
            both.add(batch, count)
        return both
