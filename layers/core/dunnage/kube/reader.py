"""Reads a live cluster.

A request that fails raises KubeError, so no reading is ever partial. An object that cannot be read
affects only what depends on it, and is named in `Cluster.problems`.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from http import HTTPStatus
from typing import TypeVar

from dunnage.collector import collector_paused
from dunnage.kube.admission import Admission
from dunnage.kube.budgets import live_budget_from
from dunnage.kube.finished import FinishTimes
from dunnage.kube.images import ImageSizes
from dunnage.kube.lists import NODES, PODS, UNBOUND, Listing
from dunnage.kube.namespaces import namespace_from
from dunnage.kube.nodes import attachment_limits_from, live_node_from, with_limits
from dunnage.kube.pods import FINISHED, PodParser, attached_volumes, is_unschedulable
from dunnage.kube.rivals import pools_with_nodes_coming, rival_from
from dunnage.kube.rules import Malformed
from dunnage.kube.templates import daemon_from, impossible_request
from dunnage.kube.transport import Json, KubeError, Transport
from dunnage.kube.unreadable import Problems, key_of, parse_without_faults
from dunnage.kube.volumes import CLAIM_KIND, CLASS_KIND, VOLUME_KIND, Volumes
from dunnage.model.cluster import Cluster, PodBudget, Rival
from dunnage.model.nodes import Node
from dunnage.model.pods import Pod

T = TypeVar("T")

_UNFINISHED = ",".join(f"status.phase!={phase}" for phase in FINISHED)
# A field selector has no "or", so the other phases are ruled out one by one.
_FINISHED_ON_A_NODE = (
    "spec.nodeName!=,status.phase!=Pending,status.phase!=Running,status.phase!=Unknown"
)
_STORAGE = "/apis/storage.k8s.io/v1"
_KARPENTER = "/apis/karpenter.sh/v1"
_PATHS = {
    "LimitRange": "/api/v1/limitranges",
    "RuntimeClass": "/apis/node.k8s.io/v1/runtimeclasses",
    "DaemonSet": "/apis/apps/v1/daemonsets",
    "CSINode": f"{_STORAGE}/csinodes",
    "Namespace": "/api/v1/namespaces",
    CLAIM_KIND: "/api/v1/persistentvolumeclaims",
    VOLUME_KIND: "/api/v1/persistentvolumes",
    CLASS_KIND: f"{_STORAGE}/storageclasses",
}
_VOLUME_EFFECT = "no node is bought for the pods that use it, and they are not moved by choice"
# What follows for each kind of object when one cannot be read.
_EFFECTS = {
    "Node": "it is treated as if it were annotated do-not-disrupt",
    "Pod": "no node is bought for it, and it is not moved by choice",
    "PodDisruptionBudget": "no pod that it may cover is moved by choice",
    "LimitRange": "the DaemonSets of its namespace are sized without those fields",
    "RuntimeClass": "the DaemonSets that use it are planned without those fields",
    "DaemonSet": "new nodes are planned without those fields",
    "CSINode": "its node's limit on volumes may be overlooked",
    "Namespace": "pod affinity selects it without those fields",
    "Karpenter NodePool": "pods are left to it as if it lacked those fields",
    CLAIM_KIND: _VOLUME_EFFECT,
    VOLUME_KIND: _VOLUME_EFFECT,
    CLASS_KIND: _VOLUME_EFFECT,
}


class Reader:
    """Reads a live cluster for one pass.

    `check_time` is called before each page of a list, and may raise to give up.
    """

    def __init__(self, transport: Transport, check_time: Callable[[], None] = lambda: None) -> None:
        self._transport = transport
        self._check_time = check_time
        self._images = ImageSizes()
        self._image_faults: dict[str, str] = {}  # by node

    def nodes(self) -> tuple[Node, ...]:
        """Returns every Node, and remembers the sizes of their images for `cluster`."""
        self._image_faults = {}

        def parse(raw: Json) -> Node:
            try:
                self._images.add_node(raw)
            except Malformed as error:
                self._image_faults[key_of(raw)] = str(error)
            return live_node_from(raw)

        return self._read(NODES, parse)

    def pending_uids(self) -> frozenset[str]:
        """Returns the uids of `cluster().pending`, without listing the pods that run."""
        unbound = self._list(PODS, UNBOUND)
        return frozenset(raw["metadata"]["uid"] for raw in unbound if is_unschedulable(raw))

    def pod_count(self) -> int | None:
        """Returns the number of pods from one small request, or None if the server does not say.

        Finished pods count too, so a Job that ran between two passes changes the number.
        """
        page = self._transport.request("GET", PODS, query={"limit": "1"})
        metadata = page["metadata"]
        remaining = metadata.get("remainingItemCount", None if metadata.get("continue") else 0)
        return None if remaining is None else len(page["items"]) + int(remaining)

    def cluster(self, nodes: Iterable[Node]) -> Cluster:
        """Reads everything else that a plan depends on, and returns it with these nodes."""
        problems, admission = Problems(), Admission()
        self._read_kind("LimitRange", admission.add_limit_range, problems)
        self._read_kind("RuntimeClass", admission.add_runtime_class, problems)
        # Volumes are read once a pod needs them. That is after the snapshot of pods was taken,
        # so a claim made together with its pod is never missed.
        parser = PodParser(admission, cache(partial(self._volumes, problems)))
        pods = self._read(PODS, parser.parse, _UNFINISHED)
        # Finished pods are listed second, so one that finishes between the lists is in both.
        finish_times = FinishTimes()
        self._read(PODS, finish_times.add_pod, _FINISHED_ON_A_NODE)
        daemons = self._daemons(parser, problems)
        limits = dict(self._read_kind("CSINode", attachment_limits_from, problems))
        cluster = Cluster(
            nodes=with_limits(nodes, limits),
            pods=pods,
            daemons=daemons,
            budgets=self.budgets(),
            namespaces=dict(self._read_kind("Namespace", namespace_from, problems)),
            image_sizes=self._images.of(pods + daemons),
            rivals=self._rivals(problems),
            last_finished=finish_times.by_node,
        )
        _report_unreadable(cluster, problems)
        for node_name, cause in self._image_faults.items():
            problems.add("Node", node_name, cause, "the sizes of its images are ignored")
        return replace(cluster, problems=problems.lines())

    def pods_on(self, node_name: str) -> tuple[Pod, ...]:
        """Returns a node's unfinished pods, for a drain. Their shapes leave out their volumes."""
        selector = f"spec.nodeName={node_name},{_UNFINISHED}"
        return self._read(PODS, PodParser(Admission()).parse, selector)

    def incoming(self, node_name: str) -> tuple[Pod, ...]:
        """Returns the pods that `Cluster.incoming` would, with shapes that leave out volumes.

        It lists only unbound pods, and volume claims only if one of those pods has any.
        """
        parser = PodParser(Admission())

        @cache
        def claims() -> Volumes:
            volumes = Volumes()
            self._read_kind(CLAIM_KIND, volumes.add_claim, Problems())
            return volumes

        def parse(raw: Json) -> Pod | None:
            pod = parser.parse(raw)
            if volumes := _claimed_volumes(raw):
                selected_node = claims().selected_node(pod.namespace, pod.name, volumes)
                pod = replace(pod, selected_node=selected_node)
            return pod if pod.is_incoming_to(node_name) else None

        return self._read(PODS, parse, UNBOUND)

    def budgets(self) -> tuple[PodBudget, ...]:
        """Returns every PodDisruptionBudget. One that cannot be read allows no eviction."""
        return self._read("/apis/policy/v1/poddisruptionbudgets", live_budget_from)

    def attached_volumes(self) -> Mapping[str, int]:
        """Returns the number of VolumeAttachments of each node that has any."""
        attachments = self._list(f"{_STORAGE}/volumeattachments")
        return Counter(raw["spec"]["nodeName"] for raw in attachments)

    def _daemons(self, parser: PodParser, problems: Problems) -> tuple[Pod, ...]:
        daemons = []
        for daemon in self._read_kind("DaemonSet", lambda raw: daemon_from(raw, parser), problems):
            if cause := impossible_request(daemon):
                problems.add("DaemonSet", daemon.key, cause, "new nodes keep no room for it")
            else:
                daemons.append(daemon)
        return tuple(daemons)

    def _volumes(self, problems: Problems) -> Volumes:
        volumes = Volumes()
        for kind, add in (
            (CLAIM_KIND, volumes.add_claim),
            (VOLUME_KIND, volumes.add_volume),
            (CLASS_KIND, volumes.add_class),
        ):
            self._read_kind(kind, add, problems)
            for key in problems.keys_of(kind):
                volumes.mark_unreadable(kind, key)
        return volumes

    def _rivals(self, problems: Problems) -> tuple[Rival, ...]:
        try:
            pools = list(self._list(f"{_KARPENTER}/nodepools"))
        except KubeError as error:
            if error.status == HTTPStatus.NOT_FOUND:  # Karpenter's CRDs are not installed
                return ()
            raise
        if not pools:
            return ()
        # Claims are read second: one made just before its pool was stopped is still seen.
        coming = pools_with_nodes_coming(self._list(f"{_KARPENTER}/nodeclaims"))
        parse = _tolerant("Karpenter NodePool", lambda raw: rival_from(raw, coming), problems)
        return _parse_all(pools, parse)

    def _list(self, path: str, selector: str = "") -> Listing:
        return Listing(self._transport, path, selector, self._check_time)

    def _read(
        self, path: str, parse: Callable[[Json], T | None], selector: str = ""
    ) -> tuple[T, ...]:
        return _parse_all(self._list(path, selector), parse)

    def _read_kind(
        self, kind: str, parse: Callable[[Json], T | None], problems: Problems
    ) -> tuple[T, ...]:
        return self._read(_PATHS[kind], _tolerant(kind, parse, problems))


