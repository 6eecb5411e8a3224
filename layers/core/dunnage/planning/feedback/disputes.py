"""Tracks pods that plans put on ready nodes, and that kube-scheduler leaves unschedulable."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta

from dunnage.model.backoff import workload_of
from dunnage.model.plan import Placement, Plan
from dunnage.model.situation import Situation

# kube-scheduler tries each unschedulable pod again at least every five minutes.
BELIEVED_AFTER = timedelta(minutes=6)
_MOST_DISPUTES = 200  # They are kept in the status row.


def refused_workloads(disputed: Mapping[str, datetime], now: datetime) -> frozenset[str]:
    """Returns the workloads that kube-scheduler has refused for long enough to be believed."""
    return frozenset(key for key, since in disputed.items() if now >= since + BELIEVED_AFTER)


def on_ready_nodes(situation: Situation, plan: Plan) -> Iterator[Placement]:
    """Yields the placements of unschedulable pods on nodes that could take them already."""
    names = {node.name for node in situation.cluster.nodes}
    return (placed for placed in plan.placed if placed.pod.pending and placed.node in names)


def disputes_after(
    disputed: Mapping[str, datetime], situation: Situation, plan: Plan
) -> dict[str, datetime]:
    """Returns since when each workload is disputed, once this plan has been made.

    A dispute lasts while a pod that was waiting at its start is still placed on a ready node. Once
    the scheduler is believed, plans stop placing it there, and the dispute lasts while it waits.
    """
    placed = [placement.pod for placement in on_ready_nodes(situation, plan)]
    refused = situation.supply.refused
    waiting = [pod for pod in situation.cluster.pending if refused and workload_of(pod) in refused]
    lasting = {
        workload: disputed[workload]
        for pod in (*placed, *waiting)
        if (workload := workload_of(pod)) in disputed and pod.created_at <= disputed[workload]
    }
    current = dict.fromkeys(map(workload_of, placed), situation.now) | lasting
    oldest_first = sorted(current.items(), key=lambda item: (item[1], item[0]))
    return dict(oldest_first[:_MOST_DISPUTES])
