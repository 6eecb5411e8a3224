"""Consolidation: nodes go, alone or together, when their pods can run for less elsewhere.

A pass makes a fixed number of trials, on the nodes that waste the most.
"""

from collections.abc import Sequence
from functools import cache

from dunnage.model.claims import Reason
from dunnage.planning.removal import savings
from dunnage.planning.removal.candidates import Candidate, rotated
from dunnage.planning.removal.replacement import replace_first
from dunnage.planning.removal.state import Command, RemovalState

LARGEST_GROUP = 64
GROUP_TRIALS = 12
SINGLE_TRIALS = 12
_TOO_SOON = "the saving would not yet repay the move"


class ConsolidationSearch:
    def __init__(self, state: RemovalState) -> None:
        self._draft = state
        self._worth = cache(lambda shape: state.provisioner.worth(shape))
        self._trials = 0

    def consolidate(self) -> None:
        ranked = sorted(filter(self._is_due, self._draft.staying), key=self._usefulness)
        self._trials = GROUP_TRIALS
        while self._take_best(self._nested_groups(ranked)):
            pass
        self._trials = SINGLE_TRIALS
        for candidate in rotated(ranked, SINGLE_TRIALS // 2, self._draft.situation.now):
            if self._trials <= 0:
                break
            self._try_alone(candidate)

    def examine(self, candidate: Candidate) -> None:
        """Gives one node the trial that it may not have had."""
        self._trials = 1
        if self._is_due(candidate):
            self._try_alone(candidate)

    def _is_due(self, candidate: Candidate) -> bool:
        state = self._draft
        if why := candidate.consolidation_blocker:
            state.keep(candidate, why)
            return False
        if state.situation.now < candidate.consolidatable_at:
            state.review_again_at(candidate.consolidatable_at)
            state.keep(candidate, "consolidateAfter has not passed since a pod last came or went")
            return False
        if not (candidate.node.ready and candidate.moving and candidate.cost > 0):
            return False
        if not savings.could_repay(candidate, state.situation.now, self._worth):
            self._keep(candidate, _TOO_SOON)
            return False
        return True

    def _usefulness(self, candidate: Candidate) -> float:
        """About the share of its cost that its pods would cost on nodes without waste."""
        return sum(self._worth(pod.shape) for pod in candidate.moving) / candidate.cost

    def _try_alone(self, candidate: Candidate) -> None:
        if candidate.name in self._draft.removals:
            return
        if why := self._draft.removal_blocker(candidate, Reason.UNDERUTILIZED):
            self._keep(candidate, why)
        else:
            self._take_best([[candidate]])

    def _nested_groups(self, ranked: Sequence[Candidate]) -> list[list[Candidate]]:
        """The most wasteful nodes that may go together, then the first half of those, and so on."""
        budgets = self._draft.budgets.fork()
        group: list[Candidate] = []
        for candidate in ranked:
            if len(group) == LARGEST_GROUP:
                break
            gone = candidate.name in self._draft.removals
            if not gone and not self._draft.removal_blocker(
                candidate, Reason.UNDERUTILIZED, budgets
            ):
                budgets.spend(candidate)
                group.append(candidate)
        groups = []
        while len(group) > 1:
            groups.append(group)
            group = group[: (len(group) + 1) // 2]
        return [*groups, group] if groups else []

    def _take_best(self, groups: Sequence[Sequence[Candidate]]) -> bool:
        moves = []
        for group in reversed(groups):
            if self._trials <= 0 or not self._draft.keep_going():
                break
            self._trials -= 1
            outcome = self._trial(group)
            if isinstance(outcome, Command):
                moves.append(outcome)
            elif len(group) == 1:
                self._keep(group[0], outcome)
        if not moves:
            return False
        best = max(moves, key=lambda command: savings.net_saving(self._draft, command, self._worth))
        self._draft.accept(best, Reason.UNDERUTILIZED, self._message(best))
        return True

    def _trial(self, group: Sequence[Candidate]) -> Command | str:
        state = self._draft
        command = replace_first(state, group, state.what_if(group))
        if isinstance(command, Command):
            command = savings.limit_to_savings(state, command)
        if isinstance(command, Command) and savings.net_saving(state, command, self._worth) <= 0:
            return _TOO_SOON
        return command

    def _keep(self, candidate: Candidate, why: str) -> None:
        half_used = self._usefulness(candidate) < 0.5
        self._draft.keep(candidate, why, although="it is under half used" if half_used else "")

    def _message(self, command: Command) -> str:
        saved = savings.saving(self._draft, command)
        whose = (
            "its pods" if len(command.leaving) == 1 else f"the pods of {len(command.leaving)} nodes"
        )
        where = "cheaper" if command.plan.launches else "other"
        return f"{whose} fit on {where} nodes, which saves ${saved:.3f} an hour"