def _tolerant(
    kind: str, parse: Callable[[Json], T | None], problems: Problems
) -> Callable[[Json], T | None]:
    """Returns a parser that reports a faulty object, and reads what it can of it."""

    def parse_tolerantly(raw: Json) -> T | None:
        try:
            return parse(raw)
        except Malformed as error:
            problems.add(kind, key_of(raw), str(error), _EFFECTS[kind])
            with suppress(Malformed):
                return parse_without_faults(raw, parse, error)
            return None

    return parse_tolerantly


def _claimed_volumes(raw: Json) -> tuple[Json, ...]:
    with suppress(Malformed):  # `cluster` reports the pod
        return attached_volumes(raw["spec"])
    return ()


def _report_unreadable(cluster: Cluster, problems: Problems) -> None:
    """Reports the objects that carry their own faults."""
    for kind, faults in (
        ("PodDisruptionBudget", [(pdb.key, pdb.unreadable) for pdb in cluster.budgets]),
        ("Node", [(node.name, node.unreadable) for node in cluster.nodes]),
        ("DaemonSet", [(daemon.key, daemon.unreadable) for daemon in cluster.daemons]),
        ("Pod", [(pod.key, pod.unreadable) for pod in cluster.pods if pod.unreadable]),
    ):
        for key, cause in faults:
            if cause:
                problems.add(kind, key, cause, _EFFECTS[kind])


@collector_paused()
def _parse_all(items: Iterable[Json], parse: Callable[[Json], T | None]) -> tuple[T, ...]:
    """Parses each item, and leaves out those for which `parse` returns None."""
    parsed = []
    for raw in items:
        try:
            if (value := parse(raw)) is not None:
                parsed.append(value)
        except Malformed as error:  # it lacks what every API server sends, such as a name
            raise KubeError(0, f"cannot read {key_of(raw)}: {error}") from error
    return tuple(parsed)
