"""Decodes only the fields of a list's items that are used, which is several times quicker."""

import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any, TypedDict

import msgspec

from dunnage.kube.rules import Rule, UsedFields, used_by
from dunnage.kube.transport import Json


class Projection:
    """The fields of an object that some rules read."""

    def __init__(self, *rules: Rule[Any]) -> None:
        self._rules = rules

    def decode_page(self, body: bytes) -> Json:
        """Returns a page of a list, whose items hold at least these fields."""
        try:
            return self._decoder.decode(body)
        except (msgspec.DecodeError, UnicodeError):
            # A field is not of the expected type. The rules will name it, and spare other items.
            page: Json = json.loads(body)
            return page

    @cached_property
    def _decoder(self) -> msgspec.json.Decoder[Json]:
        item = _type_for([used_by(rule) for rule in self._rules])
        return msgspec.json.Decoder(_mapping_of({"metadata": Any, "items": list[item] | None}))  # type: ignore[valid-type]


class ProjectedQuery(dict[str, str]):
    """The query of a list, with the fields that its caller uses. A transport may drop the rest."""

    def __init__(self, query: Mapping[str, str], projection: Projection) -> None:
        super().__init__(query)
        self.projection = projection


def _type_for(uses: list[UsedFields]) -> Any:
    """Returns the type that has msgspec keep all that any of several rules uses of one value."""
    if len(lists := [use[0] for use in uses if isinstance(use, list)]) == len(uses):
        return list[_type_for(lists)] | None  # type: ignore[misc]
    if len(mappings := [use for use in uses if isinstance(use, dict)]) == len(uses):
        names = {name for use in mappings for name in use}
        parts = {name: _type_for([use[name] for use in mappings if name in use]) for name in names}
        return _mapping_of(parts) | None
    return Any


def _mapping_of(parts: dict[str, Any]) -> Any:
    return TypedDict("Fields", parts, total=False)  # type: ignore[operator]
