"""Searches for the consolidations that save the most for the pods that they evict.

Under guided placement pods land where they are planned, so a move saves what it promises and it
pays to choose with care. A group is improved by local search: one node in or out at a time.
"""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from functools import cached_property

from dunnage.model.claims import Reason
from dunnage.model.plan import Plan
from dunnage.model.pods import Pod
from dunnage.model.removal_policy import WAVES_FOR
from dunnage.planning.removal import savings
from dunnage.planning.removal.candidates import Candidate, eviction_weight, rotated
from dunnage.planning.removal.consolidation import (
    SHARE_WITHOUT_WAITING,
    SINGLE_TRIALS,
    ConsolidationSearch,
)
from dunnage.planning.removal.dear_nodes import dear_nodes
from dunnage.planning.removal.state import Command, RemovalState
from dunnage.planning.removal.waves import MOST_DESTINATIONS

# An eviction is weighed as this share of the hourly cost of the cluster's average pod.
EVICTION_PRICE = 0.1
# A pod this young has just been moved or started, and evicting it again counts several times over.
JUST_STARTED_FOR = timedelta(hours=6)
JUST_STARTED_WEIGHT = 3
# A search ends after so many trials, or once they have had so many pods in all.
MOST_TRIALS = 60
MOST_PODS_TRIED = 8000
_SMALL_GROUP = 6  # groups up to this size are all tried, and not only every second power of two
_LARGEST_TO_IMPROVE = 12
_NODES_TO_ADD = 4


