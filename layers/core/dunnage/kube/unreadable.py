"""Reads what can be read of a faulty live object, and reports what could not.

The API server accepts some values that make no sense, and newer ones add fields. Such an object
must affect only what depends on it, so it is read again without its faulty fields.
"""

from collections import defaultdict
from collections.abc import Callable, Collection
from typing import Any, TypeVar

from dunnage.kube.rules import Malformed, Path
from dunnage.kube.transport import Json

T = TypeVar("T")

_MAX_CAUSE = 300


def parse_without_faults(raw: Json, parse: Callable[[Json], T], error: Malformed) -> T:
    """Parses an object again without the fields that `error` names. `raw` is not changed.

    A part that lacks a required field is dropped whole. Raises Malformed if that is the object.
    """
    while True:
        paths = {_existing_part(raw, fault.path) for fault in error.faults}
        if () in paths:
            raise error
        raw = _without(raw, paths)
        try:
            return parse(raw)
        except Malformed as next_error:
            error = next_error


def _existing_part(value: Any, path: Path) -> Path:
    """Returns the longest start of a path that leads to a part of the value."""
    for depth, step in enumerate(path):
        try:
            value = value[step]
        except (LookupError, TypeError):
            return path[:depth]
    return path


def _without(value: Any, paths: Collection[Path]) -> Any:
    if not paths:
        return value
    kept = {
        step: _without(part, [path[1:] for path in paths if path[0] == step])
        for step, part in (value.items() if isinstance(value, dict) else enumerate(value))
        if (step,) not in paths
    }
    return kept if isinstance(value, dict) else list(kept.values())


def key_of(raw: Json) -> str:
    """Returns an object's `namespace/name`, or just its name if it has no namespace."""
    metadata = raw["metadata"]
    return "/".join(str(metadata[part]) for part in ("namespace", "name") if metadata.get(part))


class Problems:
    """The objects of one reading that could not be read whole, as lines for an operator.

    Objects of one kind and namespace with the same fault, as replicas have, share a line.
    """

    def __init__(self) -> None:
        self._keys: dict[tuple[str, str, str, str], list[str]] = defaultdict(list)

    def add(self, kind: str, key: str, cause: str, effect: str) -> None:
        namespace = key.rpartition("/")[0]
        self._keys[kind, namespace, cause[:_MAX_CAUSE], effect].append(key)

    def keys_of(self, kind: str) -> list[str]:
        """Returns the keys of the reported objects of one kind."""
        return [key for group, keys in self._keys.items() if group[0] == kind for key in keys]

    def lines(self) -> tuple[str, ...]:
        return tuple(
            f"Cannot use {kind} {first}{f' and {len(others)} more' if others else ''}"
            f" ({cause}), so {effect}"
            for (kind, _, cause, effect), (first, *others) in self._keys.items()
        )
