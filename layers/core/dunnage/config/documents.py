"""Tells configuration from other objects, and reads one document of it as a user wrote it."""

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from dunnage.config.faults import Fault, FieldPath, suggestion
from dunnage.config.parsing import MODELS, Document, Parsed, dig, parse
from dunnage.config.placeholders import fill
from dunnage.config.surrogates import surrogate_faults

MAX_DOCUMENT_KIB = 256

_GROUPS = ("karpenter.sh", "karpenter.k8s.aws", "dunnage")
_CURRENT = {
    "NodePool": "karpenter.sh/v1",
    "EC2NodeClass": "karpenter.k8s.aws/v1",
    "Settings": "dunnage/v1",
}
_RENAMED = {"Provisioner": "NodePool", "AWSNodeTemplate": "EC2NodeClass"}
_KARPENTERS_OWN = ("NodeClaim", "Machine")
_MAKE_PODS = ("CronJob", "ReplicaSet", "ReplicationController")
_AUTO_MODE = "eks.amazonaws.com"
_KEPT_BY_KUBERNETES = ("status", "metadata")


@dataclass(frozen=True, slots=True)
class Entry:
    """One NodePool, EC2NodeClass or Settings of the input, with its faults and its valid part."""

    document: dict[str, Any]  # filled in, without what an API server adds
    sound: Document | None  # without its faulty fields
    faults: tuple[Fault, ...] = ()
    left_out: tuple[FieldPath, ...] = ()  # the faulty or unfilled fields, which `sound` lacks
    placeholders: frozenset[str] = frozenset()

    @property
    def key(self) -> tuple[str, str]:
        """The document's kind and name."""
        name = self.sound.metadata.name if self.sound else dig(self.document, "metadata", "name")
        return self.document["kind"], str(name)

    def left_out_of(self, *fields: str) -> bool:
        """Returns whether anything at or under a field of these names was dropped as faulty."""
        return any(step in fields for path in self.left_out for step in path)


def remark_on(document: Mapping[str, Any], other_kinds: Collection[str]) -> Fault | None:
    """Returns why an object that looks meant for Dunnage is refused or skipped, if it is."""
    kind, version = document["kind"], str(document.get("apiVersion", ""))
    if not _may_be_ours(document):
        return _remark_on_other(document, [*other_kinds, *_CURRENT])
    if current := _RENAMED.get(kind):
        cause = f"this is an older form; write a {_CURRENT[current]} {current}"
        return Fault(cause, ("kind",))
    if kind in _CURRENT and ("alpha" in version or "beta" in version):
        return Fault(f"{version} is an older form; write it as {_CURRENT[kind]}", ("apiVersion",))
    reference = dig(document, "spec", "template", "spec", "nodeClassRef", "group")
    if kind == "NodePool" and reference == _AUTO_MODE:
        return Fault("skipped: this pool belongs to EKS Auto Mode", warning=True)
    if kind == "NodeOverlay":
        return Fault("skipped: overlays are not applied to prices or capacity", warning=True)
    if kind not in (*_CURRENT, *_KARPENTERS_OWN):
        advice = suggestion(kind, _CURRENT) or f"; the kinds are {', '.join(_CURRENT)}"
        return Fault(f"unknown kind{advice}", ("kind",))
    return None


def entry_of(
    document: Mapping[str, Any], values: Mapping[str, str], *, strict: bool
) -> Entry | None:
    """Returns a configuration document filled in and parsed, or None for any other object.

    With `strict`, a placeholder that `values` does not fill is an error.
    """
    if document["kind"] not in MODELS or not _may_be_ours(document):
        return None
    written = {name: part for name, part in document.items() if name not in _KEPT_BY_KUBERNETES}
    written["metadata"] = {"name": dig(document, "metadata", "name")}
    if len(json.dumps(written)) > MAX_DOCUMENT_KIB * 1024:
        return Entry(written, None, (Fault(f"is larger than {MAX_DOCUMENT_KIB} KiB"),))
    filled, placeholders = fill(written, values)
    names = frozenset(name for _, name in placeholders)
    if faults := tuple(surrogate_faults(filled)):
        return Entry(filled, None, faults, placeholders=names)
    parsed = parse(MODELS[document["kind"]], filled)
    unfilled = [(path, name) for path, name in placeholders if name not in values]
    return Entry(
        filled,
        parsed.sound,
        (*parsed.faults, *_unfilled_faults(parsed, unfilled, strict)),
        tuple(fault.path for fault in parsed.faults + parsed.unfilled),
        names,
    )


def _may_be_ours(document: Mapping[str, Any]) -> bool:
    """Returns whether the API group is ours or nearly so. Other projects have a NodePool too."""
    group = str(document.get("apiVersion") or "").partition("/")[0]
    if document["kind"] in _CURRENT and ("." not in group or suggestion(group, _GROUPS)):
        return True
    return group in _GROUPS


def _remark_on_other(document: Mapping[str, Any], kinds: Collection[str]) -> Fault | None:
    kind, group = document["kind"], str(document.get("apiVersion") or "").rpartition("/")[0]
    has_template = dig(document, "spec", "template", "spec", "containers") is not None
    makes_pods = has_template if "." in group else kind in _MAKE_PODS
    if makes_pods and not dig(document, "metadata", "ownerReferences"):
        return Fault(f"skipped: a {kind} stands for no pods", warning=True)
    if "." in group:
        return None
    close = suggestion(kind, kinds, cutoff=0.85)
    return Fault(f"unknown kind{close}", ("kind",)) if close else None


def _unfilled_faults(
    parsed: Parsed, unfilled: list[tuple[FieldPath, str]], strict: bool
) -> Iterator[Fault]:
    left_out = {fault.path for fault in parsed.unfilled}
    is_vital = parsed.sound is None and not parsed.faults
    for path, name in unfilled:
        is_error = strict or (is_vital and path in left_out)
        effect = ", so this is left out" if path in left_out and not is_error else ""
        cause = f"{name} is not filled in{effect}; give --set {name}=VALUE"
        yield Fault(cause, path, warning=not is_error)
    # A value given by --set may itself look like a placeholder.
    yield from (
        fault for fault in parsed.unfilled if all(fault.path != path for path, _ in unfilled)
    )
