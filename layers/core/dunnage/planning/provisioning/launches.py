"""Turns bought bins into launches, each with the other types that would do as well."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from dunnage.model import labels
from dunnage.model.caps import largest
from dunnage.model.nodes import Node
from dunnage.model.plan import MAX_OPTIONS, MAX_TEMPLATES, Launch, Option
from dunnage.model.pods import Pod
from dunnage.planning.provisioning.limits.admission import CapAdmission
from dunnage.planning.provisioning.offerings.bitsets import members
from dunnage.planning.provisioning.packing.bins import Bin, Grant
from dunnage.planning.provisioning.vectors import STORAGE_AXIS

# EC2 sells the cheapest on-demand type that it has, so the others only stand in for it. For spot
# it weighs price against the risk of interruption, and does that better with more to choose from.
ON_DEMAND_OPTIONS = 12
LEAST_SPOT_OPTIONS = 15
DEAREST = 1.5  # times the planned type's cost
DEAREST_SPOT = 4.0  # when it takes that to have LEAST_SPOT_OPTIONS


def launches_of(
    bins: Mapping[Bin, Sequence[Pod]], checkout: CapAdmission, names: Iterator[str]
) -> Iterator[Launch]:
    """Like bins get the same options, so that one Fleet request launches them all."""
    alike: dict[object, list[Bin]] = defaultdict(list)
    for one in bins:
        ticket = _ticket(one)
        disks = ((offer, option.disk.filesystem_gib) for offer, option in ticket.options.items())
        alike[ticket.subnet.id, one.replica, *disks].append(one)
    for group in alike.values():
        ticket = _ticket(group[0])
        offer = group[0].menu.offers[ticket.offer]
        market, known = offer.market, offer.labels
        options = _options(group, checkout)
        for one in group:
            name = next(names)
            node = Node(
                name,
                known | {labels.HOSTNAME: name},
                options[0].allocatable,
                options[0].capacity,
                market.pool.taints,
            )
            yield Launch(
                node=node,
                pool=market.pool.name,
                zone=market.zone,
                subnet=ticket.subnet.id,
                capacity_type=market.capacity_type,
                options=options,
                pods=tuple(bins[one]),
                labels=market.pinned,
                reservation=market.reservation.id if market.reservation else None,
                why=_why(one, bins[one], market.pool.name),
            )


def _ticket(one: Bin) -> Grant:
    assert one.ticket is not None
    return one.ticket


def _options(bins: Sequence[Bin], checkout: CapAdmission) -> tuple[Option, ...]:
    menu, ticket, allowance = bins[0].menu, _ticket(bins[0]), checkout.allowance
    market = menu.offers[ticket.offer].market
    load = [max(amounts) for amounts in zip(*(one.load for one in bins), strict=True)]
    image_bytes = max(one.image_bytes for one in bins)
    offers = menu.holding(load, image_bytes) & menu.markets[market] & menu.in_stock
    for one in bins:
        offers &= one.offers
    options, held = dict(ticket.options), ticket.charges
    templates = set(map(_template, options.values()))
    for offer in _worth_having(bins[0], members(offers & ~(1 << ticket.offer))):
        option = checkout.options.make(offer, ticket.subnet, load[STORAGE_AXIS], image_bytes)
        if offer in options or option is None or len(options) == MAX_OPTIONS:
            continue
        # A launch is charged for the largest of its options.
        charges = largest((held, allowance.limited(option.charges)))
        extra = {cap: (amount - held.get(cap, 0)) * len(bins) for cap, amount in charges.items()}
        if len(templates | {_template(option)}) <= MAX_TEMPLATES and not allowance.short_of(extra):
            allowance.spend(extra)
            options[offer], held = option, charges
            templates.add(_template(option))
    return tuple(options.values())


def _worth_having(one: Bin, offers: Iterator[int]) -> Iterator[int]:
    planned = _ticket(one).offer
    is_spot = one.menu.offers[planned].market.capacity_type == labels.SPOT
    for count, offer in enumerate(
        islice(offers, MAX_OPTIONS if is_spot else ON_DEMAND_OPTIONS - 1)
    ):
        dearest = DEAREST_SPOT if is_spot and count + 1 < LEAST_SPOT_OPTIONS else DEAREST
        if one.cost(offer) <= dearest * one.cost(planned):
            yield offer


def _template(option: Option) -> object:
    return option.disk.volumes, option.image, option.kubelet


def _why(one: Bin, pods: Sequence[Pod], pool: str) -> str:
    if one.replica:
        return f"a replica of static pool {pool}"
    more = f" and {len(pods) - 1} more" if len(pods) > 1 else ""
    return f"for {pods[0].key}{more}"
