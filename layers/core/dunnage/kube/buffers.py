"""Makes a buffer's placeholder pod from its PodTemplate, or from the workload that it names."""

from dataclasses import replace

from dunnage.kube.admission import Admission
from dunnage.kube.pods import PodParser
from dunnage.kube.rules import Fault, Malformed, fields, integer
from dunnage.kube.spelling import misspelt_fields
from dunnage.kube.templates import TEMPLATE, pod_from_template
from dunnage.kube.transport import Json
from dunnage.model.buffers import PLACEHOLDER_PRIORITY, Buffer, ResolvedBuffer
from dunnage.model.pods import Pod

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
        pod = _placeholder(buffer, spec["template"], admission)
    except Malformed as error:
        return ResolvedBuffer(buffer, problem=f"{source} cannot be read: {error}")
    if pod.shape.unsupported:
        return ResolvedBuffer(buffer, problem=f"in {source}, {pod.shape.unsupported}")
    return ResolvedBuffer(buffer, pod, spec.get("replicas", 1))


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


def _placeholder(buffer: Buffer, template: Json, admission: Admission) -> Pod:
    """Returns a pod with the template's shape and labels, less its volumes and its priority."""
    name, owner_kind = f"buffer:{buffer.name}", "CapacityBuffer"
    parser = PodParser(admission, offline=True)
    pod = pod_from_template(parser, template, buffer.namespace, name, owner_kind)
    shape = replace(pod.shape, priority=PLACEHOLDER_PRIORITY)
    return Pod(buffer.namespace, name, shape, pod.labels, owner_kind=owner_kind)
