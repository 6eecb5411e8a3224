"""A pool's offers as the bits of an integer, so that narrowing a claim is a few ANDs."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from itertools import accumulate
from operator import or_

from benchmarks.offers import Offer, offers_of
from dunnage.model.labels import SPOT
from dunnage.model.pools import Pool
from dunnage.model.requirements import Requirements
from dunnage.model.resources import ACCELERATORS
from dunnage.model.situation import Situation

# A NodeClaim names at most this many types, the cheapest.
TYPES_IN_A_CLAIM = 600


class Menu:
    def __init__(self, situation: Situation, pool: Pool) -> None:
        self.pool = pool
        self._offers = sorted(offers_of(situation, pool), key=lambda offer: offer.option.price)
        self.matching = cache(self._matching)
        self.domains = cache(self._domains)
        self._thresholds = cache(self._thresholds_of)

    def holding(self, offers: int, requests: Mapping[str, int]) -> int:
        for name, amount in requests.items():
            rooms, at_least = self._thresholds(name)
            offers &= at_least[bisect_left(rooms, amount)]
        return offers

    def fleets_choice(self, offers: int, nodes_by_zone: Counter[str]) -> Offer:
        """The cheapest offer that survives the provider's filters.

        EC2 does not say how it breaks a tie between zones. The emptiest is the kindest guess.
        """
        types: set[str] = set()
        left = []
        for offer in self._listed(offers):
            if len(types) < TYPES_IN_A_CLAIM:
                types.add(offer.option.instance_type.name)
            if offer.option.instance_type.name in types:
                left.append(offer)
        left = _preferring(left, _is_ordinary)
        left = _preferring(left, lambda offer: offer.capacity_type == SPOT)
        return min(left, key=lambda offer: (offer.option.price, nodes_by_zone[offer.subnet.zone]))

    def _listed(self, offers: int) -> Iterator[Offer]:
        bits = reversed(f"{offers:b}")
        return (offer for offer, bit in zip(self._offers, bits, strict=False) if bit == "1")

    def _matching(self, term: Requirements) -> int:
        return sum(1 << i for i, offer in enumerate(self._offers) if term.matches(offer.labels))

    def _domains(self, key: str) -> dict[str, int]:
        found: dict[str, int] = {}
        for index, offer in enumerate(self._offers):
            if key in offer.labels:
                found[offer.labels[key]] = found.get(offer.labels[key], 0) | 1 << index
        return dict(sorted(found.items()))

    def _thresholds_of(self, name: str) -> tuple[list[int], list[int]]:
        """The amounts of room in rising order, and the offers that have at least each."""
        ranked = sorted((offer.room[name], 1 << i) for i, offer in enumerate(self._offers))
        at_least = list(accumulate((bit for _, bit in reversed(ranked)), or_, initial=0))
        return [room for room, _ in ranked], at_least[::-1]


def _preferring(offers: list[Offer], wanted: Callable[[Offer], bool]) -> list[Offer]:
    return list(filter(wanted, offers)) or offers


def _is_ordinary(offer: Offer) -> bool:
    instance_type = offer.option.instance_type
    return not instance_type.metal and not any(instance_type.extended[a] for a in ACCELERATORS)
