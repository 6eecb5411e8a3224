"""Rewrites the field tables of docs/configuration.md from the models."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dunnage.config.json_schema import json_schema
from dunnage.config.parsing import MODELS

PAGE = Path(__file__).parents[1] / "docs" / "configuration.md"
MARK = "<!-- The rest is written by `python -m scripts.field_reference`. -->\n"

_TYPES = {"string": "text", "integer": "whole number", "object": "map", "array": "list"}

Schema = dict[str, Any]


def page() -> str:
    """Returns the whole page: its written introduction, then tables generated from the schema."""
    written_by_hand = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    definitions = json_schema()["$defs"]
    lines = []
    for kind in MODELS:
        fields = definitions[kind]["properties"]
        lines += ["", f"## {kind}", "", definitions[kind]["description"]]
        lines += [f"Its `apiVersion` is {_type(fields['apiVersion'], definitions, ' or ')}."]
        metadata = _resolved(fields["metadata"], definitions)
        if metadata["properties"].keys() != {"name"}:
            lines += _table("metadata", _rows(metadata, definitions, deep=True))
        if "spec" in fields:
            lines += _tables("spec", _resolved(fields["spec"], definitions), definitions)
        else:
            lines += ["", "### `template`", "", fields["template"]["description"]]
    return written_by_hand + MARK + "\n".join(lines) + "\n"


def _tables(path: str, section: Schema, definitions: Schema) -> Iterator[str]:
    """Yields a table for `spec`, and one for each of its fields that has fields of its own."""
    yield from _table(path, _rows(section, definitions, deep=False))
    for name, field in section["properties"].items():
        inner, suffix = _section_in(_resolved(field, definitions), definitions)
        if inner:
            yield from _table(f"{path}.{name}{suffix}", _rows(inner, definitions, deep=True))


def _table(path: str, rows: Iterator[str]) -> Iterator[str]:
    yield from (
        "",
        f"### `{path}`",
        "",
        "| Field | Type | Default | Meaning |",
        "|---|---|---|---|",
    )
    yield from rows


def _rows(section: Schema, definitions: Schema, *, deep: bool, above: str = "") -> Iterator[str]:
    for name, written in section["properties"].items():
        field = _resolved(written, definitions)
        inner, suffix = _section_in(field, definitions)
        default = "required" if name in section.get("required", ()) else _default(field)
        meaning = written.get("description", "")
        if not (deep and inner) or meaning:
            yield f"| `{above}{name}` | {_type(field, definitions)} | {default} | {meaning} |"
        if deep and inner:
            yield from _rows(inner, definitions, deep=True, above=f"{above}{name}{suffix}.")


def _resolved(field: Schema, definitions: Schema) -> Schema:
    """Returns a field's schema with its reference followed, and without the optional null."""
    field = field.get("anyOf", [{}])[0] | field
    return definitions.get(field.get("$ref", "").rpartition("/")[2], {}) | field


def _section_in(field: Schema, definitions: Schema) -> tuple[Schema | None, str]:
    inner = _resolved(field.get("items", field), definitions)
    return (inner if "properties" in inner else None), ("[]" if "items" in field else "")


def _type(field: Schema, definitions: Schema, between: str = ", ") -> str:
    if choices := field.get("enum") or ([field["const"]] if "const" in field else ()):
        return between.join(f"`{choice}`" for choice in choices if choice)
    if "properties" in field:
        return "fields"
    if field.get("items"):
        return f"list of {_type(_resolved(field['items'], definitions), definitions)}"
    name = str(field.get("format") or _TYPES.get(field["type"], field["type"]))
    if keys := field.get("propertyNames", {}).get("enum"):
        return f"map by {', '.join(f'`{key}`' for key in keys)}"
    if field.get("maximum", 1000) < 1000:
        return f"{name}, {field.get('minimum', 0)} to {field['maximum']}"
    return name


def _default(field: Schema) -> str:
    default = field.get("default")
    if default in (None, "", [], {}):
        return ""
    return f"`{default if isinstance(default, str) else json.dumps(default)}`"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
