"""Validates a raw pod, and derives its shape from its spec."""

import marshal
from collections.abc import Mapping
from typing import Any

from dunnage.kube import placement
from dunnage.kube.admission import PRIORITY, Admission
from dunnage.kube.metadata import CONDITIONS, METADATA_FIELDS, controller_of, namespace_of
from dunnage.kube.requests import (
    ALLOCATION_FIELDS,
    AMOUNTS,
    CONTAINER_STATUSES,
    RESOURCES,
    effective_requests,
    resize_is_infeasible,
    thousandths,
)
from dunnage.kube.rules import (
    LABELS,
    Malformed,
    Rule,
    fields,
    flag,
    integer,
    list_of,
    mapping,
    one_of,
    text,
    timestamp,
)
from dunnage.kube.transport import Json
from dunnage.kube.volumes import POD_VOLUMES
from dunnage.model.labels import DELETION_COST, DO_NOT_DISRUPT, IMAGE_SIZE
from dunnage.model.pods import PodShape
from dunnage.model.resources import PODS, Resources

MIRROR = "kubernetes.io/config.mirror"  # marks a static pod

_CONTAINERS = list_of(
    fields(
        {
            "name": text,
            "image": text,
            "resources": RESOURCES,
            "ports": placement.PORTS,
            "restartPolicy": one_of("Always", "OnFailure", "Never"),
        }
    )
)
_SIZE_FIELDS: Mapping[str, Rule[Any]] = {"overhead": AMOUNTS, "resources": RESOURCES}
_CONTAINER_FIELDS = {"containers": _CONTAINERS, "initContainers": _CONTAINERS}
# `fingerprint` includes these fields as they are.
_SHAPE_FIELDS: Mapping[str, Rule[Any]] = {
    **_SIZE_FIELDS,
    "nodeSelector": LABELS,
    "tolerations": placement.TOLERATIONS,
    "topologySpreadConstraints": placement.SPREADS,
    "hostNetwork": flag,
    "priority": PRIORITY,
    "priorityClassName": text,
    "runtimeClassName": text,
}
_SPEC = fields(
    {
        **_SHAPE_FIELDS,
        **_CONTAINER_FIELDS,
        "affinity": placement.AFFINITY,
        "resourceClaims": list_of(mapping),
        "volumes": POD_VOLUMES,
        "nodeName": text,
        "restartPolicy": str,
        "schedulingGates": list_of(mapping),
        "terminationGracePeriodSeconds": integer(-(2**63), 2**63),
    },
    required=["containers"],
)
_STATUS = fields(
    {
        **ALLOCATION_FIELDS,
        "phase": text,
        "startTime": timestamp,
        "nominatedNodeName": text,
        "conditions": CONDITIONS,
        "containerStatuses": CONTAINER_STATUSES,
        "initContainerStatuses": CONTAINER_STATUSES,
    }
)
_ANNOTATIONS = fields(
    {IMAGE_SIZE: thousandths, DO_NOT_DISRUPT: str, DELETION_COST: str, MIRROR: str}
)
_METADATA = fields({**METADATA_FIELDS, "annotations": _ANNOTATIONS}, required=["name"])
POD = fields(
    {"metadata": _METADATA, "spec": _SPEC, "status": _STATUS}, required=["metadata", "spec"]
)
_SIZE = fields({**_SIZE_FIELDS, **_CONTAINER_FIELDS}, required=["containers"])


def fingerprint(metadata: Json, spec: Json, status: Json, is_daemon: bool) -> bytes:
    """Returns a key for all of a raw pod that `shape_of` depends on, so replicas share a parse.

    This runs for every pod, and marshal is the quickest way to make nested values hashable. Its
    version 2 is the last that writes equal values alike, whichever objects hold them.
    """
    affinity = spec.get("affinity")
    if is_daemon and affinity:
        affinity = {**affinity, "nodeAffinity": None}
    parts = [
        metadata.get("namespace"),
        "uid" in metadata,
        (metadata.get("annotations") or {}).get(IMAGE_SIZE),
        is_daemon,
        affinity,
        not spec.get("resourceClaims"),
        resize_is_infeasible(status),
        *map(spec.get, _SHAPE_FIELDS),
        *map(status.get, ALLOCATION_FIELDS),
    ]
    for name in _CONTAINER_FIELDS:
        parts.append(name)
        for container in spec.get(name) or ():
            get = container.get
            parts += get("name"), get("image"), get("resources"), get("ports"), get("restartPolicy")
    for name in ("containerStatuses", "initContainerStatuses"):
        for container in status.get(name) or ():
            if "resources" in container:
                get = container.get
                parts += get("name"), get("resources"), get("allocatedResources")
    packed = marshal.dumps(parts, 2)
    if b"LabelKeys" in packed:  # only then do its own labels shape its selectors
        return packed + marshal.dumps(metadata.get("labels"), 2)
    return packed


def shape_of(pod: Json, admission: Admission) -> PodShape:
    """Returns the shape of a pod that `POD` has read, leaving out its volumes."""
    metadata, spec = pod["metadata"], admission.complete(pod["spec"])
    scope = placement.SelectorScope(namespace_of(metadata), metadata.get("labels", {}))
    # A pod with a uid has been admitted: a LimitRange made since then does not apply to it.
    defaults = {} if "uid" in metadata else admission.default_requests(scope.namespace)
    affinity = spec.get("affinity", {})
    # Each daemon pod is pinned to its node, which would make each a shape of its own.
    is_daemon = controller_of(metadata)[0] == "DaemonSet"
    node_affinity = {} if is_daemon else affinity.get("nodeAffinity", {})
    containers = spec.get("initContainers", ()) + spec["containers"]
    return PodShape(
        requests=effective_requests(spec, pod.get("status", {}), defaults),
        node_terms=placement.node_terms(spec["nodeSelector"], node_affinity),
        preferred_terms=placement.preferred_terms(node_affinity),
        tolerations=tuple(sorted(set(spec["tolerations"]))),
        spreads=tuple(map(scope.spread, spec.get("topologySpreadConstraints", ()))),
        affinities=scope.affinities(affinity.get("podAffinity", {})),
        anti_affinities=scope.affinities(affinity.get("podAntiAffinity", {})),
        host_ports=placement.host_ports(spec),
        images=tuple(
            sorted({container["image"] for container in containers if container.get("image")})
        ),
        image_bytes=metadata.get("annotations", {}).get(IMAGE_SIZE, 0) // 1000,
        priority=spec["priority"],
        unsupported=(
            "it claims devices through dynamic resource allocation"
            if spec.get("resourceClaims")
            else placement.invalid_node_selection(spec["nodeSelector"], node_affinity)
        ),
    )


def unreadable_shape(spec: Json, error: Malformed) -> PodShape:
    """Returns a shape for a live pod that cannot be read even without its faulty fields.

    No node is bought for it, but it still takes room on its own node.
    """
    try:
        requests = effective_requests(_SIZE(spec), {}, {})
    except ValueError:
        requests = Resources({PODS: 1})
    return PodShape(requests, unsupported=str(error))
