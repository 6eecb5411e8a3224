"""Tells configuration from other objects, and reads one document of it as a user wrote it."""

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from dunnage.config.faults import Fault, FieldPath, suggestion
from dunnage.config.parsing import MODELS, Document, Parsed, dig, parse
from dunnage.config.placeholders import fill
from dunnage.config.spec_annotation import SPEC_ANNOTATION, with_annotation
from dunnage.config.surrogates import surrogate_faults

MAX_DOCUMENT_KIB = 256

_GROUPS = ("karpenter.sh", "karpenter.k8s.aws", "dunnage")
API_VERSIONS = {
    "NodePool": "karpenter.sh/v1",
    "EC2NodeClass": "karpenter.k8s.aws/v1",
    "Settings": "dunnage/v1",
    "NodeOverlay": "karpenter.sh/v1alpha1",
    "CapacityBuffer": "autoscaling.x-k8s.io/v1beta1",
    "PodTemplate": "v1",
}
CLUSTER_KINDS = ("NodePool", "EC2NodeClass", "NodeOverlay", "CapacityBuffer")  # those with a CRD
NAMESPACED_KINDS = ("CapacityBuffer", "PodTemplate")
_RENAMED = {"Provisioner": "NodePool", "AWSNodeTemplate": "EC2NodeClass"}
_KARPENTERS_OWN = ("NodeClaim", "Machine")
_MAKE_PODS = ("CronJob", "ReplicaSet", "ReplicationController")
# Other projects' kinds that run pods, even if they only refer to a template that is elsewhere.
_RUN_PODS = ("SparkApplication", "RayCluster", "RayJob", "Workflow", "CronWorkflow", "PipelineRun")
_AUTO_MODE = "eks.amazonaws.com"
_SPEC_ANNOTATION = ("metadata", "annotations", SPEC_ANNOTATION)
_KEPT_BY_KUBERNETES = ("status", "metadata")
# No plan depends on these fields of a container, and they may hold secrets or a shell's ${NAME}.
_NOT_STORED = (
    *("env", "envFrom", "command", "args", "lifecycle"),
    *("livenessProbe", "readinessProbe", "startupProbe"),
)


@dataclass(frozen=True, slots=True)
class Entry:
    """One configuration document of the input, with its faults and its valid part."""

    document: dict[str, Any]  # filled in, without what an API server adds
    sound: Document | None  # without its faulty fields
    faults: tuple[Fault, ...] = ()
    left_out: tuple[FieldPath, ...] = ()  # the faulty or unfilled fields, which `sound` lacks
    placeholders: frozenset[str] = frozenset()

    @property
    def key(self) -> tuple[str, str]:
        """The document's kind and name, which is `namespace/name` if it has a namespace."""
        return key_of_document(self.document, self.sound.metadata.name if self.sound else None)

    def left_out_of(self, *fields: str) -> bool:
        """Returns whether anything at or under a field of these names was dropped as faulty."""
        return any(step in fields for path in self.left_out for step in path)


def key_of_document(document: Mapping[str, Any], name: str | None = None) -> tuple[str, str]:
    """Returns the `key` of a document's entry. `name` is its name as parsed, if it has been."""
    name = name or str(dig(document, "metadata", "name"))
    if document["kind"] in NAMESPACED_KINDS:
        name = f"{dig(document, 'metadata', 'namespace') or 'default'}/{name}"
    return document["kind"], name


def plural_of(kind: str) -> str:
    """Returns a kind's name in API paths, such as `ec2nodeclasses`."""
    return kind.lower() + ("es" if kind.endswith("s") else "s")


def remark_on(document: Mapping[str, Any], other_kinds: Collection[str]) -> Fault | None:
    """Returns why an object that looks meant for Dunnage is refused or skipped, if it is."""
    kind, version = document["kind"], str(document.get("apiVersion", ""))
    if not _may_be_ours(document):
        return _remark_on_other(document, [*other_kinds, *API_VERSIONS])
    if current := _RENAMED.get(kind):
        cause = f"this is an older form; write a {API_VERSIONS[current]} {current}"
        return Fault(cause, ("kind",))
    if API_VERSIONS.get(kind, "").endswith("/v1") and ("alpha" in version or "beta" in version):
        return Fault(
            f"{version} is an older form; write it as {API_VERSIONS[kind]}", ("apiVersion",)
        )
    reference = dig(document, "spec", "template", "spec", "nodeClassRef", "group")
    if kind == "NodePool" and reference == _AUTO_MODE:
        return Fault("skipped: this pool belongs to EKS Auto Mode", warning=True)
    if kind not in (*API_VERSIONS, *_KARPENTERS_OWN):
        advice = suggestion(kind, API_VERSIONS) or f"; the kinds are {', '.join(API_VERSIONS)}"
        return Fault(f"unknown kind{advice}", ("kind",))
    return None


