"""Builds a cluster from files: `kubectl get` output and plain manifests, in any mix."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar, cast

from dunnage.kube.admission import Admission
from dunnage.kube.budgets import budget_from
from dunnage.kube.buffers import resolve, resolve_from_pods
from dunnage.kube.finished import FinishTimes, has_finished
from dunnage.kube.images import ImageSizes
from dunnage.kube.metadata import controller_of, namespace_of
from dunnage.kube.namespaces import name_label, namespace_from
from dunnage.kube.nodes import attachment_limits_from, node_from, with_limits
from dunnage.kube.pods import PodParser
from dunnage.kube.rules import Fault, Malformed, Path
from dunnage.kube.spelling import misspelt_fields
from dunnage.kube.templates import daemon_from
from dunnage.kube.transport import Json
from dunnage.kube.volumes import Volumes
from dunnage.kube.workloads import Workloads
from dunnage.model.buffers import Buffer, ResolvedBuffer
from dunnage.model.cluster import Cluster
from dunnage.model.nodes import Node
from dunnage.model.pods import Pod

T = TypeVar("T")

# The kinds that are read, with their API groups: other projects have a Job or a Node too.
KINDS = {
    "Pod": "",
    "Node": "",
    "Namespace": "",
    "LimitRange": "",
    "PersistentVolume": "",
    "PersistentVolumeClaim": "",
    "Deployment": "apps",
    "StatefulSet": "apps",
    "DaemonSet": "apps",
    "Job": "batch",
    "PodDisruptionBudget": "policy",
    "StorageClass": "storage.k8s.io",
    "CSINode": "storage.k8s.io",
    "PriorityClass": "scheduling.k8s.io",
    "RuntimeClass": "node.k8s.io",
}
_WITH_PODS = ("Pod", "Deployment", "StatefulSet", "DaemonSet", "Job")


class ManifestFault(NamedTuple):
    """A faulty field: the document that holds it, its path and what is wrong."""

    document: Mapping[str, Any]
    path: Path
    cause: str


class BadManifests(Exception):  # noqa: N818
    """The error for input files with faults. It holds all of them."""

    def __init__(self, faults: Iterable[ManifestFault]) -> None:
        self.faults = tuple(faults)
        super().__init__("\n".join(str(Fault(fault.path, fault.cause)) for fault in self.faults))


def cluster_from(objects: Iterable[Mapping[str, Any]], buffers: Sequence[Buffer] = ()) -> Cluster:
    """Returns the cluster that these objects describe, skipping kinds that are not in KINDS.

    It has the `buffers`, resolved against those objects. Raises BadManifests with every fault.
    """
    documents = _Documents(objects)
    admission, volumes, images = Admission(), Volumes(offline=True), ImageSizes()
    documents.read("LimitRange", admission.add_limit_range)
    documents.read("PriorityClass", admission.add_priority_class)
    documents.read("RuntimeClass", admission.add_runtime_class)
    documents.read("StorageClass", volumes.add_class)
    documents.read("PersistentVolume", volumes.add_volume)
    documents.read("PersistentVolumeClaim", volumes.add_claim)

    def read_node(raw: Json) -> Node:
        node = node_from(raw, offline=True)
        images.add_node(raw)
        return node

    nodes = documents.read("Node", read_node)
    limits = dict(documents.read("CSINode", attachment_limits_from))
    parser = PodParser(admission, lambda: volumes, offline=True)
    finish_times = FinishTimes()
    workloads = Workloads(parser, volumes)
    pods = _pods(documents, parser, workloads, finish_times)
    daemons = documents.read("DaemonSet", lambda raw: daemon_from(raw, parser))
    budgets = documents.read("PodDisruptionBudget", lambda raw: budget_from(raw, pods))
    in_use = sorted({pod.namespace for pod in pods + daemons})
    namespaces = {name: name_label(name) for name in in_use}
    namespaces.update(documents.read("Namespace", namespace_from))
    resolved = tuple(_resolved(buffer, documents, workloads, admission) for buffer in buffers)
    placeholders = tuple(buffer.pod for buffer in resolved if buffer.pod)
    if documents.faults:
        raise BadManifests(documents.faults)
    return Cluster(
        nodes=with_limits(nodes, limits),
        pods=pods,
        daemons=daemons,
        budgets=budgets,
        namespaces=namespaces,
        image_sizes=images.of(pods + daemons + placeholders),
        last_finished=finish_times.by_node,
        buffers=resolved,
    )


class _Documents:
    """The input objects by kind, and the faults found in them so far."""

    def __init__(self, objects: Iterable[Mapping[str, Any]]) -> None:
        self.faults: list[ManifestFault] = []
        self._by_kind: dict[str, dict[object, Json]] = defaultdict(dict)
        for raw in cast(Iterable[Json], objects):
            kind, version = str(raw.get("kind")), raw.get("apiVersion")
            if kind == "ReplicaSet":  # It stands for no pods, but a buffer may name it.
                self._by_kind[kind][_identity(raw)] = raw
            if kind not in KINDS or (version and _is_foreign(kind, str(version))):
                continue
            # Dumps overlap, so an exact copy is harmless. Two versions of one object are not.
            first = self._by_kind[kind].setdefault(_identity(raw), raw)
            if first is not raw and first != raw:
                cause = f"another {kind} of this name is in the input, and they differ"
                self.faults.append(ManifestFault(raw, ("metadata", "name"), cause))

    def workload_of(self, buffer: Buffer) -> Json | None:
        """Returns the workload that a buffer's `scalableRef` names, if it is in the input."""
        return self._by_kind[buffer.source_kind].get((buffer.namespace, buffer.source_name))

    def read(self, kind: str, parse: Callable[[Json], T | None]) -> tuple[T, ...]:
        parsed = []
        for raw in self._by_kind[kind].values():
            if kind in _WITH_PODS:
                self.faults += (ManifestFault(raw, *fault) for fault in misspelt_fields(raw))
            try:
                if (value := parse(raw)) is not None:
                    parsed.append(value)
            except Malformed as error:
                self.faults += (ManifestFault(raw, *fault) for fault in error.faults)
        return tuple(parsed)


