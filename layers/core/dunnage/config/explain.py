"""Turns pydantic's errors into faults that say what to do."""

import re
from collections.abc import Iterator
from typing import Any, get_args

from pydantic_core import ErrorDetails

from dunnage.config.faults import Fault, FieldPath, suggestion
from dunnage.config.schema.limits import EVERY_ZONE
from dunnage.config.schema.section import Section

_EXPECTED = {
    "model_type": "a mapping of fields",
    "dict_type": "a mapping",
    "tuple_type": "a list",
    "list_type": "a list",
    "string_type": "text",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
    "float_type": "a number",
    "float_parsing": "a number",
    "finite_number": "a number",
    "greater_than_equal": "at least {ge:.10g}",
    "less_than_equal": "at most {le:.10g}",
    "less_than": "less than {lt:.10g}",
}


def explain(error: ErrorDetails, model: type[Section]) -> Fault:
    """Returns one of pydantic's errors as a fault, in the user's field names and with advice."""
    path = written_path(error, model)
    kind, context = error["type"], error.get("ctx", {})
    if kind == "extra_forbidden":
        cause = _unknown_field(path, model)
    elif kind == "missing":
        cause = "is required"
    elif kind == "value_error":
        cause = str(context["error"])
    elif kind in ("literal_error", "enum"):
        choices = re.findall("'(.*?)'", context["expected"])
        listed = " or ".join(filter(None, (", ".join(choices[:-1]), choices[-1])))
        cause = f"must be {listed}, not {_shown(error['input'])}"
        cause += suggestion(str(error["input"]), choices) if len(choices) > 1 else ""
    elif kind == "too_long":
        cause = f"may have at most {context['max_length']} entries"
    elif kind == "too_short":
        cause = "needs at least one entry"
    elif kind in _EXPECTED:
        cause = f"must be {_EXPECTED[kind].format(**context)}, not {_shown(error['input'])}"
    else:
        cause = error["msg"]
    return Fault(cause, path)


def written_path(error: ErrorDetails, model: type[Section]) -> FieldPath:
    """Returns an error's path as the user writes it, where pydantic may give Python names."""
    path: list[str | int] = []
    section: type[Section] | None = model
    for step in error["loc"]:
        if step == "[key]" or (step == EVERY_ZONE and path[-1:] == ["nodesPerZone"]):
            continue
        if section and isinstance(step, str):
            if step in section.model_fields and error["type"] != "extra_forbidden":
                step = section.model_fields[step].alias or step
            section = _fields(section).get(step)
        path.append(step)
    return tuple(path)


def _shown(value: Any) -> str:
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    return "empty" if value is None else repr(value)[:100]


def _unknown_field(path: FieldPath, model: type[Section]) -> str:
    *above, name = (step for step in path if isinstance(step, str))
    sections = dict(_sections(model))
    section = sections[tuple(above)]
    if name in section.hints:
        return f"unknown field: {section.hints[name]}"
    homes = [home for home, other in sections.items() if name in _fields(other)]
    below = [home for home in homes if list(home[: len(above)]) == above]
    close = suggestion(name, _fields(section))
    if len(below) == 1:
        return f"unknown field: it belongs under {'.'.join(below[0][len(above) :])}:"
    if close:
        return f"unknown field{close}"
    if len(homes) == 1:
        return f"unknown field: it belongs at {'.'.join((*homes[0], name))}"
    advice = section.hints.get("*") or f"the fields here are {', '.join(_fields(section))}"
    return f"unknown field: {advice}"


def _sections(
    section: type[Section], path: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], type[Section]]]:
    yield path, section
    for name, inner in _fields(section).items():
        if inner and name != "status":
            yield from _sections(inner, (*path, name))


def _fields(section: type[Section]) -> dict[str, type[Section] | None]:
    """Returns each field by its written name, with the section that it holds, if any."""
    return {
        field.alias or name: _section_in(field.annotation)
        for name, field in section.model_fields.items()
    }


def _section_in(annotation: Any) -> type[Section] | None:
    for candidate in (annotation, *get_args(annotation)):
        if isinstance(candidate, type) and issubclass(candidate, Section):
            return candidate
    return None
