"""Simulates kube-scheduler on candidate packings, to see which pods it would leave without room.

The scheduler knows nothing of a plan. It sends each pod to the node that is then least full, and
spreads replicas, so every node gets the average mix and late large pods find only gaps. The order
in which pods will come is not known, so several are tried. All packings and orders advance
together, as array operations.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import count

import numpy as np
from numpy.typing import NDArray

from dunnage.model.labels import ZONE
from dunnage.planning.provisioning.packing.bins import Bin
from dunnage.planning.provisioning.packing.lp import Flags, Floats
from dunnage.planning.provisioning.packing.problem import Problem
from dunnage.planning.provisioning.pod_groups import PodBatch, PodGroup
from dunnage.planning.provisioning.topology.constraints import Kind
from dunnage.planning.provisioning.vectors import CPU_AXIS, MEMORY_AXIS, STORAGE_AXIS

# Arrival orders are added until this many nodes are simulated at once, which costs little more than
# one.
NODES_AT_ONCE = 4000
VARIED_NODES_AT_ONCE = 1000
MAX_ORDERS = 24
# kube-scheduler spreads the pods of these by node and zone, unless they have spreads of their own.
SPREAD_BY_DEFAULT = ("ReplicaSet", "StatefulSet", "ReplicationController")
# Disk sizes are rounded up by this much on average.
DISK_ROUNDING = 1.1


def stranded(
    problem: Problem, counts: Mapping[PodBatch, int], packings: Sequence[Sequence[Bin]]
) -> Floats:
    """Returns how many pods find no node, by arrival order, packing and size class."""
    nodes = _Nodes(problem, packings)
    batches = [
        (batch, size)
        for size, size_class in enumerate(problem.sizes)
        for batch in size_class.batches
    ]
    queue = np.repeat(np.arange(len(batches)), [counts[batch] for batch, _ in batches])
    pods = _Pods(problem, batches, nodes)
    random = np.random.default_rng(0)
    orders = np.array([random.permutation(queue) for _ in range(nodes.orders)])
    unscheduled = np.zeros((nodes.orders, len(packings), len(problem.sizes)))
    placed = np.array([_schedule(nodes, pods, next_batches) for next_batches in orders.T])
    turn, order, packing = np.nonzero(~placed)
    np.add.at(unscheduled, (order, packing, pods.size[orders[order, turn]]), 1)
    return unscheduled


class _Nodes:
    """The simulated nodes, in arrays whose last axes are arrival order, packing and node.

    Packings with fewer nodes than the longest are padded with full nodes.
    """

    def __init__(self, problem: Problem, packings: Sequence[Sequence[Bin]]) -> None:
        index, width = problem.index, max(map(len, packings))
        at_once = VARIED_NODES_AT_ONCE if problem.is_varied else NODES_AT_ONCE
        self.orders = min(MAX_ORDERS, max(1, at_once // (width * len(packings))))
        self.order, self.packing = np.arange(self.orders), np.arange(len(packings))
        self.axes = sorted({CPU_AXIS, MEMORY_AXIS, *problem.binding.tolist()})
        self.offering = np.zeros((len(packings), width), dtype=int)
        self.zone = np.full((len(packings), width), -1)
        free = np.full((len(packings), width, len(index.axes.names)), -1.0)
        whole = np.ones((len(packings), width, 2))
        zones = list(index.zones)
        for row, packing in enumerate(packings):
            nodes_by_zone = dict.fromkeys(zones, 0)
            for column, bin_ in enumerate(sorted(packing, key=Bin.zones_open)):
                offering = index.in_emptiest_zone(
                    bin_.best_offering(), bin_.offerings, nodes_by_zone
                )
                _, _, target, node_type = index.offerings[offering]
                nodes_by_zone[target.zone] += 1
                self.offering[row, column], self.zone[row, column] = (
                    offering,
                    zones.index(target.zone),
                )
                free[row, column] = index.room[offering]
                if node_type.byte_cost:
                    disk = max(bin_.load[STORAGE_AXIS], node_type.included_bytes) * DISK_ROUNDING
                    disk += node_type.node_class.storage.image_headroom
                    free[row, column, STORAGE_AXIS] = min(index.room[offering][STORAGE_AXIS], disk)
                whole[row, column] = node_type.room[CPU_AXIS], node_type.room[MEMORY_AXIS]
        self.free = self._for_each_order(free[:, :, self.axes])
        self.share = 1 / self._for_each_order(whole)
        self.shape = self.free.shape[1:]
        # Positions in flattened arrays, which are quicker to index.
        self.first = width * np.arange(self.orders * len(packings)).reshape(self.shape[:2])
        self.first_of_axis = self.free[0].size * np.arange(len(self.axes))[:, None, None]
        # Scores are whole percentages, and ties are broken at random.
        self.noise = np.random.default_rng(1).random(self.shape, dtype=np.float32) / 200
        self.padding = np.where(self.zone < 0, np.inf, 0).astype(np.float32)
        self.node_weight = np.log([[len(packing) + 2] for packing in packings]).astype(np.float32)
        self.zone_weight = math.log(len(zones) + 2)

    def _for_each_order(self, values: Floats) -> NDArray[np.float32]:
        by_axis = np.moveaxis(values, 2, 0)[:, None]
        return np.repeat(by_axis, self.orders, axis=1).astype(np.float32)

    def admitting(self, offerings: int) -> Flags:
        """Returns, by packing and node, whether the node is one of these offerings."""
        known, places = np.unique(self.offering, return_inverse=True)
        admits: Flags = np.array([bool(offerings >> offering & 1) for offering in known.tolist()])
        return admits[places].reshape(self.offering.shape)


class _Pods:
    """The simulated pods, by batch, and the counts that their spreads and per-node limits read."""

    def __init__(
        self, problem: Problem, batches: Sequence[tuple[PodBatch, int]], nodes: _Nodes
    ) -> None:
        self.size = np.array([size for _, size in batches])
        self.need = np.array([batch.group.own_need for batch, _ in batches], dtype=np.float32).T[
            nodes.axes
        ]
        skews = [_zone_skew(batch.group) for batch, _ in batches]
        self.skew = np.array(skews, dtype=np.float32)[:, None, None]
        self.spreads_by_default = np.array(
            [_spreads_by_default(batch.group) for batch, _ in batches]
        )[:, None, None]
        self.limit = problem.limit[self.size].astype(np.float32)[:, None, None]
        self.limit_group = problem.limit_group[self.size]
        # A zone spread is simulated, so its pods are not held to the zones that the plan gave them.
        offerings = [
            problem.index.admitting(batch.group.shape) if skew < math.inf else batch.offerings
            for (batch, _), skew in zip(batches, skews, strict=True)
        ]
        allowed_sets = dict(zip(dict.fromkeys(offerings), count()))
        self.allowed_set = np.array([allowed_sets[subset] for subset in offerings])
        self.admitted = np.array([nodes.admitting(subset) for subset in allowed_sets])
        spreading = [
            batch.group if skew < math.inf or _spreads_by_default(batch.group) else None
            for (batch, _), skew in zip(batches, skews, strict=True)
        ]
        spread_sets = dict(zip(dict.fromkeys(spreading), count()))
        self.spread_set = np.array([spread_sets[group] for group in spreading])
        self.spreads = any(spread_sets)
        self.has_limits = bool(np.isfinite(self.limit).any())
        self.in_limit_group = np.zeros((self.limit_group.max() + 1, *nodes.shape), dtype=np.float32)
        self.on_node = np.zeros((len(spread_sets), *nodes.shape), dtype=np.float32)
        self.in_zone = np.zeros((len(spread_sets), *nodes.shape), dtype=np.float32)


def _schedule(nodes: _Nodes, pods: _Pods, batch: NDArray[np.intp]) -> Flags:
    """Schedules one pod of each order on every packing, and returns where it found a node."""
    order, need = nodes.order, pods.need.take(batch, 1)[..., None]
    after = nodes.free - need[..., None]
    fits = (np.minimum.reduce(after) >= 0) & pods.admitted.take(pods.allowed_set[batch], 0)
    # LeastAllocated and BalancedAllocation add up to the smaller free share of cpu and memory.
    score = (
        np.minimum(after[CPU_AXIS] * nodes.share[0], after[MEMORY_AXIS] * nodes.share[1])
        + nodes.noise
    )
    if pods.has_limits:
        fits &= pods.in_limit_group[pods.limit_group[batch], order] < pods.limit[batch]
    if pods.spreads:
        in_zone = pods.in_zone[pods.spread_set[batch], order]
        fits &= in_zone - (in_zone + nodes.padding).min(axis=2, keepdims=True) < pods.skew[batch]
        spread_cost = pods.on_node[pods.spread_set[batch], order] * nodes.node_weight
        spread_cost += in_zone * nodes.zone_weight + 6
        score -= (
            2
            * pods.spreads_by_default[batch]
            * spread_cost
            / spread_cost.max(axis=2, keepdims=True)
        )
    node = np.where(fits, score, -np.inf).argmax(axis=2)
    at, position = (order[:, None], nodes.packing, node), nodes.first + node
    placed: Flags = fits.take(position)
    nodes.free.put(
        in_free := nodes.first_of_axis + position, nodes.free.take(in_free) - need * placed
    )
    if pods.has_limits:
        pods.in_limit_group[pods.limit_group[batch, None], *at] += placed
    if pods.spreads:
        pods.on_node[pods.spread_set[batch, None], *at] += placed
        zone = np.where(placed, nodes.zone[nodes.packing, node], -2)
        pods.in_zone[pods.spread_set[batch], order] = in_zone + (nodes.zone == zone[..., None])
    return placed


def _zone_skew(group: PodGroup) -> float:
    """Returns the `maxSkew` of the group's required zone spread over its own pods, or infinity."""
    return min(
        (
            rule.skew
            for rule in group.constraints.domain_rules
            if rule.topology_group.kind is Kind.SPREAD and rule.topology_group.key == ZONE
            if rule.counts_itself and not rule.soft
        ),
        default=math.inf,
    )


def _spreads_by_default(group: PodGroup) -> bool:
    """Returns whether kube-scheduler's default topology spread applies to the group."""
    return not group.shape.spreads and group.pods[0].owner_kind in SPREAD_BY_DEFAULT
