"""Provides one set algebra for what pods, pools, images and selectors ask of labels."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


@dataclass(frozen=True, slots=True)
class ValueSet:
    """The set of values that one label may have, and whether the label may be missing.

    `&` intersects two sets. The `str` of a set is part of stored digests.
    """

    values: frozenset[str] = frozenset()
    complement: bool = True  # everything but `values`
    absent: bool = True  # whether the label may be missing
    least: int | None = None  # with `most`, inclusive bounds on a value that must be an integer
    most: int | None = None

    @classmethod
    def of(cls, operator: str, values: Iterable[str] = ()) -> "ValueSet":
        """Returns the set that a selector's operator and values describe.

        Raises ValueError for an unknown operator, or a bound that is not one integer.
        """
        named = frozenset(values)
        match operator:
            case "In":
                return cls(named, complement=False, absent=False)
            case "NotIn":
                return cls(named)
            case "Exists":
                return cls(absent=False)
            case "DoesNotExist":
                return cls(complement=False)
            case "Gt" | "Gte":
                return cls(absent=False, least=_bound(operator, named) + (operator == "Gt"))
            case "Lt" | "Lte":
                return cls(absent=False, most=_bound(operator, named) - (operator == "Lt"))
        raise ValueError(f"unknown operator {operator!r}")

    def allows(self, value: str | None) -> bool:
        """Returns whether the label may have this value. None stands for a missing label."""
        if value is None:
            return self.absent
        if (value in self.values) == self.complement:
            return False
        if self.least is None and self.most is None:
            return True
        if not _INTEGER.fullmatch(value):
            return False
        number = int(value)
        return (self.least is None or number >= self.least) and (
            self.most is None or number <= self.most
        )

    @property
    def is_empty(self) -> bool:
        """Whether nothing satisfies the set, not even a missing label."""
        if self.absent:
            return False
        if not self.complement:
            return not self.values
        return self.least is not None and self.most is not None and self.least > self.most

    def __and__(self, other: "ValueSet") -> "ValueSet":
        absent = self.absent and other.absent
        if self.complement and other.complement:
            least = max(
                (bound for bound in (self.least, other.least) if bound is not None), default=None
            )
            most = min(
                (bound for bound in (self.most, other.most) if bound is not None), default=None
            )
            return ValueSet(self.values | other.values, True, absent, least, most)
        listed, rest = (other, self) if self.complement else (self, other)
        return ValueSet(frozenset(filter(rest.allows, listed.values)), False, absent)

    def __str__(self) -> str:
        names = ", ".join(sorted(self.values))
        if not self.complement:
            listed = f"in [{names}]"
            return listed if not self.absent else f"{listed} or absent" if names else "absent"
        parts = [f"not in [{names}]"] if names else []
        parts += [f">= {self.least}"] if self.least is not None else []
        parts += [f"<= {self.most}"] if self.most is not None else []
        if not self.absent and self.least is None and self.most is None:
            parts.append("present")
        return " and ".join(parts) or "anything"


def _bound(operator: str, values: frozenset[str]) -> int:
    if len(values) != 1 or not _INTEGER.fullmatch(value := next(iter(values))):
        raise ValueError(f"{operator} takes exactly one whole number")
    return int(value)


ANY_VALUE = ValueSet()


@dataclass(frozen=True, slots=True)
class Requirements:
    """Conditions on labels, all of which must hold. `&` combines two of them.

    The terms are sorted by key, and each key appears once.
    """

    terms: tuple[tuple[str, ValueSet], ...] = ()

    @classmethod
    def of(cls, terms: Iterable[tuple[str, ValueSet]]) -> "Requirements":
        """Returns the requirements of these terms, intersecting those that share a key."""
        merged: dict[str, ValueSet] = {}
        for key, allowed in terms:
            merged[key] = merged[key] & allowed if key in merged else allowed
        return cls(tuple(sorted(merged.items())))

    @classmethod
    def from_labels(cls, labels: Mapping[str, str]) -> "Requirements":
        """Returns the requirements that each of these labels has exactly its value."""
        return cls.of((key, ValueSet.of("In", [value])) for key, value in labels.items())

    def get(self, key: str) -> ValueSet:
        """Returns the values allowed for a key. A key with no term allows anything."""
        return next((allowed for name, allowed in self.terms if name == key), ANY_VALUE)

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(allowed.allows(labels.get(key)) for key, allowed in self.terms)

    @property
    def is_impossible(self) -> bool:
        """Whether no set of labels could match."""
        return any(allowed.is_empty for _, allowed in self.terms)

    def __and__(self, other: "Requirements") -> "Requirements":
        return Requirements.of(self.terms + other.terms)

    def __str__(self) -> str:
        return "; ".join(f"{key} {allowed}" for key, allowed in self.terms)


UNCONSTRAINED = Requirements()
