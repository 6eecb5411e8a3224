"""Chooses the labels that say where a node runs: its tenancy, placement group and reservation."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from dunnage.config.type_filter import types_meeting
from dunnage.model import labels
from dunnage.model.claims import Claim, State
from dunnage.model.placement import MAX_PARTITIONS, PlacementGroup, Strategy
from dunnage.model.plan import Launch
from dunnage.model.pods import PodShape
from dunnage.model.pools import Pool
from dunnage.model.requirements import Requirements
from dunnage.model.situation import Situation
from dunnage.model.supply import Reservation, Stock

_UNKNOWN_GROUP = "pg-unknown"


class Placements:
    """The sets of placement labels that one pool's launches may pin, for these pods."""

    def __init__(self, situation: Situation, pool: Pool, shapes: Sequence[PodShape]) -> None:
        self._group = _group_of(situation, pool, shapes)
        self._closed_zones = _closed_zones(situation, self._group, shapes)
        # Dedicated hardware costs more than the catalog says, so it is offered only on request.
        is_required = not pool.requirements.get(labels.TENANCY).allows(labels.DEFAULT)
        self._offers_dedicated = is_required or _any_names(shapes, labels.TENANCY)

    def in_zone(self, zone: str, reservation: Reservation | None) -> Iterator[dict[str, str]]:
        """Yields each set for a zone, the ordinary one first. The pool may not allow them all."""
        if zone in self._closed_zones:
            return
        pinned = {labels.PLACEMENT_GROUP_ID: self._group.id} if self._group else {}
        dedicated = [False, True] if self._offers_dedicated else [False]
        if reservation:
            kind = labels.CAPACITY_BLOCK if reservation.is_block else labels.DEFAULT
            pinned[labels.RESERVATION_TYPE] = kind
            pinned[labels.RESERVATION_INTERRUPTIBLE] = str(reservation.interruptible).lower()
            dedicated = [reservation.dedicated]
        count = self._group.partitions if self._group else 0
        partitions = [{labels.PLACEMENT_PARTITION: str(number + 1)} for number in range(count)]
        for is_dedicated in dedicated:
            tenancy = {labels.TENANCY: labels.DEDICATED} if is_dedicated else {}
            yield from (pinned | tenancy | partition for partition in partitions or [{}])


def over_partitions(situation: Situation, launches: Iterable[Launch]) -> list[Launch]:
    """Moves each launch to the emptiest partition of its group, unless a pod cares which it is."""
    launches = list(launches)
    if not any(labels.PLACEMENT_PARTITION in launch.labels for launch in launches):
        return launches
    shapes = {pod.shape for pod in chain(situation.cluster.pods, situation.cluster.daemons)}
    if _any_names(shapes, labels.PLACEMENT_PARTITION):
        return launches
    nodes = Counter(
        (claim.labels.get(labels.PLACEMENT_GROUP_ID), claim.zone, partition)
        for claim in _live(situation)
        if (partition := claim.labels.get(labels.PLACEMENT_PARTITION))
    )

    def moved(launch: Launch) -> Launch:
        pool = situation.config.pools[launch.pool]
        group = situation.supply.classes[pool.node_class].placement_group
        if group is None or not group.partitions:
            return launch
        numbers = map(str, range(1, group.partitions + 1))
        allowed = filter(pool.requirements.get(labels.PLACEMENT_PARTITION).allows, numbers)
        partition = min(allowed, key=lambda number: nodes[group.id, launch.zone, number])
        nodes[group.id, launch.zone, partition] += 1
        return replace(launch, labels={**launch.labels, labels.PLACEMENT_PARTITION: partition})

    return list(map(moved, launches))


