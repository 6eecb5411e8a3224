"""Turns arrays that have an entry for each offering into bitsets, and only when they are asked for.

Many pools make hundreds of thousands of offerings, which is too many to visit one by one.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dunnage.planning.provisioning.offerings.bitsets import Bits

K = TypeVar("K", bound=Hashable)
V = TypeVar("V", bound=Hashable)


def bits_of(flags: ArrayLike) -> Bits:
    """Returns the set of the positions whose flags are true."""
    packed = np.packbits(np.asarray(flags, dtype=bool), bitorder="little")
    return int.from_bytes(packed.tobytes(), "little")


def flags_of(bits: Bits, size: int) -> NDArray[np.bool_]:
    """Returns, for each number below `size`, whether it is in the set."""
    packed = np.frombuffer(bits.to_bytes(size // 8 + 1, "little"), dtype=np.uint8)
    return np.unpackbits(packed, count=size, bitorder="little").astype(bool)


class Thresholds:
    """Finds the members whose amount reaches a threshold. Member n has `amounts[positions[n]]`."""

    def __init__(self, amounts: ArrayLike, positions: NDArray[np.intp]) -> None:
        steps, ranks = np.unique(amounts, return_inverse=True)
        rank_of_member = ranks.astype(np.int32)[positions]
        self._steps = steps.tolist()
        self._from_rank = cache(lambda rank: bits_of(rank_of_member >= rank))

    def at_least(self, amount: float) -> Bits:
        return self._from_rank(bisect_left(self._steps, amount))

    def above(self, amount: float) -> Bits:
        return self._from_rank(bisect_right(self._steps, amount))


class Partition(Mapping[K, Bits]):
    """The members that have each key, where member n has `keys[positions[n]]`.

    Keys are in the order of their lowest members, and those without a member are left out.
    """

    def __init__(self, keys: Sequence[K], positions: NDArray[np.intp]) -> None:
        first = np.full(len(keys), len(positions))
        np.minimum.at(first, positions, np.arange(len(positions)))
        order = np.argsort(first)
        self._keys = [keys[number] for number in order[first[order] < len(positions)].tolist()]
        self.positions = np.argsort(order)[positions]  # of each member's key, among those kept
        self._at = cache(lambda position: bits_of(self.positions == position))
        self._flagged = cache(lambda flags: bits_of(np.frombuffer(flags, bool)[self.positions]))

    @cached_property
    def _position_of(self) -> dict[K, int]:
        return {key: position for position, key in enumerate(self._keys)}

    def __getitem__(self, key: K) -> Bits:
        return self._at(self._position_of[key])

    def __iter__(self) -> Iterator[K]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    def where(self, test: Callable[[K], bool]) -> Bits:
        """Returns the members whose key passes the test."""
        return self._flagged(bytes(map(test, self._keys)))

    def by(self, value_of: Callable[[K], V]) -> "Partition[V]":
        """Returns the coarser partition in which keys of equal value are joined."""
        values: dict[V, int] = {}
        positions = [values.setdefault(value_of(key), len(values)) for key in self._keys]
        return Partition(list(values), np.array(positions, dtype=np.intp)[self.positions])

    def thresholds(self, amount_of: Callable[[K], float]) -> Thresholds:
        """Returns an index of the members by an amount that their key has."""
        return Thresholds(list(map(amount_of, self._keys)), self.positions)
