"""Chooses values for the labels that a pool leaves open, such as `team In [a, b]`."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice, product

from dunnage.model import labels
from dunnage.model.pods import PodShape
from dunnage.model.pools import Pool
from dunnage.model.requirements import UNCONSTRAINED, ValueSet
from dunnage.planning.provisioning.offerings.min_values import is_type_label

# Each set of values multiplies the pool's offerings. Pods that want further sets wait for a later
# pass.
MAX_OFFERINGS = 100_000
MIN_SETS = 16
ANY_TEXT = "any"

_TARGET_LABELS = {
    labels.OS,
    labels.REGION,
    labels.ZONE,
    labels.ZONE_ID,
    labels.CAPACITY_TYPE,
    labels.POOL,
    labels.NODE_CLASS,
    labels.RESERVATION_ID,
    *labels.OF_PLACEMENT,
    *labels.ALIASES,
}


def open_labels(pool: Pool) -> dict[str, ValueSet]:
    """Returns the pool's requirements on labels whose values each launch must choose."""
    return {
        key: allowed
        for key, allowed in pool.requirements.terms
        if not (is_type_label(key) or key in _TARGET_LABELS or key in pool.labels)
    }


def unsatisfiable_label(pool: Pool) -> tuple[str, ValueSet] | None:
    """Returns an open label of the pool that no valid label value satisfies, if it has one."""
    terms = open_labels(pool).items()
    return next(((key, allowed) for key, allowed in terms if not list(_values(allowed))), None)


def pins_for(pool: Pool, shapes: Sequence[PodShape], offerings: int) -> list[dict[str, str]]:
    """Returns the sets of open label values that these pods could want, the first pods' first.

    `offerings` is how many offerings each set adds, which bounds how many sets there are.
    """
    open_keys = open_labels(pool)
    if not open_keys:
        return [{}]
    most = max(MIN_SETS, MAX_OFFERINGS // max(1, offerings))
    spread = {
        rule.key
        for shape in shapes
        for rule in shape.spreads + shape.affinities + shape.anti_affinities
    }
    wanted = (
        term & volume_term & preferred
        for shape in shapes
        for term in shape.node_terms
        for volume_term in shape.volume_terms
        for preferred in (
            UNCONSTRAINED,
            *(preferred_term for _, preferred_term in shape.preferred_terms),
        )
    )
    value_sets: dict[tuple[str | None, ...], None] = {}
    for term in dict.fromkeys(chain([UNCONSTRAINED], wanted)):
        choices = [
            list(islice(_values(allowed & term.get(key)), None if key in spread else 1))
            for key, allowed in open_keys.items()
        ]
        value_sets.update(dict.fromkeys(islice(product(*choices), most - len(value_sets))))
    return [
        {key: value for key, value in zip(open_keys, values, strict=True) if value is not None}
        for values in value_sets
    ]


def _values(allowed: ValueSet) -> Iterator[str | None]:
    """Yields values that the set allows. None stands for leaving the label off."""
    if allowed.absent:
        yield None
    if not allowed.complement:
        yield from sorted(allowed.values)
    else:
        start = max(0, allowed.least or 0)  # a label value cannot begin with a minus sign
        numbers = map(str, range(start, start + len(allowed.values) + 1))
        yield from islice(filter(allowed.allows, chain([ANY_TEXT], numbers)), 1)
