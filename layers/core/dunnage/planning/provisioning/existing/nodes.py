"""Lists the nodes that exist or are on their way, with the room that is left on them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from operator import sub

from dunnage.model import labels
from dunnage.model.buffers import is_placeholder
from dunnage.model.claims import ARRIVING, LEAVING, Claim, State
from dunnage.model.cluster import Cluster
from dunnage.model.constraints import HostPort
from dunnage.model.nodes import Node
from dunnage.model.pods import Pod, PodShape
from dunnage.model.pools import Pool, node_labels
from dunnage.model.requirements import Requirements
from dunnage.model.resources import Resources
from dunnage.model.situation import Situation
from dunnage.model.taints import KARPENTER_UNREGISTERED, TRANSIENT_KEYS, Taint, untolerated
from dunnage.planning.allocatable import attachment_limit
from dunnage.planning.disks import size_disk
from dunnage.planning.provisioning.topology.selectors import Matches, SelectorIndex
from dunnage.planning.provisioning.vectors import EBS_DRIVER, Axes, Vector, times_within


@dataclass(frozen=True, slots=True)
class Residents:
    """A summary of a node's pods, with what the topology rules of other pods need to know."""

    kinds: Counter[tuple[Matches, bool]]  # pods, by their matches and whether they are terminating
    # The topology key and selector of each required one.
    anti_affinities: frozenset[tuple[str, int]]
    ports: frozenset[HostPort]


@dataclass(frozen=True, eq=False)
class ExistingNode:
    """A node that pods can be placed on without a launch, or whose pods count for their rules."""

    name: str  # a Node's name, or the id of a claim that is awaited
    labels: Mapping[str, str]
    taints: tuple[Taint, ...]
    free: Vector
    pods: tuple[Pod, ...]
    selector_index: SelectorIndex
    takes_pods: bool = True
    arriving: Claim | None = None
    reserved_for: frozenset[str] = frozenset()  # the only workloads that it takes; empty for all

    @property
    def node_name(self) -> str:
        """The name of its Node, or of its claim until there is one."""
        return self.labels.get(labels.NODE_NAME, self.name)

    def matches(self, terms: Iterable[Requirements]) -> bool:
        """Returns whether the node's labels meet any one of these terms."""
        return any(term.matches(self.labels) for term in terms)

    def admits(self, shape: PodShape) -> bool:
        """Returns whether the node's labels and taints let such a pod on, whatever its room."""
        return (
            self.matches(shape.node_terms)
            and self.matches(shape.volume_terms)
            and untolerated(self.taints, shape.tolerations) is None
        )

    def expects(self, daemon: Pod, axes: Axes) -> bool:
        """Returns whether a DaemonSet's pod has yet to be bound to the node, and would fit it."""
        shape, owner = daemon.shape, ("DaemonSet", daemon.namespace, daemon.name)
        ports = (port for pod in self.pods for port in pod.shape.host_ports)
        return (
            all((pod.owner_kind, pod.namespace, pod.owner_name) != owner for pod in self.pods)
            and self.admits(shape)
            and times_within(axes.need(shape), axes.zero, self.free, 1) > 0
            and not any(port.clashes(wanted) for port in ports for wanted in shape.host_ports)
        )

    def joined_by(self, pods: Sequence[Pod], axes: Axes) -> "ExistingNode":
        """Returns a copy of the node that also holds these pods."""
        together = (*self.pods, *pods)
        taken = axes.load(pods)
        if any(pod.volume_claims for pod in pods):
            taken = tuple(map(sub, axes.load(together), axes.load(self.pods)))
        return replace(self, free=tuple(map(sub, self.free, taken)), pods=together)

    @cached_property
    def residents(self) -> Residents:
        shapes = {pod.shape for pod in self.pods}
        return Residents(
            Counter(
                (self.selector_index.matches(pod), pod.terminating or is_placeholder(pod))
                for pod in self.pods
            ),
            frozenset(
                (term.key, self.selector_index.numbers[term.selector])
                for shape in shapes
                for term in shape.anti_affinities
                if term.weight is None
            ),
            frozenset(port for shape in shapes for port in shape.host_ports),
        )


