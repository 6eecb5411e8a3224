"""What a plan may still buy: the room under each cap, in each reservation and in each subnet."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from copy import copy
from functools import cache, partial

from dunnage.model.caps import MEASURES, NODES, Cap, Charges, node_charges
from dunnage.model.catalog import InstanceType
from dunnage.model.claims import ARRIVING, State
from dunnage.model.supply import Stock, Subnet
from dunnage.planning.provisioning.offerings.bitsets import Bits, Ladder, members
from dunnage.planning.provisioning.offerings.enumerate import LaunchTarget
from dunnage.planning.provisioning.offerings.index import OfferingIndex

# `slotValue` applies in full once a node cap has this few slots left, and fades above that.
LAST_SLOTS = 10
# Two stocks that only plans count. The ledger has no counter for them.
ADDRESSES = "addresses"
RESERVED = "reserved "  # and the reservation's id


def addresses_for(instance_type: InstanceType, pods: int) -> int:
    """The VPC CNI takes whole interfaces, and keeps one spare."""
    each = instance_type.addresses_per_interface
    return each * min(instance_type.interfaces, math.ceil(pods / max(1, each - 1)) + 1)


def stock_charges(
    subnet: str, reservation: str | None, instance_type: InstanceType, pods: int
) -> dict[Cap, int]:
    charges = {Cap(ADDRESSES, subnet=subnet): addresses_for(instance_type, pods)}
    return charges | {Cap(RESERVED + reservation): 1} if reservation else charges


class CapHeadroom:
    def __init__(self, menu: OfferingIndex) -> None:
        self.menu = menu
        self.spent: Counter[Cap] = Counter()  # by the plan, on top of the ledger's counts
        self._base = _rooms(menu)
        self._of_market = cache(self._market_charges)
        self.of_offer = cache(self._offer_charges)
        self._ladder = cache(self._ladder_for)
        self._sized = [cap for cap in self._base if cap.measure in MEASURES[1:]]
        self._fewest_addresses = Ladder(
            (addresses_for(model.instance_type, 1), bits) for model, bits in menu.models.items()
        )

    def fork(self) -> "CapHeadroom":
        twin = copy(self)
        twin.spent = self.spent.copy()
        return twin

    def room(self, cap: Cap) -> float:
        return max(0, self._base.get(cap, math.inf) - self.spent[cap])

    def limited(self, charges: Charges) -> dict[Cap, int]:
        return {cap: amount for cap, amount in charges.items() if cap in self._base}

    def short_of(self, charges: Charges) -> list[Cap]:
        return [cap for cap, amount in charges.items() if amount > self.room(cap)]

    def spend(self, charges: Charges) -> None:
        self.spent.update(charges)

    def refund(self, charges: Charges) -> None:
        self.spent.subtract(charges)

    def affordable(self) -> Bits:
        """The offers in stock of which one more, with its smallest disk, could be bought."""
        menu, bits = self.menu, 0
        for market, sold in menu.markets.items():
            for subnet in market.subnets:
                if not self.short_of(self._of_market(market, subnet)):
                    free = self.room(Cap(ADDRESSES, subnet=subnet.id))
                    bits |= sold & ~self._fewest_addresses.above(free)
        for cap in self._sized:
            bits &= ~self._ladder(cap).above(self.room(cap))
        return bits & menu.in_stock

    def subnets(self, offer: int) -> list[Subnet]:
        """Those that EC2 has not refused, the one with the most addresses first."""
        _, _, market, model = self.menu.offers[offer]
        if len(market.subnets) == 1:
            return list(market.subnets)
        stock = model.instance_type.name, market.zone, market.capacity_type
        shortage = self.menu.situation.supply.shortage
        usable = [s for s in market.subnets if not shortage(Stock(*stock, s.id, market.pool.name))]
        suspicion = partial(self.menu.suspects.subnet_suspicion, market.pool.node_class)
        return sorted(
            usable, key=lambda s: (suspicion(s.id), -self.room(Cap(ADDRESSES, subnet=s.id)), s.id)
        )

    def blockers(self, offer: int) -> Iterator[Cap]:
        """What keeps one more of this offer from being bought."""
        _, _, market, model = self.menu.offers[offer]
        for subnet in self.subnets(offer):
            addresses = stock_charges(subnet.id, None, model.instance_type, 1)
            yield from self.short_of({**self._of_market(market, subnet), **addresses})
        yield from self.short_of(self.of_offer(offer))

    def surcharge(self, offer: int, tight: Iterable[Cap], pressure: float) -> float:
        """What a node's use of the caps is taken to cost, in dollars an hour.

        `pressure` is the price of all that is left of each `tight` cap."""
        charges = self.of_offer(offer)
        slots = [self.room(cap) for cap in charges if cap.measure == NODES]
        scarcity = min(1.0, LAST_SLOTS / max(1, min(slots))) if slots else 0.0
        used = sum(charges.get(cap, 0) / max(1, self.room(cap)) for cap in tight)
        return self.menu.situation.config.settings.slot_value * scarcity + pressure * used

    def _market_charges(self, market: LaunchTarget, subnet: Subnet) -> dict[Cap, int]:
        charges = self._charges(market, subnet, None, 0.0, 0)
        if market.reservation:
            charges[Cap(RESERVED + market.reservation.id)] = 1
        return charges

    def _offer_charges(self, offer: int) -> dict[Cap, int]:
        _, price, market, model = self.menu.offers[offer]
        cost = price + model.disk_cost
        return self._charges(market, market.subnets[0], model.instance_type, cost, model.least_gib)

    def _charges(
        self, market: LaunchTarget, subnet: Subnet, kind: InstanceType | None, cost: float, gib: int
    ) -> dict[Cap, int]:
        node_class = self.menu.situation.config.classes[market.pool.node_class]
        charges = node_charges(
            pool=market.pool.name,
            zone=market.zone,
            subnet=subnet.id,
            instance_type=kind,
            hourly_cost=cost,
            disk_gib=gib,
            addresses=node_class.name if node_class.address_terms else "",
        )
        return self.limited(charges)

    def _ladder_for(self, cap: Cap) -> Ladder:
        counted = self.menu.in_markets(lambda market: cap.pool in ("", market.pool.name))
        return Ladder((self.of_offer(n).get(cap, 0), 1 << n) for n in members(counted))


def _rooms(menu: OfferingIndex) -> dict[Cap, int]:
    """Of everything that has a limit. Below zero where a cap was lowered past its count."""
    situation, rooms = menu.situation, {}
    for market in menu.markets:
        pool, zone = market.pool.name, market.zone
        caps = [Cap(measure, owner) for measure in MEASURES for owner in ("", pool)]
        caps += [Cap(zone=zone), Cap(pool=pool, zone=zone), Cap(addresses=market.pool.node_class)]
        caps += [Cap(subnet=subnet.id) for subnet in market.subnets]
        for cap in caps:
            if (limit := situation.limit(cap)) is not None:
                rooms[cap] = limit - situation.used.get(cap, 0)
        for subnet in market.subnets:
            if subnet.free_addresses is not None:
                rooms[Cap(ADDRESSES, subnet=subnet.id)] = subnet.free_addresses
        if market.reservation:
            rooms[Cap(RESERVED + market.reservation.id)] = market.reservation.available
    for claim in situation.claims:
        if claim.state in ARRIVING and (kind := situation.catalog.types.get(claim.instance_type)):
            # EC2 counts an instance against its reservation at once, but addresses come later.
            reservation = claim.reservation if claim.state in (State.HELD, State.RESERVED) else None
            pods = sum(claim.bought_for.values())
            for cap, amount in stock_charges(claim.subnet, reservation, kind, pods).items():
                if cap in rooms:
                    rooms[cap] -= amount
    return rooms
