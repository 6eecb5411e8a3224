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

    offer: int
    subnet: Subnet
    options: Mapping[int, Option]  # by offer: the planned one, then any that `minValues` needs
    charges: Charges  # on the counters that have a limit


class Bin:
    __slots__ = (
        "company",
        "images",
        "load",
        "lots",
        "menu",
        "offers",
        "replica",
        "roomy",
        "ticket",
    )

    def __init__(self, menu: OfferingIndex, offers: Bits, *, replica: bool = False) -> None:
        self.menu = menu
        self.offers = offers  # by labels and taints alone
        self.replica = replica
        self.lots: dict[PodBatch, int] = {}
        self.load: Vector = menu.axes.zero
        self.images: Mapping[object, int] = {}
        self.roomy: Bits | None = None  # the offers with room for its load, once asked for
        self.company = NodeOccupancy()
        self.ticket: Grant | None = None

    @property
    def pods(self) -> int:
        return sum(self.lots.values())

    @property
    def image_bytes(self) -> int:
        return sum(self.images.values())

    def fitting(self) -> Bits:
        if self.roomy is None:
            self.roomy = self.menu.holding(self.load, self.image_bytes)
        return self.menu.varied(self.offers & self.roomy)

    def best_offer(self) -> int:
        """-1 if none holds it."""
        return self.menu.cheapest(self.fitting(), self.load[STORAGE_AXIS])

    def zones_open(self) -> tuple[bool, ...]:
        """Sorts bins that are tied to one zone before those that may even the zones out."""
        is_open = [bool(bits & self.offers) for bits in self.menu.zones.values()]
        return (sum(is_open) > 1, *is_open)

    def cost(self, offer: int) -> float:
        return self.menu.cost(offer, self.load[STORAGE_AXIS])

    def may_share_with(self, lot: PodBatch) -> bool:
        """Returns whether the batch may join. Pods that a launch has failed get their own nodes,
        so that a second failure holds up no other pod."""
        is_retry = lot.group.is_retry
        return not self.lots or any(held.group.is_retry == is_retry for held in self.lots)

    def space_on(self, offer: int, among: Bits, lot: PodBatch, most: int) -> int:
        """How many of the lot's pods could join if the bin were this offer, one of `among`."""
        group = lot.group
        if group.ties.minds_company:
            most = self.company.space_for(group.ties, most)
        most = most and times_within(group.need, self.load, self.menu.room[offer], most)
        if most and (group.images or self.images or self.menu.picky):
            return self.space_within(among, lot, most, offer)
        return most

    def space_within(
        self, offers: Bits, lot: PodBatch, most: int, needing: int | None = None
    ) -> int:
        """How many of the lot's pods could join, if the bin may be any of these offers."""
        group, menu = lot.group, self.menu
        allowed = self.offers & lot.offers & offers
        if allowed and group.ties.minds_company:
            most = self.company.space_for(group.ties, most)
        image_bytes = sum({**self.images, **group.images}.values())
        wanted = offers if needing is None else 1 << needing
        fits, count = 0, 1
        while allowed and fits < most:
            load = [had + count * more for had, more in zip(self.load, group.need, strict=True)]
            if menu.varied(allowed & menu.holding(load, image_bytes)) & wanted:
                fits = count
            else:
                most = count - 1
            count = (fits + most + 1) // 2
        return fits

    def add(self, lot: PodBatch, count: int) -> None:
        group = lot.group
        self.lots[lot] = self.lots.get(lot, 0) + count
        self.offers &= lot.offers
        need = group.need if count == 1 else [count * amount for amount in group.need]
        self.load, self.roomy = tuple(map(operator.add, self.load, need)), None
        if group.images:
            self.images = {**self.images, **group.images}
        if group.ties.minds_company:
            self.company.add(group.ties, count)

    def holding(self, lots: Mapping[PodBatch, int]) -> "Bin":
        """A bin on the same terms with these pods instead."""
        other = Bin(self.menu, self.offers, replica=self.replica)
        for lot, count in lots.items():
            if count:
                other.add(lot, count)
        return other

    def no_smaller_than(self, offer: int) -> "Bin":
        """With room to spare for pods that kube-scheduler will send, if `minValues` allows."""
        larger = self.copy()
        larger.offers &= self.menu.no_smaller_than(offer)
        return larger if larger.fitting() else self

    def copy(self) -> "Bin":
        twin = Bin(self.menu, self.offers, replica=self.replica)
        twin.lots, twin.company = dict(self.lots), self.company.copy()
        twin.load, twin.images, twin.roomy = self.load, self.images, self.roomy
        return twin

    def with_(self, other: "Bin") -> "Bin | None":
        """Both bins' pods in one, if their rules allow it. It may be too large for any offer."""
        both = self.copy()
        both.offers &= other.offers
        for lot, count in other.lots.items():
            if both.company.space_for(lot.group.ties, count) < count:
                return None
            both.add(lot, count)
        return both
