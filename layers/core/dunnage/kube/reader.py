"""Reads a live cluster. Each reading is complete, or raises KubeError."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from http import HTTPStatus
from typing import TypeVar

from dunnage.collector import collector_paused
from dunnage.kube.admission import Admission
from dunnage.kube.budgets import budget_from
from dunnage.kube.finished import FinishTimes
from dunnage.kube.images import ImageSizes
from dunnage.kube.lists import NODES, PODS, UNBOUND, Listing
from dunnage.kube.namespaces import namespace_from
from dunnage.kube.nodes import attachment_limits_from, node_from, with_limits
from dunnage.kube.pods import FINISHED, PodParser, attached_volumes, is_unschedulable
from dunnage.kube.rivals import pools_with_nodes_coming, rival_from
from dunnage.kube.rules import Malformed
from dunnage.kube.templates import daemon_from
from dunnage.kube.transport import Json, KubeError, Transport
from dunnage.kube.volumes import Volumes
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


class Reader:
    """`check_time` is called before each page, and may raise to give up."""

    def __init__(self, transport: Transport, check_time: Callable[[], None] = lambda: None) -> None:
        self._transport = transport
        self._check_time = check_time
        self._images = ImageSizes()

    def nodes(self) -> tuple[Node, ...]:
        """Also notes the sizes of their images, for `cluster`."""

        def parse(raw: Json) -> Node:
            self._images.add_node(raw)
            return node_from(raw)

        return self._read(NODES, parse)

    def pending_uids(self) -> frozenset[str]:
        """The pods that `cluster().pending` would hold, found without listing those that run."""
        unbound = self._list(PODS, UNBOUND)
        return frozenset(raw["metadata"]["uid"] for raw in unbound if is_unschedulable(raw))

    def pod_count(self) -> int | None:
        """All pods, finished ones too. None when the server does not say."""
        page = self._transport.request("GET", PODS, query={"limit": "1"})
        metadata = page["metadata"]
        remaining = metadata.get("remainingItemCount", None if metadata.get("continue") else 0)
        return None if remaining is None else len(page["items"]) + int(remaining)

    def cluster(self, nodes: Iterable[Node]) -> Cluster:
        admission = Admission()
        self._read("/api/v1/limitranges", admission.add_limit_range)
        self._read("/apis/node.k8s.io/v1/runtimeclasses", admission.add_runtime_class)
        # Volumes are read once a pod needs them. That is after the snapshot of pods was taken,
        # so a claim made together with its pod is never missed.
        parser = PodParser(admission, cache(self._volumes))
        pods = self._read(PODS, parser.parse, _UNFINISHED)
        # Finished pods are listed second, so one that finishes between the lists is in both.
        finish_times = FinishTimes()
        self._read(PODS, finish_times.add_pod, _FINISHED_ON_A_NODE)
        daemon_sets = self._read("/apis/apps/v1/daemonsets", lambda raw: daemon_from(raw, parser))
        daemons = tuple(filter(None, daemon_sets))
        limits = dict(self._read(f"{_STORAGE}/csinodes", attachment_limits_from))
        return Cluster(
            nodes=with_limits(nodes, limits),
            pods=pods,
            daemons=daemons,
            budgets=self.budgets(),
            namespaces=dict(self._read("/api/v1/namespaces", namespace_from)),
            image_sizes=self._images.of(pods + daemons),
            rivals=self._rivals(),
            last_finished=finish_times.by_node,
        )

    def pods_on(self, node_name: str) -> tuple[Pod, ...]:
        """For draining: the shapes of these pods leave out their volumes."""
        selector = f"spec.nodeName={node_name},{_UNFINISHED}"
        return self._read(PODS, PodParser(Admission()).parse, selector)

    def incoming(self, node_name: str) -> tuple[Pod, ...]:
        """Returns the pods that `Cluster.incoming` would, with shapes that leave out volumes.

        It lists only unbound pods, and volume claims only if one of those pods has any.
        """
        parser, claims = PodParser(Admission()), cache(self._claims)

        def parse(raw: Json) -> Pod | None:
            pod = parser.parse(raw)
            if volumes := attached_volumes(raw["spec"]):
                selected_node = claims().selected_node(pod.namespace, pod.name, volumes)
                pod = replace(pod, selected_node=selected_node)
            return pod if pod.is_incoming_to(node_name) else None

        return tuple(filter(None, self._read(PODS, parse, UNBOUND)))

    def budgets(self) -> tuple[PodBudget, ...]:
        return self._read("/apis/policy/v1/poddisruptionbudgets", budget_from)

    def attached_volumes(self) -> Mapping[str, int]:
        attachments = self._list(f"{_STORAGE}/volumeattachments")
        return Counter(raw["spec"]["nodeName"] for raw in attachments)

    def _claims(self) -> Volumes:
        volumes = Volumes()
        self._read("/api/v1/persistentvolumeclaims", volumes.add_claim)
        return volumes

    def _volumes(self) -> Volumes:
        volumes = self._claims()
        for raw in self._list("/api/v1/persistentvolumes"):
            with suppress(Malformed):  # then the pod that uses it is unsupported, and no other
                volumes.add_volume(raw)
        self._read(f"{_STORAGE}/storageclasses", volumes.add_class)
        return volumes

    def _rivals(self) -> tuple[Rival, ...]:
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
        return tuple(filter(None, _parse_all(pools, lambda raw: rival_from(raw, coming))))

    def _list(self, path: str, selector: str = "") -> Listing:
        return Listing(self._transport, path, selector, self._check_time)

    def _read(self, path: str, parse: Callable[[Json], T], selector: str = "") -> tuple[T, ...]:
        return _parse_all(self._list(path, selector), parse)


@collector_paused()
def _parse_all(items: Iterable[Json], parse: Callable[[Json], T]) -> tuple[T, ...]:
    parsed = []
    for raw in items:
        try:
            parsed.append(parse(raw))
        except Malformed as error:
            raise KubeError(0, f"cannot read {raw['metadata'].get('name')}: {error}") from error
    return tuple(parsed)
