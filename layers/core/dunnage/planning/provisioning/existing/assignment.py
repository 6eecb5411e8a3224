"""Places each pod on an existing or awaited node, or else chooses the domains of a new one.

Pods are placed one after another, as kube-scheduler places them, so every rule holds in that order.
Packing can then ignore the rules on zones and other wide domains.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from operator import attrgetter

import numpy as np

from dunnage.model.buffers import is_placeholder
from dunnage.model.pods import Pod, PodShape
from dunnage.planning.provisioning.existing.nodes import ExistingNode
from dunnage.planning.provisioning.existing.seats import (
    Queues,
    QueuesByDigest,
    by_destination,
    by_digest,
    free_seats,
    seats_for_all,
)
from dunnage.planning.provisioning.pod_groups import PodBatch, PodGroup
from dunnage.planning.provisioning.topology.constraints import Kind
from dunnage.planning.provisioning.topology.counts import Topology, covers
from dunnage.planning.provisioning.topology.domains import Domains
from dunnage.planning.provisioning.treatment import USUAL, Treatment, tolerates_soft_taints
from dunnage.planning.provisioning.vectors import Vector, times_within


class ExistingNodeAssignment:
    """The placement of one plan's pods on the nodes that need no launch.

    Pods that move `by_choice` keep their preferences, even if that takes a new node. Others go
    wherever kube-scheduler would let them. The nodes named in `avoid` receive no pods.
    `destinations` names, by uid, the node that is tried first for a pod. With `floors`, a hostname
    spread is measured from the emptiest of these nodes, and not from 0.
    """

    def __init__(
        self,
        nodes: Sequence[ExistingNode],
        topology: Topology,
        *,
        by_choice: bool,
        floors: bool = True,
        avoid: frozenset[str] = frozenset(),
        ignore_preferences: bool = False,
        destinations: Mapping[str, str] | None = None,
    ) -> None:
        self.placements: list[tuple[Pod, ExistingNode]] = []
        # The pods that domain rules count, each with its node, or None for a new one.
        self.placement_order: list[tuple[Pod, PodGroup, ExistingNode | None]] = []
        self.unassigned: dict[PodGroup, deque[Pod]] = {}
        self.rests_on_floors = False  # whether a node with no pods would bar some placement
        self._nodes = nodes
        self._is_open = [node.takes_pods and node.node_name not in avoid for node in nodes]
        self._has_reserved_nodes = any(node.reserved_for for node in nodes)
        self._occupancies = topology.occupancies
        self._by_choice = by_choice
        self._floors = floors and not by_choice
        self._destinations = destinations
        self._prefers_nodes = by_choice and not ignore_preferences
        self._free = np.array([node.free for node in nodes], dtype=float)
        self._attached: dict[int, set[object]] = {}
        self._admitting: dict[object, np.ndarray] = {}

    def assign(self, groups: Sequence[PodGroup], domains: Domains) -> list[PodBatch]:
        """Places the groups' pods, and returns the batches of those that need new nodes.

        Pods that can go neither on an existing node nor in any domain are left in `unassigned`.
        """
        waiting = {group: deque(group.pods) for group in groups}
        domains.prepare()
        self._assign_as_moved(waiting)
        self._assign_as_bought(waiting)
        by_size = sorted(groups, key=lambda group: group.need, reverse=True)
        order = partial(_scheduling_order, domains=domains)
        for _, tier in groupby(sorted(by_size, key=order), key=order):
            self._place_groups(list(tier), waiting, domains)
        # A pod may have an affinity for one that was placed after its own attempt.
        unfinished = self._place_groups(
            [group for group in groups if waiting[group]], waiting, domains
        )
        self.unassigned = {group: waiting[group] for group in unfinished}
        return domains.batches

    def _place_groups(
        self, groups: list[PodGroup], waiting: Mapping[PodGroup, deque[Pod]], domains: Domains
    ) -> list[PodGroup]:
        """Tries the groups in turn until none places a pod, and returns the unfinished ones."""
        while [group for group in groups if self._place_group(group, waiting[group], domains)]:
            groups = [group for group in groups if waiting[group]]
        return groups

    def _assign_as_moved(self, waiting: Queues) -> None:
        """Puts the pods of a guided consolidation where it planned them, if they still fit."""
        if not (destinations := self._destinations):
            return
        moving = by_destination(waiting, lambda pod: destinations.get(pod.uid))
        for number, node in enumerate(self._nodes):
            queues = moving.get(node.node_name) or moving.get(node.name)
            if queues and self._is_open[number]:
                self._fill_seats(number, seats_for_all(queues), by_digest(queues))
        self._drop_seated(waiting)

    def _assign_as_bought(self, waiting: Queues) -> None:
        """Puts pods on the awaited nodes that were bought for them.

        Any other arrangement could leave some over, and they would be bought for twice. Their
        spread was checked when the nodes were bought. Pods that are reserved for a node take its
        seats first and then its spare room, since they tolerate its hold.
        """
        awaited = [
            (number, node.arriving.short_id, free_seats(node.arriving, node.pods))
            for number, node in enumerate(self._nodes)
            if node.arriving and self._is_open[number]
        ]
        if not awaited:
            return
        reserved = by_destination(waiting, attrgetter("reserved_node"))
        for number, short_id, seats in awaited:
            if own := reserved.get(short_id):
                self._fill_seats(number, seats, by_digest(own))
                self._fill_seats(number, seats_for_all(own), by_digest(own))
        self._drop_seated(waiting)
        alike = by_digest(waiting)
        for number, _, seats in awaited:
            self._fill_seats(number, seats, alike)

    def _drop_seated(self, waiting: Queues) -> None:
        """Takes the pods that have been placed from copies of the queues out of the queues too."""
        if seated := {id(pod) for pod, _ in self.placements}:
            for pods in waiting.values():
                others = [pod for pod in pods if id(pod) not in seated]
                pods.clear()
                pods.extend(others)

    def _fill_seats(self, number: int, seats: Counter[str], alike: QueuesByDigest) -> None:
        """Puts pods on the node at this position, and takes them off its count of free seats."""
        node = self._nodes[number]

        def order(digest: str) -> tuple[int, int]:
            """Puts pods with a hostname affinity last, and those with most limits first."""
            constraints = alike[digest][0][0].constraints
            return len(constraints.hostname_affinities), -len(constraints.hostname_limits)

        for digest in sorted(filter(alike.__contains__, seats), key=order):
            for group, pods in alike[digest]:
                if (
                    pods
                    and seats[digest]
                    and node.admits(group.shape)
                    and _suits(node, group.shape, group.treatment)
                    and _passes_anti_affinity(group, node)
                ):
                    fitting = self._space(group, number, min(seats[digest], len(pods)))
                    self._place(group, pods, number, fitting)
                    seats[digest] -= fitting

    def _place_group(self, group: PodGroup, pods: deque[Pod], domains: Domains) -> bool:
        """Places as many of the group's pods as its rules allow so far, and returns whether any."""
        before = len(pods)
        with_room = self._with_room(group) if pods else []
        if with_room and is_placeholder(pods[0]):
            # A buffer keeps an otherwise empty node only if it must, and then the smallest.
            with_room.sort(key=lambda number: _fullest_first(self._nodes[number]))
        if not group.constraints.topology_keys:
            for number in with_room:
                if not pods:
                    break
                self._place(group, pods, number, self._space(group, number, len(pods)))
            if pods:
                domains.anywhere(group).pods.extend(pods)
                pods.clear()
            return bool(before)
        by_domain: dict[object, deque[int]] = defaultdict(deque)
        for number in with_room:
            labels = self._nodes[number].labels
            by_domain[tuple(map(labels.get, group.constraints.topology_keys))].append(number)
        while pods:
            chosen = next(self._candidate_nodes(group, by_domain), None) if by_domain else None
            if chosen is not None:
                self._place(group, pods, chosen, 1)
            elif batch := domains.choose(group):
                batch.pods.append(pods.popleft())
                self.placement_order.append((batch.pods[-1], group, None))
            else:
                break
        return len(pods) < before

    def _candidate_nodes(
        self, group: PodGroup, by_domain: Mapping[object, deque[int]]
    ) -> Iterator[int]:
        """Yields, for each domain that the rules allow, its first node with space for one pod."""
        for numbers in by_domain.values():
            if numbers and group.constraints.allow(
                self._nodes[numbers[0]].labels, soft=self._by_choice
            ):
                while numbers and not self._space(group, numbers[0], 1):
                    numbers.popleft()
                if numbers:
                    yield numbers[0]

    def _with_room(self, group: PodGroup) -> list[int]:
        """Returns the positions of the nodes that admit the group and have room for one pod."""
        if not self._nodes:
            return []
        shape = group.shape
        wanted = shape.preferred_terms if self._prefers_nodes else ()
        treatment = group.treatment._replace(is_guided=False, shared_claims=frozenset())
        key = shape.node_terms, shape.volume_terms, shape.tolerations, wanted, treatment
        if key not in self._admitting:
            admits = np.array(
                [
                    is_open and node.admits(shape)
                    for is_open, node in zip(self._is_open, self._nodes, strict=True)
                ]
            )
            if self._has_reserved_nodes or treatment != USUAL:
                admits &= [_suits(node, shape, group.treatment) for node in self._nodes]
            for _, term in sorted(wanted, key=lambda weighted: -weighted[0]):
                preferred = admits & np.array([node.matches([term]) for node in self._nodes])
                admits = preferred if preferred.any() else admits
            self._admitting[key] = admits
        fits = self._admitting[key]
        for axis, amount in enumerate(group.own_need):
            if amount:
                fits = fits & (self._free[:, axis] >= amount)
        return np.flatnonzero(fits).tolist()

    def _space(self, group: PodGroup, number: int, most: int) -> int:
        """Returns how many of the group's pods, up to `most`, the node at this position takes."""
        if group.constraints.has_hostname_rules:
            occupancy, soft = self._occupancies[number], self._by_choice
            if not occupancy.satisfies(group.constraints, soft=soft):
                return 0
            most = occupancy.space_for(
                group.constraints, most, soft=soft, floors=self._uses_floors(number)
            )
        free = tuple(self._free[number].tolist())
        load = no_load = (0.0,) * len(free)
        if group.shared_axes:
            load = group.attaching(self._attached_to(number))
            most = most if times_within(load, no_load, free, 1) else 0
        return most and times_within(group.own_need, load, free, most)

    def _uses_floors(self, number: int) -> bool:
        """An awaited node always does, or the pods that it was bought for might not fit it."""
        return self._floors or (not self._by_choice and self._nodes[number].arriving is not None)

    def _attached_to(self, number: int) -> set[object]:
        """Returns the volume claims of the node at this position, with the shared ones placed."""
        if number not in self._attached:
            pods = self._nodes[number].pods
            self._attached[number] = {claim for pod in pods for claim in pod.volume_claims}
        return self._attached[number]

    def _place(self, group: PodGroup, pods: deque[Pod], number: int, count: int) -> None:
        if not count:
            return
        node, constraints, soft = self._nodes[number], group.constraints, self._by_choice
        self._free[number] -= np.multiply(group.own_need, count)
        if group.shared_axes:
            self._free[number] -= group.attaching(self._attached_to(number))
            self._attached[number].update(group.shared_axes)
        occupancy = self._occupancies[number]
        if self._floors and constraints.hostname_limits and not node.arriving:
            self.rests_on_floors |= occupancy.space_for(constraints, count, soft=soft) < count
        occupancy.add(constraints, count, soft=soft, floors=self._uses_floors(number))
        within = [
            topology_group
            for topology_group in constraints.domain_groups
            if covers(topology_group, node)
        ]
        within += [
            topology_group
            for topology_group in constraints.hostname_groups
            if topology_group.kind is Kind.AFFINITY
        ]
        for _ in range(count):
            pod = pods.popleft()
            self.placements.append((pod, node))
            constraints.record(node.labels, within)
            if constraints.domain_rules or constraints.domain_groups:
                self.placement_order.append((pod, group, node))


