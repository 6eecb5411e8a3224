"""Consolidates: removes nodes, alone or together, whose pods can run for less elsewhere.

A pass makes a fixed number of trials, on the nodes that waste the most.
"""

from collections.abc import Hashable, Sequence

from dunnage.model.claims import Reason
from dunnage.model.plan import Plan
from dunnage.model.pods import Pod, PodShape
from dunnage.planning.removal import savings
from dunnage.planning.removal.blockers import restart_blocker
from dunnage.planning.removal.candidates import Candidate, eviction_weight, rotated
from dunnage.planning.removal.preferences import keep_preferences
from dunnage.planning.removal.replacement import replace_first
from dunnage.planning.removal.state import Command, RemovalState
from dunnage.planning.removal.swings import Swings

LARGEST_GROUP = 64
GROUP_TRIALS = 12
SINGLE_TRIALS = 12
# Pods wait for a node that is within its consolidateAfter, unless this share of the saving can be
# had without it. Or else one node that is never quiet would stop all consolidation.
SHARE_WITHOUT_WAITING = 0.75
_TOO_SOON = "the saving would not yet repay the move"
_SWINGING = "most of its pods come and go with demand"


class ConsolidationSearch:
    """A bounded search for consolidations, which adds those that it finds to a plan."""

    def __init__(self, state: RemovalState) -> None:
        self._state = state
        self._pod_costs: dict[Hashable, float] = {}
        self._shape_costs: dict[PodShape, float] = {}
        self._trials_left = 0
        self._busy_until = {
            name: candidate.consolidatable_at
            for name, candidate in state.candidates.items()
            if state.situation.now < candidate.consolidatable_at
        }
        swings = Swings(state.situation)
        state.review_again_at(swings.until)
        self._emptying = {
            name for name, each in state.candidates.items() if swings.will_empty(each)
        }
        self._expected = state.expect(swings.absent) if swings.absent else []

    def ranked(self) -> list[Candidate]:
        """Returns the nodes that may be consolidated, the most wasteful first."""
        return sorted(filter(self._is_eligible, self._state.staying), key=self._rank)

    def consolidate(self) -> None:
        """Tries groups of the most wasteful nodes, and then single nodes."""
        ranked = self.ranked()
        self._trials_left = GROUP_TRIALS
        while self._accept_best(self._nested_groups(ranked)):
            pass
        self._trials_left = SINGLE_TRIALS
        for candidate in rotated(ranked, SINGLE_TRIALS // 2, self._state.situation.now):
            if self._trials_left <= 0:
                break
            self._try_alone(candidate)

    def examine(self, candidate: Candidate) -> None:
        """Tries one node alone, which the bounded search may not have come to."""
        self._trials_left = 1
        if self._is_eligible(candidate):
            self._try_alone(candidate)

    def _is_eligible(self, candidate: Candidate) -> bool:
        state = self._state
        if why := candidate.consolidation_blocker or restart_blocker(candidate.pods):
            state.keep(candidate, why)
            return False
        if candidate.name in self._busy_until:
            state.review_again_at(candidate.consolidatable_at)
            state.keep(candidate, "consolidateAfter has not passed since a pod last came or went")
            return False
        if not (candidate.node.ready and candidate.moving and candidate.cost > 0):
            return False
        if candidate.name in self._emptying:
            self._keep(candidate, _SWINGING)
            return False
        if not savings.could_repay(candidate, state.situation.now, self._pod_cost):
            self._keep(candidate, _TOO_SOON)
            return False
        return True

    def _pod_cost(self, shape: PodShape) -> float:
        """Returns `Provisioner.worth`, which shapes share if they fit the same nodes alike."""
        if shape not in self._shape_costs:
            needs = shape.requests, shape.attachments
            key = needs, shape.node_terms, shape.volume_terms, shape.tolerations
            if key not in self._pod_costs:
                self._pod_costs[key] = self._state.provisioner.worth(shape)
            self._shape_costs[shape] = self._pod_costs[key]
        return self._shape_costs[shape]

    def _utilisation(self, candidate: Candidate) -> float:
        """Returns about the share of a node's cost that its pods would cost without waste."""
        return sum(self._pod_cost(pod.shape) for pod in candidate.moving) / candidate.cost

    def _rank(self, candidate: Candidate) -> float:
        """Returns the utilisation with each pod counted by its eviction weight. Low goes first."""
        costs = (self._pod_cost(pod.shape) * eviction_weight(pod) for pod in candidate.moving)
        # What a commitment pays of a node is no waste, as it would be paid without the node too.
        covered = -self._state.prices.discount_gain([candidate.claim])
        return (sum(costs) + covered) / candidate.cost

    def _try_alone(self, candidate: Candidate) -> None:
        if candidate.name in self._state.removals:
            return
        if why := self._state.removal_blocker(candidate, Reason.UNDERUTILIZED):
            self._keep(candidate, why)
        else:
            self._accept_best([[candidate]])

    def _largest_group(self, ranked: Sequence[Candidate]) -> list[Candidate]:
        """Returns the first of these nodes that the budgets let go together."""
        state, budgets = self._state, self._state.budgets.fork()
        group: list[Candidate] = []
        for candidate in ranked:
            if len(group) == LARGEST_GROUP:
                break
            if candidate.name in state.removals:
                continue
            if not state.removal_blocker(candidate, Reason.UNDERUTILIZED, budgets):
                budgets.spend(candidate)
                group.append(candidate)
        return group

    def _nested_groups(self, ranked: Sequence[Candidate]) -> list[list[Candidate]]:
        """Returns the most wasteful nodes that may go together, their first half, and so on."""
        group, groups = self._largest_group(ranked), []
        while len(group) > 1:
            groups.append(group)
            group = group[: (len(group) + 1) // 2]
        return [*groups, group] if groups else []

    def _accept_best(self, groups: Sequence[Sequence[Candidate]]) -> bool:
        """Accepts the group that saves the most, and returns whether any saves at all."""
        commands = []
        for group in reversed(groups):
            if self._trials_left <= 0 or not self._state.keep_going():
                break
            self._trials_left -= 1
            outcome = self._trial(group)
            if isinstance(outcome, Command):
                commands.append(outcome)
            elif len(group) == 1:
                self._keep(group[0], outcome)
        if not commands:
            return False
        self._accept(max(commands, key=self._net_saving))
        return True

    def _accept(self, command: Command) -> None:
        self._state.accept(command, Reason.UNDERUTILIZED, self._message(command))

    def _trial(self, group: Sequence[Candidate]) -> Command | str:
        """Returns the command for a group, which keeps room for the pods that are expected back."""
        names = {candidate.name for candidate in group}
        expected = [pod for pod in self._expected if pod.node in names]
        outcome = self._trial_with(group, expected)
        if expected and isinstance(outcome, str):
            return f"it has room for pods that keep coming back, and with those {outcome}"
        return outcome

    def _trial_with(self, group: Sequence[Candidate], expected: Sequence[Pod]) -> Command | str:
        """Returns the command for a group, which moves no pod to a node that is still busy."""
        state = self._state
        plan = state.what_if(group, pods=expected, avoid=self._emptying)
        busy = [placement.node for placement in plan.placed if placement.node in self._busy_until]
        if not busy:
            return self._command(group, expected, plan)
        after_waiting = self.checked(group, plan)
        avoided = self._emptying.union(self._busy_until)
        without_busy = state.what_if(group, pods=expected, avoid=avoided)
        at_once = self._command(group, expected, without_busy)
        if isinstance(after_waiting, str) or (
            isinstance(at_once, Command)
            and savings.saving(state, at_once)
            >= SHARE_WITHOUT_WAITING * savings.saving(state, after_waiting)
        ):
            return at_once
        return f"its pods would move to {busy[0]}, whose consolidateAfter has not passed"

    def _command(
        self, group: Sequence[Candidate], expected: Sequence[Pod], plan: Plan
    ) -> Command | str:
        """Returns the command for a what-if of the group, with room for the `expected` pods."""
        return self.checked(group, plan)

    def checked(self, group: Sequence[Candidate], plan: Plan) -> Command | str:
        """Returns the command for a what-if, or why it is no consolidation worth making."""
        state = self._state
        outcome = replace_first(state, group, plan)
        if isinstance(outcome, Command):
            outcome = keep_preferences(state.situation, outcome)
        if isinstance(outcome, Command):
            outcome = savings.limit_to_savings(state, outcome)
        if isinstance(outcome, Command) and self._net_saving(outcome) <= 0:
            return _TOO_SOON
        return (isinstance(outcome, Command) and state.buffer_blocker(outcome)) or outcome

    def _net_saving(self, command: Command) -> float:
        return savings.net_saving(self._state, command, self._pod_cost)

    def _keep(self, candidate: Candidate, why: str) -> None:
        wasteful = "its pods' requests are worth under half of its cost"
        is_wasteful = self._utilisation(candidate) < 0.5
        self._state.keep(candidate, why, although=wasteful if is_wasteful else "")

    def _message(self, command: Command) -> str:
        saved, nodes = savings.saving(self._state, command), len(command.leaving)
        whose = "its pods" if nodes == 1 else f"the pods of {nodes} nodes"
        where = "cheaper" if command.plan.launches else "other"
        return f"{whose} fit on {where} nodes, which saves ${saved:.3f} an hour"
