"""Reads what all Kubernetes objects have in common: metadata, owners and conditions."""

import re
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

from dunnage.kube.rules import LABELS, fields, flag, integer, list_of, mapping, text, timestamp
from dunnage.kube.transport import Json
from dunnage.model.labels import DO_NOT_DISRUPT
from dunnage.model.pods import FOREVER

DEFAULT_NAMESPACE = "default"

METADATA_FIELDS = {
    "name": text,
    "namespace": text,
    "uid": text,
    "generation": integer(most=2**63),
    "labels": LABELS,
    "annotations": mapping,
    "creationTimestamp": timestamp,
    "deletionTimestamp": timestamp,
    "ownerReferences": list_of(fields({"kind": text, "name": text, "controller": flag})),
}
METADATA = fields(METADATA_FIELDS, required=["name"])


def _condition_status(value: Any) -> str:
    return text(value).capitalize()  # YAML reads a bare True as a boolean


CONDITIONS = list_of(
    fields(
        {
            "type": text,
            "status": _condition_status,
            "reason": text,
            "message": str,
            "lastTransitionTime": timestamp,
        }
    )
)

_SECONDS = {"h": 3600, "ms": 1e-3, "m": 60, "s": 1}
_SPAN = re.compile(rf"(\d{{1,6}}(?:\.\d+)?)({'|'.join(_SECONDS)})")
_DURATION = re.compile(f"(?:{_SPAN.pattern}){{1,4}}")


def namespace_of(metadata: Json) -> str:
    return metadata.get("namespace") or DEFAULT_NAMESPACE


def controller_of(metadata: Json) -> tuple[str, str]:
    """Returns the kind and name of an object's controller, or two empty strings."""
    for owner in metadata.get("ownerReferences") or ():
        if owner.get("controller", True):
            return str(owner.get("kind") or ""), str(owner.get("name") or "")
    return "", ""


def condition(status: Json, kind: str) -> Json:
    """Returns the status condition of that type, or an empty mapping if there is none."""
    conditions: Iterable[Json] = status.get("conditions") or ()
    for candidate in conditions:
        if candidate.get("type") == kind:
            return candidate
    return {}


def protected_until(annotations: Json, started: Any) -> datetime | None:
    """Returns when a `do-not-disrupt` annotation stops protecting, or None if there is none.

    A duration counts from `started`. A value that cannot be read protects for ever, as "true" does.
    """
    value = annotations.get(DO_NOT_DISRUPT)
    if value is None or (value := str(value).strip().lower()) in ("", "false"):
        return None
    if started is None or not _DURATION.fullmatch(value):
        return FOREVER
    seconds = sum(float(amount) * _SECONDS[unit] for amount, unit in _SPAN.findall(value))
    return timestamp(started) + timedelta(seconds=seconds)
