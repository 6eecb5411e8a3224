"""Checks the rules about wide domains again, on the nodes that were really bought.

Domains were chosen before the caps had their say. If one zone's node was refused, kube-scheduler
will hold back pods of the same spread elsewhere, and nothing should be bought for those.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence

from dunnage.model.pods import Pod
from dunnage.model.taints import Taint
from dunnage.planning.provisioning.existing.nodes import ExistingNode
from dunnage.planning.provisioning.offerings.index import OfferingIndex
from dunnage.planning.provisioning.pod_groups import PodGroup
from dunnage.planning.provisioning.topology.constraints import Kind, TopologyGroup
from dunnage.planning.provisioning.topology.counts import Topology


class _Place:
    def __init__(self, labels: Mapping[str, str], taints: Sequence[Taint]) -> None:
        self.labels, self._taints = labels, taints
        self._covered: dict[TopologyGroup, bool] = {}

    def counts_for(self, tally: TopologyGroup) -> bool:
        if tally not in self._covered:
            self._covered[tally] = not tally.scope or tally.scope.covers(self.labels, self._taints)
        return self._covered[tally]

    def receive(self, group: PodGroup) -> None:
        group.ties.record(self.labels, filter(self.counts_for, group.ties.tallies))


def held_back(
    journal: Sequence[tuple[Pod, PodGroup, ExistingNode | None]],
    offer_of: Mapping[int, int],
    topology: Topology,
    menu: OfferingIndex,
) -> Iterator[tuple[Pod, PodGroup]]:
    """The pods that their nodes would refuse. `offer_of` is by the `id` of a pod."""
    topology.recount()
    places = {
        number: _Place(menu.offers[number].labels, menu.offers[number].market.pool.taints)
        for number in set(offer_of.values())
    }
    for tally in topology.tallies:
        for place in places.values() if tally.kind is Kind.SPREAD else ():
            if tally.key in place.labels and place.counts_for(tally):
                tally.counts.setdefault(place.labels[tally.key], 0)
    waiting: dict[tuple[PodGroup, _Place], deque[Pod]] = defaultdict(deque)
    for pod, group, host in journal:
        if host is None and id(pod) not in offer_of:
            continue
        place = _Place(host.labels, host.taints) if host else places[offer_of[id(pod)]]
        # A seat can rest on a pod that got no node. Those on arriving nodes were checked before.
        if (host and host.arriving) or group.ties.allow(place.labels):
            place.receive(group)
        else:
            waiting[group, place].append(pod)
    while [key for key, pods in waiting.items() if _retry(*key, pods)]:
        pass
    return ((pod, group) for (group, _), pods in waiting.items() for pod in pods)


def _retry(group: PodGroup, place: _Place, pods: deque[Pod]) -> bool:
    before = len(pods)
    while pods and group.ties.allow(place.labels):
        pods.popleft()
        place.receive(group)
    return len(pods) < before
