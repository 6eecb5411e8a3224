"""What all objects have in common: metadata, owners and conditions."""

import re
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

from dunnage.kube.rules import LABELS, fields, flag, list_of, mapping, moment, text, whole
from dunnage.kube.transport import Json
from dunnage.model.labels import DO_NOT_DISRUPT
from dunnage.model.pods import FOREVER

DEFAULT_NAMESPACE = "default"

METADATA_FIELDS = {
    "name": text,
    "namespace": text,
    "uid": text,
    "generation": whole(most=2**63),
    "labels": LABELS,
    "annotations": mapping,
    "creationTimestamp": moment,
    "deletionTimestamp": moment,
    "ownerReferences": list_of(fields({"kind": text, "name": text, "controller": flag})),
}
METADATA = fields(METADATA_FIELDS, required=["name"])


def _truth(value: Any) -> str:
    return text(value).capitalize()  # YAML reads a bare True as a boolean


CONDITIONS = list_of(
    fields(
        {
            "type": text,
            "status": _truth,
            "reason": text,
            "message": str,
            "lastTransitionTime": moment,
        }
    )
)

_SECONDS = {"h": 3600, "ms": 1e-3, "m": 60, "s": 1}
_SPAN = re.compile(rf"(\d{{1,6}}(?:\.\d+)?)({'|'.join(_SECONDS)})")
_DURATION = re.compile(f"(?:{_SPAN.pattern}){{1,4}}")


def namespace_of(metadata: Json) -> str:
    return metadata.get("namespace") or DEFAULT_NAMESPACE


def controller_of(metadata: Json) -> tuple[str, str]:
    """The kind and name of what manages the object; empty when nothing does."""
    for owner in metadata.get("ownerReferences") or ():
        if owner.get("controller", True):
            return str(owner.get("kind") or ""), str(owner.get("name") or "")
    return "", ""


def condition(status: Json, kind: str) -> Json:
    """The condition of that type; empty when there is none."""
    conditions: Iterable[Json] = status.get("conditions") or ()
    for found in conditions:
        if found.get("type") == kind:
            return found
    return {}


def protected_until(annotations: Json, started: Any) -> datetime | None:
    """The end of `do-not-disrupt`. A value that cannot be read protects, as "true" does."""
    value = annotations.get(DO_NOT_DISRUPT)
    if value is None or (value := str(value).strip().lower()) in ("", "false"):
        return None
    if started is None or not _DURATION.fullmatch(value):
        return FOREVER
    seconds = sum(float(amount) * _SECONDS[unit] for amount, unit in _SPAN.findall(value))
    return moment(started) + timedelta(seconds=seconds)