def entry_of(
    document: Mapping[str, Any], values: Mapping[str, str], *, strict: bool, remedy: str = ""
) -> Entry | None:
    """Returns a configuration document filled in and parsed, or None for any other object.

    With `strict`, a placeholder that `values` does not fill is an error. `remedy` says what to do
    about one, where that is not to give `--set`.
    """
    if document["kind"] not in MODELS or not _may_be_ours(document):
        return None
    written = {name: part for name, part in document.items() if name not in _KEPT_BY_KUBERNETES}
    written["metadata"] = _metadata_of(document)
    if document["kind"] == "PodTemplate" and "template" in written:
        written["template"] = _as_stored(written["template"])
    if (annotation := dig(document, *_SPEC_ANNOTATION)) is not None:
        try:
            written["spec"] = with_annotation(written.get("spec"), annotation)
        except ValueError as error:
            return Entry(written, None, (Fault(str(error), _SPEC_ANNOTATION),))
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
        (*parsed.faults, *_unfilled_faults(parsed, unfilled, strict, remedy)),
        tuple(fault.path for fault in parsed.faults + parsed.unfilled),
        names,
    )


def _metadata_of(document: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the part of a document's metadata that is configuration."""
    metadata = {"name": dig(document, "metadata", "name")}
    if document["kind"] in NAMESPACED_KINDS:
        metadata["namespace"] = dig(document, "metadata", "namespace") or "default"
    annotations = dig(document, "metadata", "annotations")
    if document["kind"] == "CapacityBuffer" and isinstance(annotations, dict):
        ours = {key: text for key, text in annotations.items() if str(key).startswith("dunnage")}
        ours.pop(SPEC_ANNOTATION, None)
        metadata |= {"annotations": ours} if ours else {}
    return metadata


def _as_stored(template: Any) -> Any:
    """Returns a copy of a pod template whose containers lack what they run."""
    template = json.loads(json.dumps(template))
    for name in ("containers", "initContainers"):
        containers = dig(template, "spec", name)
        for container in containers if isinstance(containers, list) else ():
            for field in _NOT_STORED if isinstance(container, dict) else ():
                container.pop(field, None)
    return template


def _may_be_ours(document: Mapping[str, Any]) -> bool:
    """Returns whether the API group is ours or nearly so. Other projects have a NodePool too."""
    group = str(document.get("apiVersion") or "").partition("/")[0]
    if current := API_VERSIONS.get(document["kind"]):
        return "." not in group or bool(suggestion(group, (*_GROUPS, current.partition("/")[0])))
    return group in _GROUPS


def _remark_on_other(document: Mapping[str, Any], kinds: Collection[str]) -> Fault | None:
    kind, group = document["kind"], str(document.get("apiVersion") or "").rpartition("/")[0]
    if "." in group:
        makes_pods = kind in _RUN_PODS or _has_container(document.get("spec"))
    else:
        makes_pods = kind in _MAKE_PODS
    if makes_pods and not dig(document, "metadata", "ownerReferences"):
        return Fault(f"skipped: a {kind} stands for no pods", warning=True)
    if "." in group:
        close = suggestion(kind, ["CapacityBuffer"]) if group == "autoscaling.x-k8s.io" else ""
        return Fault(f"unknown kind{close}", ("kind",)) if close else None
    close = suggestion(kind, kinds, cutoff=0.85)
    return Fault(f"unknown kind{close}", ("kind",)) if close else None


def _has_container(part: Any) -> bool:
    """Returns whether a list of containers, or a container's image, is anywhere in a spec."""
    if isinstance(part, list):
        return any(map(_has_container, part))
    return isinstance(part, dict) and (
        isinstance(part.get("containers"), list)
        or isinstance(part.get("image"), str)
        or any(map(_has_container, part.values()))
    )


def _unfilled_faults(
    parsed: Parsed, unfilled: list[tuple[FieldPath, str]], strict: bool, remedy: str
) -> Iterator[Fault]:
    left_out = {fault.path for fault in parsed.unfilled}
    is_vital = parsed.sound is None and not parsed.faults
    for path, name in unfilled:
        is_error = strict or (is_vital and path in left_out)
        effect = ", so this is left out" if path in left_out and not is_error else ""
        cause = f"{name} is not filled in{effect}; {remedy or f'give --set {name}=VALUE'}"
        yield Fault(cause, path, warning=not is_error)
    # A value given by --set may itself look like a placeholder.
    yield from (
        fault for fault in parsed.unfilled if all(fault.path != path for path, _ in unfilled)
    )