def leaving_nodes(situation: Situation) -> list[Node]:
    """Returns the Nodes whose claims are draining or terminating."""
    nodes = situation.cluster.node_of_instance
    leaving = (claim.instance_id or "" for claim in situation.claims if claim.state in LEAVING)
    return [nodes[instance] for instance in leaving if instance in nodes]


def existing_nodes(
    situation: Situation, axes: Axes, selector_index: SelectorIndex
) -> Iterator[ExistingNode]:
    """Yields the nodes by name, then the awaited claims by id. Leaving nodes are left out."""
    cluster = situation.cluster
    as_planned = {claim.id for claim in situation.claims if _counts_as_planned(situation, claim)}
    unsettled = {
        claim.instance_id
        for claim in situation.claims
        if claim.state is not State.READY or claim.id in as_planned
    }
    room_of = cache(lambda allocatable, limits: axes.room(allocatable, dict(limits)))
    unlanded = _daemons_with_unbound_pods(cluster)
    for node in sorted(cluster.nodes, key=lambda node: node.name):
        if node.instance_id is None or node.instance_id not in unsettled:
            pods = _occupants(cluster, node)
            room = room_of(node.allocatable, node.attachment_limits)
            existing = ExistingNode(
                node.name,
                {labels.HOSTNAME: node.name, **node.labels, labels.NODE_NAME: node.name},
                node.taints,
                tuple(map(sub, room, axes.load(pods))) if pods else room,
                pods,
                selector_index,
                node.ready and not (node.cordoned or node.is_fargate or _is_shut(cluster, node)),
            )
            if unlanded and node.name not in cluster.closed_nodes:
                coming = [daemon for daemon in unlanded if existing.expects(daemon, axes)]
                existing = existing.joined_by(coming, axes)
            yield existing
    for claim in sorted(situation.claims, key=lambda claim: claim.id):
        if _is_held_for_unread_pods(situation, claim):
            continue
        if claim.id in as_planned:
            yield _awaited(situation, axes, selector_index, claim)
        elif claim.state in ARRIVING:
            yield _arriving(situation, axes, selector_index, claim)


def _daemons_with_unbound_pods(cluster: Cluster) -> list[Pod]:
    """Returns the daemon of each DaemonSet that has made a pod which is not on its node yet."""
    owners = {
        (pod.namespace, pod.owner_name)
        for pod in (cluster.pods if cluster.daemons else ())
        if pod.node is None and pod.owner_kind == "DaemonSet" and not pod.terminating
    }
    return [daemon for daemon in cluster.daemons if (daemon.namespace, daemon.name) in owners]


def _is_shut(cluster: Cluster, node: Node) -> bool:
    """Returns whether a node is being deleted, or may hold pods that were not read."""
    return node.deleting or node.name in cluster.closed_nodes


def _counts_as_planned(situation: Situation, claim: Claim) -> bool:
    """Returns whether the claim is given the benefit of the doubt until its delivery deadline.

    Once its pool or class has been changed it is not, so that a mended cause takes effect at once.
    """
    if not (claim.demand and claim.is_awaited):
        return False
    pool = situation.config.pools.get(claim.pool)
    node_class = situation.config.classes.get(claim.node_class)
    return (pool is None or claim.pool_digest in ("", pool.digest)) and (
        node_class is None or claim.class_digest in ("", node_class.digest)
    )


def _occupants(cluster: Cluster, node: Node) -> tuple[Pod, ...]:
    """Returns the pods that take room on a node: those bound, and those being put on it.

    One that is unschedulable all the same is planned for like any other, and so is not here.
    """
    incoming = (pod for pod in cluster.incoming(node.name) if not pod.pending)
    return (*cluster.pods_on(node.name), *incoming)


