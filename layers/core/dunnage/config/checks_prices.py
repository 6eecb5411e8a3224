"""Checks that commitments and overlays match some node, and that overlays do not conflict."""

from collections.abc import Callable, Collection, Iterator
from itertools import product

from dunnage.config.documents import Entry
from dunnage.config.faults import Fault, FieldPath, suggestion
from dunnage.config.schema.node_labels import FAMILY, OF_PLACE
from dunnage.config.schema.node_overlay import NodeOverlay
from dunnage.config.schema.settings import Settings
from dunnage.config.type_filter import is_type_label, type_labels, types_allowed, types_meeting
from dunnage.model import labels
from dunnage.model.catalog import Catalog
from dunnage.model.configuration import Config
from dunnage.model.pools import Pool, node_labels
from dunnage.model.pricing import Overlay
from dunnage.model.requirements import Requirements

TypeNames = Callable[[], Collection[str]]  # gives every type that EC2 has, in the catalog or not

_ON_DEMAND = Requirements.from_labels({labels.CAPACITY_TYPE: labels.ON_DEMAND})
_CAPACITY_TYPES = (labels.ON_DEMAND, labels.SPOT, labels.RESERVED)


def price_faults(
    entry: Entry, config: Config, catalog: Catalog, all_types: TypeNames
) -> Iterator[Fault]:
    """Yields the faults of an overlay, or of the commitments in the Settings."""
    # What is left of a faulty list is not what was written, and its entries have moved.
    if isinstance(entry.sound, Settings) and not entry.left_out_of("commitments"):
        for number, written in enumerate(entry.sound.spec.commitments):
            path = ("spec", "commitments", number, "requirements")
            requirements = written.compiled().requirements
            yield from _commitment_faults(path, requirements, config, catalog, all_types)
    elif isinstance(entry.sound, NodeOverlay) and not entry.left_out:
        yield from _overlay_faults(entry.sound.compiled(), config, catalog)


def _commitment_faults(
    path: FieldPath,
    requirements: Requirements,
    config: Config,
    catalog: Catalog,
    all_types: TypeNames,
) -> Iterator[Fault]:
    if not requirements.get(labels.CAPACITY_TYPE).allows(labels.ON_DEMAND):
        yield Fault("match no on-demand node, and a commitment covers no others", path)
    elif why := _unsold(requirements, catalog):
        may_exist = catalog.approximate and not _is_misspelt(requirements, all_types)
        yield Fault(why, path, warning=may_exist and not requirements.is_impossible)
    elif config.pools and not _pools_with(requirements & _ON_DEMAND, config, catalog):
        cause = "match no on-demand node that a pool may launch, so the commitment stays unused"
        yield Fault(cause, path, warning=True)


def _overlay_faults(overlay: Overlay, config: Config, catalog: Catalog) -> Iterator[Fault]:
    path = ("spec", "requirements")
    if not (overlay.price or overlay.capacity):
        cause = "sets no price, priceAdjustment or capacity, so it changes nothing"
        yield Fault(cause, ("spec",), warning=True)
    if why := _unsold(overlay.requirements, catalog):
        yield Fault(why, path, warning=True)
    elif config.pools and not _pools_with(overlay.requirements, config, catalog):
        yield Fault("match no node that a pool may launch", path, warning=True)
    for other in config.overlays.values():
        is_tied = other.weight == overlay.weight and other.name > overlay.name
        if is_tied and (what := _disputed(overlay, other)):
            both = overlay.requirements & other.requirements
            if pools := _pools_with(both, config, catalog):
                cause = (
                    f"overlay {other.name} has the same weight, and also sets {what} for nodes of "
                    f"pool {pools[0]}; give one of them a higher weight"
                )
                yield Fault(cause, ("spec", "weight"))


def _disputed(first: Overlay, second: Overlay) -> str:
    """Returns the price or a resource that two overlays set differently, or "" if there is none."""
    if first.price and second.price and first.price != second.price:
        return "the price"
    amounts = first.capacity.items()
    return next(
        (name for name, amount in amounts if second.capacity.get(name, amount) != amount), ""
    )


def _unsold(requirements: Requirements, catalog: Catalog) -> str:
    """Returns why nothing in the catalog meets the requirements, or "" if something does."""
    places = {
        labels.REGION: [catalog.region],
        labels.ZONE: list(catalog.zones),
        labels.ZONE_ID: list(catalog.zones.values()),
    }
    for key, allowed in requirements.terms:
        if allowed.is_empty:
            return f"match nothing: what they ask of {key} cannot all hold"
        if key in OF_PLACE and not any(map(allowed.allows, places[key])):
            return f"match nothing: the catalog has no {key} {allowed}"
        if is_type_label(key) and not types_allowed(key, allowed, catalog):
            sold = {type_labels(kind).get(key, "") for kind in catalog.types.values()}
            advice = suggestion(min(allowed.values, default=""), sorted(sold))
            return f"match nothing: no instance type in the catalog has {key} {allowed}{advice}"
    if not types_meeting(requirements, catalog):
        return "match nothing: no instance type in the catalog meets them all"
    return ""


def _is_misspelt(requirements: Requirements, all_types: TypeNames) -> bool:
    """Returns whether the requirements allow no type, by name and family, that EC2 has."""
    types, families = requirements.get(labels.INSTANCE_TYPE), requirements.get(FAMILY)
    return not any(
        types.allows(name) and families.allows(name.partition(".")[0]) for name in all_types()
    )


def _pools_with(requirements: Requirements, config: Config, catalog: Catalog) -> list[str]:
    """Returns the names of the pools that may launch a node which meets the requirements."""
    return [name for name, pool in config.pools.items() if _may_launch(pool, requirements, catalog)]


def _may_launch(pool: Pool, requirements: Requirements, catalog: Catalog) -> bool:
    both = pool.requirements & requirements
    if both.is_impossible or not (types := types_meeting(both, catalog)):
        return False
    # A launch chooses the value of any label that the pool's requirements name and leave open.
    left_open = {labels.RESERVATION_ID, *(key for key, _ in pool.requirements.terms)}
    for zone, capacity_type in product(catalog.zones, _CAPACITY_TYPES):
        given = node_labels(pool, catalog, catalog.types[min(types)], zone, capacity_type)
        if all(
            allowed.allows(given.get(key)) or (key not in given and key in left_open)
            for key, allowed in both.terms
        ):
            return True
    return False
