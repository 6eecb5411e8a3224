"""The base model that every part of a document shares.

A rule that spans fields is a validator of the later field, not of the model: pydantic skips a
model's validators once any field has failed, and we report every fault at once.
"""

from collections.abc import Mapping
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, ValidationInfo, model_validator
from pydantic.alias_generators import to_camel

from dunnage.config.schema.values import Name


class Section(BaseModel):
    """The base of every part of a document: camelCase names, no unknown fields, null as unset."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        extra="forbid",
        frozen=True,
        defer_build=True,
    )

    # What to say about fields that users are known to write here, by name; "*" for any other.
    hints: ClassVar[Mapping[str, str]] = {}

    @model_validator(mode="before")
    @classmethod
    def _null_is_unset(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        return {name: value for name, value in fields.items() if value is not None}


class Metadata(Section):
    """An object's `metadata`, of which only the name is read."""

    model_config = ConfigDict(extra="ignore")

    name: Name


def left_out(info: ValidationInfo, *fields: str) -> bool:
    """Returns whether these earlier fields are all unset. One that failed counts as set."""
    return all(field in info.data and info.data[field] in (None, (), {}) for field in fields)
