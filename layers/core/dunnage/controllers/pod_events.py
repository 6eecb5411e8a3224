"""Says to each unschedulable pod why it is still waiting."""

from collections.abc import Iterator

from dunnage.controllers.state import PassState
from dunnage.kube.events import Note
from dunnage.model.backoff import workload_of
from dunnage.model.plan import Obstacle, Plan
from dunnage.model.situation import Situation


def events_for_waiting_pods(state: PassState, situation: Situation, plan: Plan) -> Iterator[Note]:
    """Yields a warning for each pod that gets no node, was failed by one, or waits on EC2."""
    backed_off = set()
    for unplaced in plan.unplaced:
        if unplaced.pod.pending:
            yield Note(unplaced.pod, unplaced.reason, unplaced.message, warning=True)
        if unplaced.reason is Obstacle.BACKING_OFF:
            backed_off.add(unplaced.pod.key)

    backoffs = situation.supply.backoffs
    for pod in situation.cluster.pending if backoffs else ():
        backoff = backoffs.get(workload_of(pod))
        # A back-off that names no pool follows no failed node, only the scheduler's refusal.
        if backoff and backoff.pools and pod.key not in backed_off:
            yield Note(pod, "DeliveryFailed", str(backoff.diagnosis), warning=True)

    for placement in plan.placed:
        claim = state.ledger.claims.get(placement.node)
        order = state.ledger.orders.get(claim.launch) if claim and not claim.instance_id else None
        if order and order.last_error and placement.pod.pending:
            message = f"EC2 has not confirmed the launch of its node: {order.last_error}"
            yield Note(placement.pod, "LaunchFailed", message, warning=True)