class GuidedSearch(ConsolidationSearch):
    """A search that values a move at its saving, less a price for each pod that it evicts."""

    def __init__(self, state: RemovalState) -> None:
        super().__init__(state)
        self._pods_left = MOST_PODS_TRIED
        self._outcomes: dict[frozenset[Candidate], Command | str] = {}

    def consolidate(self) -> None:
        """Accepts the best move that it finds, and then the best of what is left, and so on."""
        self._trials_left = MOST_TRIALS
        ranked = self.ranked()
        while command := self._best_move(ranked):
            self._accept(command)
            self._outcomes.clear()

    def _is_eligible(self, candidate: Candidate) -> bool:
        if not super()._is_eligible(candidate):
            return False
        if self._is_moving_pods:
            self._keep(candidate, "an earlier consolidation has yet to finish")
        return not self._is_moving_pods

    @cached_property
    def _is_moving_pods(self) -> bool:
        """Whether the nodes of a recent consolidation have yet to go.

        The pods of another move might take their pods' room. And with only a part of the budget, it
        would be a small move that spoils a larger one.
        """
        situation = self._state.situation
        return any(
            leaving.reason is Reason.UNDERUTILIZED and situation.now < leaving.since + WAVES_FOR
            for claim in situation.claims
            if (leaving := claim.leaving)
        )

    @cached_property
    def _dear(self) -> frozenset[str]:
        """The nodes that pods would soon leave again, or none if they are too many to taint."""
        dear = dear_nodes(self._state, self._utilisation)
        return dear if len(dear) <= MOST_DESTINATIONS else frozenset()

    def _command(
        self, group: Sequence[Candidate], expected: Sequence[Pod], plan: Plan
    ) -> Command | str:
        """Returns the command for a what-if, unless its pods would soon be evicted again.

        They then go elsewhere at once, if that keeps most of the saving. That is not tried for one
        node: where budgets let only one go at a time, nodes merge only by gathering their pods.
        """
        state, command = self._state, self.checked(group, plan)
        is_dear = (placement.node in self._dear for placement in plan.placed)
        if isinstance(command, str) or len(group) == 1 or not any(is_dear):
            return command
        avoided = self._dear.union(self._emptying, self._busy_until)
        direct = self.checked(group, state.what_if(group, pods=expected, avoid=avoided))
        least = SHARE_WITHOUT_WAITING * savings.saving(state, command)
        is_as_good = isinstance(direct, Command) and savings.saving(state, direct) >= least
        return direct if is_as_good else command

    def _accept(self, command: Command) -> None:
        """Adds the command, whose pods are to skip the dear nodes that it does not plan them on."""
        planned = {placement.node for placement in command.plan.placed}
        skips = self._dear - planned - {candidate.name for candidate in command.leaving}
        message = self._message(command)
        self._state.accept(command, Reason.UNDERUTILIZED, message, tuple(sorted(skips)))

    def _rank(self, candidate: Candidate) -> float:
        """Returns the node's waste for each eviction, negated so that the most goes first."""
        waste = (1 - self._utilisation(candidate)) * candidate.cost
        waste += self._state.prices.discount_gain([candidate.claim])  # a commitment is paid anyway
        return -waste / self._evictions(candidate)

    def _best_move(self, ranked: Sequence[Candidate]) -> Command | None:
        state = self._state
        free = [candidate for candidate in ranked if self._may_go(candidate)]
        largest = self._largest_group(free)
        nested = self._nested_groups(free)
        small = [largest[:size] for size in range(1, min(len(largest), _SMALL_GROUP) + 1)]
        singles = rotated(free, SINGLE_TRIALS // 2, state.situation.now)[:SINGLE_TRIALS]
        best = self._best_of([*small, *reversed(nested), *([single] for single in singles)])
        while best and len(best.leaving) <= _LARGEST_TO_IMPROVE:
            better = self._best_of([best.leaving, *self._neighbours(best.leaving, free)])
            if better is best:
                break
            best = better
        return best

    def _may_go(self, candidate: Candidate) -> bool:
        if candidate.name in self._state.removals:
            return False
        if why := self._state.removal_blocker(candidate, Reason.UNDERUTILIZED):
            self._keep(candidate, why)
        return not why

    def _neighbours(
        self, group: Sequence[Candidate], free: Sequence[Candidate]
    ) -> Iterable[Sequence[Candidate]]:
        """Yields the group less each of its nodes, and with each of the next best nodes."""
        for left_out in group if len(group) > 1 else ():
            yield [member for member in group if member is not left_out]
        others = [candidate for candidate in free if candidate not in group]
        for added in others[:_NODES_TO_ADD]:
            yield self._largest_group([*group, added])

    def _best_of(self, groups: Iterable[Sequence[Candidate]]) -> Command | None:
        outcomes = map(self._outcome, groups)
        commands = (outcome for outcome in outcomes if isinstance(outcome, Command))
        return max(commands, key=self._value, default=None)

    def _outcome(self, group: Sequence[Candidate]) -> Command | str:
        """Returns the result of a group's trial, or "" once the search's effort is spent."""
        key = frozenset(group)
        if key not in self._outcomes:
            if min(self._trials_left, self._pods_left) <= 0 or not self._state.keep_going():
                return ""
            self._trials_left -= 1
            self._pods_left -= sum(len(candidate.moving) for candidate in group)
            outcome = self._outcomes[key] = self._trial(group)
            if isinstance(outcome, str) and len(group) == 1:
                self._keep(group[0], outcome)
        return self._outcomes[key]

    def _value(self, command: Command) -> float:
        evictions = sum(map(self._evictions, command.leaving))
        return savings.saving(self._state, command) - self._eviction_price * evictions

    def _evictions(self, candidate: Candidate) -> float:
        """Returns the number of a node's pods, each counted by how much its eviction disturbs."""
        settled_before = self._state.situation.now - JUST_STARTED_FOR
        return sum(
            eviction_weight(pod) * (JUST_STARTED_WEIGHT if pod.created_at > settled_before else 1)
            for pod in candidate.moving
        )

    @cached_property
    def _eviction_price(self) -> float:
        candidates = self._state.candidates.values()
        pods = sum(len(candidate.moving) for candidate in candidates)
        return EVICTION_PRICE * sum(candidate.cost for candidate in candidates) / pods
