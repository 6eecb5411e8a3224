"""Makes pods from pod templates, such as the pod that a DaemonSet would put on a new node."""

from dataclasses import replace

from dunnage.kube.images import MAX_IMAGE_BYTES
from dunnage.kube.metadata import METADATA, namespace_of
from dunnage.kube.pods import PodParser
from dunnage.kube.rules import Malformed, faults_under, fields, flag, mapping
from dunnage.kube.transport import Json
from dunnage.model.pods import Pod
from dunnage.model.quantity import TIB
from dunnage.model.resources import CPU, format_amount
from dunnage.model.taints import NO_EXECUTE, NO_SCHEDULE, Toleration

TEMPLATE = fields(
    {"metadata": fields({"labels": mapping, "annotations": mapping}), "spec": mapping},
    required=["spec"],
)
_DAEMON_SET = fields(
    {"metadata": METADATA, "spec": fields({"template": TEMPLATE}, required=["template"])},
    required=["metadata", "spec"],
)
_TEMPLATE_GENERATION = "deprecated.daemonset.template.generation"
_POD_GENERATION = "pod-template-generation"
# Several times what EC2's largest machines have.
_BEYOND_ANY_CPU = 10_000 * 1000
_BEYOND_ANY_AMOUNT = 1024 * TIB


def _tolerating(effect: str, *conditions: str) -> set[Toleration]:
    return {Toleration(f"node.kubernetes.io/{name}", "Exists", "", effect) for name in conditions}


# The DaemonSet controller adds these tolerations to its pods.
_ADDED = _tolerating(NO_EXECUTE, "not-ready", "unreachable") | _tolerating(
    NO_SCHEDULE, "disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"
)
_ADDED_ON_HOST_NETWORK = _ADDED | _tolerating(NO_SCHEDULE, "network-unavailable")


def pod_from_template(
    parser: PodParser, template: Json, namespace: str, name: str, owner_kind: str
) -> Pod:
    """Returns the pod that a workload's `spec.template` makes."""
    metadata = {**template.get("metadata", {}), "namespace": namespace, "name": name}
    try:
        pod = parser.parse({"metadata": metadata, "spec": template["spec"]})
    except Malformed as error:
        raise Malformed(faults_under(("spec", "template"), error)) from None
    runs_to_completion = pod.runs_to_completion or owner_kind == "Job"
    unreadable = pod.unreadable and f"in its template, {pod.unreadable}"
    return replace(
        pod, owner_kind=owner_kind, runs_to_completion=runs_to_completion, unreadable=unreadable
    )


def daemon_from(raw: Json, parser: PodParser) -> Pod | None:
    """Returns the pod that a DaemonSet would put on a new node, or None if it is being deleted.

    `parser` must have read the cluster's pods already, since live daemon pods correct the requests.
    """
    daemon_set = _DAEMON_SET(raw)
    metadata, template = daemon_set["metadata"], daemon_set["spec"]["template"]
    if "deletionTimestamp" in metadata:
        return None
    namespace, name = namespace_of(metadata), metadata["name"]
    pod = pod_from_template(parser, template, namespace, name, "DaemonSet")
    requests = pod.shape.requests
    # Only a live pod shows what webhooks add. One made from an older template may ask too little.
    if live := parser.daemon_pods.get((namespace, name)):
        generation = metadata.get("annotations", {}).get(_TEMPLATE_GENERATION)
        current = generation is not None and live.labels.get(_POD_GENERATION) == str(generation)
        requests = live.shape.requests if current else live.shape.requests | requests
    added = _ADDED_ON_HOST_NETWORK if flag(template["spec"].get("hostNetwork") or False) else _ADDED
    tolerations = tuple(sorted(added.union(pod.shape.tolerations)))
    shape = replace(pod.shape, requests=requests, tolerations=tolerations)
    return replace(pod, shape=shape, pending=False)


def impossible_request(daemon: Pod) -> str:
    """Returns what a daemon asks for that no machine has, or "" if there is nothing.

    Such a daemon runs nowhere, and keeping room for it would rule out every instance type.
    """
    for name, amount in daemon.shape.requests.items():
        if amount > (_BEYOND_ANY_CPU if name == CPU else _BEYOND_ANY_AMOUNT):
            return f"no machine has the {format_amount(name, amount)} {name} that it requests"
    if daemon.shape.image_bytes > MAX_IMAGE_BYTES:
        return f"no image has the {daemon.shape.image_bytes} bytes that it states"
    return ""
