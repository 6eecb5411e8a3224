"""Fills the `${NAME}`, `$NAME` and `<<NAME>>` that published pool files leave to the reader."""

import re
from collections.abc import Mapping
from typing import Any

from dunnage.config.faults import FieldPath

NAME = re.compile(r"[A-Za-z_][\w.-]*", re.A)
PLACEHOLDER = re.compile(r"\$\{([A-Za-z_][\w.-]*)\}|\$([A-Za-z_]\w*)|<<([A-Za-z_][\w-]*)>>", re.A)


def is_unfilled(value: object) -> bool:
    """Returns whether the value is text that still holds a placeholder."""
    return isinstance(value, str) and PLACEHOLDER.search(value) is not None


def fill(document: Any, values: Mapping[str, str]) -> tuple[Any, list[tuple[FieldPath, str]]]:
    """Returns a filled copy of the document, and the path and name of each placeholder.

    Filling follows parsing, so a value is always text and can never add a field.
    """
    seen: list[tuple[FieldPath, str]] = []

    def text(original: str, path: FieldPath) -> str:
        def replacement(match: re.Match[str]) -> str:
            name = match[1] or match[2] or match[3]
            seen.append((path, name))
            return values.get(name, match[0])

        return PLACEHOLDER.sub(replacement, original)

    def walk(value: Any, path: FieldPath) -> Any:
        if path == ("spec", "userData"):  # its dollar signs belong to the shell
            return value
        if isinstance(value, dict):
            return {
                text(key, (*path, key)): walk(inner, (*path, key)) for key, inner in value.items()
            }
        if isinstance(value, list):
            return [walk(item, (*path, index)) for index, item in enumerate(value)]
        return text(value, path) if isinstance(value, str) else value

    return walk(document, ()), seen
