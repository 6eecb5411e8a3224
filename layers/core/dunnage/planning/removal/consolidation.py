"""Consolidation: nodes go, alone or together, when their pods can run for less elsewhere.

A pass makes a fixed number of trials, on the nodes that waste the most.
"""

from collections.abc import Sequence
from functools import cache

from dunnage.model.claims import Reason
from dunnage.planning.removal import savings
from dunnage.planning.removal.candidates import Candidate, in_turn
from dunnage.planning.removal.replacement import replace_first
from dunnage.planning.removal.state import Command, RemovalState

LARGEST_GROUP = 64
GROUP_TRIALS = 12
SINGLE_TRIALS = 12
_TOO_SOON = "the saving would not yet repay the move"


class Consolidator:
    def __init__(self, draft: RemovalState) -> None:
        self._draft = draft
        self._worth = cache(lambda shape: draft.provisioner.worth(shape))
        self._trials = 0

    def consolidate(self) -> None:
        ranked = sorted(filter(self._is_due, self._draft.staying), key=self._usefulness)
        self._trials = GROUP_TRIALS
        while self._take_best(self._nested_groups(ranked)):
            pass
        self._trials = SINGLE_TRIALS
        for candidate in in_turn(ranked, SINGLE_TRIALS // 2, self._draft.situation.now):
            if self._trials <= 0:
                break
            self._try_alone(candidate)

    def examine(self, candidate: Candidate) -> None:
        """Gives one node the trial that it may not have had."""
        self._trials = 1
        if self._is_due(candidate):
            self._try_alone(candidate)

    def _is_due(self, candidate: Candidate) -> bool:
        draft = self._draft
        if why := candidate.policy_blocker:
            draft.keep(candidate, why)
            return False
        if draft.situation.now < candidate.settles_at:
            draft.review(candidate.settles_at)
            draft.keep(candidate, "consolidateAfter has not passed since a pod last came or went")
            return False
        if not (candidate.node.ready and candidate.moving and candidate.cost > 0):
            return False
        if not savings.could_repay(candidate, draft.situation.now, self._worth):
            self._keep(candidate, _TOO_SOON)
            return False
        return True

    def _usefulness(self, candidate: Candidate) -> float:
        """About the share of its cost that its pods would cost on nodes without waste."""
        return sum(self._worth(pod.shape) for pod in candidate.moving) / candidate.cost

    def _try_alone(self, candidate: Candidate) -> None:
        if candidate.name in self._draft.removals:
            return
        if why := self._draft.hold(candidate, Reason.UNDERUTILIZED):
            self._keep(candidate, why)
        else:
            self._take_best([[candidate]])

    def _nested_groups(self, ranked: Sequence[Candidate]) -> list[list[Candidate]]:
        """The most wasteful nodes that may go together, then the first half of those, and so on."""
        allowances = self._draft.allowances.fork()
        group: list[Candidate] = []
        for candidate in ranked:
            if len(group) == LARGEST_GROUP:
                break
            gone = candidate.name in self._draft.removals
            if not gone and not self._draft.hold(candidate, Reason.UNDERUTILIZED, allowances):
                allowances.spend(candidate)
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
        best = max(moves, key=lambda move: savings.gain(self._draft, move, self._worth))
        self._draft.accept(best, Reason.UNDERUTILIZED, self._message(best))
        return True

    def _trial(self, group: Sequence[Candidate]) -> Command | str:
        draft = self._draft
        move = replace_first(draft, group, draft.what_if(group))
        if isinstance(move, Command):
            move = savings.priced(draft, move)
        if isinstance(move, Command) and savings.gain(draft, move, self._worth) <= 0:
            return _TOO_SOON
        return move

    def _keep(self, candidate: Candidate, why: str) -> None:
        half_used = self._usefulness(candidate) < 0.5
        self._draft.keep(candidate, why, although="it is under half used" if half_used else "")

    def _message(self, move: Command) -> str:
        saved = savings.saving(self._draft, move)
        whose = "its pods" if len(move.leaving) == 1 else f"the pods of {len(move.leaving)} nodes"
        where = "cheaper" if move.plan.launches else "other"
        return f"{whose} fit on {where} nodes, which saves ${saved:.3f} an hour"
