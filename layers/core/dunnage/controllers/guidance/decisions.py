"""Decides from one reading of the waiting pods whether a node's hold goes on, and in what form."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from dunnage.model.claims import Claim
from dunnage.model.cluster import Cluster
from dunnage.model.constraints import PodSelector
from dunnage.model.holds import CORDON_TAINT, HOLD_TAINT_KEY, Stage
from dunnage.model.labels import NODE_NAME
from dunnage.model.nodes import Node
from dunnage.model.pods import Pod, PodShape
from dunnage.model.pools import Pool
from dunnage.model.taints import NO_SCHEDULE, TRANSIENT_KEYS, Taint, untolerated

# Each of these counts from when a node was found ready.
LONGEST_HOLD = timedelta(seconds=60)
_FOR_DAEMONS = timedelta(seconds=2)
_FOR_BINDING = timedelta(seconds=20)
# kube-scheduler may try every other waiting pod first, at its default of 50 requests a second.
_FOR_EACH_WAITING_POD = timedelta(milliseconds=20)
_BOUGHT_TOGETHER_WITHIN = timedelta(seconds=5)
_NOT_READY = Taint("node.kubernetes.io/not-ready", NO_SCHEDULE)


class Step(Enum):
    """What to do about a hold."""

    WAIT = auto()
    WAIT_FOR_DAEMONS = auto()
    TAINT = auto()  # swap the cordon for the taint
    END = auto()


class Decision(NamedTuple):
    """The next step of a hold, with the reason if that is its end."""

    step: Step
    why: str = ""


class HoldJudge:
    """Judges holds by a reading that has the unbound pods, and the pods of the ready held nodes."""

    def __init__(self, cluster: Cluster, claims: Iterable[Claim], now: datetime) -> None:
        self._cluster, self._now = cluster, now
        self._awaited = {c.short_id: c for c in claims if c.is_guided and c.is_awaited}
        # A pod that is gone, bound anywhere, or has a volume being made for it waits for no node.
        self._waiting = [pod for pod in cluster.pending if not pod.selected_node]
        self._reserved: dict[str, list[Pod]] = defaultdict(list)
        for pod in self._waiting:
            self._reserved[pod.reserved_node].append(pod)

    @property
    def has_unguided_pods(self) -> bool:
        """Whether some pod waits that has no guided node on its way."""
        return any(pod.reserved_node not in self._awaited for pod in self._waiting)

    def decide(
        self, claim: Claim, pool: Pool, node: Node, stage: Stage, *, may_taint_early: bool = False
    ) -> Decision:
        """Returns the next step for a node whose hold is at this stage.

        With `may_taint_early`, a starting node whose daemons have all landed gets its taint, so
        that its pods need not wait for another pass once it is ready.
        """
        if claim.ready_at is None:
            barrier = CORDON_TAINT if stage is Stage.CORDON else _hold_taint(claim)
            if pod := self._may_be_needed_to_start(pool, node, barrier):
                return Decision(Step.END, f"it may need pod {pod.key} in order to start")
            is_early = may_taint_early and stage is Stage.CORDON
            is_set = is_early and self._needs_only_to_turn_ready(claim, pool, node)
            return Decision(Step.TAINT if is_set else Step.WAIT)
        own = self._own(claim)
        bound = [pod for pod in self._cluster.pods_on(node.name) if not pod.belongs_to_node]
        outranking = self._outranking(claim, node, own + bound)
        for pod in outranking:
            if not self._was_bought_for_with(pod, claim):
                return Decision(Step.END, f"pod {pod.key} has a higher priority")
        age = self._now - claim.ready_at
        is_binding = own and age < _FOR_BINDING + _FOR_EACH_WAITING_POD * len(self._waiting)
        if not (is_binding or outranking or self._is_tied_to_another_node(claim, own + bound)):
            why = f"pod {own[0].key} has not been bound in time" if own else "its pods are bound"
            return Decision(Step.END, why)
        if stage is Stage.TAINT:
            return Decision(Step.WAIT)
        if age < _FOR_DAEMONS and self._lacks_daemons(node, node.taints):
            return Decision(Step.WAIT_FOR_DAEMONS)
        return Decision(Step.TAINT)

    def _needs_only_to_turn_ready(self, claim: Claim, pool: Pool, node: Node) -> bool:
        """Whether the hold's taint would keep nothing off a starting node that should be on it.

        A device or a startup taint may be the work of a daemon that does not select the node yet.
        """
        lasting = [taint for taint in node.taints if taint.key not in TRANSIENT_KEYS]
        return not (
            claim.awaits
            or pool.startup_taints
            or not self._cluster.daemons
            or self._lacks_daemons(node, lasting)
            or self._may_be_needed_to_start(pool, node, _hold_taint(claim))
            or self._outranking(claim, replace(node, taints=tuple(lasting)), self._own(claim))
        )

    def _own(self, claim: Claim) -> list[Pod]:
        return self._reserved.get(claim.short_id, [])

    def _may_be_needed_to_start(self, pool: Pool, node: Node, barrier: Taint) -> Pod | None:
        """Returns a pod that is made to run on a starting node, and that the barrier keeps off."""
        startup_keys = {taint.key for taint in pool.startup_taints}
        starting = [taint for taint in node.taints if taint.key in startup_keys]
        starting += [] if node.ready else [_NOT_READY]
        passing = startup_keys | TRANSIENT_KEYS
        lasting = [taint for taint in node.taints if taint.key not in passing]
        for shape, pod in self._pod_by_shape.items():
            if (
                any(rule.tolerates(taint) for rule in shape.tolerations for taint in starting)
                and untolerated([barrier], shape.tolerations)
                and _admits(node, lasting, shape)
            ):
                return pod
        return None

    def _outranking(self, claim: Claim, node: Node, pods: Sequence[Pod]) -> list[Pod]:
        """Returns the pods that a hold keeps out, and that could preempt one of these."""
        if not pods:
            return []
        lowest = min(pod.shape.priority for pod in pods)
        shapes = {
            shape
            for shape in self._pod_by_shape
            if shape.priority > lowest
            and _admits(node, node.taints, shape)
            and all(amount <= node.allocatable[name] for name, amount in shape.requests.items())
        }
        others = (pod for pod in self._waiting if shapes and pod.reserved_node != claim.short_id)
        return [pod for pod in others if pod.shape in shapes]

    def _was_bought_for_with(self, pod: Pod, claim: Claim) -> bool:
        """Whether a pod has a node on its way that was launched no later than this claim's."""
        own = self._awaited.get(pod.reserved_node)
        return own is not None and own.created_at <= claim.created_at + _BOUGHT_TOGETHER_WITHIN

    def _is_tied_to_another_node(self, claim: Claim, pods: Sequence[Pod]) -> bool:
        """Whether a rule links these pods to one that waits for another arriving node.

        A required affinity links its pod to every node, because the first pod of a group that slips
        into spare room decides the zone of them all.
        """
        others = _distinct(
            pod
            for short_id, reserved in self._distinct_reserved.items()
            if short_id != claim.short_id
            for pod in reserved
        )
        if any(rule.weight is None for pod in others for rule in pod.shape.affinities):
            return True
        pods = _distinct(pods)
        return self._selects(others, pods) or self._selects(pods, others)

    def _selects(self, owners: Sequence[Pod], pods: Sequence[Pod]) -> bool:
        """Whether a required rule of one of the owners selects one of the pods."""
        namespaces = self._cluster.namespaces
        selectors = {selector for owner in owners for selector in _required_selectors(owner.shape)}
        return any(
            selector.matches(pod.namespace, pod.labels, namespaces.get(pod.namespace, {}))
            for selector in selectors
            for pod in pods
        )

    def _lacks_daemons(self, node: Node, taints: Sequence[Taint]) -> bool:
        """Whether a daemon has yet to land that the hold's taint would keep off."""
        expected = sum(_admits(node, taints, pod.shape) for pod in self._cluster.daemons)
        landed = sum(pod.owner_kind == "DaemonSet" for pod in self._cluster.pods_on(node.name))
        return landed < expected

    @cached_property
    def _pod_by_shape(self) -> dict[PodShape, Pod]:
        return {pod.shape: pod for pod in self._waiting}

    @cached_property
    def _distinct_reserved(self) -> dict[str, list[Pod]]:
        """By awaited claim, its waiting pods that differ in what rules see. Empty without rules."""
        shapes = {pod.shape for pod in self._cluster.pods}
        if not any(any(_required_selectors(shape)) for shape in shapes):
            return {}
        return {key: _distinct(self._reserved.get(key, ())) for key in self._awaited}


def _hold_taint(claim: Claim) -> Taint:
    return Taint(HOLD_TAINT_KEY, NO_SCHEDULE, claim.short_id)


def _admits(node: Node, taints: Iterable[Taint], shape: PodShape) -> bool:
    labels = {**node.labels, NODE_NAME: node.name}
    return (
        any(term.matches(labels) for term in shape.node_terms)
        and any(term.matches(labels) for term in shape.volume_terms)
        and untolerated(taints, shape.tolerations) is None
    )


def _required_selectors(shape: PodShape) -> Iterator[PodSelector]:
    yield from (spread.selector for spread in shape.spreads if spread.required)
    terms = shape.affinities + shape.anti_affinities
    yield from (term.selector for term in terms if term.weight is None)


def _distinct(pods: Iterable[Pod]) -> list[Pod]:
    """Returns one pod for each shape and set of labels. The reader shares equal labels."""
    return list({(pod.shape, pod.namespace, id(pod.labels)): pod for pod in pods}.values())
