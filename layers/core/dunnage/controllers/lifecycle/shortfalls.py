"""Forgets a learned shortfall that keeps pods from getting any node."""

from dataclasses import replace

from dunnage.controllers.report import PassReport
from dunnage.controllers.state import PassState
from dunnage.model.backoff import TRIAL_EVERY
from dunnage.model.plan import Obstacle, Plan
from dunnage.model.situation import Situation
from dunnage.planning.provisioning import Provisioner

# A pod has no matching pool, too, if its spread needs a zone whose types are all too small.
_FOR_WANT_OF_ROOM = (Obstacle.TOO_LARGE, Obstacle.CAP_REACHED, Obstacle.NO_MATCHING_POOL)


def retest_shortfalls(
    state: PassState, report: PassReport, situation: Situation, plan: Plan
) -> None:
    """Forgets a shortfall that has for a while left a pod too large for every type, or for a cap.

    No node would be launched to show that the cause has gone. The back-off bounds the new tries.
    """
    stuck = {
        unplaced.pod.uid
        for unplaced in plan.unplaced
        if unplaced.pod.pending and unplaced.reason in _FOR_WANT_OF_ROOM
    }
    if not stuck or plan.launches:
        return
    in_use = {node_class.digest for node_class in state.config.classes.values()}
    due = {}
    for digest, shortfall in state.feedback.shortfalls.items():
        is_outdated = state.applied and state.applied.applied_at > shortfall.learned_at
        if digest not in in_use:
            continue
        if is_outdated or state.now >= shortfall.learned_at + TRIAL_EVERY:
            due[digest] = shortfall
        else:
            report.plan_again_at(shortfall.learned_at + TRIAL_EVERY)
    harmful = _classes_that_would_launch(state, situation, stuck) if due else set()
    for digest, shortfall in due.items():
        if digest in harmful:
            state.feedback.set_shortfall(digest, None)
            report.plan_again_at(state.now)
            report.again_in(0)
        else:
            # The new date spares the passes of the next period a second plan.
            state.feedback.set_shortfall(digest, replace(shortfall, learned_at=state.now))


def _classes_that_would_launch(state: PassState, situation: Situation, pods: set[str]) -> set[str]:
    """Returns the digests of the classes that would launch for these pods, with no shortfalls."""
    state.runtime.check_time()
    supply = replace(situation.supply, shortfalls={}, backoffs={}, trials={})
    config = situation.config
    return {
        config.classes[config.pools[launch.pool].node_class].digest
        for launch in Provisioner(replace(situation, supply=supply)).plan().launches
        if any(pod.uid in pods for pod in launch.pods)
    }
