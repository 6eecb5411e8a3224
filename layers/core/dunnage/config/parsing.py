"""Parses one document, and keeps what is valid in it so that later checks can still run."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, get_args

from pydantic import ValidationError

from dunnage.config.explain import explain
from dunnage.config.faults import Fault, FieldPath
from dunnage.config.placeholders import is_unfilled
from dunnage.config.schema.buffers import CapacityBuffer, PodTemplate
from dunnage.config.schema.node_class import EC2NodeClass
from dunnage.config.schema.node_overlay import NodeOverlay
from dunnage.config.schema.node_pool import NodePool
from dunnage.config.schema.settings import Settings

Document = NodePool | EC2NodeClass | Settings | NodeOverlay | CapacityBuffer | PodTemplate
MODELS: Mapping[str, type[Document]] = {model.__name__: model for model in get_args(Document)}


@dataclass(frozen=True, slots=True)
class Parsed:
    """The result of parsing a document: its valid part, and what is wrong with the rest."""

    sound: Document | None  # without its faulty fields; None when it cannot do without them
    faults: tuple[Fault, ...] = ()
    unfilled: tuple[Fault, ...] = ()  # faults that come only of a placeholder


def parse(model: type[Document], document: Mapping[str, Any]) -> Parsed:
    """Parses a document, dropping faulty fields until what remains is valid or nothing remains."""
    remains = json.loads(json.dumps(document))  # a copy in which YAML aliases share nothing
    first_faults: list[Fault] = []
    sound = None
    while remains and not sound:
        try:
            sound = model.model_validate(remains)
        except ValidationError as failure:
            errors = failure.errors(include_url=False)
            # Pydantic also calls a list too short when it is only that its entries failed.
            faults = [
                explain(error, model)
                for error in errors
                if error["type"] != "too_short" or not error["input"]
            ]
            first_faults = first_faults or faults
            _prune(remains, [fault.path for fault in faults])
    unfilled = [fault for fault in first_faults if _holds_placeholder(document, fault.path)]
    return Parsed(
        sound, tuple(fault for fault in first_faults if fault not in unfilled), tuple(unfilled)
    )


def dig(document: Any, *path: str | int) -> Any:
    """Returns the value at a path of a document that may have any shape, or None."""
    for step in path:
        if isinstance(document, Mapping):
            document = document.get(step)
        elif isinstance(document, list) and isinstance(step, int) and step < len(document):
            document = document[step]
        else:
            return None
    return document


def _holds_placeholder(document: Mapping[str, Any], path: FieldPath) -> bool:
    return bool(path) and (is_unfilled(path[-1]) or is_unfilled(dig(document, *path)))


def _prune(document: dict[str, Any], paths: list[FieldPath]) -> None:
    """Removes the field at each path or, if that is missing, the nearest parent that exists."""
    targets = set()
    for path in paths:
        while path and not _exists(document, path):
            path = path[:-1]
        targets.add(path)
    # Deepest and last first, so that no removal moves another's target.
    for path in sorted(
        targets, key=lambda target: [(isinstance(step, int), step) for step in target], reverse=True
    ):
        if path:
            del dig(document, *path[:-1])[path[-1]]
        else:
            document.clear()


def _exists(document: dict[str, Any], path: FieldPath) -> bool:
    parent = dig(document, *path[:-1])
    return path[-1] in parent if isinstance(parent, dict) else isinstance(path[-1], int)
