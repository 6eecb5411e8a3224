"""Finds what sets pods apart from others of their shape, such as feedback or met preferences."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

from dunnage.model.backoff import Backoff, workload_of
from dunnage.model.labels import HOSTNAME, NODE_NAME
from dunnage.model.nodes import Node
from dunnage.model.pods import Pod
from dunnage.model.requirements import Requirements
from dunnage.model.situation import Situation
from dunnage.model.taints import PREFER_NO_SCHEDULE, Taint, Toleration

VolumeClaims = frozenset[tuple[str, str]]  # each with its CSI driver first


class Treatment(NamedTuple):
    """How some pods are to be planned, beyond what their shape says. The default is as usual."""

    workload: str = ""  # empty unless a back-off, a refusal or an awaited node depends on it
    backoff: Backoff | None = None
    is_refused: bool = False  # it is pending, and kube-scheduler refuses it the ready nodes
    # For a pod that is moved by choice, the preferences that its present node meets.
    met_terms: tuple[Requirements, ...] = ()
    keeps_off_soft_taints: bool = False
    is_guided: bool = False  # its new node will be held for it, so it lands where it is planned
    shared_claims: VolumeClaims = (
        frozenset()
    )  # those of its volume claims that other pods mount too

    @property
    def is_backed_off(self) -> bool:
        """Whether the pods get no new node but a trial."""
        return self.backoff is not None and self.backoff.is_in_force

    @property
    def keeps_preferences(self) -> bool:
        """Whether the pods' present nodes meet a preference that another node might not."""
        return bool(self.met_terms) or self.keeps_off_soft_taints


USUAL = Treatment()
GUIDED = Treatment(is_guided=True)
Classifier = Callable[[Pod], Treatment]


class Treatments:
    """Decides the treatment of each pod in one situation."""

    def __init__(self, situation: Situation) -> None:
        self._situation = situation

    def classifier(
        self, reserved_for: Iterable[str], *, moving: Iterable[Pod], is_guided: bool = False
    ) -> Classifier | None:
        """Returns a function that gives a pod's treatment, or None if all get the usual one.

        `reserved_for` are the workloads that some nodes take alone. `moving` are the pods that are
        moved by choice and are to keep the preferences that are met today. With `is_guided`, the
        pending pods are guided.
        """
        supply = self._situation.supply
        singled_out = {*supply.backoffs, *supply.refused, *reserved_for}
        with_preferences = {
            id(pod) for pod in moving if self._preferred_terms(pod) or self._has_soft_taints
        }
        shared = self._shared_claims
        if not (singled_out or with_preferences or is_guided or shared):
            return None

        def treatment_of(pod: Pod) -> Treatment:
            treatment = GUIDED if is_guided and pod.pending else USUAL
            if id(pod) in with_preferences:
                treatment = self._keeping_preferences(pod)
            if pod.volume_claims and (claims := shared.intersection(pod.volume_claims)):
                treatment = treatment._replace(shared_claims=claims)
            if singled_out and (workload := workload_of(pod)) in singled_out:
                return treatment._replace(
                    workload=workload,
                    backoff=supply.backoffs.get(workload),
                    is_refused=pod.pending and workload in supply.refused,
                )
            return treatment

        return treatment_of

    def _preferred_terms(self, pod: Pod) -> tuple[tuple[int, Requirements], ...]:
        return (
            () if self._situation.config.settings.ignores_preferences else pod.shape.preferred_terms
        )

    def _keeping_preferences(self, pod: Pod) -> Treatment:
        node = self._nodes.get(pod.node or "")
        if node is None:
            return USUAL
        labels = {HOSTNAME: node.name, **node.labels, NODE_NAME: node.name}
        by_weight = sorted(self._preferred_terms(pod), key=lambda weighted: -weighted[0])
        return Treatment(
            met_terms=tuple(term for _, term in by_weight if term.matches(labels)),
            keeps_off_soft_taints=self._has_soft_taints
            and tolerates_soft_taints(node.taints, pod.shape.tolerations),
        )

    @cached_property
    def _shared_claims(self) -> VolumeClaims:
        mounts = Counter(
            claim for pod in self._situation.cluster.pods for claim in pod.volume_claims
        )
        return frozenset(claim for claim, pods in mounts.items() if pods > 1)

    @cached_property
    def _nodes(self) -> dict[str, Node]:
        return {node.name: node for node in self._situation.cluster.nodes}

    @cached_property
    def _has_soft_taints(self) -> bool:
        pools, nodes = self._situation.config.pools.values(), self._situation.cluster.nodes
        taints = [*(pool.taints for pool in pools), *(node.taints for node in nodes)]
        return not all(tolerates_soft_taints(together, ()) for together in taints)


def tolerates_soft_taints(taints: Iterable[Taint], tolerations: tuple[Toleration, ...]) -> bool:
    """Returns whether the tolerations cover every PreferNoSchedule taint among these."""
    return all(
        taint.effect != PREFER_NO_SCHEDULE
        or any(toleration.tolerates(taint) for toleration in tolerations)
        for taint in taints
    )
