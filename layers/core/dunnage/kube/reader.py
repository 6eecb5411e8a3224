"""Reads a live cluster.

A request that fails raises KubeError, so no reading lacks anything by accident. An object that
cannot be read affects only what depends on it, and is named in `Cluster.problems`.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from http import HTTPStatus

from dunnage.kube.admission import Admission
from dunnage.kube.budgets import live_budget_from
from dunnage.kube.buffers import resolve
from dunnage.kube.finished import FINISH_FIELDS, FinishTimes
from dunnage.kube.images import ImageSizes
from dunnage.kube.lists import NODES, PODS, UNBOUND
from dunnage.kube.namespaces import namespace_from
from dunnage.kube.nodes import attachment_limits_from, live_node_from, with_limits
from dunnage.kube.partial import PartialReading
from dunnage.kube.pods import PodParser, claimed_volumes, is_unschedulable
from dunnage.kube.rules import Malformed
from dunnage.kube.source import (
    BUDGET_KIND,
    RIVAL_KIND,
    UNFINISHED,
    Source,
    add_volume_objects,
    by_name,
    parse_all,
    parse_daemons,
    parse_kind,
    report_unreadable,
)
from dunnage.kube.transport import Json, KubeError, Transport
from dunnage.kube.unreadable import Problems, key_of
from dunnage.kube.volumes import CLAIM_KIND, CLASS_KIND, VOLUME_KIND, Volumes
from dunnage.model.buffers import Buffer, ResolvedBuffer
from dunnage.model.cluster import Cluster, PodBudget
from dunnage.model.nodes import Node
from dunnage.model.pods import Pod
from dunnage.model.workers import SERIAL, Workers

# A field selector has no "or", so the other phases are ruled out one by one.
_FINISHED_ON_A_NODE = (
    "spec.nodeName!=,status.phase!=Pending,status.phase!=Running,status.phase!=Unknown"
)


class Reader:
    """Reads a live cluster for one pass.

    `check_time` is called before each page of a list, on the caller's thread, and may raise to give
    up. `workers` fetch the first pages of independent lists side by side.
    """

    def __init__(
        self,
        transport: Transport,
        check_time: Callable[[], None] = lambda: None,
        workers: Workers = SERIAL,
    ) -> None:
        self._transport = transport
        self._source = Source(transport, check_time, workers)
        self._images = ImageSizes()
        self._image_faults: dict[str, str] = {}  # by node

    def expect_rivals(self, has_rivals: bool) -> None:
        """Sets whether the cluster's NodePools may be a Karpenter's, and not Dunnage's own."""
        self._source.has_rivals = has_rivals

    def nodes(self) -> tuple[Node, ...]:
        """Returns every Node, and remembers the sizes of their images for `cluster`."""
        self._image_faults = {}

        def parse(raw: Json) -> Node:
            try:
                self._images.add_node(raw)
            except Malformed as error:
                self._image_faults[key_of(raw)] = str(error)
            return live_node_from(raw)

        return parse_all(self._source.listing("Node"), parse)

    def node(self, name: str) -> Node:
        """Returns one Node. Raises KubeError with status 404 if there is none of that name."""
        (node,) = parse_all([self._transport.request("GET", f"{NODES}/{name}")], live_node_from)
        return node

    def pending_uids(self) -> frozenset[str]:
        """Returns the uids of `cluster().pending`, without listing the pods that run."""
        unbound = self._source.listing("Pod", UNBOUND)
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
        source, problems, admission = self._source, Problems(), Admission()
        limit_ranges, runtime_classes, raw_pods = source.start(
            source.listing("LimitRange"),
            source.listing("RuntimeClass"),
            source.listing("Pod", UNFINISHED),
        )
        parse_kind("LimitRange", limit_ranges, admission.add_limit_range, problems)
        parse_kind("RuntimeClass", runtime_classes, admission.add_runtime_class, problems)
        # Volumes are read once a pod needs them. That is after the snapshot of pods was taken,
        # so a claim made together with its pod is never missed.
        parser = PodParser(admission, cache(partial(self._volumes, problems)))
        pods = parse_all(raw_pods, parser.parse)
        # Finished pods are listed second, so one that finishes between the lists is in both.
        finished, daemon_sets, csi_nodes, budgets, namespaces, node_pools = source.start(
            source.listing("Pod", _FINISHED_ON_A_NODE, projection=FINISH_FIELDS),
            *map(source.listing, ("DaemonSet", "CSINode", BUDGET_KIND, "Namespace", RIVAL_KIND)),
        )
        finish_times = FinishTimes()
        parse_all(finished, finish_times.add_pod)
        daemons = parse_daemons(daemon_sets, parser, problems)
        limits = dict(parse_kind("CSINode", csi_nodes, attachment_limits_from, problems))
        cluster = Cluster(
            nodes=with_limits(nodes, limits),
            pods=pods,
            daemons=daemons,
            budgets=parse_all(budgets, live_budget_from),
            namespaces=dict(parse_kind("Namespace", namespaces, namespace_from, problems)),
            rivals=source.rivals(node_pools, problems),
            last_finished=finish_times.by_node,
        )
        return self._completed(cluster, problems)

    def partial_cluster(
        self,
        nodes: Iterable[Node],
        open_nodes: Collection[str],
        leaving_nodes: Collection[str] = (),
    ) -> Cluster:
        """Reads enough to buy nodes for the unschedulable pods, without listing every pod.

        It holds the unbound pods, the pods of the named nodes, and the running pods that are
        selected by the spreads and affinities of unschedulable pods and of pods on `leaving_nodes`.
        Every other node is in `closed_nodes`. It has no PodDisruptionBudgets or finish times, so no
        removal may be planned from it. No list can find the running pods whose own anti-affinity
        selects an unschedulable pod, so those count only if they are read for another reason.
        """
        problems = Problems()
        reading = PartialReading(self._source, problems)
        return self._completed(reading.read(tuple(nodes), open_nodes, leaving_nodes), problems)

    def with_buffers(self, cluster: Cluster, buffers: Sequence[Buffer]) -> Cluster:
        """Returns a reading with these buffers resolved, and with the sizes of their images."""
        if not buffers:
            return cluster
        source, admission = self._source, Admission()
        workloads = {
            buffer.key: source.listing(
                buffer.source_kind, by_name(buffer.source_name), namespace=buffer.namespace
            )
            for buffer in buffers
            if buffer.source_kind != "PodTemplate"
        }
        limit_ranges, runtime_classes, *_ = source.start(
            source.listing("LimitRange"), source.listing("RuntimeClass"), *workloads.values()
        )
        # The reading has reported the faulty ones.
        parse_kind("LimitRange", limit_ranges, admission.add_limit_range, Problems())
        parse_kind("RuntimeClass", runtime_classes, admission.add_runtime_class, Problems())
        resolved = []
        for buffer in buffers:
            try:
                workload = next(iter(workloads.get(buffer.key, ())), None)
                resolved.append(resolve(buffer, workload, admission))
            except KubeError as error:
                if error.status != HTTPStatus.FORBIDDEN:
                    raise
                # This lasts until someone acts, and must not stop the launches for real pods.
                problem = f"its {buffer.source_kind} may not be read: apply the current rbac.yaml"
                resolved.append(ResolvedBuffer(buffer, problem=problem))
        sizes = self._images.of(buffer.pod for buffer in resolved if buffer.pod)
        return replace(
            cluster, buffers=tuple(resolved), image_sizes={**cluster.image_sizes, **sizes}
        )

    def pods_on(self, node_name: str) -> tuple[Pod, ...]:
        """Returns a node's unfinished pods, for a drain. Their shapes leave out their volumes."""
        raw_pods = self._source.listing("Pod", f"spec.nodeName={node_name},{UNFINISHED}")
        return parse_all(raw_pods, PodParser(Admission()).parse)

    def incoming(self, node_name: str) -> tuple[Pod, ...]:
        """Returns the pods that `Cluster.incoming` would, with shapes that leave out volumes."""
        return self.incoming_by_node().get(node_name, ())

    def incoming_by_node(self) -> Mapping[str, tuple[Pod, ...]]:
        """Returns what `incoming` would for each node that has any such pod.

        It lists only unbound pods, and volume claims only if one of those pods has any.
        """
        parser = PodParser(Admission())

        @cache
        def claims() -> Volumes:
            volumes = Volumes()
            add_volume_objects(volumes, CLAIM_KIND, self._source.listing(CLAIM_KIND), Problems())
            return volumes

        def parse(raw: Json) -> Pod:
            pod = parser.parse(raw)
            if volumes := claimed_volumes(raw):
                selected_node = claims().selected_node(pod.namespace, pod.name, volumes)
                pod = replace(pod, selected_node=selected_node)
            return pod

        incoming = defaultdict(list)
        for pod in parse_all(self._source.listing("Pod", UNBOUND), parse):
            for node_name in {pod.nominated_node, pod.selected_node}:
                if node_name and pod.is_incoming_to(node_name):
                    incoming[node_name].append(pod)
        return {node_name: tuple(pods) for node_name, pods in incoming.items()}

    def budgets(self) -> tuple[PodBudget, ...]:
        """Returns every PodDisruptionBudget. One that cannot be read allows no eviction."""
        return parse_all(self._source.listing(BUDGET_KIND), live_budget_from)

    def attached_volumes(self) -> Mapping[str, int]:
        """Returns the number of VolumeAttachments of each node that has any."""
        return Counter(raw["spec"]["nodeName"] for raw in self._source.listing("VolumeAttachment"))

    def _volumes(self, problems: Problems) -> Volumes:
        """Reads claims first, so that the volume of each claim that is bound is seen too."""
        volumes = Volumes()
        for kind in (CLAIM_KIND, VOLUME_KIND, CLASS_KIND):
            add_volume_objects(volumes, kind, self._source.listing(kind), problems)
        return volumes

    def _completed(self, cluster: Cluster, problems: Problems) -> Cluster:
        """Returns the reading with the sizes of its images, and with all its problems named."""
        report_unreadable(cluster, problems)
        for node_name, cause in self._image_faults.items():
            problems.add("Node", node_name, cause, "the sizes of its images are ignored")
        image_sizes = self._images.of(cluster.pods + cluster.daemons)
        return replace(cluster, image_sizes=image_sizes, problems=problems.lines())
