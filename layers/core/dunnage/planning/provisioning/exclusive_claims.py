"""Finds the pending pods that wait for another pod to give up a ReadWriteOncePod claim."""

from collections.abc import Iterator

from dunnage.model.plan import Obstacle, Unplaced
from dunnage.model.situation import Situation
from dunnage.planning.provisioning.existing.nodes import leaving_nodes


def waiting_for_claims(situation: Situation) -> Iterator[Unplaced]:
    """Yields the pending pods that no node would help, since another pod has their claim.

    A claim belongs to the pod that runs with it, or else to the oldest pending pod that names it.
    A pod that has been evicted from a leaving node counts as gone, so that its successor keeps the
    room that was planned for it.
    """
    waiting = [pod for pod in situation.cluster.pending if pod.exclusive_claims]
    if not waiting:
        return
    leaving = {node.name for node in leaving_nodes(situation)}
    holders = {
        claim: pod.key
        for pod in situation.cluster.pods
        if pod.node and not (pod.terminating and pod.node in leaving)
        for claim in pod.exclusive_claims
    }
    for pod in sorted(waiting, key=lambda pod: (-pod.shape.priority, pod.created_at, pod.key)):
        taken = (claim for claim in pod.exclusive_claims if holders.get(claim, pod.key) != pod.key)
        if claim := next(taken, None):
            name = claim.partition("/")[2]
            why = f"volume claim {name} is ReadWriteOncePod, and is for pod {holders[claim]}"
            yield Unplaced(pod, Obstacle.UNSUPPORTED, why)
        else:
            holders |= dict.fromkeys(pod.exclusive_claims, pod.key)
