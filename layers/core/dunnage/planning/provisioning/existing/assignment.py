"""Gives each pod a seat on a node that exists or is arriving, or else the domains of a new one.

Pods take turns, as they do in kube-scheduler, so the journal is an order in which every rule
holds. Packing can then ignore the rules about zones and other wide domains.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

import numpy as np

from dunnage.model.pods import Pod, PodShape
from dunnage.planning.provisioning.existing.nodes import ExistingNode
from dunnage.planning.provisioning.pod_groups import PodBatch, PodGroup
from dunnage.planning.provisioning.topology.constraints import Kind
from dunnage.planning.provisioning.topology.counts import Topology, covers
from dunnage.planning.provisioning.topology.domains import Domains
from dunnage.planning.provisioning.treatment import USUAL, Treatment, tolerates_soft_taints
from dunnage.planning.provisioning.vectors import times_within


class ExistingNodeAssignment:
    def __init__(
        self,
        hosts: Sequence[ExistingNode],
        topology: Topology,
        *,
        by_choice: bool,
        avoid: frozenset[str] = frozenset(),
    ) -> None:
        """Pods that move `by_choice` keep their preferences, and new nodes may come before them.
        Others go wherever kube-scheduler would let them."""
        self.seated: list[tuple[Pod, ExistingNode]] = []
        self.journal: list[
            tuple[Pod, PodGroup, ExistingNode | None]
        ] = []  # the pods that wide rules count
        self.stuck: dict[PodGroup, deque[Pod]] = {}
        self._hosts = hosts
        self._is_open = [host.takes_pods and host.node_name not in avoid for host in hosts]
        self._has_reserved_nodes = any(host.reserved_for for host in hosts)
        self._companies = topology.companies
        self._by_choice = by_choice
        self._free = np.array([host.free for host in hosts], dtype=float)
        self._admitting: dict[object, np.ndarray] = {}

    def seat(self, groups: Sequence[PodGroup], domains: Domains) -> list[PodBatch]:
        """Returns the pods that need new nodes."""
        waiting = {group: deque(group.pods) for group in groups}
        domains.prepare()
        self._keep_promises(waiting)
        by_size = sorted(groups, key=lambda group: group.need, reverse=True)
        for _, tier in groupby(sorted(by_size, key=_turn), key=_turn):
            left = list(tier)
            while [group for group in left if self._take_turn(group, waiting[group], domains)]:
                left = [group for group in left if waiting[group]]
        # A pod may have been waiting for the company of one whose turn came later.
        left = [group for group in groups if waiting[group]]
        while [group for group in left if self._take_turn(group, waiting[group], domains)]:
            left = [group for group in left if waiting[group]]
        self.stuck = {group: waiting[group] for group in left}
        return domains.lots

    def _keep_promises(self, waiting: Mapping[PodGroup, deque[Pod]]) -> None:
        """Puts pods on the nodes that were bought for them. Any other arrangement could leave
        some over, and they would be bought for twice. Their spread was checked at the purchase."""
        promises = [
            (number, host.arriving.bought_for)
            for number, host in enumerate(self._hosts)
            if host.arriving and self._is_open[number]
        ]
        alike: dict[str, list[PodGroup]] = defaultdict(list)
        for group in waiting if promises else ():
            alike[group.shape.digest].append(group)
        for groups in alike.values():
            groups.sort(key=lambda group: -len(group.ties.counted))
        for number, promised in promises:
            host = self._hosts[number]
            shapes = [(alike[digest], count) for digest, count in promised.items() if alike[digest]]
            # Pods that need company come after those that give it, and choosy ones before others.
            shapes.sort(key=lambda one: (len(one[0][0].ties.needs), -len(one[0][0].ties.limits)))
            for groups, count in shapes:
                for group in groups:
                    pods = waiting[group]
                    if (
                        pods
                        and count
                        and host.admits(group.shape)
                        and _suits(host, group.shape, group.treatment)
                        and _is_welcome(group, host)
                    ):
                        seats = self._space(group, number, min(count, len(pods)))
                        self._sit(group, pods, number, seats)
                        count -= seats

    def _take_turn(self, group: PodGroup, pods: deque[Pod], domains: Domains) -> bool:
        """Places as many of the group's pods as its rules allow for now. Says whether any."""
        before = len(pods)
        hosts = self._with_room(group) if pods else []
        if not group.ties.keys:
            for number in hosts:
                if not pods:
                    break
                self._sit(group, pods, number, self._space(group, number, len(pods)))
            if pods:
                domains.anywhere(group).pods.extend(pods)
                pods.clear()
            return bool(before)
        by_domain: dict[object, deque[int]] = defaultdict(deque)
        for number in hosts:
            by_domain[tuple(map(self._hosts[number].labels.get, group.ties.keys))].append(number)
        while pods:
            seat = next(self._seats(group, by_domain), None) if by_domain else None
            if seat is not None:
                self._sit(group, pods, seat, 1)
            elif lot := domains.choose(group):
                lot.pods.append(pods.popleft())
                self.journal.append((lot.pods[-1], group, None))
            else:
                break
        return len(pods) < before

    def _seats(self, group: PodGroup, by_domain: Mapping[object, deque[int]]) -> Iterator[int]:
        for hosts in by_domain.values():
            if hosts and group.ties.allow(self._hosts[hosts[0]].labels, soft=self._by_choice):
                while hosts and not self._space(group, hosts[0], 1):
                    hosts.popleft()
                if hosts:
                    yield hosts[0]

    def _with_room(self, group: PodGroup) -> list[int]:
        if not self._hosts:
            return []
        shape = group.shape
        wanted = shape.preferred_terms if self._by_choice else ()
        key = shape.node_terms, shape.volume_terms, shape.tolerations, wanted, group.treatment
        if key not in self._admitting:
            admits = np.array(
                [
                    is_open and host.admits(shape)
                    for is_open, host in zip(self._is_open, self._hosts, strict=True)
                ]
            )
            if self._has_reserved_nodes or group.treatment != USUAL:
                admits &= [_suits(host, shape, group.treatment) for host in self._hosts]
            for _, term in sorted(wanted, key=lambda weighted: -weighted[0]):
                liked = admits & np.array([host.matches([term]) for host in self._hosts])
                admits = liked if liked.any() else admits
            self._admitting[key] = admits
        fits = self._admitting[key]
        for axis, amount in enumerate(group.need):
            if amount:
                fits = fits & (self._free[:, axis] >= amount)
        return np.flatnonzero(fits).tolist()

    def _space(self, group: PodGroup, number: int, most: int) -> int:
        if group.ties.minds_company:
            company, soft = self._companies[number], self._by_choice
            if not company.satisfies(group.ties, soft=soft):
                return 0
            most = company.space_for(group.ties, most, soft=soft, floors=not soft)
        free = tuple(self._free[number].tolist())
        return most and times_within(group.need, [0.0] * len(free), free, most)

    def _sit(self, group: PodGroup, pods: deque[Pod], number: int, count: int) -> None:
        if not count:
            return
        host, ties, soft = self._hosts[number], group.ties, self._by_choice
        self._free[number] -= np.multiply(group.need, count)
        self._companies[number].add(ties, count, soft=soft, floors=not soft)
        within = [tally for tally in ties.tallies if covers(tally, host)]
        within += [tally for tally in ties.counted if tally.kind is Kind.AFFINITY]
        for _ in range(count):
            pod = pods.popleft()
            self.seated.append((pod, host))
            ties.record(host.labels, within)
            if ties.rules or ties.tallies:
                self.journal.append((pod, group, host))


def _turn(group: PodGroup) -> tuple[int, ...]:
    """By rank, then pods with wide rules before the pods that those count."""
    must, priority = group.rank
    return (
        group.treatment.is_backed_off,
        -must,
        -priority,
        not group.ties.keys,
        bool(group.ties.needs),
    )


def _suits(host: ExistingNode, shape: PodShape, treatment: Treatment) -> bool:
    """Returns whether feedback, and the preferences that the pods keep, let them use the node."""
    return (
        (not host.reserved_for or treatment.workload in host.reserved_for)
        and (host.arriving is not None or not treatment.is_refused)
        and all(term.matches(host.labels) for term in treatment.met_terms)
        and (
            not treatment.keeps_off_soft_taints
            or tolerates_soft_taints(host.taints, shape.tolerations)
        )
    )


def _is_welcome(group: PodGroup, host: ExistingNode) -> bool:
    return not any(host.labels.get(tally.key) in tally.shunned for tally in group.ties.tallies)
