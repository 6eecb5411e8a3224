"""The nodes that exist or are on their way, and the room that is left on them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import sub

from dunnage.model import labels
from dunnage.model.claims import ARRIVING, LEAVING, Claim, State
from dunnage.model.constraints import HostPort
from dunnage.model.nodes import Node
from dunnage.model.pods import Pod, PodShape
from dunnage.model.pools import Pool, node_labels
from dunnage.model.requirements import Requirements
from dunnage.model.resources import Resources
from dunnage.model.situation import Situation
from dunnage.model.taints import TRANSIENT_KEYS, Taint, untolerated
from dunnage.planning.allocatable import attachment_limit
from dunnage.planning.disks import size_disk
from dunnage.planning.provisioning.topology.selectors import Matches, SelectorIndex
from dunnage.planning.provisioning.vectors import EBS_DRIVER, Axes, Vector


@dataclass(frozen=True, slots=True)
class Residents:
    """What a node's pods mean to the rules of others."""

    kinds: Counter[tuple[Matches, bool]]  # by the selectors that pick them, and if terminating
    shuns: frozenset[tuple[str, int]]  # required anti-affinity: topology key, selector
    ports: frozenset[HostPort]


@dataclass(frozen=True, eq=False)
class ExistingNode:
    name: str  # a node's, or the id of a claim that is still arriving
    labels: Mapping[str, str]
    taints: tuple[Taint, ...]
    free: Vector
    pods: tuple[Pod, ...]
    census: SelectorIndex
    takes_pods: bool = True
    arriving: Claim | None = None

    def matches(self, terms: Iterable[Requirements]) -> bool:
        return any(term.matches(self.labels) for term in terms)

    def admits(self, shape: PodShape) -> bool:
        return (
            self.matches(shape.node_terms)
            and self.matches(shape.volume_terms)
            and untolerated(self.taints, shape.tolerations) is None
        )

    def joined_by(self, pods: Sequence[Pod], axes: Axes) -> "ExistingNode":
        free = tuple(map(sub, self.free, axes.total(pod.shape for pod in pods)))
        return replace(self, free=free, pods=(*self.pods, *pods))

    @cached_property
    def residents(self) -> Residents:
        shapes = {pod.shape for pod in self.pods}
        return Residents(
            Counter((self.census.matches(pod), pod.terminating) for pod in self.pods),
            frozenset(
                (term.key, self.census.numbers[term.selector])
                for shape in shapes
                for term in shape.anti_affinities
                if term.weight is None
            ),
            frozenset(port for shape in shapes for port in shape.host_ports),
        )


def leaving_nodes(situation: Situation) -> list[Node]:
    nodes = situation.cluster.node_of_instance
    leaving = (claim.instance_id or "" for claim in situation.claims if claim.state in LEAVING)
    return [nodes[instance] for instance in leaving if instance in nodes]


def existing_nodes(
    situation: Situation, axes: Axes, census: SelectorIndex
) -> Iterator[ExistingNode]:
    """Nodes by name, then arriving claims by id. Those that are leaving are not among them."""
    cluster = situation.cluster
    unsettled = {claim.instance_id for claim in situation.claims if claim.state is not State.READY}
    for node in sorted(cluster.nodes, key=lambda node: node.name):
        if node.instance_id is None or node.instance_id not in unsettled:
            host = ExistingNode(
                node.name,
                {labels.HOSTNAME: node.name, **node.labels, labels.NODE_NAME: node.name},
                node.taints,
                axes.room(node.allocatable, dict(node.attachment_limits)),
                (),
                census,
                node.ready and not (node.cordoned or node.deleting or node.is_fargate),
            )
            yield host.joined_by(cluster.pods_on(node.name), axes)
    for claim in sorted(situation.claims, key=lambda claim: claim.id):
        if claim.state in ARRIVING:
            yield _arriving(situation, axes, census, claim)


def _arriving(
    situation: Situation, axes: Axes, census: SelectorIndex, claim: Claim
) -> ExistingNode:
    """As it will be once ready: its passing taints gone, its devices and daemons there."""
    catalog, cluster = situation.catalog, situation.cluster
    pool = situation.config.pools.get(claim.pool) or Pool(claim.pool, claim.node_class)
    node_class = situation.config.classes.get(claim.node_class)
    node = cluster.node_of_instance.get(claim.instance_id or "")
    known = {labels.HOSTNAME: claim.id, labels.ZONE: claim.zone, labels.POOL: claim.pool}
    allocatable, taints, volumes = claim.allocatable, pool.taints, {}
    if (kind := catalog.types.get(claim.instance_type)) and claim.zone in catalog.zones:
        known |= node_labels(pool, catalog, kind, claim.zone, claim.capacity_type)
        if node_class and (disk := size_disk(node_class, kind, 0)):
            volumes[EBS_DRIVER] = attachment_limit(kind, disk)
    if claim.reservation:
        known[labels.RESERVATION_ID] = claim.reservation
    running: tuple[Pod, ...] = ()
    if node:
        known |= {**node.labels, labels.NODE_NAME: node.name}
        allocatable = Resources({**allocatable, **node.allocatable})
        volumes |= dict(node.attachment_limits)
        running = cluster.pods_on(node.name)
        passing = TRANSIENT_KEYS | {taint.key for taint in pool.startup_taints}
        taints += tuple(taint for taint in node.taints if taint.key not in passing)
    host = ExistingNode(
        claim.id,
        known | dict(claim.labels),
        taints,
        axes.room(allocatable, volumes),
        (),
        census,
        takes_pods=not (node and (node.cordoned or node.deleting)),
        arriving=claim,
    )
    daemons = [pod for pod in cluster.daemons if host.admits(pod.shape)]
    others = [pod for pod in running if pod.owner_kind != "DaemonSet"]
    return host.joined_by(daemons + others if daemons else running, axes)
