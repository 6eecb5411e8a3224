"""Tracks what a plan may still buy: the room under each cap, reservation and subnet."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from copy import copy
from functools import cache, partial

import numpy as np

from dunnage.model.caps import (
    MEASURES,
    NODES,
    Cap,
    Charges,
    node_charges,
    resource_charges,
    scope_of,
)
from dunnage.model.catalog import InstanceType
from dunnage.model.claims import ARRIVING, State
from dunnage.model.labels import POOL
from dunnage.model.resources import NOTHING, Resources
from dunnage.model.running_bill import RunningBill
from dunnage.model.supply import Stock, Subnet
from dunnage.planning.allocatable import machine_of
from dunnage.planning.provisioning.limits.addresses import pods_use_node_subnet
from dunnage.planning.provisioning.offerings.bitsets import Bits
from dunnage.planning.provisioning.offerings.columns import Thresholds, flags_of
from dunnage.planning.provisioning.offerings.enumerate import LaunchTarget
from dunnage.planning.provisioning.offerings.index import OfferingIndex
from dunnage.planning.spread_groups import spread_charges, spread_rooms

# `slotValue` applies in full once a node cap has this few slots left, and fades above that.
LAST_SLOTS = 10
# Two measures that only plans count. The ledger has no counter for them.
ADDRESSES = "addresses"
RESERVED = "reserved "  # followed by the reservation's id


def addresses_for(instance_type: InstanceType, pods: int) -> int:
    """Returns how many subnet addresses a node with so many pods takes.

    The VPC CNI takes whole network interfaces, and keeps one spare.
    """
    per_interface = instance_type.addresses_per_interface
    return per_interface * min(
        instance_type.interfaces, math.ceil(pods / max(1, per_interface - 1)) + 1
    )


def stock_charges(
    subnet: str,
    reservation: str | None,
    instance_type: InstanceType,
    pods: int,
    pods_use_subnet: bool = True,
) -> dict[Cap, int]:
    """Returns what a node takes of its subnet's addresses and of its capacity reservation."""
    addresses = addresses_for(instance_type, pods) if pods_use_subnet else 1
    charges = {Cap(ADDRESSES, subnet=subnet): addresses}
    return charges | {Cap(RESERVED + reservation): 1} if reservation else charges


