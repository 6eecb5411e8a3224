"""Decides whether a ready node has delivered: taken the pods that it was bought for."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property

from dunnage.model.backoff import Cause, Diagnosis, workload_of
from dunnage.model.claims import ARRIVING, Claim
from dunnage.model.nodes import Node
from dunnage.model.pods import Pod, PodShape
from dunnage.model.situation import Situation
from dunnage.planning.feedback.diagnosis import Comparison

# An agent's taint that is lifted within five minutes must not cost a second launch.
DELIVER_WITHIN = timedelta(minutes=6)
# kube-scheduler binds the rest of a node's pods moments after the first.
_BINDING_TAKES = timedelta(minutes=1)


@dataclass(frozen=True, slots=True)
class Verdict:
    """How a node has done so far, for each workload that it was bought for.

    A workload that is neither served nor failed has pods that went elsewhere or away.
    """

    served: frozenset[str] = frozenset()  # with any others whose pods it has taken
    failed: Mapping[str, Pod | None] = field(default_factory=dict)  # with a pod left waiting
    diagnosis: Diagnosis | None = None  # also set if it was too small but failed no workload
    open_until: datetime | None = None  # None once the verdict is final


class DeliveryJudge:
    """Judges the ready claims of one reading of the cluster."""

    def __init__(self, situation: Situation) -> None:
        self._situation = situation

    def judge(self, claim: Claim, node: Node) -> Verdict:
        """Returns the verdict on a claim whose `deliver_by` is set."""
        residents = [p for p in self._situation.cluster.pods_on(node.name) if not p.belongs_to_node]
        comparison = Comparison(self._situation, claim, node)
        if claim.for_pending:
            return self._for_pending_pods(claim, node, comparison, residents)
        return self._against_the_plan(claim, comparison, residents)

    def _against_the_plan(
        self, claim: Claim, comparison: Comparison, residents: Sequence[Pod]
    ) -> Verdict:
        """Judges a drain's replacement or a static pool's replica, which no pod waits for yet."""
        shapes = [self._shapes[digest] for digest in claim.bought_for if digest in self._shapes]
        if residents or (claim.bought_for and not shapes):
            return Verdict(frozenset(claim.demand if residents else ()))
        obstacle = comparison.obstacle(shapes)
        if obstacle and self._situation.now < self._deadline(claim):
            return Verdict(open_until=self._deadline(claim))
        if diagnosis := obstacle or comparison.shortage():
            return Verdict(failed=dict.fromkeys(claim.demand), diagnosis=diagnosis)
        return Verdict(frozenset(claim.demand))

    def _for_pending_pods(
        self, claim: Claim, node: Node, comparison: Comparison, residents: Sequence[Pod]
    ) -> Verdict:
        now, deadline = self._situation.now, self._deadline(claim)
        landed = Counter(map(workload_of, residents))
        served = frozenset(landed)
        waiting = {
            workload: self._pending[workload][0]
            for workload, count in claim.demand.items()
            if landed[workload] < count and workload in self._pending
        }
        if not waiting:
            # Pods that are made anew all the time may be absent for just this reading.
            is_in_doubt = not residents and now < deadline and comparison.obstacle([])
            return Verdict(served, open_until=deadline if is_in_doubt else None)
        unserved = {workload: pod for workload, pod in waiting.items() if workload not in served}
        if obstacle := comparison.obstacle([pod.shape for pod in waiting.values()]):
            if now < deadline:
                return Verdict(served, open_until=deadline)
            return Verdict(served, unserved, obstacle if unserved else None)

        if any(map(comparison.has_room_for, waiting.values())):
            until = (claim.ready_at or now) + _BINDING_TAKES if residents else deadline
            if now < until or (not residents and self._waits_for_another_node(claim, waiting)):
                return Verdict(served, open_until=max(until, now))
            if residents:
                return Verdict(served)  # The node works. A rule between pods may be in the way.
        if shortage := comparison.shortage():
            return Verdict(served, unserved, shortage)
        older = {key: pod for key, pod in unserved.items() if pod.created_at <= claim.created_at}
        # Pods that were there before the node have only been given another node than planned.
        is_used = not served.isdisjoint(claim.demand)
        if not older or is_used or any(pod.created_at <= claim.created_at for pod in residents):
            return Verdict(served)
        pod = next(iter(older.values()))
        if residents:
            return Verdict(served, older, _displaced(pod, node, residents[0]))
        return Verdict(served, older, refusal(pod, f"node {node.name}"))

    def _deadline(self, claim: Claim) -> datetime:
        after_outage = self._situation.usable_since + DELIVER_WITHIN
        return max(claim.deliver_by or after_outage, after_outage)

    def _waits_for_another_node(self, claim: Claim, waiting: Mapping[str, Pod]) -> bool:
        """Whether a spread or an affinity may tie its pods to a node that is still starting."""
        is_tied = any(pod.shape.spreads or pod.shape.affinities for pod in waiting.values())
        return is_tied and any(
            other.state in ARRIVING and other.created_at <= (claim.ready_at or claim.created_at)
            for other in self._situation.claims
        )

    @cached_property
    def _pending(self) -> dict[str, list[Pod]]:
        """The unschedulable pods of each workload, oldest first."""
        by_workload = defaultdict(list)
        for pod in sorted(self._situation.cluster.pending, key=lambda pod: pod.created_at):
            by_workload[workload_of(pod)].append(pod)
        return dict(by_workload)

    @cached_property
    def _shapes(self) -> dict[str, PodShape]:
        cluster = self._situation.cluster
        pods = (*cluster.pods, *(resolved.pod for resolved in cluster.buffers if resolved.pod))
        shapes = {id(pod.shape): pod.shape for pod in pods}
        return {shape.digest: shape for shape in shapes.values()}


def refusal(pod: Pod, where: str = "a ready node") -> Diagnosis:
    """Returns the diagnosis of a pod that seems to fit a ready node, and stays unschedulable."""
    said = f' ("{pod.scheduler_message}")' if pod.scheduler_message else ""
    return Diagnosis(
        Cause.SCHEDULER,
        f"kube-scheduler refuses {pod.key}{said}, though it seems to fit {where}",
        "read the pod's FailedScheduling events for a rule that Dunnage does not model",
    )


def _displaced(pod: Pod, node: Node, newcomer: Pod) -> Diagnosis:
    return Diagnosis(
        Cause.DAEMON,
        f"pods made after the launch, such as {newcomer.key}, took the room of {pod.key}"
        f" on node {node.name}",
        "if each node gets such a pod, run it from a DaemonSet; or raise this pod's priority",
    )