def _resolved(
    buffer: Buffer, documents: _Documents, workloads: Workloads, admission: Admission
) -> ResolvedBuffer:
    workload = documents.workload_of(buffer)
    pods = workloads.pods_of(buffer.namespace, buffer.source_kind, buffer.source_name)
    if workload is None and pods:
        return resolve_from_pods(buffer, pods)
    return resolve(buffer, workload, admission)


def _is_foreign(kind: str, api_version: str) -> bool:
    """Returns whether an object is another project's, whose API group has a dot in its name."""
    group = api_version.rpartition("/")[0]
    return "." in group and group != KINDS[kind]


def _identity(raw: Json) -> object:
    metadata = raw.get("metadata")
    if isinstance(metadata, dict) and metadata.get("name"):
        return str(namespace_of(metadata)), str(metadata["name"])
    return id(raw)


def _pods(
    documents: _Documents, parser: PodParser, workloads: Workloads, finish_times: FinishTimes
) -> tuple[Pod, ...]:
    """Returns the input's unfinished pods, and replicas for the workloads that have none."""

    def read_pod(raw: Json) -> Pod | None:
        pod = parser.parse(raw)
        workloads.add_pod(pod, controller_of(raw["metadata"]))
        finish_times.add_pod(raw)
        return None if has_finished(raw) else pod

    pods = {pod.key: pod for pod in documents.read("Pod", read_pod)}

    def add_replicas(raw: Json) -> None:
        replicas = workloads.replicas(raw)
        if raw["kind"] != "StatefulSet" and any(pod.key in pods for pod in replicas):
            replicas = [_named_with_kind(pod, raw["kind"]) for pod in replicas]
        for pod in replicas:
            # A StatefulSet's pod has the very name that its replica would: it is that replica.
            if pods.setdefault(pod.key, pod) is not pod and raw["kind"] != "StatefulSet":
                cause = f"its replica {pod.key} would have the name of another pod"
                raise Malformed([Fault(("metadata", "name"), cause)])

    for kind in ("StatefulSet", "Deployment", "Job"):
        documents.read(kind, add_replicas)
    return tuple(pods.values())


def _named_with_kind(pod: Pod, kind: str) -> Pod:
    """Returns a replica with its workload's kind in its name, since kinds may share a name."""
    name, _, index = pod.name.rpartition("-")
    return replace(pod, name=f"{name}-{kind.lower()}-{index}")
