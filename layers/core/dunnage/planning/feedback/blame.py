"""Works out what a failed launch is blamed on, and what a node that delivers clears."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime, timedelta

from dunnage.model import labels
from dunnage.model.blame import BROAD_TRAITS, Suspect, Trait, type_traits
from dunnage.model.claims import Claim, State
from dunnage.model.nodes import Node
from dunnage.model.pools import Pool, node_labels
from dunnage.model.situation import Situation

Blame = tuple[Trait, str]

AVOIDED_FOR = timedelta(hours=1)
# Avoiding a zone costs next to nothing, and trying one that is still dead costs pods 15 minutes.
ZONE_AVOIDED_FOR = timedelta(hours=3)
_AVOIDED_FOR = {
    Trait.ZONE: ZONE_AVOIDED_FOR,
    Trait.SUBNET: ZONE_AVOIDED_FOR,
    # Avoiding one of these can mean paying for on-demand in place of spot.
    **dict.fromkeys(BROAD_TRAITS, timedelta(minutes=20)),
}
_MOST_DOUBLINGS = 2
_MAX_WHY = 300
_OF_THE_TYPE = (Trait.INSTANCE_TYPE, Trait.CATEGORY_AND_SIZE, Trait.FAMILY)
# A class's breaker waits for failures to differ in these. The rest follow from them, or are shared.
_MUST_DIFFER = (Trait.INSTANCE_TYPE, Trait.FAMILY, Trait.ZONE, Trait.CAPACITY_TYPE)
# A node that someone else has launched is NotReady while it starts.
_STARTS_WITHIN = timedelta(minutes=15)


def traits_with_a_choice(situation: Situation, pool: Pool) -> tuple[Trait, ...]:
    """Returns the traits in which two launches of a pool can differ."""
    catalog, found = situation.catalog, situation.supply.classes[pool.node_class]
    allowed = pool.requirements.get
    subnets = [
        subnet
        for subnet in found.subnets
        if subnet.zone in catalog.zones and allowed(labels.ZONE).allows(subnet.zone)
    ]
    sold_as = list(filter(allowed(labels.CAPACITY_TYPE).allows, (labels.SPOT, labels.ON_DEMAND)))
    values: dict[Trait, set[object]] = {
        Trait.INSTANCE_TYPE: set(),
        Trait.FAMILY: set(),
        Trait.SUBNET: set(subnets),
        Trait.ZONE: {subnet.zone for subnet in subnets},
        Trait.IMAGE: {image.id for image in found.images},
        Trait.CAPACITY_TYPE: set(sold_as),
        Trait.POOL: set(situation.config.pools),
    }
    for instance_type in catalog.types.values() if subnets else ():
        known = node_labels(pool, catalog, instance_type, subnets[0].zone, "")
        if all(
            allowed_values.allows(known[key])
            for key, allowed_values in pool.requirements.terms
            if key in instance_type.labels or key in (labels.INSTANCE_TYPE, labels.ARCH)
        ):
            values[Trait.INSTANCE_TYPE].add(instance_type.name)
            values[Trait.FAMILY].add(type_traits(instance_type.name)[Trait.FAMILY])
            if len(values[Trait.FAMILY]) > 1:
                break
    return tuple(trait for trait, choices in values.items() if len(choices) > 1)


def blame_for(claim: Claim, working: Iterable[Claim]) -> list[Blame]:
    """Returns a failed claim's values, but for those that a node of its age or younger has too."""
    cleared = {
        value
        for other in working
        if other.class_digest == claim.class_digest and other.created_at >= claim.created_at
        for value in other.traits.items()
    }
    blamed = (value for value in claim.traits.items() if value[0] in claim.could_vary)
    return [value for value in blamed if value not in cleared]


def suspects_after_failure(
    claim: Claim,
    blamed: Iterable[Blame],
    known: Iterable[Suspect],
    why: str,
    now: datetime,
    *,
    is_denied: bool = False,
) -> Iterator[Suspect]:
    """Yields a suspect for each blamed value. `known` are the class's suspects so far."""
    by_value = {(suspect.trait, suspect.value): suspect for suspect in known}
    for trait, value in dict.fromkeys(blamed):
        previous = by_value.get((trait, value))
        if previous and claim.created_at < previous.failed_at:
            continue  # It was launched in the round that has been counted.
        failures = previous.failures + 1 if previous else 1
        first = _AVOIDED_FOR.get(trait, AVOIDED_FOR)
        yield Suspect(
            trait,
            value,
            why[:_MAX_WHY],
            claim.node_class,
            failures,
            failed_at=now,
            until=now + first * 2 ** min(failures - 1, _MOST_DOUBLINGS),
            class_digest=claim.class_digest,
            is_denied=is_denied,
        )


def cleared_by(claim: Claim, known: Sequence[Suspect]) -> list[Suspect]:
    """Returns those of its class's suspects that a claim clears by delivering.

    If one zone that had failed now works, zones were not the cause, and so all are cleared. The
    same goes for the other traits with few values. Types have many, and are cleared one by one.
    A zone that failed after all the others is kept, because it may have a fault of its own.
    """
    traits = claim.traits
    own = [suspect for suspect in known if suspect.covers(claim.node_class, traits)]
    innocent = {suspect.trait for suspect in own}.difference(_OF_THE_TYPE)
    places = [suspect for suspect in known if suspect.trait in (Trait.ZONE, Trait.SUBNET)]
    last_failure = max((place.failed_at for place in places), default=None)
    latest = [place for place in places if place.failed_at == last_failure]
    kept = [] if any(place in own for place in latest) else latest
    return [
        suspect
        for suspect in known
        if suspect in own or (suspect.trait in innocent and suspect not in kept)
    ]


def failures_differ(claim: Claim, known: Iterable[Suspect]) -> bool:
    """Whether a class's failures have differed in everything that this claim's pool lets vary."""
    values = Counter(suspect.trait for suspect in known)
    return all(values[trait] > 1 for trait in _MUST_DIFFER if trait in claim.could_vary)


def by_urgency(suspects: Iterable[Suspect]) -> list[Suspect]:
    """Returns the suspects with the one to avoid most first: narrow, then often, then lately."""
    ranks = {trait: rank for rank, trait in enumerate(Trait)}
    return sorted(
        suspects,
        key=lambda suspect: (
            ranks[suspect.trait],
            -suspect.failures,
            -suspect.failed_at.timestamp(),
            suspect.value,
        ),
    )


def zones_mostly_not_ready(
    nodes: Iterable[Node], claims: Collection[Claim], now: datetime
) -> dict[str, str]:
    """Returns the zones in which most nodes that should be Ready are not, each with its count."""
    by_instance = {claim.instance_id: claim for claim in claims if claim.instance_id}
    totals: Counter[str] = Counter()
    not_ready: Counter[str] = Counter()
    for node in nodes:
        claim = by_instance.get(node.instance_id or "")
        if claim:
            should_be_ready = claim.ready_at is not None and claim.state is not State.TERMINATING
        else:
            should_be_ready = node.ready or now > node.created_at + _STARTS_WITHIN
        if should_be_ready and not node.deleting and (zone := node.labels.get(labels.ZONE)):
            totals[zone] += 1
            not_ready[zone] += not node.ready
    return {
        zone: f"{count} of its {totals[zone]} nodes are NotReady"
        for zone, count in sorted(not_ready.items())
        if count > max(1, totals[zone] / 2)
    }
