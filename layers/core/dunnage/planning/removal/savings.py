"""Weighs what a consolidation saves against what it disrupts."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

from dunnage.model.labels import SPOT
from dunnage.model.plan import Launch
from dunnage.model.pods import Pod, PodShape
from dunnage.model.pools import Consolidation
from dunnage.model.removal_policy import NO_SPOT_TO_SPOT
from dunnage.planning.provisioning import meets_min_values
from dunnage.planning.removal.candidates import Candidate, runs_to_completion
from dunnage.planning.removal.state import Command, RemovalState

# Gives the dollars an hour that one pod of a shape costs on nodes that waste nothing.
PodCost = Callable[[PodShape], float]

HOUR = timedelta(hours=1)
# From a replacement's launch until the node that it replaces has ended, both are paid for.
OVERLAP = timedelta(minutes=4)
# An evicted pod is taken to lose this much time on its share of a node.
RESTART = timedelta(minutes=2)
# A pod that runs to completion also loses its whole run. Someone waits for it, and its retries are
# few, so its loss counts this many times over.
JOB_WEIGHT = 10
# A saving is expected to last as long as the nodes have so far, but is not trusted beyond this.
HORIZON = timedelta(hours=24)
# Karpenter's `Balanced`: the share of a pool's cost saved over the share of it that is disrupted.
BALANCE = 0.5
# The cheapest spot offering is often the one about to be reclaimed, so EC2 must have a choice.
SPOT_TYPES = 5


def saving(state: RemovalState, command: Command) -> float:
    """Returns the dollars an hour that a command saves."""
    cheaper_by = _old_cost(command) - _new_cost(state, command) - _prolonged_cost(state, command)
    return cheaper_by + state.prices.discount_gain(command.claims, command.plan.launches)


def net_saving(state: RemovalState, command: Command, pod_cost: PodCost) -> float:
    """Returns the dollars that a command is expected to save, less those that it costs to make.

    This is what keeps young nodes from being replaced for a small saving.
    """
    now = state.situation.now
    dollars_if_left_alone = sum(
        _expected_lifetime(candidate, now) / HOUR * candidate.cost for candidate in command.leaving
    )
    hours = dollars_if_left_alone / _old_cost(command)
    lost = sum(_eviction_loss(candidate, now, pod_cost) for candidate in command.leaving)
    return saving(state, command) * hours - lost - _new_cost(state, command) * (OVERLAP / HOUR)


def could_repay(candidate: Candidate, now: datetime, pod_cost: PodCost) -> bool:
    """Returns whether moving a node's pods would pay if they cost nothing at all elsewhere."""
    hours = _expected_lifetime(candidate, now) / HOUR
    return candidate.cost * hours > _eviction_loss(candidate, now, pod_cost)


def _expected_lifetime(candidate: Candidate, now: datetime) -> timedelta:
    """Returns how long the node would stay if left alone. One with only jobs empties by itself."""
    since = candidate.launched_at
    if candidate.runs_only_jobs:
        since = max(since, min(pod.created_at for pod in candidate.moving))
    return min(now - since, HORIZON)


def _eviction_loss(candidate: Candidate, now: datetime, pod_cost: PodCost) -> float:
    """Returns the dollars' worth of running time that the node's pods would lose."""
    dollars = 0.0
    for pod in candidate.moving:
        run = now - max(pod.created_at, candidate.launched_at)
        lost_time = (RESTART + run) * JOB_WEIGHT if runs_to_completion(pod) else RESTART
        dollars += pod_cost(pod.shape) * (lost_time / HOUR)
    return dollars


def _prolonged_cost(state: RemovalState, command: Command) -> float:
    """Returns the hourly cost of nodes that were about to go, and that moved pods would keep."""
    arrivals: dict[str, list[Pod]] = defaultdict(list)
    for placement in command.plan.placed:
        arrivals[placement.node].append(placement.pod)
    cost = 0.0
    for name, pods in arrivals.items():
        receiver = state.candidates.get(name)
        if receiver and not receiver.consolidation_blocker and not receiver.node.protected:
            is_outlasted = receiver.runs_only_jobs and not all(map(runs_to_completion, pods))
            cost += receiver.cost if is_outlasted or not receiver.moving else 0.0
    return cost


def limit_to_savings(state: RemovalState, command: Command) -> Command | str:
    """Returns the command with only options that save enough whichever EC2 picks, or why not."""
    minimum = state.situation.config.settings.minimum_saving
    most = _old_cost(command) * (1 - minimum) - _prolonged_cost(state, command)
    most += state.prices.discount_gain(command.claims, command.plan.launches)
    cost = _new_cost(state, command)
    if cost > most or saving(state, command) <= 0:
        return f"no other arrangement of its pods saves {minimum:.0%}"
    if not state.situation.config.settings.spot_to_spot and _trades_spot_for_spot(command):
        return f"cheaper spot nodes would hold its pods, but {NO_SPOT_TO_SPOT}"
    if not _is_balanced(state, command):
        return "the saving is too small a share of a Balanced pool's cost for the pods it moves"
    launches = []
    for launch in command.plan.launches:
        ceiling = launch.planned.hourly_cost + (most - cost) * _launch_cost(state, launch) / cost
        premium = partial(state.prices.hidden_premium, command.claims, launch)
        options = tuple(
            option for option in launch.options if option.hourly_cost + premium(option) <= ceiling
        )
        launches.append(replace(launch, options=options))
        if why := _too_few_types(state, command, launches[-1]):
            return why
    return replace(command, plan=replace(command.plan, launches=tuple(launches)))


def _trades_spot_for_spot(command: Command) -> bool:
    return any(launch.capacity_type == SPOT for launch in command.plan.launches) and any(
        candidate.claim.capacity_type == SPOT for candidate in command.leaving
    )


def _too_few_types(state: RemovalState, command: Command, launch: Launch) -> str:
    pool = state.situation.config.pools[launch.pool]
    if not meets_min_values(pool, launch.options):
        return f"too few cheaper types meet the minValues of pool {pool.name}"
    from_spot = all(candidate.claim.capacity_type == SPOT for candidate in command.leaving)
    if from_spot and launch.capacity_type == SPOT and len(launch.options) < SPOT_TYPES:
        return f"spot replaces spot only with a choice of {SPOT_TYPES} cheaper types"
    return ""


def _is_balanced(state: RemovalState, command: Command) -> bool:
    """Returns whether the command saves enough for what it disrupts, if a pool is `Balanced`."""
    pools = {candidate.pool.name: candidate.pool for candidate in command.leaving}
    if all(pool.consolidation is not Consolidation.BALANCED for pool in pools.values()):
        return True
    members = [member for member in state.staying if member.pool.name in pools]
    disrupted = sum(1 + len(candidate.moving) for candidate in command.leaving)
    share_disrupted = disrupted / sum(1 + len(member.moving) for member in members)
    total_cost = sum(member.cost for member in members)
    return saving(state, command) >= BALANCE * share_disrupted * total_cost


def _old_cost(command: Command) -> float:
    return sum(candidate.cost for candidate in command.leaving)


def _new_cost(state: RemovalState, command: Command) -> float:
    return sum(_launch_cost(state, launch) for launch in command.plan.launches)


def _launch_cost(state: RemovalState, launch: Launch) -> float:
    change = -launch.planned.price if launch.reservation else state.prices.overlay_on(launch)
    node_cost = state.situation.config.pools[launch.pool].node_cost
    return launch.planned.hourly_cost + change + node_cost
