from dunnage.config.json_schema import json_schema
from scripts.field_reference import PAGE, page


def test_the_field_reference_is_current():
    assert PAGE.read_text(encoding="utf-8") == page(), "run python -m scripts.field_reference"


def test_the_reference_names_every_field():
    sections = [definition.get("properties", {}) for definition in json_schema()["$defs"].values()]
    names = {name for fields in sections if "apiVersion" not in fields for name in fields}
    text = page()
    assert [name for name in names if f"{name}`" not in text and f"{name}." not in text] == []
