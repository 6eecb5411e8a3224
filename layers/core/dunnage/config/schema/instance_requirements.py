"""The schema of a pool's `instanceRequirements`: cpu and memory ranges, and excluded types."""

import math
import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator

from dunnage.config.schema.node_labels import FAMILY
from dunnage.config.schema.section import Section
from dunnage.config.schema.values import INT32_MAX, LABEL_VALUE, Count, Text, quantity, shown_as
from dunnage.model import labels
from dunnage.model.quantity import MIB
from dunnage.model.requirements import ValueSet


def _mebibytes(rounded: Callable[[Fraction], int]) -> BeforeValidator:
    def convert(value: Any) -> int:
        if (mib := rounded(quantity(value) / MIB)) > INT32_MAX:
            raise ValueError(f"{value} is more than {INT32_MAX} MiB")
        return mib

    return BeforeValidator(convert)


def _checked_max(most: int | None, info: ValidationInfo, unit: str) -> int | None:
    if most == 0:
        raise ValueError(
            f"comes to 0 {unit}, which no instance type has; leave it out for no bound"
        )
    least = info.data.get("min")
    if most is not None and least is not None and most < least:
        raise ValueError(f"max ({most} {unit}) is less than min ({least} {unit})")
    return most


class CpuRange(Section):
    """The range of vCPUs that an instance type may have."""

    min: Count | None = Field(None, description="The fewest vCPUs, inclusive.")
    max: Count | None = Field(None, description="The most vCPUs, inclusive.")

    @field_validator("max")
    @classmethod
    def _leaves_room(cls, most: int | None, info: ValidationInfo) -> int | None:
        return _checked_max(most, info, "vCPUs")


_MEMORY = shown_as("quantity", "string", "number")


class MemoryRange(Section):
    """The range of memory that an instance type may have."""

    min: Annotated[int, _mebibytes(math.ceil), _MEMORY] | None = Field(
        None, description="The least memory, inclusive; rounded up to MiB."
    )
    max: Annotated[int, _mebibytes(math.floor), _MEMORY] | None = Field(
        None, description="The most memory, inclusive; rounded down to MiB."
    )

    @field_validator("max")
    @classmethod
    def _leaves_room(cls, most: int | None, info: ValidationInfo) -> int | None:
        return _checked_max(most, info, "MiB")


def _exclusion(written: str) -> str:
    if not (entry := written.strip()):
        raise ValueError("must not be empty")
    name = entry.removesuffix(".*")
    if not name or "*" in name or (name != entry and "." in name):
        raise ValueError(f"{entry!r}: the only wildcard is <family>.*, as in m5.*")
    if not re.fullmatch(LABEL_VALUE, name, re.ASCII):
        raise ValueError(f"{entry!r} is not a valid label value, so it names no instance type")
    return entry


class InstanceRequirements(Section):
    """Limits on a pool's instance types, by size and by name."""

    cpu: CpuRange = Field(default_factory=CpuRange)
    memory: MemoryRange = Field(default_factory=MemoryRange)
    excluded_instance_types: tuple[Annotated[Text, AfterValidator(_exclusion)], ...] = Field(
        (), description="Types such as `m5.large`, or whole families such as `t3.*`."
    )

    def terms(self) -> Iterator[tuple[str, ValueSet]]:
        """Yields the same limits as requirements: a label key and its allowed values."""
        for trait, bounds in (("cpu", self.cpu), ("memory", self.memory)):
            if bounds.min is not None or bounds.max is not None:
                allowed = ValueSet(absent=False, least=bounds.min, most=bounds.max)
                yield labels.INSTANCE_PREFIX + trait, allowed
        for entry in self.excluded_instance_types:
            key = FAMILY if entry.endswith(".*") else labels.INSTANCE_TYPE
            yield key, ValueSet.of("NotIn", [entry.removesuffix(".*")])
