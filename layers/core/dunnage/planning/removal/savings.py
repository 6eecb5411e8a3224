"""Whether a consolidation is worth the upheaval."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta

from dunnage.model.labels import SPOT
from dunnage.model.plan import Launch
from dunnage.model.pods import Pod, PodShape
from dunnage.model.pools import Consolidation
from dunnage.planning.provisioning import meets_min_values
from dunnage.planning.removal.candidates import Candidate
from dunnage.planning.removal.state import Command, RemovalState

PodCost = Callable[[PodShape], float]

HOUR = timedelta(hours=1)
# From a replacement's launch until the node that it replaces has ended, both are paid for.
OVERLAP = timedelta(minutes=4)
# What an evicted pod is taken to lose, in time on its share of a node. A Job's loses its whole run.
RESTART = timedelta(minutes=2)
# Someone waits for a Job, and its retries are few, so its loss counts this many times over.
JOB_WEIGHT = 10
# A saving is expected to last as long as the nodes have so far, but is not trusted beyond this.
HORIZON = timedelta(hours=24)
# Karpenter's `Balanced`: the share of a pool's cost saved over the share of it that is disrupted.
BALANCE = 0.5
# The cheapest spot offering is often the one about to be reclaimed, so EC2 must have a choice.
SPOT_TYPES = 5


def saving(state: RemovalState, command: Command) -> float:
    """Dollars an hour."""
    return _old_cost(command) - _new_cost(state, command) - _prolonged_cost(state, command)


def net_saving(state: RemovalState, command: Command, pod_cost: PodCost) -> float:
    """The dollars that the move is expected to save, less those that it costs to make.

    This is what keeps young nodes from being replaced for crumbs."""
    now = state.situation.now
    hours = sum(_prospect(one, now) / HOUR * one.cost for one in command.leaving) / _old_cost(
        command
    )
    lost = sum(_setback(one, now, pod_cost) for one in command.leaving)
    return saving(state, command) * hours - lost - _new_cost(state, command) * (OVERLAP / HOUR)


def could_repay(candidate: Candidate, now: datetime, pod_cost: PodCost) -> bool:
    """Whether moving its pods would pay if they cost nothing at all elsewhere."""
    return candidate.cost * (_prospect(candidate, now) / HOUR) > _setback(candidate, now, pod_cost)


def _prospect(one: Candidate, now: datetime) -> timedelta:
    """How long the node would stay if left alone. One that runs only Jobs empties by itself."""
    since = one.launched_at
    if one.runs_only_jobs:
        since = max(since, min(pod.created_at for pod in one.moving))
    return min(now - since, HORIZON)


def _setback(one: Candidate, now: datetime, pod_cost: PodCost) -> float:
    """Dollars."""
    lost = 0.0
    for pod in one.moving:
        run = now - max(pod.created_at, one.launched_at)
        time = (RESTART + run) * JOB_WEIGHT if pod.owner_kind == "Job" else RESTART
        lost += pod_cost(pod.shape) * (time / HOUR)
    return lost


def _prolonged_cost(state: RemovalState, command: Command) -> float:
    """Spare room is not free on a node that was about to go, and that the move would keep."""
    arrivals: dict[str, list[Pod]] = defaultdict(list)
    for placement in command.plan.placed:
        arrivals[placement.node].append(placement.pod)
    cost = 0.0
    for name, pods in arrivals.items():
        host = state.candidates.get(name)
        if host and not host.consolidation_blocker and not host.node.protected:
            outlasted = host.runs_only_jobs and any(pod.owner_kind != "Job" for pod in pods)
            cost += host.cost if outlasted or not host.moving else 0.0
    return cost


def limit_to_savings(state: RemovalState, command: Command) -> Command | str:
    """The move, cut down to options that save enough whichever EC2 picks; or why none do."""
    minimum = state.situation.config.settings.minimum_saving
    most = _old_cost(command) * (1 - minimum) - _prolonged_cost(state, command)
    cost = _new_cost(state, command)
    if cost > most or saving(state, command) <= 0:
        return f"no other arrangement of its pods saves {minimum:.0%}"
    if not _is_balanced(state, command):
        return "the saving is too small a share of a Balanced pool's cost for the pods it moves"
    launches = []
    for launch in command.plan.launches:
        ceiling = launch.planned.hourly_cost + (most - cost) * _cost(state, launch) / cost
        options = tuple(one for one in launch.options if one.hourly_cost <= ceiling)
        launches.append(replace(launch, options=options))
        if why := _too_few_types(state, command, launches[-1]):
            return why
    return replace(command, plan=replace(command.plan, launches=tuple(launches)))


def _too_few_types(state: RemovalState, command: Command, launch: Launch) -> str:
    pool = state.situation.config.pools[launch.pool]
    if not meets_min_values(pool, launch.options):
        return f"too few cheaper types meet the minValues of pool {pool.name}"
    from_spot = all(one.claim.capacity_type == SPOT for one in command.leaving)
    if from_spot and launch.capacity_type == SPOT and len(launch.options) < SPOT_TYPES:
        return f"spot replaces spot only with a choice of {SPOT_TYPES} cheaper types"
    return ""


def _is_balanced(state: RemovalState, command: Command) -> bool:
    pools = {one.pool.name for one in command.leaving}
    if all(one.pool.consolidation is not Consolidation.BALANCED for one in command.leaving):
        return True
    members = [one for one in state.staying if one.pool.name in pools]
    disrupted = sum(1 + len(one.moving) for one in command.leaving)
    share_disrupted = disrupted / sum(1 + len(one.moving) for one in members)
    return saving(state, command) >= BALANCE * share_disrupted * sum(one.cost for one in members)


def _old_cost(command: Command) -> float:
    return sum(one.cost for one in command.leaving)


def _new_cost(state: RemovalState, command: Command) -> float:
    return sum(_cost(state, launch) for launch in command.plan.launches)


def _cost(state: RemovalState, launch: Launch) -> float:
    prepaid = launch.planned.price if launch.reservation else 0.0
    node_cost = state.situation.config.pools[launch.pool].node_cost
    return launch.planned.hourly_cost - prepaid + node_cost