def _fullest_first(node: ExistingNode) -> tuple[bool, Vector]:
    """Returns a sort key: nodes that run more than daemons first, then those with least room."""
    return all(pod.belongs_to_node for pod in node.pods), node.free


def _scheduling_order(group: PodGroup, domains: Domains) -> tuple[int, ...]:
    """Returns a sort key: by rank, then pods with domain rules before those that they count.

    Pods with the fewest domains to choose from go first among those. Backed-off pods come last, so
    that they take no room or domain from pods that can be served.
    """
    is_urgent, priority = group.rank
    constraints = group.constraints
    # The first pod with an affinity for its own kind may go anywhere only if it is bound first.
    follows = any(rule.topology_group.kind is Kind.AFFINITY for rule in constraints.domain_rules)
    return (
        group.treatment.is_backed_off,
        -is_urgent,
        -priority,
        not constraints.topology_keys,
        -domains.closed_domains(group),
        bool(constraints.balanced_groups) and not constraints.domain_rules,
        follows,
        bool(constraints.hostname_affinities),
    )


def _suits(node: ExistingNode, shape: PodShape, treatment: Treatment) -> bool:
    """Returns whether feedback, and the preferences that the pods keep, let them use the node."""
    return (
        (not node.reserved_for or treatment.workload in node.reserved_for)
        and (node.arriving is not None or not treatment.is_refused)
        and all(term.matches(node.labels) for term in treatment.met_terms)
        and (
            not treatment.keeps_off_soft_taints
            or tolerates_soft_taints(node.taints, shape.tolerations)
        )
    )


def _passes_anti_affinity(group: PodGroup, node: ExistingNode) -> bool:
    return not any(
        node.labels.get(topology_group.key) in topology_group.forbidden
        for topology_group in group.constraints.domain_groups
    )
