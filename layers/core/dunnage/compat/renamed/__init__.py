"""The tables of what has moved or been renamed since the release, one module for each area.

A module here may define any of these:

MODULES: released module or package -> where it is.
NAMES: released `module:name` -> `module:name`, where MODULES alone does not lead there.
MEMBERS: `module:Class` -> {released attribute: its name}.
ARGUMENTS: released argument name -> the names that stand for it, in modules that have moved.
"""

import pkgutil
from importlib import import_module
from typing import Any


def _rows(table: str) -> list[tuple[str, Any]]:
    areas = (import_module(f"{__name__}.{area.name}") for area in pkgutil.iter_modules(__path__))
    return [row for area in areas for row in getattr(area, table, {}).items()]


MODULES: dict[str, str] = dict(_rows("MODULES"))
NAMES: dict[str, str] = dict(_rows("NAMES"))
MEMBERS: list[tuple[str, dict[str, str]]] = _rows("MEMBERS")
ARGUMENTS: list[tuple[str, tuple[str, ...]]] = _rows("ARGUMENTS")
