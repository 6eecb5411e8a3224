"""What keeps a node's pods from being moved by choice."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime

from dunnage.model.cluster import PodBudget
from dunnage.model.labels import DO_NOT_DISRUPT
from dunnage.model.nodes import Node
from dunnage.model.pods import Pod


def movable(pods: Iterable[Pod]) -> tuple[Pod, ...]:
    """The pods that a drain evicts, and that then need a place elsewhere."""
    return tuple(pod for pod in pods if not (pod.terminating or pod.belongs_to_node))


def blocker(
    node: Node | None,
    pods: Sequence[Pod],
    budgets: Sequence[PodBudget],
    now: datetime,
    *,
    all_at_once: bool = False,
) -> str:
    """Why a node's pods may not be moved voluntarily; empty when they may.

    A drain normally evicts as fast as each PodDisruptionBudget recovers, so one allowed eviction
    is enough. At a cap no evicted pod can start until the node has ended: hence `all_at_once`.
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
    """How much of each PodDisruptionBudget, by key, evicting these pods would use."""
    return Counter(
        budget.key
        for pod in pods
        for budget in budgets
        if budget.covers(pod) and (pod.ready or not budget.always_allows_unready)
    )


def budget_blocker(pods: Sequence[Pod], budgets: Sequence[PodBudget], *, all_at_once: bool) -> str:
    """The part of `blocker` that PodDisruptionBudgets decide."""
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
