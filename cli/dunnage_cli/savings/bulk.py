"""Removes nodes in large groups, for clusters on which the planner's own rounds would take long.

Each group passes the planner's checks, but it is larger than a budget would allow at one time.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

from dunnage.model.claims import Reason
from dunnage.model.plan import Plan
from dunnage.model.situation import Situation
from dunnage.planning.provisioning.topology.selectors import SelectorIndex
from dunnage.planning.removal.blockers import restart_blocker
from dunnage.planning.removal.candidates import Candidate
from dunnage.planning.removal.planner import consolidation_search
from dunnage.planning.removal.replacement import replace_first
from dunnage.planning.removal.rolling import replacement_cause
from dunnage.planning.removal.savings import saving
from dunnage.planning.removal.state import Command, RemovalState

_FIRST_GROUP = 1 / 7  # of a pool's candidates, so that three groups take them all
_SMALLEST_GROUP = 4

_Check = Callable[[Sequence[Candidate], Plan], Command | str]


def without_pacing_budgets(situation: Situation) -> Situation:
    """Returns the situation with only the PodDisruptionBudgets that can keep a node for ever.

    Those allow no eviction, or share a pod with another. The rest take long to check.
    """
    cluster = situation.cluster
    index = SelectorIndex((budget.selector for budget in cluster.budgets), {})
    uses = Counter(index.numbers[budget.selector] for budget in cluster.budgets)
    shared = {
        number
        for matches in set(map(index.matches, cluster.pods))
        if sum(uses[number] for number in matches) > 1
        for number in matches
    }
    budgets = tuple(
        budget
        for budget in cluster.budgets
        if budget.allowed <= 0 or index.numbers[budget.selector] in shared
    )
    return replace(situation, cluster=replace(cluster, budgets=budgets))


def remove_in_bulk(state: RemovalState, names: Collection[str]) -> None:
    """Removes those of the named nodes that are empty, are due for replacement, or waste money."""
    search, unspent = consolidation_search(state), state.budgets.fork()
    by_reason: dict[tuple[Reason, str], list[Candidate]] = defaultdict(list)
    wasteful = search.ranked()
    rank = {candidate: number for number, candidate in enumerate(wasteful)}
    for candidate in sorted(state.staying, key=lambda candidate: rank.get(candidate, -1)):
        reason = _reason(state, candidate, is_eligible=candidate in rank)
        if reason is None or candidate.name not in names:
            continue
        if why := state.removal_blocker(candidate, reason, unspent):
            state.keep(candidate, why)
        elif reason is Reason.EMPTY:
            state.accept(Command((candidate,)), reason, "")
        else:
            by_reason[reason, candidate.pool.name].append(candidate)
    for (reason, _), candidates in by_reason.items():
        check: _Check = search.checked if reason is Reason.UNDERUTILIZED else _due(state, reason)
        size = max(_SMALLEST_GROUP, math.ceil(len(candidates) * _FIRST_GROUP))
        _remove_groups(state, candidates, size, reason, check)


def _reason(state: RemovalState, candidate: Candidate, *, is_eligible: bool) -> Reason | None:
    """Returns the reason for which the node might go in bulk. A static pool's nodes have none."""
    if not candidate.node.ready or candidate.pool.replicas is not None:
        return None
    if not (candidate.moving or candidate.consolidation_blocker or restart_blocker(candidate.pods)):
        return Reason.EMPTY
    if cause := replacement_cause(state, candidate):
        return cause[0]
    return Reason.UNDERUTILIZED if is_eligible else None


def _due(state: RemovalState, reason: Reason) -> _Check:
    return lambda group, plan: replace_first(state, group, plan, reason)


def _remove_groups(
    state: RemovalState, candidates: Sequence[Candidate], size: int, reason: Reason, check: _Check
) -> None:
    """Tries the candidates in order, until a group of `size` would save too little.

    A trial takes about as long whatever its size, so each group that goes doubles the next.
    """
    next_size, growth = size, 2
    while candidates := _without_destinations(state, candidates):
        group = candidates[:next_size]
        if not (why := _try(state, group, reason, check)):
            candidates, next_size = candidates[len(group) :], growth * next_size
        elif len(group) > size:
            next_size, growth = size, 1
        else:
            _keep_all(state, candidates, why)
            return


def _keep_all(state: RemovalState, candidates: Iterable[Candidate], why: str) -> None:
    for candidate in candidates:
        state.keep(candidate, why)


def _without_destinations(state: RemovalState, candidates: Iterable[Candidate]) -> list[Candidate]:
    destinations = {placement.node for placement in state.placements}
    return [candidate for candidate in candidates if candidate.name not in destinations]


def _try(state: RemovalState, group: Sequence[Candidate], reason: Reason, check: _Check) -> str:
    """Removes what it can of a group. Returns why not if the group would save too little."""
    if not group or not state.keep_going():
        return ""
    plan = state.what_if(group, reason=reason)
    outcome = check(group, plan)
    if isinstance(outcome, Command):
        state.accept(outcome, reason, "")
        return ""
    stranded = {unplaced.pod.node: unplaced for unplaced in plan.unplaced}
    if stuck := [candidate for candidate in group if candidate.name in stranded]:
        for candidate in stuck:
            why = check([candidate], Plan(unplaced=(stranded[candidate.name],)))
            state.keep(candidate, str(why))
        return _try(state, [other for other in group if other.name not in stranded], reason, check)
    least = state.situation.config.settings.minimum_saving * sum(member.cost for member in group)
    if reason is Reason.UNDERUTILIZED and saving(state, Command(tuple(group), plan)) <= least:
        return outcome
    if len(group) == 1:
        state.keep(group[0], outcome)
    else:  # something about one node, such as a preference of its pods, holds the others back
        for part in (group[: len(group) // 2], group[len(group) // 2 :]):
            if why := _try(state, _without_destinations(state, part), reason, check):
                _keep_all(state, part, why)
    return ""