def _group_of(
    situation: Situation, pool: Pool, shapes: Sequence[PodShape]
) -> PlacementGroup | None:
    """Returns the class's placement group. A plan from files has to assume what it is like."""
    term = situation.config.classes[pool.node_class].placement_term
    group = situation.supply.classes[pool.node_class].placement_group
    if group or term is None:
        return group
    named = pool.requirements.get(labels.PLACEMENT_GROUP_ID)
    group_id = term.id or (_UNKNOWN_GROUP if named.complement else min(named.values, default=""))
    is_required = not pool.requirements.get(labels.PLACEMENT_PARTITION).absent
    is_wanted = is_required or _any_names(shapes, labels.PLACEMENT_PARTITION)
    # Of the strategies, this one sets no limit on zones or nodes.
    return PlacementGroup(group_id, "", Strategy.PARTITION, MAX_PARTITIONS if is_wanted else 0)


def _closed_zones(
    situation: Situation, group: PlacementGroup | None, shapes: Sequence[PodShape]
) -> set[str]:
    """Returns the zones that a cluster group rules out: all but the one that it is in."""
    if group is None or group.strategy is not Strategy.CLUSTER:
        return set()
    instances = Counter(group.foreign_zones) + Counter(
        claim.zone
        for claim in _live(situation)
        if claim.labels.get(labels.PLACEMENT_GROUP_ID) == group.id
    )
    zones = situation.catalog.zones
    if instances:
        return zones.keys() - {max(sorted(instances), key=instances.__getitem__)}
    return zones.keys() - {
        max(sorted(zones), key=lambda zone: _merit(situation, group, zone, shapes))
    }


def _merit(
    situation: Situation, group: PlacementGroup, zone: str, shapes: Sequence[PodShape]
) -> tuple[int, ...]:
    """Ranks a zone as the home of an empty cluster group, alike for all pools that use it.

    What counts is how many of those pools can launch there, then how many kinds of pod can run
    there, then whether it has reserved room, and then how many offerings it has in stock.
    """
    catalog, supply = situation.catalog, situation.supply
    place = {labels.ZONE: zone, labels.ZONE_ID: catalog.zones[zone]}
    place |= {old: zone for old, new in labels.ALIASES.items() if new == labels.ZONE}

    def allows(*terms: Requirements) -> bool:
        return any(
            all(term.get(key).allows(value) for key, value in place.items()) for term in terms
        )

    stocks, reserved = [], 0
    for pool in situation.config.pools.values():
        found = supply.classes.get(pool.node_class)
        if found is None or found.placement_group != group or not allows(pool.requirements):
            continue
        reserved += sum(each.available for each in found.reservations if each.zone == zone)
        capacity_types = pool.requirements.get(labels.CAPACITY_TYPE)
        in_stock = {
            (name, capacity_type)
            for name in types_meeting(pool.requirements, catalog)
            for capacity_type in (labels.ON_DEMAND, labels.SPOT, labels.RESERVED)
            if capacity_types.allows(capacity_type) and catalog.price(name, zone, capacity_type)
            for subnet in found.subnets
            if subnet.zone == zone
            and not supply.shortage(Stock(name, zone, capacity_type, subnet.id, pool.name))
        }
        stocks.append(len(in_stock))
    pods = sum(allows(*shape.node_terms) and allows(*shape.volume_terms) for shape in shapes)
    return sum(map(bool, stocks)), pods, bool(reserved), sum(stocks)


def _live(situation: Situation) -> Iterator[Claim]:
    """Yields the claims that have an instance or will get one. A held one stands for another's."""
    return (claim for claim in situation.claims if claim.state not in (State.HELD, State.GONE))


def _any_names(shapes: Iterable[PodShape], key: str) -> bool:
    """Returns whether any of the pods selects on this label, or spreads or gathers by it."""
    for shape in shapes:
        terms = chain(shape.node_terms, (term for _, term in shape.preferred_terms))
        rules = shape.spreads + shape.affinities + shape.anti_affinities
        if any(name == key for term in terms for name, _ in term.terms) or any(
            rule.key == key for rule in rules
        ):
            return True
    return False
