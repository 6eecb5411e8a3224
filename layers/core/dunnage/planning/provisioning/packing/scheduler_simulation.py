"""Plays kube-scheduler on candidate sets of nodes, to see which pods it would leave without room.

It knows nothing of a plan. It sends each pod to the node that is then least full, and spreads
replicas, so every node gets the average mix and late large pods find only gaps. The order in which
pods will come is not known, so several are tried. All candidates and orders advance together.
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

# Orders are added until so many nodes are played at once, which costs little more than one.
NODES_AT_ONCE = 4000
MOST_ORDERS = 24
# kube-scheduler spreads the pods of these by node and zone, unless they have spreads of their own.
SPREAD_BY_DEFAULT = ("ReplicaSet", "StatefulSet", "ReplicationController")
# Disk sizes are rounded up by this much on average.
DISK_ROUNDING = 1.1


def stranded(
    problem: Problem, counts: Mapping[PodBatch, int], fleets: Sequence[Sequence[Bin]]
) -> Floats:
    """The pods left over, by order, fleet and size."""
    stage = _Stage(problem, fleets)
    lots = [(lot, size) for size, one in enumerate(problem.sizes) for lot in one.lots]
    turns = np.repeat(np.arange(len(lots)), [counts[lot] for lot, _ in lots])
    cast = _Cast(problem, lots, stage)
    random = np.random.default_rng(0)
    orders = np.array([random.permutation(turns) for _ in range(stage.orders)])
    left = np.zeros((stage.orders, len(fleets), len(problem.sizes)))
    for turn in orders.T:
        left[stage.order, :, cast.size[turn]] += ~_schedule(stage, cast, turn)
    return left


class _Stage:
    """The nodes. Arrays end in order, fleet and node; short fleets are padded with full nodes."""

    def __init__(self, problem: Problem, fleets: Sequence[Sequence[Bin]]) -> None:
        menu, width = problem.menu, max(map(len, fleets))
        self.orders = min(MOST_ORDERS, max(1, NODES_AT_ONCE // (width * len(fleets))))
        self.order, self.fleet = np.arange(self.orders), np.arange(len(fleets))
        self.axes = sorted({CPU_AXIS, MEMORY_AXIS, *problem.binding.tolist()})
        self.offer = np.zeros((len(fleets), width), dtype=int)
        self.zone = np.full((len(fleets), width), -1)
        free = np.full((len(fleets), width, len(menu.axes.names)), -1.0)
        whole = np.ones((len(fleets), width, 2))
        zones = list(menu.zones)
        for row, fleet in enumerate(fleets):
            nodes = dict.fromkeys(zones, 0)
            for column, one in enumerate(sorted(fleet, key=Bin.zones_open)):
                offer = menu.in_emptiest_zone(one.best_offer(), one.offers, nodes)
                _, _, market, model = menu.offers[offer]
                nodes[market.zone] += 1
                self.offer[row, column], self.zone[row, column] = offer, zones.index(market.zone)
                free[row, column] = menu.room[offer]
                if model.byte_cost:
                    disk = max(one.load[STORAGE_AXIS], model.included) * DISK_ROUNDING
                    disk += model.node_class.storage.image_headroom
                    free[row, column, STORAGE_AXIS] = min(menu.room[offer][STORAGE_AXIS], disk)
                whole[row, column] = model.room[CPU_AXIS], model.room[MEMORY_AXIS]
        self.free = self._staged(free[:, :, self.axes])
        self.share = 1 / self._staged(whole)
        self.shape = self.free.shape[1:]
        # Scores are whole percentages, and ties are broken at random.
        self.noise = np.random.default_rng(1).random(self.shape, dtype=np.float32) / 200
        self.padding = np.where(self.zone < 0, np.inf, 0).astype(np.float32)
        self.node_weight = np.log([[len(fleet) + 2] for fleet in fleets]).astype(np.float32)
        self.zone_weight = math.log(len(zones) + 2)

    def _staged(self, values: Floats) -> NDArray[np.float32]:
        by_axis = np.moveaxis(values, 2, 0)[:, None]
        return np.repeat(by_axis, self.orders, axis=1).astype(np.float32)

    def admitting(self, offers: int) -> Flags:
        known, places = np.unique(self.offer, return_inverse=True)
        admits: Flags = np.array([bool(offers >> offer & 1) for offer in known.tolist()])
        return admits[places].reshape(self.offer.shape)


class _Cast:
    """The pods, by lot, and where those that watch each other have gone."""

    def __init__(
        self, problem: Problem, lots: Sequence[tuple[PodBatch, int]], stage: _Stage
    ) -> None:
        self.size = np.array([size for _, size in lots])
        self.need = np.array([lot.group.need for lot, _ in lots], dtype=np.float32).T[stage.axes]
        skews = [_zone_skew(lot.group) for lot, _ in lots]
        self.skew = np.array(skews, dtype=np.float32)[:, None, None]
        self.shy = np.array([_is_shy(lot.group) for lot, _ in lots])[:, None, None]
        self.limit = problem.limit[self.size].astype(np.float32)[:, None, None]
        self.family = problem.family[self.size]
        # A spread is played out, so its pods are not held to the zones that the plan gave them.
        offers = [
            problem.menu.admitting(lot.group.shape) if skew < math.inf else lot.offers
            for (lot, _), skew in zip(lots, skews, strict=True)
        ]
        audiences = dict(zip(dict.fromkeys(offers), count()))
        self.audience = np.array([audiences[bits] for bits in offers])
        self.admitted = np.array([stage.admitting(bits) for bits in audiences])
        watchful = [
            lot.group if skew < math.inf or _is_shy(lot.group) else None
            for (lot, _), skew in zip(lots, skews, strict=True)
        ]
        flocks = dict(zip(dict.fromkeys(watchful), count()))
        self.flock = np.array([flocks[group] for group in watchful])
        self.spreads = any(flocks)
        self.has_limits = bool(np.isfinite(self.limit).any())
        self.kin = np.zeros((self.family.max() + 1, *stage.shape), dtype=np.float32)
        self.on_node = np.zeros((len(flocks), *stage.shape), dtype=np.float32)
        self.in_zone = np.zeros((len(flocks), *stage.shape), dtype=np.float32)


def _schedule(stage: _Stage, cast: _Cast, lot: NDArray[np.intp]) -> Flags:
    """Offers one pod in each order to every fleet, and says where it found a node."""
    order, need = stage.order, cast.need[:, lot, None]
    after = stage.free - need[..., None]
    fits = (after >= 0).all(axis=0) & cast.admitted[cast.audience[lot]]
    # LeastAllocated and BalancedAllocation add up to the smaller free share of cpu and memory.
    score = (
        np.minimum(after[CPU_AXIS] * stage.share[0], after[MEMORY_AXIS] * stage.share[1])
        + stage.noise
    )
    if cast.has_limits:
        fits &= cast.kin[cast.family[lot], order] < cast.limit[lot]
    if cast.spreads:
        in_zone = cast.in_zone[cast.flock[lot], order]
        fits &= in_zone - (in_zone + stage.padding).min(axis=2, keepdims=True) < cast.skew[lot]
        crowd = cast.on_node[cast.flock[lot], order] * stage.node_weight
        crowd += in_zone * stage.zone_weight + 6
        score -= 2 * cast.shy[lot] * crowd / crowd.max(axis=2, keepdims=True)
    node = np.where(fits, score, -np.inf).argmax(axis=2)
    at = order[:, None], stage.fleet, node
    placed: Flags = fits[at]
    stage.free[:, *at] -= need * placed
    if cast.has_limits:
        cast.kin[cast.family[lot, None], *at] += placed
    if cast.spreads:
        cast.on_node[cast.flock[lot, None], *at] += placed
        zone = np.where(placed, stage.zone[stage.fleet, node], -2)
        cast.in_zone[cast.flock[lot], order] = in_zone + (stage.zone == zone[..., None])
    return placed


def _zone_skew(group: PodGroup) -> float:
    """Of a required spread over zones that counts the group's own pods."""
    return min(
        (
            rule.skew
            for rule in group.ties.rules
            if rule.tally.kind is Kind.SPREAD and rule.tally.key == ZONE
            if rule.own and not rule.soft
        ),
        default=math.inf,
    )


def _is_shy(group: PodGroup) -> bool:
    return not group.shape.spreads and group.pods[0].owner_kind in SPREAD_BY_DEFAULT
