"""Runs the planner round after round, until it has nothing more to launch or remove."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from itertools import count

from dunnage.collector import collector_paused
from dunnage.model.buffers import is_placeholder
from dunnage.model.claims import Claim, Reason
from dunnage.model.plan import Plan, Unplaced
from dunnage.model.situation import Situation
from dunnage.planning.removal.blockers import movable
from dunnage.planning.removal.planner import consolidation_search, decide_removals
from dunnage.planning.removal.state import RemovalState
from dunnage_cli.savings.bulk import remove_in_bulk, without_pacing_budgets
from dunnage_cli.savings.effort import Effort, MeteredProvisioner
from dunnage_cli.savings.rounds import carried_out

# Past either size, nodes are removed in bulk. The planner's own rounds finish, if few are left.
MANY_NODES, MANY_PODS = 100, 1000
MANY_PODS_AFTER_A_CHANGE = 150
# The units of work for the planner's own rounds: at first, after a change, and after the bulk.
FIRST_WORK, WORK_AFTER_A_CHANGE, FINISHING_WORK = 9_000, 2_000, 3_000
# The same for removals in bulk, and again for those that must happen, such as drift at a cap.
NEEDED_WORK = 20_000

_KeepGoing = Callable[[], bool]
_Step = Callable[[Situation, MeteredProvisioner, _KeepGoing], RemovalState]


@dataclass
class Run:
    """A situation as the rounds so far have left it, and what it took to get there."""

    situation: Situation
    evictions: int = 0  # a pod may be evicted in several rounds
    moved: dict[str, str] = field(default_factory=dict)  # by pod, the pool that it first left
    removed: dict[str, Reason] = field(default_factory=dict)  # by node, those launched here too
    kept_because: dict[str, str] = field(default_factory=dict)  # by node
    unplaced: tuple[Unplaced, ...] = ()
    # After each round, the evictions so far and the claims.
    history: list[tuple[int, tuple[Claim, ...]]] = field(default_factory=list)
    is_finished: bool = False  # or else the bound on work ended it, and a little more may move


@collector_paused()
def settle(
    situation: Situation,
    effort: Effort,
    only: Collection[str] | None = None,
    *,
    shortcuts: bool = True,
) -> Run:
    """Returns where the planner ends, from a situation that has no delays.

    If a change has just been made to a settled situation, `only` names the nodes that it bears on.
    Without `shortcuts` there is no bound on the work, and nothing is removed in bulk.
    """
    rounds = _Rounds(situation, effort)
    names = {claim.node or "" for claim in situation.claims} if only is None else set(only)
    pods = sum(len(movable(situation.cluster.pods_on(name))) for name in names)
    most_pods = MANY_PODS if only is None else MANY_PODS_AFTER_A_CHANGE
    is_small = len(situation.claims) <= MANY_NODES and pods <= most_pods
    if not shortcuts:
        rounds.repeat(_as_the_reconciler, math.inf)
    elif is_small:
        rounds.repeat(_as_the_reconciler, FIRST_WORK if only is None else WORK_AFTER_A_CHANGE)
    if not rounds.run.is_finished:
        rounds.repeat(_in_bulk(names), NEEDED_WORK)
        if only is None:
            rounds.repeat(_without_consolidation, NEEDED_WORK)
        if only is None and len(rounds.run.situation.claims) <= MANY_NODES:
            rounds.repeat(_as_the_reconciler, FINISHING_WORK)
    return rounds.run


def _as_the_reconciler(
    situation: Situation, provisioner: MeteredProvisioner, keep_going: _KeepGoing
) -> RemovalState:
    """Plans as a pass does. If that moves nothing, it tries each node, as passes do in turn."""
    state = decide_removals(situation, provisioner, provisioner.plan(), keep_going)
    if not state.removals:
        search = consolidation_search(state)
        for candidate in state.staying:
            if candidate.name not in state.kept_because:
                search.examine(candidate)
    return state


def _without_consolidation(
    situation: Situation, provisioner: MeteredProvisioner, keep_going: _KeepGoing
) -> RemovalState:
    plan = provisioner.plan()
    return decide_removals(situation, provisioner, plan, keep_going, consolidate=False)


def _in_bulk(names: Collection[str]) -> _Step:
    def step(
        situation: Situation, provisioner: MeteredProvisioner, keep_going: _KeepGoing
    ) -> RemovalState:
        situation = without_pacing_budgets(situation)
        state = RemovalState(situation, provisioner, provisioner.plan(), keep_going)
        remove_in_bulk(state, names)
        return state

    return step


class _Rounds:
    """Carries out one plan after another on a run."""

    def __init__(self, situation: Situation, effort: Effort) -> None:
        self.run = Run(situation)
        self._effort = effort
        taken = {node.name for node in situation.cluster.nodes}
        self._names = (name for number in count(1) if (name := f"planned-{number}") not in taken)

    def repeat(self, step: _Step, allowed: float) -> None:
        """Repeats a step until it moves nothing, or has done the `allowed` units of work."""
        run, effort = self.run, self._effort
        limit = effort.spent + allowed

        def keep_going() -> bool:
            return effort.spent < limit

        while keep_going():
            provisioner = MeteredProvisioner(run.situation, effort)
            plan = provisioner.plan()
            run.unplaced = tuple(one for one in plan.unplaced if not is_placeholder(one.pod))
            if not plan.launches and all(is_placeholder(one.pod) for one in plan.placed):
                state = step(run.situation, provisioner, keep_going)
                if not state.removals:
                    run.kept_because |= state.kept_because
                    run.is_finished = step is _as_the_reconciler and keep_going()
                    return
                plan = state.plan()
            self._carry_out(plan)

    def _carry_out(self, plan: Plan) -> None:
        run = self.run
        pool_of = {claim.id: claim.pool for claim in run.situation.claims}
        for removal in plan.removals:
            run.removed[removal.node] = removal.reason
            for pod in movable(run.situation.cluster.pods_on(removal.node)):
                run.evictions += 1
                run.moved.setdefault(pod.key, pool_of[removal.claim])
        run.situation = carried_out(run.situation, plan, self._names)
        run.history.append((run.evictions, run.situation.claims))
