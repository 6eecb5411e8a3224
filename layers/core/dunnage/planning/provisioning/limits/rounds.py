"""Buys nodes for lots, within the caps."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache, partial

from dunnage.model.backoff import static_workload
from dunnage.model.caps import MEASURES, Cap
from dunnage.planning.provisioning.limits.admission import CapAdmission
from dunnage.planning.provisioning.offerings.bitsets import Bits, lowest
from dunnage.planning.provisioning.offerings.compatibility import Compatibility
from dunnage.planning.provisioning.packing.bins import Bin
from dunnage.planning.provisioning.packing.search import pack
from dunnage.planning.provisioning.pod_groups import PodBatch, Rank
from dunnage.planning.provisioning.topology.constraints import TopologyGroup
from dunnage.planning.provisioning.vectors import times_within

# The price put on all that is left of a cap that turned pods away, as a multiple of the first
# plan's cost. The last asks for the most pods that the cap can hold, at any cost.
PRESSURES = (0.1, 0.4, 1.6, 1000.0)
# Each round uses up a cap, a subnet or a reservation, and the next turns to other offers.
MOST_ROUNDS = 64
# How many lots may fail to join a bin before it is taken to be full.
PATIENCE = 200


def pack_within_caps(
    lots: Sequence[PodBatch],
    replicas: Sequence[Bits],
    shop: Compatibility,
    till: Callable[[], CapAdmission],
) -> "CappedPacking":
    """The cheapest purchase found among those that leave out the fewest pods, by rank."""
    first = CappedPacking(lots, shop, till()).make(replicas, [lots])
    tight = [cap for cap in first.checkout.refusals if cap.measure in MEASURES]
    if not first.is_short or not first.checkout.refusals:
        return first
    ranks = sorted({lot.group.rank for lot in lots}, reverse=True)
    tiers = [[lot for lot in lots if lot.group.rank == rank] for rank in ranks]

    def pressed(pressure: float) -> CappedPacking:
        return CappedPacking(lots, shop, till(), tight, pressure * first.wanted).make(
            replicas, tiers
        )

    tried = [first, pressed(PRESSURES[-1])]
    if not tried[-1].is_short:
        for pressure in PRESSURES[:-1]:
            tried.append(pressed(pressure))
            if not tried[-1].is_short:
                break
    return min(tried, key=lambda one: (one.left_out(ranks), one.cost))


class CappedPacking:
    def __init__(
        self,
        lots: Sequence[PodBatch],
        shop: Compatibility,
        checkout: CapAdmission,
        tight: Collection[Cap] = (),
        pressure: float = 0.0,
    ) -> None:
        self.bins: list[Bin] = []
        self.left = {lot: len(lot.pods) for lot in lots}
        self.checkout = checkout
        self.wanted = 0.0  # the cost of all the bins that were packed, bought or not
        self._shop, self._menu = shop, shop.menu
        self._is_pressed = bool(pressure)
        start = checkout.allowance.fork()
        self._surcharge = cache(lambda offer: start.surcharge(offer, tight, pressure))

    @property
    def is_short(self) -> bool:
        return any(count and lot.offers & self._shop.buyable for lot, count in self.left.items())

    @property
    def cost(self) -> float:
        return sum(one.cost(one.ticket.offer) for one in self.bins if one.ticket)

    def left_out(self, ranks: Iterable[Rank]) -> list[int]:
        counts: Counter[Rank] = Counter()
        for lot, count in self.left.items():
            counts[lot.group.rank] += count
        return [counts[rank] for rank in ranks]

    def make(
        self, replicas: Sequence[Bits], tiers: Iterable[Sequence[PodBatch]]
    ) -> "CappedPacking":
        for offers in replicas:
            self.add_replica(offers)
        for lots in tiers:
            self._gather(lots)
            self._top_up(lots, grow=False)
            for avoid_suspects in self._attempts:
                for _ in range(MOST_ROUNDS):
                    if not self._round(lots, avoid_suspects):
                        break
            self._top_up(lots, grow=True)
        return self

    def add_replica(self, offers: Bits) -> bool:
        """Buys one node of a static pool from these offerings. Returns whether it could."""
        if self._menu.suspects:
            buyable = offers & self.checkout.refresh() & self._menu.bootable
            if self._admit(Bin(self._menu, self._shop.narrow(buyable, ()), replica=True)):
                return True
        return self._admit(Bin(self._menu, offers, replica=True))

    def add_trial(self, lots: Sequence[PodBatch]) -> bool:
        """Buys one node for the batches of a backed-off workload. Returns whether it could.

        The first batch comes first: its pods are those that topology rules let go first.
        """
        for avoid_suspects in self._attempts:
            for lot in lots:
                if any(map(self._admit, self._trial_bins(lot, avoid_suspects))):
                    ticket = self.bins[-1].ticket
                    assert ticket is not None
                    self._grow(
                        len(self.bins) - 1, lots, -1 if lot.group.ties.needs else 1 << ticket.offer
                    )
                    return True
        return False

    def _trial_bins(self, lot: PodBatch, avoid_suspects: bool) -> Iterator[Bin]:
        """Yields a node as an ordinary plan would buy it, then the least that a cap may allow."""
        if lot.group.ties.needs and (seed := self._seed(lot, [])):
            yield seed
        if offers := self._offers_for([lot], avoid_suspects):
            bins = pack(self._menu, {lot: self.left[lot]}, offers, self._surcharge, rehearse=False)
            yield from _in_turn(bins)[:1]
            yield self._bin_for({lot: 1}, offers[lot])

    @property
    def _attempts(self) -> tuple[bool, ...]:
        """Whether each attempt avoids suspects. An offering can be refused for its disk or its
        addresses while it still looks affordable, and then a suspected one is better than none."""
        return (True, False) if self._menu.suspects else (True,)

    def _offers_for(self, lots: Sequence[PodBatch], avoid_suspects: bool) -> dict[PodBatch, Bits]:
        """Returns the offerings to which each batch with pods left is to keep, if it has any."""
        buyable = self.checkout.refresh() & ~self._menu.static
        narrow = partial(self._shop.narrow, avoid_suspects=avoid_suspects)
        return {
            lot: bits
            for lot in lots
            if self.left[lot]
            and (bits := narrow(lot.offers & buyable & self._alone_on(lot), lot.wishes))
        }

    def _round(self, lots: Sequence[PodBatch], avoid_suspects: bool) -> bool:
        """Packs the lots as if there were no caps, and buys what the caps allow of that."""
        offers = self._offers_for(lots, avoid_suspects)
        if not offers:
            return False
        counts = {lot: self.left[lot] for lot in offers}
        bins = pack(self._menu, counts, offers, self._surcharge, rehearse=not self._is_pressed)
        self.wanted += sum(one.cost(lowest(one.fitting() or one.offers)) for one in bins)
        is_capped = any(self.checkout.allowance.of_offer(one.best_offer()) for one in bins[:1])
        in_order = _in_turn(bins) if is_capped else sorted(bins, key=Bin.zones_open)
        if [one for one in in_order if self._admit(one)]:
            return True
        # What is left of a cap may still hold a smaller node, which can then grow.
        before = len(self.bins)
        for lot, bits in offers.items():
            while self.left[lot] and self._admit(self._bin_for({lot: 1}, bits)):
                self._grow(len(self.bins) - 1, lots)
        return len(self.bins) > before

    def _alone_on(self, lot: PodBatch) -> Bits:
        """The offers on which its pods need no other pod's company."""
        ties = lot.group.ties
        if all(rule.soft for rule in ties.needs):
            return self._menu.all
        return self._shop.with_company(ties)

    def _bin_for(self, lots: dict[PodBatch, int], offers: Bits) -> Bin:
        return Bin(self._menu, offers).holding(lots)

    def _admit(self, one: Bin) -> bool:
        if not self.checkout.admit(one):
            return False
        self.bins.append(one)
        for lot, count in one.lots.items():
            self.left[lot] -= count
        return True

    def _gather(self, lots: Sequence[PodBatch]) -> None:
        """Opens nodes for pods that must share one with others, each around one of those."""
        followers = [lot for lot in lots if lot.group.ties.needs]
        for lot in followers:
            while self.left[lot] and (seed := self._seed(lot, self.left)) and self._admit(seed):
                self._grow(len(self.bins) - 1, [lot, *followers])

    def _seed(self, follower: PodBatch, companions: Iterable[PodBatch]) -> Bin | None:
        """A bin with one of the lot's pods, and the company that it needs."""
        ties = follower.group.ties
        buyable = self.checkout.refresh() & ~self._menu.static
        one = Bin(self._menu, self._shop.narrow(follower.offers & buyable, follower.wishes))
        for rule in ties.needs:
            if one.company.counts.get(rule.tally):
                continue
            leaders = (
                lot
                for lot in companions
                if self.left[lot] and rule.tally in lot.group.ties.counted and self._alone_on(lot)
                if lot is not follower and one.space_within(buyable, lot, 1)
            )
            if leader := next(leaders, None):
                one.add(leader, 1)
            elif not rule.own or self._has_begun(rule.tally):
                return None
        if not one.space_within(buyable, follower, 1):
            return None
        one.add(follower, 1)
        return one

    def _has_begun(self, tally: TopologyGroup) -> bool:
        return bool(tally.counts) or any(one.company.counts.get(tally) for one in self.bins)

    def _top_up(self, lots: Sequence[PodBatch], *, grow: bool) -> None:
        waiting = [lot for lot in lots if self.left[lot] and lot.offers]
        waiting.sort(key=lambda lot: (lot.group.rank, lot.group.need), reverse=True)
        for number, one in enumerate(self.bins):
            waiting = [lot for lot in waiting if self.left[lot]]
            if not waiting:
                return
            assert one.ticket is not None
            if grow:
                # A static pool's node grows only for pods that no other pool would take.
                static = self._menu.static
                lots = [lot for lot in waiting if not (one.replica and lot.offers & ~static)]
                self._grow(number, lots[::-1])
            else:
                room = self._menu.room[one.ticket.offer]
                fitting = [
                    lot for lot in waiting if times_within(lot.group.need, one.load, room, 1)
                ]
                self._grow(number, fitting, 1 << one.ticket.offer)

    def _is_retried_replica(self, replica: Bin) -> bool:
        """Returns whether a launch has failed the replica's pool, so no pod should rely on it."""
        pool = self._menu.offers[lowest(replica.offers)].market.pool.name
        return static_workload(pool) in self._menu.situation.supply.backoffs

    def _grow(self, number: int, lots: Sequence[PodBatch], within: Bits = -1) -> None:
        """Adds pods to a bin that has been bought, changing its offer if the caps allow."""
        old = self.bins[number]
        lots = [lot for lot in lots if self.left[lot] and lot.offers & old.offers]
        if not lots or (old.replica and self._is_retried_replica(old)):
            return
        ticket = self.checkout.release(old)
        buyable = self.checkout.refresh()
        grown, added, failures = old.copy(), [], 0
        for lot in dict.fromkeys(lots):
            count = 0
            if not grown.may_share_with(lot):
                continue
            if all(
                rule.soft or grown.company.counts.get(rule.tally) for rule in lot.group.ties.needs
            ):
                needing = None if within < 0 else lowest(within)
                count = grown.space_within(buyable, lot, self.left[lot], needing)
            if count:
                grown.add(lot, count)
                added += [lot] * count
            elif (failures := failures + 1) == PATIENCE:
                break
        # Its disk, or its pods' addresses, may be more than the caps allow.
        while added and not self.checkout.admit(grown):
            added = added[: len(added) * 3 // 4]
            grown = old.holding(Counter(old.lots) + Counter(added))
        if not added:
            self.checkout.grant(old, ticket)
            return
        self.bins[number] = grown
        for lot in added:
            self.left[lot] -= 1


def _in_turn(bins: Sequence[Bin]) -> list[Bin]:
    """The fullest first, a zone at a time, so that what a cap cuts off is evenly spread."""
    seen: Counter[tuple[bool, ...]] = Counter()
    turns = {}
    for one in sorted(bins, key=lambda one: -one.pods):
        zones = one.zones_open()
        turns[one] = seen[zones]
        seen[zones] += 1
    return sorted(turns, key=turns.__getitem__)
