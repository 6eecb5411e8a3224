"""Finds what protects a node's pods: annotations, PodDisruptionBudgets, a missing controller."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime

from dunnage.model.cluster import PodBudget
from dunnage.model.labels import DO_NOT_DISRUPT
from dunnage.model.nodes import Node
from dunnage.model.pods import EPOCH, Pod
from dunnage.model.pools import Pool
from dunnage.model.removal_policy import Protection, RemovalPolicy

_CRITICAL = 2_000_000_000  # the priority of system-cluster-critical


def is_critical(pod: Pod) -> bool:
    """Returns whether the pod serves the others, so that a drain evicts it after them."""
    return pod.shape.priority >= _CRITICAL


def movable(pods: Iterable[Pod]) -> tuple[Pod, ...]:
    """Returns the pods that a drain evicts, and that then need a place elsewhere."""
    return tuple(pod for pod in pods if not (pod.terminating or pod.belongs_to_node))


def restarting(pods: Iterable[Pod]) -> tuple[Pod, ...]:
    """Returns the terminating pods of StatefulSets, which are recreated only once they have gone.

    Until then no other pod shows that they still need room.
    """
    return tuple(pod for pod in pods if pod.terminating and pod.owner_kind == "StatefulSet")


def restart_blocker(pods: Iterable[Pod]) -> str:
    """Names a pod that is restarting, which makes its node look emptier than it is, or gives ""."""
    return next((f"pod {pod.key} is restarting" for pod in restarting(pods)), "")


def incoming_blocker(incoming: Iterable[Pod]) -> str:
    """Names a pod, other than a daemon, that the scheduler is putting on the node, or gives ""."""
    keys = (pod.key for pod in incoming if not pod.belongs_to_node)
    return next((f"kube-scheduler is putting pod {key} on it" for key in keys), "")


def annotation_blocker(policy: RemovalPolicy, pool: Pool, node: Node) -> str:
    """Returns a message if the node's own annotation keeps it under this policy, or else "".

    A Node that cannot be read counts as annotated, and no grace period overrides that.
    """
    if node.unreadable and policy.node_annotation is not Protection.IGNORED:
        return f"the Node cannot be read: {node.unreadable}"
    return blocker(node, (), (), EPOCH) if policy.node_annotation.vetoes(pool) else ""


def pod_blocker(
    policy: RemovalPolicy,
    pool: Pool,
    pods: Sequence[Pod],
    budgets: Sequence[PodBudget],
    now: datetime,
    *,
    all_at_once: bool = False,
) -> str:
    """Returns why a node's pods keep it under this policy, or "" if they do not.

    A pod or a PodDisruptionBudget that cannot be read stops any voluntary removal.
    """
    unreadable = [budget for budget in budgets if budget.unreadable]
    for pod in movable(pods) if policy.is_voluntary else ():
        if pod.unreadable:
            return f"pod {pod.key} cannot be read: {pod.unreadable}"
        for budget in unreadable:
            if budget.covers(pod):
                return f"PodDisruptionBudget {budget.key} cannot be read: {budget.unreadable}"
    if not policy.pods.vetoes(pool):
        return ""
    return blocker(None, pods, budgets, now, all_at_once=all_at_once)


def blocker(
    node: Node | None,
    pods: Sequence[Pod],
    budgets: Sequence[PodBudget],
    now: datetime,
    *,
    all_at_once: bool = False,
) -> str:
    """Returns why these pods may not be moved voluntarily, or "" if they may.

    The node's own annotation counts only if the node is given. A drain normally evicts as fast as
    each PodDisruptionBudget recovers, so one allowed eviction is enough. At a cap no evicted pod
    can start until the node has ended, which is what `all_at_once` is for.
    """
    if node is not None and node.protected:
        return f"the node is annotated {DO_NOT_DISRUPT}"
    for pod in pods:
        if not pod.terminating and pod.is_protected(now):
            return f"pod {pod.key} is annotated {DO_NOT_DISRUPT}"
    moving = movable(pods)
    for pod in moving:
        if not pod.owner_kind:
            return f"pod {pod.key} has no controller to recreate it"
    return budget_blocker(moving, budgets, all_at_once=all_at_once)


def evictions(pods: Iterable[Pod], budgets: Sequence[PodBudget]) -> Counter[str]:
    """Returns how much of each PodDisruptionBudget, by key, evicting these pods would use."""
    return Counter(
        budget.key
        for pod in pods
        for budget in budgets
        if budget.covers(pod) and (pod.ready or not budget.always_allows_unready)
    )


def budget_blocker(pods: Sequence[Pod], budgets: Sequence[PodBudget], *, all_at_once: bool) -> str:
    """Returns why PodDisruptionBudgets do not let these pods be evicted, or "" if they do."""
    for pod in pods:
        covering = [budget.key for budget in budgets if budget.covers(pod)]
        if len(covering) > 1:
            return (
                f"pod {pod.key} is under several PodDisruptionBudgets ({', '.join(covering)}),"
                " and Kubernetes evicts no such pod"
            )
    needed = evictions(pods, budgets)
    for budget in budgets:
        count = needed[budget.key]
        if count and budget.allowed <= 0:
            return f"PodDisruptionBudget {budget.key} allows no further eviction"
        if all_at_once and count > budget.allowed:
            return (
                f"PodDisruptionBudget {budget.key} allows {budget.allowed} of the {count}"
                " evictions that must happen at once"
            )
    return ""
