"""Indexes a pool's offerings as the bits of an integer, so that narrowing a claim is a few ANDs."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from itertools import accumulate
from operator import or_

from benchmarks.offerings import Offering, offerings_of
from dunnage.model.labels import SPOT
from dunnage.model.pools import Pool
from dunnage.model.requirements import Requirements
from dunnage.model.resources import ACCELERATORS
from dunnage.model.situation import Situation

# A NodeClaim names at most this many types, the cheapest.
TYPES_IN_A_CLAIM = 600


class PoolIndex:
    """The offerings of one pool, cheapest first. A set of them is a bitset."""

    def __init__(self, situation: Situation, pool: Pool) -> None:
        self.pool = pool
        self._offerings = sorted(
            offerings_of(situation, pool), key=lambda offering: offering.option.price
        )
        self.matching = cache(self._matching)
        self.domains = cache(self._domains)
        self._thresholds = cache(self._thresholds_of)

    def holding(self, offerings: int, requests: Mapping[str, int]) -> int:
        """Returns those of the offerings that have room for these requests."""
        for name, amount in requests.items():
            rooms, at_least = self._thresholds(name)
            offerings &= at_least[bisect_left(rooms, amount)]
        return offerings

    def fleets_choice(self, offerings: int, nodes_by_zone: Counter[str]) -> Offering:
        """Returns the cheapest offering that passes the filters of Karpenter's AWS provider.

        EC2 does not say how it breaks a tie between zones. The emptiest is the kindest guess.
        """
        types: set[str] = set()
        candidates = []
        for offering in self._listed(offerings):
            if len(types) < TYPES_IN_A_CLAIM:
                types.add(offering.option.instance_type.name)
            if offering.option.instance_type.name in types:
                candidates.append(offering)
        candidates = _preferring(candidates, _is_ordinary)
        candidates = _preferring(candidates, lambda offering: offering.capacity_type == SPOT)
        return min(
            candidates,
            key=lambda offering: (offering.option.price, nodes_by_zone[offering.subnet.zone]),
        )

    def _listed(self, offerings: int) -> Iterator[Offering]:
        bits = reversed(f"{offerings:b}")
        return (
            offering for offering, bit in zip(self._offerings, bits, strict=False) if bit == "1"
        )

    def _matching(self, term: Requirements) -> int:
        return sum(
            1 << number
            for number, offering in enumerate(self._offerings)
            if term.matches(offering.labels)
        )

    def _domains(self, key: str) -> dict[str, int]:
        by_domain: dict[str, int] = {}
        for number, offering in enumerate(self._offerings):
            if key in offering.labels:
                by_domain[offering.labels[key]] = (
                    by_domain.get(offering.labels[key], 0) | 1 << number
                )
        return dict(sorted(by_domain.items()))

    def _thresholds_of(self, name: str) -> tuple[list[int], list[int]]:
        """Returns the amounts of room in rising order, and the offerings with at least each."""
        ranked = sorted(
            (offering.room[name], 1 << number) for number, offering in enumerate(self._offerings)
        )
        at_least = list(accumulate((bit for _, bit in reversed(ranked)), or_, initial=0))
        return [room for room, _ in ranked], at_least[::-1]


def _preferring(offerings: list[Offering], wanted: Callable[[Offering], bool]) -> list[Offering]:
    return list(filter(wanted, offerings)) or offerings


def _is_ordinary(offering: Offering) -> bool:
    instance_type = offering.option.instance_type
    return not instance_type.metal and not any(instance_type.extended[a] for a in ACCELERATORS)
