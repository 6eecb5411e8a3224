"""Finds, on each new node, the pods that others there need because of a hostname affinity.

kube-scheduler must bind such a companion first. By then the rules on wider domains count it, and
perhaps all the other pods of its kind.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence

from dunnage.model.pods import Pod
from dunnage.planning.provisioning.existing.nodes import ExistingNode
from dunnage.planning.provisioning.pod_groups import PodGroup

GroupedPod = tuple[Pod, PodGroup]
PlacedPod = tuple[Pod, PodGroup, ExistingNode | None]


class Companions:
    """The pods of new nodes that have a required hostname affinity, and a companion for each."""

    def __init__(self, new_nodes: Iterable[Sequence[GroupedPod]]) -> None:
        self._followers: dict[int, tuple[Pod, PodGroup, list[GroupedPod]]] = {}
        self._pods_of: dict[PodGroup, list[Pod]] = defaultdict(list)
        for pods in new_nodes:
            for pod, group in pods:
                self._pods_of[group].append(pod)
                if companions := list(_companions(group, pods)):
                    self._followers[id(pod)] = pod, group, companions

    def first_in(self, order: Sequence[PlacedPod]) -> list[PlacedPod]:
        """Returns an order of placements in which each pod follows all of its companions' kind."""
        reordered: dict[int, PlacedPod] = {}
        waiting = dict(self._pods_of)
        for placed in order:
            if follower := self._followers.get(id(placed[0])):
                for _, group in follower[2]:
                    for pod in waiting.pop(group, ()):
                        reordered.setdefault(id(pod), (pod, group, None))
            reordered.setdefault(id(placed[0]), placed)
        return list(reordered.values())

    def left_alone(self, withdrawn: Container[int]) -> list[GroupedPod]:
        """Returns the other pods that lose a companion when the pods of these ids are withdrawn."""
        return [
            (pod, group)
            for pod, group, companions in self._followers.values()
            if id(pod) not in withdrawn and any(id(other) in withdrawn for other, _ in companions)
        ]


def _companions(group: PodGroup, pods: Sequence[GroupedPod]) -> Iterator[GroupedPod]:
    """Yields a pod for each of the group's affinities that a pod without one meets."""
    for rule in group.constraints.hostname_affinities:
        meeting = (
            (pod, other)
            for pod, other in pods
            if rule.topology_group in other.constraints.hostname_groups
            and all(own.soft for own in other.constraints.hostname_affinities)
        )
        if not rule.soft and (companion := next(meeting, None)):
            yield companion
