"""Computes the digests by which a node is known to have drifted from its pool or class."""

import json
from hashlib import sha256
from typing import Any


def digest(fields: dict[str, Any]) -> str:
    """Returns a short hash of the fields.

    Pass only fields that differ from their defaults, so that a release that adds one causes no
    drift.
    """
    return sha256(json.dumps(_without_empties(fields), sort_keys=True).encode()).hexdigest()[:16]


def _without_empties(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    kept = {name: _without_empties(inner) for name, inner in value.items()}
    return {name: inner for name, inner in kept.items() if inner not in ({}, [])}