def _awaited(
    situation: Situation, axes: Axes, selector_index: SelectorIndex, claim: Claim
) -> ExistingNode:
    """Returns the claim's node as it was planned, so that its pods are not bought for again."""
    cluster = situation.cluster
    pool, planned_labels, volumes = _planned(situation, claim)
    node = cluster.node_of_instance.get(claim.instance_id or "")
    allocatable, is_reserved = claim.allocatable, claim.is_trial
    running: list[Pod] = []
    if node:
        hostname = node.labels.get(labels.HOSTNAME, node.name)
        planned_labels |= {labels.HOSTNAME: hostname, labels.NODE_NAME: node.name}
        allocatable |= node.allocatable
        running = [pod for pod in _occupants(cluster, node) if not pod.belongs_to_node]
        undeclared = (taint for taint in _lasting_taints(node, pool) if taint not in pool.taints)
        is_reserved = is_reserved or node.cordoned or untolerated(undeclared, ()) is not None
    shortfall = situation.supply.shortfalls.get(claim.class_digest)
    if shortfall and shortfall.learned_at <= claim.created_at:  # so its plan allowed for it
        allocatable -= shortfall.daemons
    existing = ExistingNode(
        claim.id,
        planned_labels | dict(claim.labels),
        pool.taints,
        axes.room(allocatable, volumes),
        (),
        selector_index,
        takes_pods=not (node and _is_shut(cluster, node)),
        arriving=claim,
        reserved_for=frozenset(claim.demand if is_reserved else ()),
    )
    daemons = [pod for pod in cluster.daemons if existing.admits(pod.shape)]
    return existing.joined_by(daemons + running, axes)


def _lasting_taints(node: Node, pool: Pool) -> tuple[Taint, ...]:
    """Returns the node's taints, less those that it is expected to shed as it starts."""
    startup = (taint.key for taint in pool.startup_taints)
    passing = {*TRANSIENT_KEYS, KARPENTER_UNREGISTERED.key, *startup}
    return tuple(taint for taint in node.taints if taint.key not in passing)


def _planned(situation: Situation, claim: Claim) -> tuple[Pool, dict[str, str], dict[str, int]]:
    """Returns a claim's pool, and the labels and attachment limits that its node should have."""
    catalog = situation.catalog
    pool = situation.config.pool_of(claim)
    node_class = situation.config.classes.get(claim.node_class)
    planned_labels = {labels.HOSTNAME: claim.id, labels.ZONE: claim.zone, labels.POOL: claim.pool}
    volumes = {}
    if (instance_type := catalog.types.get(claim.instance_type)) and claim.zone in catalog.zones:
        planned_labels |= node_labels(pool, catalog, instance_type, claim.zone, claim.capacity_type)
        if node_class and (disk := size_disk(node_class, instance_type, 0)):
            volumes[EBS_DRIVER] = attachment_limit(instance_type, disk)
    if claim.reservation:
        planned_labels[labels.RESERVATION_ID] = claim.reservation
    return pool, planned_labels, volumes


def _is_held_for_unread_pods(situation: Situation, claim: Claim) -> bool:
    """Returns whether the claim waits for the slot of a node whose pods the plan leaves out.

    Its room is theirs. A pending pod that was planned onto it could block their eviction.
    """
    return claim.state is State.HELD and any(
        other.leaving
        and other.leaving.successor == claim.id
        and other.node in situation.cluster.closed_nodes
        for other in situation.claims
    )


def _arriving(
    situation: Situation, axes: Axes, selector_index: SelectorIndex, claim: Claim
) -> ExistingNode:
    """Returns the claim's node as it will be once ready, going by what its Node shows so far.

    Its startup taints will have gone, and its devices and daemons will be there.
    """
    cluster = situation.cluster
    pool, planned_labels, volumes = _planned(situation, claim)
    node = cluster.node_of_instance.get(claim.instance_id or "")
    allocatable, taints = claim.allocatable, pool.taints
    running: tuple[Pod, ...] = ()
    if node:
        planned_labels |= {**node.labels, labels.NODE_NAME: node.name}
        allocatable = Resources({**allocatable, **node.allocatable})
        volumes |= dict(node.attachment_limits)
        running = _occupants(cluster, node)
        taints += _lasting_taints(node, pool)
    existing = ExistingNode(
        claim.id,
        planned_labels | dict(claim.labels),
        taints,
        axes.room(allocatable, volumes),
        (),
        selector_index,
        takes_pods=not (node and (node.cordoned or _is_shut(cluster, node))),
        arriving=claim,
    )
    daemons = [pod for pod in cluster.daemons if existing.admits(pod.shape)]
    others = [pod for pod in running if pod.owner_kind != "DaemonSet"]
    return existing.joined_by(daemons + others if daemons else running, axes)
