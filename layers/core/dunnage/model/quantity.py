"""Kubernetes quantities: `500m`, `1.5Gi`, `2e3`."""

import re
from fractions import Fraction
from functools import lru_cache

KIB, MIB, GIB, TIB = 2**10, 2**20, 2**30, 2**40

_BINARY = {"Ei": 2**60, "Pi": 2**50, "Ti": TIB, "Gi": GIB, "Mi": MIB, "Ki": KIB}
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_QUANTITY = re.compile(
    r"([+-]?(?:\d{1,40}\.?\d{0,40}|\.\d{1,40}))(?:[eE]([+-]?\d{1,2})|([KMGTPE]i|[numkMGTPE]?))",
    re.ASCII,
)


@lru_cache(maxsize=4096)
def parse_quantity(text: str | int | float) -> Fraction:
    """The exact value of a quantity. Raises ValueError for anything Kubernetes would refuse."""
    match = _QUANTITY.fullmatch(str(text).strip())
    if match is None:
        raise ValueError(f"{text!r} is not a quantity such as 500m, 2 or 20Gi")
    number, exponent, suffix = match.groups()
    if suffix in _BINARY:
        return Fraction(number) * _BINARY[suffix]
    return Fraction(number) * Fraction(10) ** (int(exponent) if exponent else _DECIMAL[suffix])


def format_bytes(amount: int) -> str:
    """An exact quantity, in the largest binary unit that divides it."""
    for suffix, unit in _BINARY.items():
        if amount and amount % unit == 0:
            return f"{amount // unit}{suffix}"
    return str(amount)


def format_millis(amount: int) -> str:
    return f"{amount}m" if amount % 1000 else str(amount // 1000)
