"""The JSON Schema that editors complete and check configuration by."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from dunnage.config.parsing import MODELS


class _Untitled(GenerateJsonSchema):
    """Pydantic would title each field with its Python name."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema() -> dict[str, Any]:
    """Objects of other kinds pass, so that it can be set for files that mix them in."""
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
