"""Finds what a pool asks of its nodes' hardware and placement that its class cannot give."""

from collections.abc import Iterator, Sequence

from dunnage.config.type_support import unsupported
from dunnage.model import labels
from dunnage.model.catalog import Catalog, InstanceType
from dunnage.model.node_classes import NodeClass
from dunnage.model.placement import MAX_PARTITIONS
from dunnage.model.pools import Pool
from dunnage.model.supply import ClassSupply

_OF_GROUP = (labels.PLACEMENT_GROUP_ID, labels.PLACEMENT_PARTITION)
_OF_RESERVATION = (labels.RESERVATION_TYPE, labels.RESERVATION_INTERRUPTIBLE)
_PLACEMENT_VALUES = {
    labels.TENANCY: (labels.DEFAULT, labels.DEDICATED),
    labels.PLACEMENT_PARTITION: tuple(map(str, range(1, MAX_PARTITIONS + 1))),
    labels.RESERVATION_TYPE: (labels.DEFAULT, labels.CAPACITY_BLOCK),
    labels.RESERVATION_INTERRUPTIBLE: ("false", "true"),
}


def placement_faults(pool: Pool, node_class: NodeClass) -> Iterator[tuple[str, str]]:
    """Yields each label of placement that the pool needs and no node could have, with the cause."""
    for key, allowed in pool.requirements.terms:
        if allowed.absent and key != labels.TENANCY:
            continue
        values = _PLACEMENT_VALUES.get(key)
        if values and not any(map(allowed.allows, values)):
            yield key, f"{key} can only be one of {', '.join(values)}"
        elif key in _OF_GROUP and not node_class.placement_term:
            yield key, f"no node has {key}, as its class has no placementGroupSelector"
        elif key in _OF_RESERVATION and not node_class.reservation_terms:
            yield key, f"no node has {key}, as its class selects no capacity reservation"


def ruled_out(
    pool: Pool, node_class: NodeClass, supply: ClassSupply, types: Sequence[InstanceType]
) -> str:
    """Returns a warning if the class rules out all the pool's types or a named one, or else ""."""
    causes = [
        f"{instance_type.name} {cause}"
        for instance_type in types
        if (cause := unsupported(node_class, supply, instance_type))
    ]
    are_named = not pool.requirements.get(labels.INSTANCE_TYPE).complement
    if not causes or (len(causes) < len(types) and not are_named):
        return ""
    share = f"{len(causes)} of its {len(types)} instance types"
    return f"class {node_class.name} rules out {share}: {causes[0]}"


def unpriced_reservations(pool: Pool, supply: ClassSupply | None, catalog: Catalog) -> list[str]:
    """Returns a warning for each reservation that a pool would use if the catalog had its price."""
    if supply is None or not pool.requirements.get(labels.CAPACITY_TYPE).allows(labels.RESERVED):
        return []
    return [
        f"{'capacity block' if reservation.is_block else 'capacity reservation'} {reservation.id}"
        f" is not used, as the catalog has no on-demand price for {reservation.instance_type}"
        f" in {reservation.zone}"
        for reservation in supply.reservations
        if (reservation.instance_type, reservation.zone) not in catalog.offerings
    ]
