"""Keeps consolidation from giving up room that a swinging workload is about to need again."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from dunnage.model.backoff import workload_of
from dunnage.model.buffers import PLACEHOLDER_PRIORITY, is_placeholder
from dunnage.model.cluster import Cluster
from dunnage.model.pods import Pod
from dunnage.model.resources import CPU
from dunnage.model.situation import Situation
from dunnage.model.swings import Levels, swing_of, with_level
from dunnage.planning.removal.blockers import movable
from dunnage.planning.removal.candidates import Candidate, runs_to_completion

# These bound the size of the stored row, and the work that a search has with absent pods.
MOST_WORKLOADS = 200
MOST_ABSENT_PODS = 1000


def observed_levels(
    known: Mapping[str, Levels], cluster: Cluster, now: datetime
) -> dict[str, Levels]:
    """Returns the peaks and troughs of the largest workloads, brought up to this reading."""
    workloads = _pods_by_workload(cluster)

    def size(workload: str) -> tuple[int, str]:
        pods = workloads[workload]
        peak = max([len(pods), *(level.pods for level in known.get(workload, ()))])
        return peak * pods[0].shape.requests[CPU], workload

    largest = sorted(workloads, key=size, reverse=True)[:MOST_WORKLOADS]
    return {name: with_level(known.get(name, ()), len(workloads[name]), now) for name in largest}


class Swings:
    """The pods that swinging workloads are expected to add, and those that they will shed."""

    def __init__(self, situation: Situation) -> None:
        now = situation.now
        swings = {
            workload: swing
            for workload, levels in situation.demand.items()
            if (swing := swing_of(levels, now))
        }
        self.until = min((swing.until for swing in swings.values()), default=None)
        self.absent: list[Pod] = []  # placeholders for the pods that are expected back
        self._surplus: Counter[str | None] = Counter()  # by node, pods that are expected to go
        workloads = _pods_by_workload(situation.cluster) if swings else {}
        for workload in sorted(swings.keys() & workloads.keys()):
            swing = swings[workload]
            pods = sorted(workloads[workload], key=lambda pod: (pod.created_at, pod.key))
            self._surplus.update(pod.node for pod in pods[swing.low :])
            count = min(swing.high - len(pods), MOST_ABSENT_PODS - len(self.absent))
            self.absent += _placeholders(pods[-1], count, now)

    def will_empty(self, candidate: Candidate) -> bool:
        """Returns whether most of a node's pods are expected to go when demand next falls."""
        return 2 * self._surplus[candidate.name] > len(candidate.evicted)


def _placeholders(pod: Pod, count: int, now: datetime) -> Sequence[Pod]:
    """Returns stand-ins for more pods like this one."""
    shape = replace(pod.shape, priority=PLACEHOLDER_PRIORITY)
    unbound = replace(pod, shape=shape, node=None, pending=False, created_at=now)
    names = (f"{pod.name}-expected-{number}" for number in range(count))
    return [replace(unbound, name=name, uid=f"{pod.namespace}/{name}") for name in names]


def _pods_by_workload(cluster: Cluster) -> Mapping[str, list[Pod]]:
    """Groups the pods that are replicas. Jobs come and go by nature, and are weighed apart."""
    by_shape: dict[tuple[str, int], list[Pod]] = defaultdict(list)
    for pod in movable(cluster.pods):
        if pod.owner_kind and not (runs_to_completion(pod) or is_placeholder(pod)):
            by_shape[pod.namespace, id(pod.shape)].append(pod)
    workloads: dict[str, list[Pod]] = defaultdict(list)
    for pods in by_shape.values():
        workloads[workload_of(pods[0])] += pods
    return workloads
