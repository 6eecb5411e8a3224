"""Builds the JSON Schema with which editors complete and check configuration."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from dunnage.config.parsing import MODELS


class _Untitled(GenerateJsonSchema):
    """A schema generator that gives fields no titles, which would be their Python names."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema() -> dict[str, Any]:
    """Returns the schema of our kinds. Other kinds pass, so it suits files that mix them."""
    _, schema = models_json_schema(
        [(model, "validation") for model in MODELS.values()], schema_generator=_Untitled
    )
    for kind in MODELS:
        schema["$defs"][kind]["properties"]["status"] = {"description": "Not read."}
    del schema["$defs"]["ClassStatus"]
    by_kind = [
        {
            "if": {"properties": {"kind": {"const": kind}}, "required": ["kind"]},
            "then": {"$ref": f"#/$defs/{kind}"},
        }
        for kind in MODELS
    ]
    return {
        "$schema": _Untitled.schema_dialect,
        "title": "Dunnage configuration",
        "properties": {"kind": {"type": "string", "examples": list(MODELS)}},
        "allOf": by_kind,
        **schema,
    }
