"""Records values over time, for the invariants that look back."""

from collections import Counter

POOL = "karpenter.sh/nodepool"


class History:
    """The values that something has had."""

    def __init__(self, clock):
        self._clock = clock
        self._values = []

    def set(self, value):
        self._values.append((self._clock.elapsed, value))

    def since(self, start):
        """Returns the value that was in force at that time, and the later ones."""
        earlier = [value for at, value in self._values if at < start]
        return earlier[-1:] + [value for at, value in self._values if at >= start]


class Demand:
    """The pods that the cluster's Deployments and Jobs have asked for in each pool."""

    def __init__(self, world):
        self._store = world.cluster.store
        self._history = History(world.clock)
        self._store.listeners.append(self._notice)

    def peak(self, pool, since):
        """Returns the most pods that the pool has been asked for at once since that time."""
        return max((pods[pool] for pods in self._history.since(since)), default=0)

    def _notice(self, change):
        if change.resource in ("deployments", "jobs"):
            pods = Counter()
            for resource, field in (("deployments", "replicas"), ("jobs", "parallelism")):
                for workload in self._store[resource].values():
                    pods[pool_of_pod(workload["spec"]["template"])] += workload["spec"][field]
            self._history.set(pods)


def pool_of_pod(pod):
    """Returns the pool that a pod or a pod template selects."""
    return pod["spec"]["nodeSelector"][POOL]
