"""Finds the instance types that could stand in for some others."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from dunnage.config.type_filter import is_type_label
from dunnage.model import labels
from dunnage.model.catalog import Catalog, InstanceType
from dunnage.model.pools import Pool
from dunnage.model.requirements import Requirements, ValueSet

# No larger type is suggested than this or the largest in use, so that one node is not too much.
USUAL_VCPUS = 32
_GENERAL_CATEGORIES, _OLDEST_GENERATION = ("c", "m", "r"), 5


def comparable_types(
    types: Collection[InstanceType], catalog: Catalog, architectures: Collection[str]
) -> set[str]:
    """Returns the recent types of these architectures that could do the work of `types`.

    They have the same chips, or are of the c, m and r families, and have local disks if all of
    `types` do.
    """
    chips = {_chip(instance_type) for instance_type in types}
    most_vcpus = max(USUAL_VCPUS, *(instance_type.vcpus for instance_type in types), 0)
    needs_disks = all(instance_type.local_gb for instance_type in types)
    return {
        name
        for name, other in catalog.types.items()
        if other.arch in architectures and other.vcpus <= most_vcpus and not other.metal
        if _chip(other) in chips and (_chip(other) or _is_general(other))
        if other.local_gb or not needs_disks
    }


def with_types(pool: Pool, names: Iterable[str]) -> Pool:
    """Returns the pool with these types in place of all that it asks of a type."""
    others = (term for term in pool.requirements.terms if not is_type_label(term[0]))
    listed = (labels.INSTANCE_TYPE, ValueSet.of("In", names))
    return replace(pool, requirements=Requirements.of([*others, listed]))


def _trait(instance_type: InstanceType, name: str) -> str:
    return instance_type.labels.get(labels.INSTANCE_PREFIX + name, "")


def _chip(instance_type: InstanceType) -> str:
    return _trait(instance_type, "gpu-name") or _trait(instance_type, "accelerator-name")


def _is_general(instance_type: InstanceType) -> bool:
    is_recent = int(_trait(instance_type, "generation") or 0) >= _OLDEST_GENERATION
    return is_recent and _trait(instance_type, "category") in _GENERAL_CATEGORIES
