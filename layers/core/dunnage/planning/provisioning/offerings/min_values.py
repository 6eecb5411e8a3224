"""Checks a pool's `minValues`, which says how varied the types of one launch must be."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from dunnage.model import labels
from dunnage.model.catalog import InstanceType
from dunnage.model.plan import Option
from dunnage.model.pools import Pool


@lru_cache(maxsize=4096)
def type_labels(instance_type: InstanceType) -> Mapping[str, str]:
    """Returns the node labels that depend only on the instance type."""
    own = {labels.INSTANCE_TYPE: instance_type.name, labels.ARCH: instance_type.arch}
    aliases = {old: own[new] for old, new in labels.ALIASES.items() if new in own}
    return {**instance_type.labels, **own, **aliases}


def varied_enough(pool: Pool, types: Iterable[InstanceType]) -> list[InstanceType] | None:
    """Returns the first types that together meet the pool's `minValues`, or None if none do."""
    seen: dict[str, set[str]] = {key: set() for key in pool.min_values if is_type_label(key)}
    chosen = []
    for instance_type in types:
        known = type_labels(instance_type)
        fresh = [key for key in seen if key in known and known[key] not in seen[key]]
        if fresh:
            chosen.append(instance_type)
        for key in fresh:
            seen[key].add(known[key])
            if len(seen[key]) >= pool.min_values[key]:
                del seen[key]
        if not seen:
            break
    return None if seen else chosen


def meets_min_values(pool: Pool, options: Sequence[Option]) -> bool:
    """Returns whether a launch with these options meets the pool's `minValues`."""
    return varied_enough(pool, (option.instance_type for option in options)) is not None


def is_type_label(key: str) -> bool:
    """Returns whether a node label depends only on the instance type."""
    key = labels.ALIASES.get(key, key)
    return key in (labels.INSTANCE_TYPE, labels.ARCH) or key.startswith(labels.INSTANCE_PREFIX)
