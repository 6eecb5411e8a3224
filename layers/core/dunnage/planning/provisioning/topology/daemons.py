"""Counts the daemons of new nodes in the topology rules of the pods that will join them.

Daemons tolerate a node that is still starting, so they are bound before any other pod.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from dunnage.model.labels import HOSTNAME
from dunnage.planning.provisioning.offerings.bitsets import Bits, union
from dunnage.planning.provisioning.offerings.index import OfferingIndex
from dunnage.planning.provisioning.topology.constraints import (
    Kind,
    PodConstraints,
    Rule,
    TopologyGroup,
)
from dunnage.planning.provisioning.topology.counts import Topology
from dunnage.planning.provisioning.topology.selectors import SelectorIndex


class Daemon(NamedTuple):
    """A DaemonSet's pod, as the topology groups of one plan see it."""

    counted_by: list[TopologyGroup]
    keeps_away: list[TopologyGroup]
    offerings: Bits  # those on which it would run


def offerings_counted_by(group: TopologyGroup, index: OfferingIndex) -> Bits:
    """Returns the offerings whose nodes a topology group would count."""
    if (scope := group.scope) is None:
        return index.all
    subset = union(map(index.matching, scope.terms))
    return subset if scope.tolerations is None else subset & index.tolerating(scope.tolerations)


class NewNodeDaemons:
    """The daemons that new nodes would run. Making it sets each hostname spread's `daemon_lead`."""

    def __init__(
        self, index: OfferingIndex, topology: Topology, selector_index: SelectorIndex
    ) -> None:
        self._index = index
        daemons = (
            Daemon(
                topology.counting(selector_index.matches(pod), pod.shape.host_ports),
                topology.kept_away_by(pod.shape),
                offerings,
            )
            for pod, offerings in index.daemons
        )
        self._daemons = [daemon for daemon in daemons if daemon.counted_by or daemon.keeps_away]
        for rule in topology.rules if self._daemons else ():
            group = rule.topology_group
            if group.kind is Kind.SPREAD and group.key == HOSTNAME and not rule.soft:
                group.daemon_lead = max(group.daemon_lead, *self._leads(rule), 0)

    def on(self, offering: int) -> Iterator[Daemon]:
        """Yields those daemons of an offering that some rule depends on."""
        return (daemon for daemon in self._daemons if daemon.offerings >> offering & 1)

    def counted_in(self, group: TopologyGroup) -> Bits:
        """Returns the offerings that run a daemon which the topology group counts."""
        return union(daemon.offerings for daemon in self._daemons if group in daemon.counted_by)

    def clashing_with(self, constraints: PodConstraints) -> Bits:
        """Returns the offerings whose daemons alone would keep such a pod off the node."""
        clashing = 0
        for rule in constraints.hostname_limits + constraints.domain_rules if self._daemons else ():
            group = rule.topology_group
            if rule.soft or group.kind is Kind.AFFINITY:
                continue
            if group.kind is not Kind.SPREAD:
                clashing |= self.counted_in(group) & self._labelled(group.key)
            elif group.key == HOSTNAME:
                spare = rule.skew - rule.counts_itself
                clashing |= union(bits for lead, bits in self._leads(rule).items() if lead > spare)
        for daemon in self._daemons:
            for group in daemon.keeps_away:
                if group in constraints.hostname_groups or group in constraints.domain_groups:
                    clashing |= daemon.offerings & self._labelled(group.key)
        return clashing

    def _labelled(self, key: str) -> Bits:
        index = self._index
        return index.all if key == HOSTNAME else index.all & ~index.by_value(key).get(None, 0)

    def _leads(self, rule: Rule) -> Mapping[int, Bits]:
        """Sorts offerings by how far their daemons put them ahead of a spread's emptiest node."""
        group = rule.topology_group
        by_count = {0: offerings_counted_by(group, self._index)}
        for daemon in self._daemons:
            if group in daemon.counted_by:
                split: dict[int, Bits] = defaultdict(int)
                for count, offerings in by_count.items():
                    split[count] |= offerings & ~daemon.offerings
                    split[count + 1] |= offerings & daemon.offerings
                by_count = {count: offerings for count, offerings in split.items() if offerings}
        emptiest = min(by_count, default=0)
        if group.nodes or rule.min_domains > 1:
            emptiest = min(emptiest, rule.floor)
        return {count - emptiest: offerings for count, offerings in by_count.items()}
