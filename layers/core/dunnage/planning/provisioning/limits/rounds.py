"""Packs batches of pods in rounds, and buys as much of each round as the caps allow."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache, partial

from dunnage.model.backoff import static_workload
from dunnage.model.caps import Cap, scope_of
from dunnage.planning.provisioning.limits.admission import CapAdmission
from dunnage.planning.provisioning.offerings.bitsets import Bits, lowest
from dunnage.planning.provisioning.offerings.compatibility import Compatibility
from dunnage.planning.provisioning.packing.bins import Bin
from dunnage.planning.provisioning.pod_groups import PodBatch, Rank
from dunnage.planning.provisioning.topology.constraints import TopologyGroup
from dunnage.planning.provisioning.vectors import times_within

# The price put on all that is left of a cap that turned pods away, as a multiple of the first
# plan's cost. The last asks for the most pods that the cap can hold, at any cost.
CAP_PENALTIES = (0.1, 0.4, 1.6, 1000.0)
# Each round uses up a cap, a subnet or a reservation, and the next turns to other offerings.
MAX_ROUNDS = 64
# How many batches may fail to join a bin before it is taken to be full.
MAX_FAILED_ADDS = 200


def pack_within_caps(
    batches: Sequence[PodBatch],
    replicas: Sequence[Bits],
    compatibility: Compatibility,
    new_admission: Callable[[], CapAdmission],
) -> "CappedPacking":
    """Returns the cheapest packing found among those that leave out the fewest pods, by rank.

    If a cap turns pods away, packing is repeated with a rising penalty on the use of that cap.
    """
    first = CappedPacking(batches, compatibility, new_admission()).make(replicas, [batches])
    tight = [cap for cap in first.admission.refusals if scope_of(cap)]
    if not first.is_short or not first.admission.refusals:
        return first
    ranks = sorted({batch.group.rank for batch in batches}, reverse=True)
    tiers = [[batch for batch in batches if batch.group.rank == rank] for rank in ranks]

    def penalised(penalty: float) -> CappedPacking:
        packing = CappedPacking(
            batches, compatibility, new_admission(), tight, penalty * first.uncapped_cost
        ).make(replicas, tiers)
        packing.admission.move_to_commitments(packing.bins)
        return packing

    tried = [first, penalised(CAP_PENALTIES[-1])]
    if not tried[-1].is_short:
        for penalty in CAP_PENALTIES[:-1]:
            tried.append(penalised(penalty))
            if not tried[-1].is_short:
                break
    return min(tried, key=lambda packing: (packing.left_out(ranks), packing.cost))


class CappedPacking:
    """The bins that have been admitted under the caps, and the pods that remain."""

    def __init__(
        self,
        batches: Sequence[PodBatch],
        compatibility: Compatibility,
        admission: CapAdmission,
        tight: Collection[Cap] = (),
        penalty: float = 0.0,
    ) -> None:
        self.bins: list[Bin] = []
        self.remaining = {batch: len(batch.pods) for batch in batches}
        self.admission = admission
        self.uncapped_cost = 0.0  # the cost of all the bins that were packed, bought or not
        self.guidance_saving = 0.0  # expected of guiding the pods of the admitted bins
        self._compatibility, self._index = compatibility, compatibility.index
        self._is_penalised = bool(penalty)
        start = admission.headroom.fork()
        admission.commitments.surcharge = cache(
            lambda offering: start.surcharge(offering, tight, penalty)
        )

    @property
    def is_short(self) -> bool:
        """Whether pods remain for which some offering was buyable when the plan began."""
        return any(
            count and batch.offerings & self._compatibility.buyable
            for batch, count in self.remaining.items()
        )

    @property
    def cost(self) -> float:
        """What the admitted bins add to the bill, in dollars an hour."""
        cost = sum(bin_.cost(bin_.grant.offering) for bin_ in self.bins if bin_.grant)
        return cost - self.admission.commitments.discount

    def left_out(self, ranks: Iterable[Rank]) -> list[int]:
        """Returns how many pods of each of these ranks remain."""
        counts: Counter[Rank] = Counter()
        for batch, count in self.remaining.items():
            counts[batch.group.rank] += count
        return [counts[rank] for rank in ranks]

    def make(
        self, replicas: Sequence[Bits], tiers: Iterable[Sequence[PodBatch]]
    ) -> "CappedPacking":
        """Buys the replicas, then nodes for each tier of batches, and returns this packing."""
        for offerings in replicas:
            self.add_replica(offerings)
        for batches in tiers:
            self._pack_hostname_affinities(batches)
            self._top_up(batches, grow=False)
            for avoid_suspects in self.attempts:
                for _ in range(MAX_ROUNDS):
                    if not self._round(batches, avoid_suspects):
                        break
            self._top_up(batches, grow=True)
        return self

    def add_replica(self, offerings: Bits) -> bool:
        """Buys one node of a static pool from these offerings. Returns whether it could."""
        if self._index.suspects:
            buyable = offerings & self.admission.refresh() & self._index.bootable
            if self.admit(Bin(self._index, self._compatibility.narrow(buyable, ()), replica=True)):
                return True
        return self.admit(Bin(self._index, offerings, replica=True))

    @property
    def attempts(self) -> tuple[bool, ...]:
        """Whether to avoid suspects, for each attempt at packing.

        An offering can be refused for its disk or its addresses while it still looks affordable. A
        suspected one is then better than none.
        """
        return (True, False) if self._index.suspects else (True,)

    def offerings_for(
        self, batches: Sequence[PodBatch], avoid_suspects: bool
    ) -> dict[PodBatch, Bits]:
        """Returns the offerings to which each batch with pods left is to keep, if it has any."""
        buyable = self.admission.refresh() & ~self._index.static
        narrow = partial(self._compatibility.narrow, avoid_suspects=avoid_suspects)
        return {
            batch: preferred
            for batch in batches
            if self.remaining[batch]
            and (
                preferred := narrow(
                    batch.offerings & buyable & self._without_companions(batch), batch.preferences
                )
            )
        }

    def _round(self, batches: Sequence[PodBatch], avoid_suspects: bool) -> bool:
        """Packs as if there were no caps, buys what they allow of that, and returns whether any."""
        offerings = self.offerings_for(batches, avoid_suspects)
        if not offerings:
            return False
        bins, saving = self.admission.commitments.pack(
            self.remaining, offerings, simulate=not self._is_penalised
        )
        self.uncapped_cost += sum(
            bin_.cost(lowest(bin_.fitting() or bin_.offerings)) for bin_ in bins
        )
        is_capped = any(
            self.admission.headroom.charges_of(bin_.best_offering()) for bin_ in bins[:1]
        )
        in_order = _interleaved_by_zone(bins) if is_capped else sorted(bins, key=Bin.zones_open)
        in_order.sort(key=self.admission.commitments.is_packed_for, reverse=True)
        if admitted := [bin_ for bin_ in in_order if self.admit(bin_)]:
            self.guidance_saving += saving * len(admitted) / len(bins)
            return True
        # What is left of a cap may still hold a smaller node, which can then grow.
        before = len(self.bins)
        for batch, preferred in offerings.items():
            while self.remaining[batch] and self.admit(self.bin_with_one(batch, preferred)):
                self.grow(len(self.bins) - 1, batches)
        return len(self.bins) > before

    def _without_companions(self, batch: PodBatch) -> Bits:
        """Returns the offerings on which the batch's hostname affinities need no pending pod."""
        constraints = batch.group.constraints
        if all(rule.soft for rule in constraints.hostname_affinities):
            return self._index.all
        return self._compatibility.meeting_hostname_affinity(constraints)

    def pack_uncapped(self, offerings: Mapping[PodBatch, Bits], *, simulate: bool) -> list[Bin]:
        """Returns bins for the remaining pods of these batches, none of them admitted yet."""
        return self.admission.commitments.pack(self.remaining, offerings, simulate=simulate).bins

    def bin_with_one(self, batch: PodBatch, offerings: Bits) -> Bin:
        """Returns a bin, not yet admitted, with one of the batch's pods."""
        return Bin(self._index, offerings).with_batches({batch: 1})

    def admit(self, bin_: Bin) -> bool:
        """Buys a bin if the caps allow it, and returns whether they did."""
        if not self.admission.admit(bin_):
            return False
        self.bins.append(bin_)
        for batch, count in bin_.batches.items():
            self.remaining[batch] -= count
        return True

    def _pack_hostname_affinities(self, batches: Sequence[PodBatch]) -> None:
        """Buys nodes for the pods that must share a node with others, each grown from a seed."""
        followers = [batch for batch in batches if batch.group.constraints.hostname_affinities]
        for batch in followers:
            while (
                self.remaining[batch]
                and (seed := self.seed(batch, self.remaining))
                and self.admit(seed)
            ):
                self.grow(len(self.bins) - 1, [batch, *followers])

    def seed(self, follower: PodBatch, companions: Iterable[PodBatch]) -> Bin | None:
        """Returns a bin with one of the batch's pods and the companions that its affinities need.

        Returns None if no such bin can be made.
        """
        constraints = follower.group.constraints
        buyable = self.admission.refresh() & ~self._index.static
        bin_ = Bin(
            self._index,
            self._compatibility.narrow(follower.offerings & buyable, follower.preferences),
        )
        for rule in constraints.hostname_affinities:
            if bin_.occupancy.counts.get(rule.topology_group):
                continue
            leaders = (
                batch
                for batch in companions
                if self.remaining[batch]
                and rule.topology_group in batch.group.constraints.hostname_groups
                if batch is not follower
                and bin_.space_within(buyable & self._without_companions(batch), batch, 1)
            )
            if leader := next(leaders, None):
                bin_.add(leader, 1)
                bin_.offerings &= self._without_companions(leader)
            elif not rule.counts_itself or self._has_begun(rule.topology_group):
                return None
            elif (
                follower.offerings
                & buyable
                & self._compatibility.daemons.counted_in(rule.topology_group)
            ):
                return None  # It goes with the daemon, which any other new node may bring first.
        if not bin_.space_within(buyable, follower, 1):
            return None
        bin_.add(follower, 1)
        return bin_

    def _has_begun(self, topology_group: TopologyGroup) -> bool:
        """Returns whether any pod that the topology group counts is running or has been packed."""
        return bool(topology_group.counts) or any(
            bin_.occupancy.counts.get(topology_group) for bin_ in self.bins
        )

    def _top_up(self, batches: Sequence[PodBatch], *, grow: bool) -> None:
        """Adds remaining pods to the admitted bins. With `grow`, a bin may become a larger type."""
        waiting = [batch for batch in batches if self.remaining[batch] and batch.offerings]
        waiting.sort(key=lambda batch: (batch.group.rank, batch.group.need), reverse=True)
        for number, bin_ in enumerate(self.bins):
            waiting = [batch for batch in waiting if self.remaining[batch]]
            if not waiting:
                return
            assert bin_.grant is not None
            if grow:
                # A static pool's node grows only for pods that no other pool would take.
                static = self._index.static
                batches = [
                    batch for batch in waiting if not (bin_.replica and batch.offerings & ~static)
                ]
                self.grow(number, batches[::-1])
            else:
                room = self._index.room[bin_.grant.offering]
                fitting = [
                    batch for batch in waiting if times_within(batch.group.need, bin_.load, room, 1)
                ]
                self.grow(number, fitting, 1 << bin_.grant.offering)

    def _is_retried_replica(self, replica: Bin) -> bool:
        """Returns whether a launch has failed the replica's pool, so no pod should rely on it."""
        pool = self._index.offerings[lowest(replica.offerings)].target.pool.name
        return static_workload(pool) in self._index.situation.supply.backoffs

    def grow(self, number: int, batches: Sequence[PodBatch], within: Bits = -1) -> None:
        """Adds pods to the admitted bin at this position, and may change its offering.

        If `within` is one offering, only as many pods are added as that offering holds.
        """
        old = self.bins[number]
        batches = [
            batch for batch in batches if self.remaining[batch] and batch.offerings & old.offerings
        ]
        if not batches or (old.replica and self._is_retried_replica(old)):
            return
        grant = self.admission.release(old)
        buyable = self.admission.refresh()
        grown, added, failures = old.copy(), [], 0
        for batch in dict.fromkeys(batches):
            count = 0
            if not grown.may_share_with(batch):
                continue
            if all(
                rule.soft or grown.occupancy.counts.get(rule.topology_group)
                for rule in batch.group.constraints.hostname_affinities
            ):
                needing = None if within < 0 else lowest(within)
                count = grown.space_within(buyable, batch, self.remaining[batch], needing)
            if count:
                grown.add(batch, count)
                added += [batch] * count
            elif (failures := failures + 1) == MAX_FAILED_ADDS:
                break
        # Its disk, or its pods' addresses, may be more than the caps allow.
        while added and not self.admission.admit(grown):
            added = added[: len(added) * 3 // 4]
            grown = old.with_batches(Counter(old.batches) + Counter(added))
        if not added:
            self.admission.grant(old, grant)
            return
        self.bins[number] = grown
        for batch in added:
            self.remaining[batch] -= 1


def _interleaved_by_zone(bins: Sequence[Bin]) -> list[Bin]:
    """Sorts bins fullest first, a zone at a time, so that what a cap cuts off is evenly spread."""
    seen: Counter[tuple[bool, ...]] = Counter()
    positions = {}
    for bin_ in sorted(bins, key=lambda bin_: -bin_.pods):
        zones = bin_.zones_open()
        positions[bin_] = seen[zones]
        seen[zones] += 1
    return sorted(positions, key=positions.__getitem__)
