"""Checks the rules on wide domains again, on the nodes that were really bought.

Domains are chosen before the caps are applied. If one zone's node was refused, kube-scheduler will
hold back pods of the same spread elsewhere, and nothing should be bought for those.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence

from dunnage.model.pods import Pod
from dunnage.model.taints import Taint
from dunnage.planning.provisioning.existing.nodes import ExistingNode
from dunnage.planning.provisioning.offerings.index import OfferingIndex
from dunnage.planning.provisioning.pod_groups import PodGroup
from dunnage.planning.provisioning.topology.constraints import Kind, TopologyGroup
from dunnage.planning.provisioning.topology.counts import Topology
from dunnage.planning.provisioning.topology.daemons import Daemon


class _Destination:
    """The labels and taints of a node, existing or new, to which the plan sends pods."""

    def __init__(self, labels: Mapping[str, str], taints: Sequence[Taint]) -> None:
        self.labels, self._taints = labels, taints
        self._covered: dict[TopologyGroup, bool] = {}

    def counts_for(self, group: TopologyGroup) -> bool:
        if group not in self._covered:
            self._covered[group] = not group.scope or group.scope.covers(self.labels, self._taints)
        return self._covered[group]

    def receive(self, group: PodGroup) -> None:
        group.constraints.record(
            self.labels, filter(self.counts_for, group.constraints.domain_groups)
        )

    def receive_daemon(self, daemon: Daemon) -> None:
        for group in filter(self.counts_for, daemon.counted_by):
            if (domain := self.labels.get(group.key)) is not None:
                group.counts[domain] = group.counts.get(domain, 0) + 1
        for group in daemon.keeps_away:
            if (domain := self.labels.get(group.key)) is not None:
                group.forbidden.add(domain)


def held_back(
    placement_order: Sequence[tuple[Pod, PodGroup, ExistingNode | None]],
    offering_of: Mapping[int, int],
    topology: Topology,
    index: OfferingIndex,
    daemons: Iterable[tuple[int, Daemon]] = (),
) -> Iterator[tuple[Pod, PodGroup]]:
    """Yields the pods that kube-scheduler would refuse on their planned nodes.

    `offering_of` gives the offering of each pod's new node, by the `id` of the pod. `daemons`
    are those of all the new nodes, each with its node's offering.
    """
    topology.recount()
    daemons = list(daemons)
    destinations = {
        offering: _Destination(
            index.offerings[offering].labels, index.offerings[offering].target.pool.taints
        )
        for offering in {*offering_of.values(), *(offering for offering, _ in daemons)}
    }
    for topology_group in topology.topology_groups:
        for destination in destinations.values() if topology_group.kind is Kind.SPREAD else ():
            if topology_group.key in destination.labels and destination.counts_for(topology_group):
                topology_group.counts.setdefault(destination.labels[topology_group.key], 0)
    for offering, daemon in daemons:
        destinations[offering].receive_daemon(daemon)
    waiting: dict[tuple[PodGroup, _Destination], deque[Pod]] = defaultdict(deque)
    for pod, group, node in placement_order:
        if node is None and id(pod) not in offering_of:
            continue
        destination = (
            _Destination(node.labels, node.taints) if node else destinations[offering_of[id(pod)]]
        )
        # A placement can depend on a pod that got no node. Those on awaited nodes were checked when
        # the nodes were bought.
        if (node and node.arriving) or group.constraints.allow(destination.labels):
            destination.receive(group)
        else:
            waiting[group, destination].append(pod)
    while [key for key, pods in waiting.items() if _retry(*key, pods)]:
        pass
    return ((pod, group) for (group, _), pods in waiting.items() for pod in pods)


def _retry(group: PodGroup, destination: _Destination, pods: deque[Pod]) -> bool:
    """Places as many of the waiting pods as the rules allow by now, and returns whether any."""
    before = len(pods)
    while pods and group.constraints.allow(destination.labels):
        pods.popleft()
        destination.receive(group)
    return len(pods) < before
