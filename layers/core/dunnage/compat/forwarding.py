"""An import hook that serves released module paths and names from where the code lives today."""

import sys
from collections.abc import Sequence
from functools import cache, partial
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec
from pkgutil import resolve_name
from types import FunctionType, ModuleType
from typing import Any

from dunnage.compat.renamed import MEMBERS, MODULES, NAMES
from dunnage.compat.signatures import with_released_signature

# The modules that exist today and lack a name, or a class attribute, that they were released with.
_INCOMPLETE = {key.partition(":")[0] for key in (*MODULES, *NAMES, *dict(MEMBERS))}


def install() -> None:
    """Adds the hook to this process's import system."""
    sys.meta_path.insert(0, _Finder())


def current_module(released: str) -> str:
    """Returns today's path of a released module. A package's modules move with it."""
    package = released
    while package and package not in MODULES:
        package = package.rpartition(".")[0]
    return MODULES[package] + released.removeprefix(package) if package else released


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith(("dunnage.", "dunnage_")):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin:
            if name in _INCOMPLETE:
                spec.loader = _CompletingLoader(name, spec.origin)
            return spec
        current = current_module(name)
        if current == name or (moved := find_spec(current)) is None:
            return None
        is_package = moved.submodule_search_locations is not None
        return ModuleSpec(name, _ForwardingLoader(name, moved.origin or ""), is_package=is_package)


class _CompletingLoader(SourceFileLoader):
    """Loads a module of today, and gives it and its classes their released names."""

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        # It has not moved with its package, though a released module may have had that name.
        current = MODULES.get(module.__name__, module.__name__)
        vars(module)["__getattr__"] = partial(_released, module.__name__, current)
        if "__all__" in vars(module):
            vars(module)["__all__"] = [*module.__all__, *_names_moved_from(module.__name__)]
        for key, members in MEMBERS:
            module_name, _, class_name = key.partition(":")
            if module_name == module.__name__:
                for released, current in members.items():
                    _alias(getattr(module, class_name), released, current)


class _ForwardingLoader(SourceFileLoader):
    """Loads a module that has moved, as an empty one that looks each name up on demand."""

    def exec_module(self, module: ModuleType) -> None:
        current = import_module(current_module(module.__name__)).__name__
        vars(module)["__getattr__"] = partial(_released, module.__name__, current)


@cache
def _released(module: str, current: str, name: str) -> Any:
    if name == "__all__":
        return _public_names(module, current)
    key = f"{module}:{name}"
    target = NAMES.get(key, f"{current}:{name}")
    if target != key and not name.startswith("__"):
        member = resolve_name(target)
        # A submodule is left to the import system, which asks for it by its released path.
        if not isinstance(member, ModuleType):
            return with_released_signature(member)
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


def _public_names(module: str, current: str) -> list[str]:
    """Returns what `from module import *` gives: today's public names and the released ones."""
    members = vars(import_module(current))
    names = {name for name, member in members.items() if not isinstance(member, ModuleType)}
    return sorted(name for name in names.union(_names_moved_from(module)) if name[0] != "_")


def _names_moved_from(module: str) -> list[str]:
    return [key.partition(":")[2] for key in NAMES if key.startswith(f"{module}:")]


def _alias(owner: type, released: str, current: str) -> None:
    member = vars(owner).get(current)
    if not isinstance(member, FunctionType | classmethod | staticmethod):
        member = property(
            lambda self: getattr(self, current), lambda self, value: setattr(self, current, value)
        )
    setattr(owner, released, member)
