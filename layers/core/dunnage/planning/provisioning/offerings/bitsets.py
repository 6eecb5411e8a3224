"""Represents sets of small numbers as the bits of an int, which makes intersections cheap."""

from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterable, Iterator
from itertools import accumulate
from operator import or_
from typing import TypeVar

Bits = int
K = TypeVar("K", bound=Hashable)


def lowest(bits: Bits) -> int:
    """Returns the smallest member, or -1 for the empty set."""
    return (bits & -bits).bit_length() - 1


def members(bits: Bits) -> Iterator[int]:
    """Yields the members in ascending order."""
    while bits:
        first = bits & -bits
        yield first.bit_length() - 1
        bits ^= first


def union(parts: Iterable[Bits]) -> Bits:
    bits = 0
    for part in parts:
        bits |= part
    return bits


def grouped(parts: Iterable[tuple[K, Bits]]) -> dict[K, Bits]:
    """Returns the union of the sets that have each key."""
    groups: dict[K, Bits] = {}
    for key, bits in parts:
        groups[key] = groups.get(key, 0) | bits
    return groups


class ThresholdIndex:
    """Finds, by binary search, the members whose amount reaches a threshold."""

    def __init__(self, amounts: Iterable[tuple[float, Bits]]) -> None:
        groups = grouped(amounts)
        self._steps = sorted(groups)
        above = accumulate((groups[step] for step in reversed(self._steps)), or_, initial=0)
        self._at_least = list(above)[::-1]

    def at_least(self, amount: float) -> Bits:
        return self._at_least[bisect_left(self._steps, amount)]

    def above(self, amount: float) -> Bits:
        return self._at_least[bisect_right(self._steps, amount)]
