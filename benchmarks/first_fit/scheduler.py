"""Karpenter's pass: the largest pod first, each to the first place that accepts it.

Preferences, host ports, attachment limits, `minValues` and limits are left out, as no benchmark
has them. Unlike Karpenter, it gets disks sized for its pods, so that only the packing differs.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache

from benchmarks.first_fit.index import PoolIndex
from benchmarks.first_fit.nodes import ExistingNode, OpenClaim
from benchmarks.first_fit.topology import Rule, Topology
from benchmarks.offerings import daemons_on, requests_of
from dunnage.collector import collector_paused
from dunnage.model.claims import ARRIVING, LEAVING
from dunnage.model.labels import HOSTNAME
from dunnage.model.nodes import Node
from dunnage.model.plan import Launch, Obstacle, Placement, Plan, Unplaced
from dunnage.model.pods import Pod
from dunnage.model.pools import node_labels
from dunnage.model.requirements import Requirements
from dunnage.model.resources import CPU, MEMORY, STORAGE, Resources
from dunnage.model.situation import Situation
from dunnage.model.taints import untolerated
from dunnage.planning.allocatable import make_option
from dunnage.planning.disks import size_disk


@collector_paused()  # as Dunnage's planner is
def first_fit(situation: Situation, indexes: Sequence[PoolIndex] = ()) -> Plan:
    """Returns the plan of first-fit decreasing, as Karpenter's provisioner would make it.

    `indexes` are those of the situation's pools, if they have been built already.
    """
    pools = situation.config.pools.values()
    return _Pass(situation, indexes or [PoolIndex(situation, pool) for pool in pools]).plan()


class _Pass:
    def __init__(self, situation: Situation, indexes: Sequence[PoolIndex]) -> None:
        self._situation = situation
        cluster = situation.cluster
        self._indexes = sorted(
            indexes, key=lambda index: (index.pool.weight, index.pool.name), reverse=True
        )
        self._existing = list(_existing_nodes(situation))
        self._claims: list[OpenClaim] = []
        self._placed: list[Placement] = []
        running = [(pod, node) for node in self._existing for pod in cluster.pods_on(node.name)]
        self._topology = Topology(
            cluster.pending, (pod for pod, _ in running), cluster.namespaces, cache(self._universe)
        )
        for pod, node in running:
            self._topology.record(pod, node.domains)

    def plan(self) -> Plan:
        queue = sorted(self._situation.cluster.pending, key=_largest_first)
        # A pod that fails goes round again, until a whole lap places nothing.
        while len(failed := [pod for pod in queue if not self._add(pod)]) < len(queue):
            queue = failed
        nodes_by_zone: Counter[str] = Counter()
        return Plan(
            launches=tuple(self._launch(claim, nodes_by_zone) for claim in self._claims),
            placed=tuple(self._placed),
            unplaced=tuple(
                Unplaced(pod, Obstacle.NO_MATCHING_POOL, "fits nowhere") for pod in failed
            ),
        )

    def _universe(self, key: str) -> set[str]:
        sold = {domain for index in self._indexes for domain in index.domains(key)}
        return sold | {domain for node in self._existing for domain in node.domains(key)}

    def _add(self, pod: Pod) -> bool:
        for node_term in pod.shape.node_terms:
            for volume_term in pod.shape.volume_terms:
                term = node_term & volume_term
                if node := self._first_to_accept(pod, term, self._topology.rules(pod, node_term)):
                    self._topology.record(pod, node.domains)
                    return True
        return False

    def _first_to_accept(
        self, pod: Pod, term: Requirements, rules: list[Rule]
    ) -> ExistingNode | OpenClaim | None:
        for node in self._existing:
            if node.take(pod, term, rules):
                self._placed.append(Placement(pod, node.name))
                return node
        allowed = {
            index: 0
            if untolerated(index.pool.taints, pod.shape.tolerations)
            else index.matching(term)
            for index in self._indexes
        }
        self._claims.sort(key=lambda claim: len(claim.pods))
        for claim in self._claims:
            if claim.take(pod, allowed[claim.index], rules):
                return claim
        for index, offerings in allowed.items():
            claim = OpenClaim(f"first-fit-{len(self._claims)}", index, offerings)
            if claim.take(pod, offerings, rules):
                self._claims.append(claim)
                return claim
        return None

    def _launch(self, claim: OpenClaim, nodes_by_zone: Counter[str]) -> Launch:
        offering = claim.index.fleets_choice(claim.offerings, nodes_by_zone)
        nodes_by_zone[offering.subnet.zone] += 1
        pool, instance_type = offering.pool, offering.option.instance_type
        node_class = self._situation.config.classes[pool.node_class]
        requested = claim.requests.get(STORAGE, 0) + offering.daemons[STORAGE]
        disk = size_disk(node_class, instance_type, requested) or offering.option.disk
        option = make_option(
            self._situation, pool, instance_type, offering.subnet, offering.capacity_type, disk
        )
        assert option is not None  # it was on sale with a larger disk
        labels = {**offering.labels, HOSTNAME: claim.name}
        return Launch(
            node=Node(claim.name, labels, option.allocatable, option.capacity, pool.taints),
            pool=pool.name,
            zone=offering.subnet.zone,
            subnet=offering.subnet.id,
            capacity_type=offering.capacity_type,
            options=(option,),
            pods=tuple(claim.pods),
        )


def _largest_first(pod: Pod) -> tuple[object, ...]:
    return -pod.shape.requests[CPU], -pod.shape.requests[MEMORY], pod.created_at, pod.uid


def _existing_nodes(situation: Situation) -> Iterator[ExistingNode]:
    """Yields the ready nodes by name, then those that are booting."""
    cluster, catalog = situation.cluster, situation.catalog
    unsettled = {claim.node for claim in situation.claims if claim.state in ARRIVING | LEAVING}
    for node in sorted(cluster.nodes, key=lambda node: node.name):
        if node.name not in unsettled:
            room = node.allocatable - requests_of(cluster.pods_on(node.name))
            if node.name in cluster.closed_nodes:  # a quick pass takes the scheduler's word on it
                room = Resources()
            yield ExistingNode(node.name, node.labels, node.taints, room)
    for claim in situation.claims:
        if claim.state in ARRIVING:
            pool = situation.config.pools[claim.pool]
            instance_type = catalog.types[claim.instance_type]
            labels = node_labels(pool, catalog, instance_type, claim.zone, claim.capacity_type)
            bound = cluster.pods_on(claim.node) if claim.node else ()
            taken = daemons_on(situation, labels, pool.taints)
            taken += [pod for pod in bound if not pod.belongs_to_node]
            room = claim.allocatable - requests_of(taken)
            yield ExistingNode(claim.id, labels | {HOSTNAME: claim.id}, pool.taints, room)
