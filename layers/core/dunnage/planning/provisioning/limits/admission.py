"""Grants bins their offer, subnet and disk, for as long as the allowance lasts."""

from collections import Counter
from collections.abc import Iterator

from dunnage.model.caps import Cap, largest
from dunnage.model.disks import Disk
from dunnage.model.plan import Option
from dunnage.model.supply import Subnet
from dunnage.planning.allocatable import disk_for, make_option
from dunnage.planning.provisioning.limits.headroom import CapHeadroom, stock_charges
from dunnage.planning.provisioning.offerings.bitsets import Bits, lowest, members
from dunnage.planning.provisioning.offerings.index import OfferingIndex
from dunnage.planning.provisioning.offerings.min_values import varied_enough
from dunnage.planning.provisioning.packing.bins import Bin, Grant
from dunnage.planning.provisioning.vectors import STORAGE_AXIS

# The offers that one bin tries once its disk or its pods' addresses have ruled out the cheapest.
MOST_TRIES = 12


class Options:
    """Makes each option once. Many launches share theirs."""

    def __init__(self, menu: OfferingIndex) -> None:
        self._menu = menu
        self._disks: dict[object, Disk | None] = {}
        self._made: dict[object, Option | None] = {}

    def make(self, offer: int, subnet: Subnet, scratch: float, image_bytes: int) -> Option | None:
        """With a disk for its daemons and for pods that request `scratch` bytes."""
        situation = self._menu.situation
        _, _, market, model = self._menu.offers[offer]
        daemons, their_images = self._menu.overhead[offer]
        wanted = int(scratch) + daemons, image_bytes + their_images
        if (model, wanted) not in self._disks:
            self._disks[model, wanted] = disk_for(
                situation, model.node_class, model.instance_type, model.image, *wanted
            )
        disk = self._disks[model, wanted]
        if disk is None:
            return None
        key = offer, subnet.id, disk.filesystem_gib, disk.why
        if key not in self._made:
            self._made[key] = make_option(
                situation, market.pool, model.instance_type, subnet, market.capacity_type, disk
            )
        return self._made[key]


class CapAdmission:
    def __init__(
        self, allowance: CapHeadroom, options: Options, nodes_by_zone: Counter[str]
    ) -> None:
        self.allowance = allowance
        self.options = options
        self.refusals: dict[Cap, None] = {}  # what has turned a bin away, in order
        self.affordable = allowance.affordable()
        self._menu = allowance.menu
        self._nodes = nodes_by_zone.copy()

    def admit(self, one: Bin) -> bool:
        """Buys the cheapest offer that holds the bin, in the zone with the fewest nodes."""
        fitting = one.fitting()
        if fitting and not fitting & self.affordable:
            self.refusals |= dict.fromkeys(self.allowance.blockers(lowest(fitting)))
        # A zone's unsuspected subnet may be full, while another zone's has room.
        for any_subnet in (False, True) if self._menu.suspects.has_subnets else (True,):
            for offer in self._in_order(fitting & self.affordable, one):
                if ticket := self._ticket(one, offer, any_subnet):
                    self.grant(one, ticket)
                    return True
                self.affordable = self.allowance.affordable()
        return False

    def grant(self, one: Bin, ticket: Grant) -> None:
        one.ticket = ticket
        self.allowance.spend(ticket.charges)
        self._nodes[ticket.subnet.zone] += 1

    def release(self, one: Bin) -> Grant:
        ticket, one.ticket = one.ticket, None
        assert ticket is not None
        self.allowance.refund(ticket.charges)
        self._nodes[ticket.subnet.zone] -= 1
        return ticket

    def refresh(self) -> Bits:
        self.affordable = self.allowance.affordable()
        return self.affordable

    def _in_order(self, offers: Bits, one: Bin) -> Iterator[int]:
        menu = self._menu
        for _ in range(MOST_TRIES):
            offers &= self.affordable
            if not offers:
                return
            first = menu.cheapest(offers, one.load[STORAGE_AXIS])
            offer = menu.in_emptiest_zone(first, offers, self._nodes)
            yield offer
            offers &= ~(1 << offer)

    def _ticket(self, one: Bin, offer: int, any_subnet: bool) -> Grant | None:
        _, _, market, model = self._menu.offers[offer]
        reservation = market.reservation.id if market.reservation else None
        offers = self._with_fellows(one, offer)
        for subnet in self.allowance.subnets(offer) if offers else ():
            if not any_subnet and self._menu.suspects.subnet_suspicion(
                market.pool.node_class, subnet.id
            ):
                break
            options = {
                number: option
                for number in offers
                if (
                    option := self.options.make(
                        number, subnet, one.load[STORAGE_AXIS], one.image_bytes
                    )
                )
            }
            if len(options) < len(offers):
                return None
            stocks = stock_charges(subnet.id, reservation, model.instance_type, one.pods)
            parts = (stocks, *(option.charges for option in options.values()))
            charges = largest(map(self.allowance.limited, parts))
            short = self.allowance.short_of(charges)
            if not short:
                return Grant(offer, subnet, options, charges)
            self.refusals |= dict.fromkeys(short)
        return None

    def _with_fellows(self, one: Bin, offer: int) -> list[int]:
        """The offer and the cheapest others that meet `minValues`; empty if there are too few."""
        menu, market = self._menu, self._menu.offers[offer].market
        if not market.pool.min_values or market.reservation:
            return [offer]
        others = members(one.fitting() & menu.markets[market] & menu.in_stock)
        by_type = {menu.offers[number].model.instance_type: number for number in (offer, *others)}
        varied = varied_enough(market.pool, by_type)
        return (
            []
            if varied is None
            else list(dict.fromkeys([offer, *map(by_type.__getitem__, varied)]))
        )
