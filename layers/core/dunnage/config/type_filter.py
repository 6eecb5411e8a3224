"""Finds the instance types of a catalog that meet a pool's requirements."""

from collections.abc import Mapping
from functools import lru_cache

from dunnage.model import labels
from dunnage.model.catalog import Catalog, InstanceType
from dunnage.model.requirements import Requirements, ValueSet


def types_meeting(requirements: Requirements, catalog: Catalog) -> frozenset[str]:
    """Returns the names of the types that meet those requirements which are about the type."""
    return frozenset(catalog.types).intersection(
        *(
            types_allowed(key, allowed, catalog)
            for key, allowed in requirements.terms
            if is_type_label(key)
        )
    )


@lru_cache(maxsize=256)
def types_allowed(key: str, allowed: ValueSet, catalog: Catalog) -> frozenset[str]:
    """Returns the names of the types that meet one requirement, which many pools may share."""
    return frozenset(
        name
        for name, instance_type in catalog.types.items()
        if allowed.allows(type_labels(instance_type).get(key))
    )


@lru_cache(maxsize=4096)
def type_labels(instance_type: InstanceType) -> Mapping[str, str]:
    """Returns the node labels that depend only on the instance type."""
    own = {labels.INSTANCE_TYPE: instance_type.name, labels.ARCH: instance_type.arch}
    aliases = {old: own[new] for old, new in labels.ALIASES.items() if new in own}
    known = {key: value for key, value in instance_type.labels.items() if key != labels.TENANCY}
    return {**known, **own, **aliases}


def is_type_label(key: str) -> bool:
    """Returns whether a node label depends only on the instance type."""
    key = labels.ALIASES.get(key, key)
    if key == labels.TENANCY:  # each launch chooses it
        return False
    return key in (labels.INSTANCE_TYPE, labels.ARCH) or key.startswith(labels.INSTANCE_PREFIX)
