"""Checks a pool's `minValues`, which says how varied the types of one launch must be."""

from collections.abc import Iterable, Sequence

from dunnage.config.type_filter import is_type_label as is_type_label
from dunnage.config.type_filter import type_labels as type_labels
from dunnage.model.catalog import InstanceType
from dunnage.model.plan import Option
from dunnage.model.pools import Pool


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
