"""Grants each bin an offering, a subnet and a disk, for as long as the caps have room."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from dunnage.model.caps import Cap, largest, resource_charges
from dunnage.model.disks import Disk
from dunnage.model.plan import Option
from dunnage.model.supply import Subnet
from dunnage.planning.allocatable import disk_for, make_option
from dunnage.planning.provisioning.limits.commitments import CommitmentChoice, no_surcharge
from dunnage.planning.provisioning.limits.headroom import CapHeadroom
from dunnage.planning.provisioning.offerings.bitsets import Bits, lowest, members
from dunnage.planning.provisioning.offerings.extra_resources import added_allocatable
from dunnage.planning.provisioning.offerings.index import OfferingIndex
from dunnage.planning.provisioning.offerings.min_values import varied_enough
from dunnage.planning.provisioning.packing.bins import Bin, Grant
from dunnage.planning.provisioning.vectors import STORAGE_AXIS
from dunnage.planning.spread_groups import spread_charges

# How many offerings one bin tries, if its disk or its pods' addresses rule out the cheapest.
MAX_TRIES = 12


class Options:
    """Builds launch options, and caches them, since many launches share theirs."""

    def __init__(self, index: OfferingIndex) -> None:
        self._index = index
        self._disks: dict[object, Disk | None] = {}
        self._made: dict[object, Option | None] = {}

    def make(
        self, offering: int, subnet: Subnet, storage: float, image_bytes: int
    ) -> Option | None:
        """Returns an offering's option, with a disk for its daemons and for `storage` bytes more.

        Returns None if no disk that the class allows is large enough.
        """
        situation = self._index.situation
        _, _, target, node_type = self._index.offerings[offering]
        daemons, their_images = self._index.overhead[offering]
        wanted = int(storage) + daemons, image_bytes + their_images
        if (node_type, wanted) not in self._disks:
            self._disks[node_type, wanted] = disk_for(
                situation, node_type.node_class, node_type.instance_type, node_type.image, *wanted
            )
        disk = self._disks[node_type, wanted]
        if disk is None:
            return None
        key = offering, subnet.id, disk.filesystem_gib, disk.why
        if key not in self._made:
            option = make_option(
                situation, target.pool, node_type.instance_type, subnet, target.capacity_type, disk
            )
            if option and (extra := self._index.extra_resources(offering)):
                option = replace(
                    option,
                    capacity=option.capacity + extra,
                    allocatable=option.allocatable + added_allocatable(situation, node_type, extra),
                    charges={
                        **option.charges,
                        **resource_charges(target.pool, option.capacity + extra),
                    },
                )
            self._made[key] = option
        return self._made[key]


class CapAdmission:
    """Admits bins one by one, and charges each to the caps' headroom."""

    def __init__(
        self, headroom: CapHeadroom, options: Options, nodes_by_zone: Counter[str]
    ) -> None:
        self.headroom = headroom
        self.options = options
        self.refusals: dict[Cap, None] = {}  # the caps that have refused a bin, in order
        self.affordable = headroom.affordable()
        self.commitments = CommitmentChoice(headroom.index, headroom.bill)
        self._index = headroom.index
        self._nodes = nodes_by_zone.copy()

    def admit(self, bin_: Bin) -> bool:
        """Grants the bin the cheapest offering that holds it and fits the caps, or returns False.

        Among zones of equal price it takes the one with the fewest nodes.
        """
        fitting = bin_.fitting()
        if fitting and not fitting & self.affordable:
            self.refusals |= dict.fromkeys(self.headroom.blockers(lowest(fitting)))
        # A zone's unsuspected subnet may be full, while another zone's has room.
        for any_subnet in (False, True) if self._index.suspects.has_subnets else (True,):
            for offering in self._in_order(fitting & self.affordable, bin_):
                if grant := self._grant_for(bin_, offering, any_subnet):
                    self.grant(bin_, grant)
                    return True
                self.affordable = self.headroom.affordable()
        return False

    def grant(self, bin_: Bin, grant: Grant) -> None:
        """Gives the bin this grant and charges it, without checking the caps."""
        bin_.grant = grant
        self.headroom.spend(grant.charges)
        self.commitments.count(grant.offering, 1)
        self._nodes[grant.subnet.zone] += 1

    def release(self, bin_: Bin) -> Grant:
        """Takes back and returns the bin's grant, and refunds its charges."""
        grant, bin_.grant = bin_.grant, None
        assert grant is not None
        self.headroom.refund(grant.charges)
        self.commitments.count(grant.offering, -1)
        self._nodes[grant.subnet.zone] -= 1
        return grant

    def move_to_commitments(self, bins: Iterable[Bin]) -> None:
        """Admits the bins again, so that room which the caps have left goes to the commitments."""
        self.commitments.surcharge = no_surcharge
        for bin_ in bins:
            if not self.headroom.bill.unspent:
                return
            grant = self.release(bin_)
            self.refresh()
            if not self.admit(bin_):
                self.grant(bin_, grant)

    def refresh(self) -> Bits:
        """Works out again which offerings the caps have room for, and returns them."""
        self.affordable = self.headroom.affordable()
        return self.affordable

    def _in_order(self, offerings: Bits, bin_: Bin) -> Iterator[int]:
        """Yields the first few affordable offerings for the bin, cheapest first."""
        index = self._index
        for _ in range(MAX_TRIES):
            offerings &= self.affordable
            if not offerings:
                return
            best = self.commitments.best_for(bin_, offerings)
            first = index.cheapest(best, bin_.load[STORAGE_AXIS])
            offering = index.in_emptiest_zone(first, best, self._nodes)
            yield offering
            offerings &= ~(1 << offering)

    def _grant_for(self, bin_: Bin, offering: int, any_subnet: bool) -> Grant | None:
        """Returns a grant of this offering in the best subnet that has room, or None."""
        _, _, target, node_type = self._index.offerings[offering]
        reservation = target.reservation.id if target.reservation else None
        offerings = self._with_min_values(bin_, offering)
        for subnet in self.headroom.subnets(offering) if offerings else ():
            if not any_subnet and self._index.suspects.subnet_suspicion(
                target.pool.node_class, subnet.id
            ):
                break
            options = {
                number: option
                for number in offerings
                if (
                    option := self.options.make(
                        number, subnet, bin_.load[STORAGE_AXIS], bin_.image_bytes
                    )
                )
            }
            if len(options) < len(offerings):
                return None
            stocks = self.headroom.stock_charges(
                subnet.id, reservation, node_type.instance_type, bin_.pods
            )
            stocks |= spread_charges(target.labels, target.zone)
            parts = (stocks, *(option.charges for option in options.values()))
            charges = largest(map(self.headroom.limited, parts))
            short = self.headroom.short_of(charges)
            if not short:
                return Grant(offering, subnet, options, charges)
            self.refusals |= dict.fromkeys(short)
        return None

    def _with_min_values(self, bin_: Bin, offering: int) -> list[int]:
        """Returns the offering and the cheapest others that `minValues` needs, or [] if too few."""
        index, target = self._index, self._index.offerings[offering].target
        if not target.pool.min_values or target.reservation:
            return [offering]
        others = members(bin_.fitting() & index.targets[target] & index.in_stock)
        by_type = {
            index.offerings[number].node_type.instance_type: number
            for number in (offering, *others)
        }
        varied_types = varied_enough(target.pool, by_type)
        return (
            []
            if varied_types is None
            else list(dict.fromkeys([offering, *map(by_type.__getitem__, varied_types)]))
        )
