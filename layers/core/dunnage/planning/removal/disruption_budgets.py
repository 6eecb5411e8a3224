"""Tracks what pools' budgets and PodDisruptionBudgets still allow, as a plan uses them up."""

from collections import Counter, defaultdict
from copy import copy
from dataclasses import replace
from typing import Self

from dunnage.model.claims import Reason, State
from dunnage.model.cluster import PodBudget
from dunnage.model.pods import Pod
from dunnage.model.situation import Situation
from dunnage.planning.provisioning.topology.selectors import SelectorIndex
from dunnage.planning.removal.blockers import evictions, movable
from dunnage.planning.removal.budgets import allowance, budget_counts, is_stuck_for_good
from dunnage.planning.removal.candidates import Candidate


class DisruptionBudgets:
    """The disruptions that are still allowed, after drains under way and accepted commands."""

    def __init__(self, situation: Situation) -> None:
        self._now = situation.now
        selectors = (budget.selector for budget in situation.cluster.budgets)
        self._selectors = SelectorIndex(selectors, {})
        self._budgets: dict[int, list[PodBudget]] = defaultdict(list)  # by their selector's number
        for budget in situation.cluster.budgets:
            self._budgets[self._selectors.numbers[budget.selector]].append(budget)
        self._allowed: dict[tuple[str, Reason], int | None] = {}
        self._nodes, self._disrupted = budget_counts(situation)
        self._evictions: Counter[str] = Counter()  # evictions to come, by PodDisruptionBudget
        for claim in situation.claims:
            node = situation.cluster.node_of_instance.get(claim.instance_id or "")
            if node and claim.state is State.DRAINING and not is_stuck_for_good(claim, self._now):
                self._reserve_evictions(movable(situation.cluster.pods_on(node.name)))

    def fork(self) -> Self:
        """Returns a copy that can be spent without changing this one."""
        forked = copy(self)
        forked._disrupted, forked._evictions = self._disrupted.copy(), self._evictions.copy()
        return forked

    def spend(self, candidate: Candidate) -> None:
        """Counts the candidate as leaving, and its pods as evicted."""
        self._disrupted[candidate.pool.name] += candidate.node.ready  # or else it counts already
        self._reserve_evictions(candidate.moving)

    def pool_blocker(self, candidate: Candidate, reason: Reason) -> str:
        """Returns why its pool's budgets keep the node, or "" if they do not."""
        pool = candidate.pool
        if (pool.name, reason) not in self._allowed:
            nodes = self._nodes[pool.name]
            self._allowed[pool.name, reason] = allowance(pool, reason, nodes, self._now)
        allowed = self._allowed[pool.name, reason]
        if allowed is None or self._disrupted[pool.name] < allowed:
            return ""
        if allowed == 0:
            return f"the budget of pool {pool.name} allows no disruption now"
        return f"the budget of pool {pool.name}, {allowed} at a time, is in use"

    def pod_budgets(self, candidate: Candidate) -> list[PodBudget]:
        """Returns the PodDisruptionBudgets over its pods, less what other drains will need."""
        return [
            replace(budget, allowed=budget.allowed - self._evictions[budget.key])
            for budget in self._covering(candidate.moving)
        ]

    def _reserve_evictions(self, pods: tuple[Pod, ...]) -> None:
        self._evictions += evictions(pods, self._covering(pods))

    def _covering(self, pods: tuple[Pod, ...]) -> list[PodBudget]:
        """Returns the budgets over these pods, by index: trying every pair would take seconds."""
        numbers = {number for pod in pods for number in self._selectors.matches(pod)}
        return [budget for number in sorted(numbers) for budget in self._budgets[number]]
