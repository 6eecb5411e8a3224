"""Parses and formats Kubernetes quantities, such as `500m`, `1.5Gi` and `2e3`."""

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
    """Returns the exact value of a quantity. Raises ValueError if the text is not one."""
    match = _QUANTITY.fullmatch(str(text).strip())
    if match is None:
        raise ValueError(f"{text!r} is not a quantity such as 500m, 2 or 20Gi")
    number, exponent, suffix = match.groups()
    if suffix in _BINARY:
        return Fraction(number) * _BINARY[suffix]
    return Fraction(number) * Fraction(10) ** (int(exponent) if exponent else _DECIMAL[suffix])


def format_bytes(amount: int) -> str:
    """Returns bytes as an exact quantity, in the largest binary unit that divides them."""
    for suffix, unit in _BINARY.items():
        if amount and amount % unit == 0:
            return f"{amount // unit}{suffix}"
    return str(amount)


def format_millis(amount: int) -> str:
    """Returns thousandths as an exact quantity: 500 is `500m`, and 2000 is `2`."""
    return f"{amount}m" if amount % 1000 else str(amount // 1000)