class CapHeadroom:
    """The room that is left under every limit, less what one plan has spent so far."""

    def __init__(self, index: OfferingIndex) -> None:
        self.index = index
        self.spent: Counter[Cap] = Counter()  # by the plan, on top of the ledger's counts
        self.bill = RunningBill(index.situation)
        pods_use_subnet = pods_use_node_subnet(index.situation)
        self.stock_charges = partial(stock_charges, pods_use_subnet=pods_use_subnet)
        self._base = _rooms(index)
        self._charges_of_target = cache(self._target_charges)
        self.charges_of = cache(self._offering_charges)
        self._by_charge = cache(self._index_charges)
        self._sized = [cap for cap in self._base if scope_of(cap) and cap.measure != NODES]
        self._fewest_addresses = index.node_types.thresholds(
            lambda node_type: addresses_for(node_type.instance_type, 1) if pods_use_subnet else 1
        )

    def fork(self) -> "CapHeadroom":
        """Returns a copy that can be spent from without changing this one."""
        duplicate = copy(self)
        duplicate.spent, duplicate.bill = self.spent.copy(), self.bill.after()
        return duplicate

    def room(self, cap: Cap) -> float:
        """Returns what is left under a cap, which is infinite if it has no limit."""
        return max(0, self._base.get(cap, math.inf) - self.spent[cap])

    def limited(self, charges: Charges) -> dict[Cap, int]:
        """Returns those of the charges whose caps have a limit."""
        return {cap: amount for cap, amount in charges.items() if cap in self._base}

    def short_of(self, charges: Charges) -> list[Cap]:
        """Returns the caps that have no room for these charges."""
        return [cap for cap, amount in charges.items() if amount > self.room(cap)]

    def spend(self, charges: Charges) -> None:
        self.spent.update(charges)

    def refund(self, charges: Charges) -> None:
        self.spent.subtract(charges)

    def affordable(self) -> Bits:
        """Returns the offerings in stock of which one more fits the caps, on its least disk."""
        index, offerings = self.index, 0
        targets_by_addresses = defaultdict(set)
        for target in index.targets:
            for subnet in target.subnets:
                if not self.short_of(self._charges_of_target(target, subnet)):
                    targets_by_addresses[self.room(Cap(ADDRESSES, subnet=subnet.id))].add(target)
        for free, targets in targets_by_addresses.items():
            offerings |= index.of_targets(targets.__contains__) & ~self._fewest_addresses.above(
                free
            )
        for cap in self._sized:
            if too_large := self._by_charge(cap.measure).above(self.room(cap)):
                counted = index.by_value(POOL)[cap.pool] if cap.pool else index.all
                offerings &= ~(too_large & counted)
        return offerings & index.in_stock

    def subnets(self, offering: int) -> list[Subnet]:
        """Returns the offering's subnets that EC2 has not refused.

        The least suspected come first, and among those the one with the most free addresses.
        """
        _, _, target, node_type = self.index.offerings[offering]
        if len(target.subnets) == 1:
            return list(target.subnets)
        stock = node_type.instance_type.name, target.zone, target.capacity_type
        shortage = self.index.situation.supply.shortage
        usable = [
            subnet
            for subnet in target.subnets
            if not shortage(Stock(*stock, subnet.id, target.pool.name))
        ]
        suspicion = partial(self.index.suspects.subnet_suspicion, target.pool.node_class)
        return sorted(
            usable,
            key=lambda subnet: (
                suspicion(subnet.id),
                -self.room(Cap(ADDRESSES, subnet=subnet.id)),
                subnet.id,
            ),
        )

    def blockers(self, offering: int) -> Iterator[Cap]:
        """Yields the caps that keep one more node of this offering from being bought."""
        _, _, target, node_type = self.index.offerings[offering]
        for subnet in self.subnets(offering):
            addresses = self.stock_charges(subnet.id, None, node_type.instance_type, 1)
            yield from self.short_of({**self._charges_of_target(target, subnet), **addresses})
        yield from self.short_of(self.charges_of(offering))

    def surcharge(self, offering: int, tight: Iterable[Cap], penalty: float) -> float:
        """Returns the price, in dollars an hour, that packing puts on one node's use of the caps.

        `penalty` is the price of all that is left of each cap in `tight`.
        """
        charges = self.charges_of(offering)
        slots = [self.room(cap) for cap in charges if cap.measure == NODES]
        scarcity = min(1.0, LAST_SLOTS / max(1, min(slots))) if slots else 0.0
        used = sum(charges.get(cap, 0) / max(1, self.room(cap)) for cap in tight)
        return self.index.situation.config.settings.slot_value * scarcity + penalty * used

    def _target_charges(self, target: LaunchTarget, subnet: Subnet) -> dict[Cap, int]:
        charges = self.limited(self._charges(target, subnet, None, 0.0, 0))
        if target.reservation:
            charges[Cap(RESERVED + target.reservation.id)] = 1
        return charges | self.limited(spread_charges(target.labels, target.zone))

    def _offering_charges(self, offering: int) -> dict[Cap, int]:
        return self.limited(self._all_charges(offering))

    def _all_charges(self, offering: int) -> Charges:
        _, price, target, node_type = self.index.offerings[offering]
        cost = price + node_type.disk_cost
        charges = self._charges(
            target, target.subnets[0], node_type.instance_type, cost, node_type.min_disk_gib
        )
        if target.pool.limits.amounts.keys() - MEASURES:
            return {**charges, **resource_charges(target.pool, self._capacity(offering))}
        return charges

    def _charges(
        self,
        target: LaunchTarget,
        subnet: Subnet,
        instance_type: InstanceType | None,
        cost: float,
        gib: int,
    ) -> Charges:
        node_class = self.index.situation.config.classes[target.pool.node_class]
        return node_charges(
            pool=target.pool.name,
            zone=target.zone,
            subnet=subnet.id,
            instance_type=instance_type,
            hourly_cost=cost,
            disk_gib=gib,
            addresses=node_class.name if node_class.address_terms else "",
        )

    def _index_charges(self, measure: str) -> Thresholds:
        """Indexes the offerings by what each would charge to its pool's cap on this measure."""
        offerings = self.index.offerings
        # Offerings with the same node type, price and extra resources charge the same.
        _, price_rank = np.unique(offerings.prices, return_inverse=True)
        kinds = price_rank * len(offerings.node_types) + offerings.node_types.positions
        kinds *= len(self.index.by_extra)
        for number, having in enumerate(self.index.by_extra.values()):
            kinds += number * flags_of(having, len(offerings))
        _, examples, positions = np.unique(kinds, return_index=True, return_inverse=True)
        amounts = [self._charge(offering, measure) for offering in examples.tolist()]
        return Thresholds(amounts, positions)

    def _charge(self, offering: int, measure: str) -> int:
        """Returns what an offering adds on a measure, whether or not its own pool limits that."""
        if measure in MEASURES:
            pool = self.index.offerings[offering].target.pool
            return self._all_charges(offering).get(Cap(measure, pool.name), 0)
        return self._capacity(offering)[measure]

    def _capacity(self, offering: int) -> Resources:
        node_type = self.index.offerings[offering].node_type
        machine = machine_of(self.index.situation, node_type.node_class, node_type.instance_type)
        return (machine.capacity if machine else NOTHING) + self.index.extra_resources(offering)


def _rooms(index: OfferingIndex) -> dict[Cap, int]:
    """Returns the room under every limit. It is negative where a cap was lowered below its use."""
    situation, rooms = index.situation, spread_rooms(index.situation)
    for target in index.targets:
        pool, zone = target.pool.name, target.zone
        caps = [Cap(measure, owner) for measure in MEASURES for owner in ("", pool)]
        caps += [Cap(name, pool) for name in target.pool.limits.amounts]
        caps += [Cap(zone=zone), Cap(pool=pool, zone=zone), Cap(addresses=target.pool.node_class)]
        caps += [Cap(subnet=subnet.id) for subnet in target.subnets]
        for cap in caps:
            if (limit := situation.limit(cap)) is not None:
                rooms[cap] = limit - situation.used.get(cap, 0)
        for subnet in target.subnets:
            if subnet.free_addresses is not None:
                rooms[Cap(ADDRESSES, subnet=subnet.id)] = subnet.free_addresses
        if target.reservation:
            rooms[Cap(RESERVED + target.reservation.id)] = target.reservation.available
    pods_use_subnet = pods_use_node_subnet(situation)
    for claim in situation.claims:
        if claim.state in ARRIVING and (
            instance_type := situation.catalog.types.get(claim.instance_type)
        ):
            # EC2 counts an instance against its reservation at once, but addresses come later.
            reservation = claim.reservation if claim.state in (State.HELD, State.RESERVED) else None
            pods = sum(claim.bought_for.values())
            for cap, amount in stock_charges(
                claim.subnet, reservation, instance_type, pods, pods_use_subnet
            ).items():
                if cap in rooms:
                    rooms[cap] -= amount
    return rooms
