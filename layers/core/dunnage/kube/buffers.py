"""Makes a buffer's placeholder pod from its PodTemplate, or from the workload that it names."""

from collections.abc import Sequence
from dataclasses import replace

from dunnage.kube.admission import Admission
from dunnage.kube.pods import PodParser
from dunnage.kube.rules import Fault, Malformed, fields, integer
from dunnage.kube.spelling import misspelt_fields
from dunnage.kube.templates import TEMPLATE, pod_from_template
from dunnage.kube.transport import Json
from dunnage.model.buffers import PLACEHOLDER_PRIORITY, Buffer, ResolvedBuffer
from dunnage.model.pods import Pod
from dunnage.model.requirements import UNCONSTRAINED

_SPEC = fields({"template": TEMPLATE, "replicas": integer()}, required=["template"])
_WORKLOAD = fields({"spec": _SPEC}, required=["spec"])


def resolve(buffer: Buffer, workload: Json | None, admission: Admission) -> ResolvedBuffer:
    """Returns the buffer with its placeholder, or with the reason why it has none.

    `workload` is the raw object that its `scalableRef` names, if there is one.
    """
    source = f"{buffer.source_kind} {buffer.namespace}/{buffer.source_name}"
    if buffer.template is not None:
        workload = {"spec": {"template": buffer.template}}
    if workload is None:
        return ResolvedBuffer(buffer, problem=f"there is no {source}")
    try:
        spec = _WORKLOAD(workload)["spec"]
        parser = PodParser(admission, offline=True)
        pod = pod_from_template(parser, spec["template"], buffer.namespace, buffer.name, "")
    except Malformed as error:
        return ResolvedBuffer(buffer, problem=f"{source} cannot be read: {error}")
    if pod.shape.unsupported:
        return ResolvedBuffer(buffer, problem=f"in {source}, {pod.shape.unsupported}")
    return ResolvedBuffer(buffer, _placeholder(buffer, pod), spec.get("replicas", 1))


def resolve_from_pods(buffer: Buffer, pods: Sequence[Pod]) -> ResolvedBuffer:
    """Returns the buffer with a placeholder like the newest of its workload's pods.

    A dump of a cluster has the pods, but often not the workload.
    """
    newest = max(pods, key=lambda pod: (pod.created_at, pod.name))
    replicas = sum(not pod.terminating for pod in pods)
    return ResolvedBuffer(buffer, _placeholder(buffer, newest), replicas)


def template_faults(template: Json) -> list[Fault]:
    """Returns what is faulty or misspelt in a PodTemplate's `template`, with the object's paths."""
    workload = {"kind": "PodTemplate", "spec": {"template": template}}
    faults = list(misspelt_fields(workload))
    try:
        parsed = _WORKLOAD(workload)["spec"]["template"]
        pod_from_template(PodParser(Admission(), offline=True), parsed, "default", "pod", "")
    except Malformed as error:
        faults += error.faults
    return [Fault(fault.path[1:], fault.cause) for fault in faults]


def _placeholder(buffer: Buffer, like: Pod) -> Pod:
    """Returns a pod with another's shape and labels, less its volumes and its priority."""
    shape = replace(
        like.shape, priority=PLACEHOLDER_PRIORITY, volume_terms=(UNCONSTRAINED,), attachments=()
    )
    name = f"buffer:{buffer.name}"
    return Pod(buffer.namespace, name, shape, like.labels, owner_kind="CapacityBuffer")
