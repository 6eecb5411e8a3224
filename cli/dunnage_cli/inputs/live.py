"""Lists a live cluster's objects, cut down to what a plan reads.

What is kept is named, so that no field or annotation that could hold a secret gets through by being
new: no env, command, args, volume source or `last-applied-configuration`.
"""

from collections.abc import Iterator, Mapping
from http import HTTPStatus
from typing import Any

from dunnage.config.documents import plural_of
from dunnage.kube.lists import Listing
from dunnage.kube.shapes import MIRROR
from dunnage.kube.transport import Json, KubeError, Transport
from dunnage.kube.volumes import IN_TREE_EBS
from dunnage.model.labels import DELETION_COST, DO_NOT_DISRUPT, IMAGE_SIZE

Kept = Mapping[str, Any]  # by field, what is kept of it: None for all


def _only(*whole: str, **parts: Kept) -> Kept:
    """Returns a rule that keeps the `whole` fields entirely, and each of `parts` by its rule."""
    return dict.fromkeys(whole) | parts


_ANNOTATIONS = _only(
    DELETION_COST,
    DO_NOT_DISRUPT,
    IMAGE_SIZE,
    MIRROR,
    "deprecated.daemonset.template.generation",
    "pv.kubernetes.io/bind-completed",
    "storageclass.kubernetes.io/is-default-class",
    "volume.beta.kubernetes.io/storage-class",
    "volume.kubernetes.io/selected-node",
)
_METADATA = _only(
    *("name", "namespace", "uid", "generation", "labels", "ownerReferences"),
    *("creationTimestamp", "deletionTimestamp"),
    annotations=_ANNOTATIONS,
)
_CONDITIONS = _only("type", "status", "reason", "lastTransitionTime")
_CLAIM = _only(
    metadata=_METADATA,
    spec=_only("volumeName", "storageClassName", "accessModes"),
    status=_only("phase"),
)
_CONTAINER = _only("name", "image", "resources", "ports", "restartPolicy")
_CONTAINER_STATUS = _only(
    "name", "resources", "allocatedResources", state=_only(terminated=_only("finishedAt"))
)
_POD = _only(
    metadata=_METADATA,
    spec=_only(
        *("nodeName", "nodeSelector", "affinity", "tolerations", "topologySpreadConstraints"),
        *("overhead", "resources", "resourceClaims", "hostNetwork", "runtimeClassName"),
        *("priority", "priorityClassName", "schedulingGates", "terminationGracePeriodSeconds"),
        "restartPolicy",
        containers=_CONTAINER,
        initContainers=_CONTAINER,
        volumes=_only(
            "name",
            "persistentVolumeClaim",
            IN_TREE_EBS,
            ephemeral=_only(volumeClaimTemplate=_CLAIM),
        ),
    ),
    status=_only(
        *("phase", "startTime", "nominatedNodeName", "resources", "allocatedResources"),
        conditions=_CONDITIONS,
        containerStatuses=_CONTAINER_STATUS,
        initContainerStatuses=_CONTAINER_STATUS,
    ),
)
_NODE = _only(
    spec=_only("providerID", "unschedulable", "taints"),
    status=_only("capacity", "allocatable", "images", conditions=_CONDITIONS),
)
_VOLUME = _only(spec=_only("nodeAffinity", IN_TREE_EBS, csi=_only("driver")))
_CLASS = _only("provisioner", "volumeBindingMode", "allowedTopologies")
_BUDGET = _only("spec", status=_only("disruptionsAllowed", "observedGeneration"))

# Nodes come after pods, and volumes too, so that whatever a pod names is there.
_CLUSTER = (
    ("v1", "Pod", _POD),
    ("v1", "Node", _NODE),
    ("v1", "Namespace", _only()),
    ("v1", "LimitRange", _only("spec")),
    ("v1", "PersistentVolumeClaim", _CLAIM),
    ("v1", "PersistentVolume", _VOLUME),
    ("apps/v1", "DaemonSet", _only(spec=_only(template=_POD))),
    ("policy/v1", "PodDisruptionBudget", _BUDGET),
    ("storage.k8s.io/v1", "StorageClass", _CLASS),
    ("storage.k8s.io/v1", "CSINode", _only("spec")),
    ("scheduling.k8s.io/v1", "PriorityClass", _only("value", "globalDefault")),
    ("node.k8s.io/v1", "RuntimeClass", _only("overhead", "scheduling")),
)
_KARPENTER = (("karpenter.sh/v1", "NodePool"), ("karpenter.k8s.aws/v1", "EC2NodeClass"))


def cluster_objects(transport: Transport) -> Iterator[Json]:
    """Yields every object of the cluster that a plan reads, without the fields that it does not."""
    for version, kind, kept in _CLUSTER:
        yield from _listed(transport, version, kind, {"metadata": _METADATA, **kept})


def karpenter_objects(transport: Transport) -> list[Json]:
    """Returns Karpenter's pools and classes with their user data, or none if it is absent."""
    objects: list[Json] = []
    for version, kind in _KARPENTER:
        try:
            objects += _listed(transport, version, kind, _only("spec", metadata=_only("name")))
        except KubeError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
    return objects


def _listed(transport: Transport, version: str, kind: str, kept: Kept) -> Iterator[Json]:
    plural = plural_of(kind)
    for raw in Listing(transport, f"/{'apis' if '/' in version else 'api'}/{version}/{plural}"):
        yield {"apiVersion": version, "kind": kind, **_cut(raw, kept)}


def _cut(value: Any, kept: Kept | None) -> Any:
    if kept is None or value is None:
        return value
    if isinstance(value, list):
        return [_cut(item, kept) for item in value]
    return {name: _cut(part, kept[name]) for name, part in value.items() if name in kept}
