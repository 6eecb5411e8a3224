"""Reads only as much of a live cluster as buying nodes for its unschedulable pods depends on."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from dunnage.kube.admission import Admission
from dunnage.kube.label_queries import queries_for
from dunnage.kube.lists import UNBOUND, Listing
from dunnage.kube.metadata import controller_of, namespace_of
from dunnage.kube.namespaces import namespace_from
from dunnage.kube.nodes import AttachmentLimits, attachment_limits_from, with_limits
from dunnage.kube.pods import PodParser, claimed_volumes
from dunnage.kube.source import (
    RIVAL_KIND,
    UNFINISHED,
    Source,
    add_volume_objects,
    by_name,
    parse_all,
    parse_daemons,
    parse_kind,
)
from dunnage.kube.transport import Json
from dunnage.kube.unreadable import Problems
from dunnage.kube.volumes import CLAIM_KIND, CLASS_KIND, VOLUME_KIND, Volumes, claim_names
from dunnage.model.cluster import Cluster
from dunnage.model.nodes import Node
from dunnage.model.pods import Pod
from dunnage.model.taints import untolerated

MAX_BY_NAME = 32  # objects of one kind; more than this are read from their whole list
_MAX_SAMPLE_NODES = 8


class PartialReading:
    """One reading of the unbound pods, the pods of some nodes, and the pods that they select."""

    def __init__(self, source: Source, problems: Problems) -> None:
        self._source = source
        self._problems = problems
        self._admission = Admission()
        self._volumes = Volumes()
        self._parser = PodParser(self._admission, lambda: self._volumes)

    def read(
        self, nodes: Sequence[Node], open_nodes: Collection[str], leaving_nodes: Collection[str]
    ) -> Cluster:
        """Returns the cluster that `Reader.partial_cluster` describes, less images and problems."""
        source, problems = self._source, self._problems
        kinds = ("LimitRange", "RuntimeClass", "DaemonSet", "Namespace", RIVAL_KIND)
        unbound, limit_ranges, runtime_classes, daemon_sets, raw_namespaces, node_pools = (
            source.start(source.listing("Pod", UNBOUND), *map(source.listing, kinds))
        )
        parse_kind("LimitRange", limit_ranges, self._admission.add_limit_range, problems)
        parse_kind("RuntimeClass", runtime_classes, self._admission.add_runtime_class, problems)
        namespaces = dict(parse_kind("Namespace", raw_namespaces, namespace_from, problems))
        names = {node.name for node in nodes}
        opened = sorted(names & {*open_nodes, *leaving_nodes})
        raw_pods = self._once_volumes_are_read(chain(unbound, self._pods_on(opened)))
        # A pod that was bound between two lists is in both, and the later list is right.
        pods = {pod.key: pod for pod in parse_all(raw_pods, self._parser.parse)}
        leaving = frozenset(leaving_nodes)
        needing_a_place = [
            pod
            for pod in pods.values()
            if pod.pending or (pod.node in leaving and not pod.belongs_to_node)
        ]
        for pod in self._selected_by(needing_a_place, namespaces):
            if (earlier := pods.get(pod.key)) is None:
                pods[pod.key] = pod
            elif earlier.node is None:  # only the earlier shape has the pod's volumes
                pods[pod.key] = replace(pod, shape=earlier.shape)
        attaches = any(pod.shape.attachments for pod in needing_a_place)
        return Cluster(
            nodes=with_limits(nodes, self._attachment_limits(opened) if attaches else {}),
            pods=tuple(pods.values()),
            daemons=self._daemons(list(daemon_sets), nodes),
            namespaces=namespaces,
            rivals=source.rivals(node_pools, problems),
            closed_nodes=frozenset(names.difference(opened)),
        )

    def _once_volumes_are_read(self, raw_pods: Iterable[Json]) -> Iterator[Json]:
        """Yields the pods without volume claims as they come, and the others after their volumes.

        Only those are held as JSON, of which the pods of a whole zone would take too much memory.
        """
        with_claims = []
        for raw in raw_pods:
            if claimed_volumes(raw):
                with_claims.append(raw)
            else:
                yield raw
        self._read_volumes(with_claims)
        yield from with_claims

    def _pods_on(self, node_names: Iterable[str]) -> Iterator[Json]:
        selectors = (f"spec.nodeName={name},{UNFINISHED}" for name in node_names)
        return self._source.items([self._source.listing("Pod", fields) for fields in selectors])

    def _selected_by(
        self, pods: Iterable[Pod], namespaces: Mapping[str, Mapping[str, str]]
    ) -> tuple[Pod, ...]:
        """Returns at least the bound pods that these pods' rules select, without their volumes."""
        selectors = (
            rule.selector
            for shape in {pod.shape for pod in pods}
            for rule in shape.spreads + shape.affinities + shape.anti_affinities
        )
        listings = [
            self._source.listing(
                "Pod", f"spec.nodeName!=,{UNFINISHED}", namespace=namespace, labels=labels
            )
            for namespace, labels in queries_for(selectors, namespaces)
        ]
        return parse_all(self._source.items(listings), PodParser(self._admission).parse)

    def _read_volumes(self, raw_pods: Iterable[Json]) -> None:
        """Reads the claims of these pods, the volumes bound to them, and every storage class."""
        claims = {
            (namespace_of(raw["metadata"]), claim)
            for raw in raw_pods
            for claim in claim_names(raw["metadata"].get("name", ""), claimed_volumes(raw))
        }
        if not claims:
            return
        source, volumes, problems = self._source, self._volumes, self._problems
        add_volume_objects(volumes, CLAIM_KIND, self._named(CLAIM_KIND, claims), problems)
        bound = {("", name) for name in volumes.bound_to(claims)}
        add_volume_objects(volumes, VOLUME_KIND, self._named(VOLUME_KIND, bound), problems)
        add_volume_objects(volumes, CLASS_KIND, source.listing(CLASS_KIND), problems)

    def _attachment_limits(self, node_names: Iterable[str]) -> dict[str, AttachmentLimits]:
        csi_nodes = self._named("CSINode", {("", name) for name in node_names})
        return dict(parse_kind("CSINode", csi_nodes, attachment_limits_from, self._problems))

    def _named(self, kind: str, keys: Collection[tuple[str, str]]) -> Iterator[Json]:
        """Yields those objects of a kind that exist, given their namespaces and names.

        Each is asked for by a field selector, which needs no `get` verb.
        """
        source = self._source
        namespaces = sorted({namespace for namespace, _ in keys})
        listings: list[Listing]
        if len(keys) <= MAX_BY_NAME:
            listings = [
                source.listing(kind, by_name(name), namespace=namespace)
                for namespace, name in sorted(keys)
            ]
        elif len(namespaces) <= MAX_BY_NAME:
            listings = [source.listing(kind, namespace=namespace) for namespace in namespaces]
        else:
            listings = [source.listing(kind)]
        for raw in source.items(listings):
            if (raw["metadata"].get("namespace") or "", raw["metadata"].get("name")) in keys:
                yield raw

    def _daemons(self, daemon_sets: Sequence[Json], nodes: Iterable[Node]) -> tuple[Pod, ...]:
        """Returns the DaemonSets' pods, sized by a live pod of each where a few nodes have one.

        Only a live pod shows what webhooks add to its template.
        """
        parser = self._parser
        unseen = [
            daemon
            for daemon in parse_daemons(daemon_sets, parser, Problems())
            if (daemon.namespace, daemon.name) not in parser.daemon_pods
        ]
        sampled = self._pods_on(_sample_nodes(unseen, nodes))
        live = (raw for raw in sampled if controller_of(raw["metadata"])[0] == "DaemonSet")
        parse_all(live, parser.parse)
        return parse_daemons(daemon_sets, parser, self._problems)


def _sample_nodes(daemons: Iterable[Pod], nodes: Iterable[Node]) -> list[str]:
    """Returns the names of a few ready nodes, newest first, that between them run the daemons."""
    ready = [node for node in nodes if node.ready and not node.is_fargate]
    ready.sort(key=lambda node: (node.created_at, node.name), reverse=True)
    chosen: list[Node] = []
    for daemon in daemons:
        shape = daemon.shape
        hosts = (
            node
            for node in (*chosen, *ready)
            if any(term.matches(node.labels) for term in shape.node_terms)
            and untolerated(node.taints, shape.tolerations) is None
        )
        if (host := next(hosts, None)) and host not in chosen:
            chosen.append(host)
    return [node.name for node in chosen[:_MAX_SAMPLE_NODES]]
