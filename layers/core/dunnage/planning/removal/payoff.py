"""Whether a consolidation is worth the upheaval."""

from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta

from dunnage.model.labels import SPOT
from dunnage.model.plan import Launch
from dunnage.model.pods import PodShape
from dunnage.model.pools import Consolidation
from dunnage.planning.provisioning import meets_min_values
from dunnage.planning.removal.draft import Draft, Move

HOUR = timedelta(hours=1)
# From a replacement's launch until the node that it replaces has ended, both are paid for.
OVERLAP = timedelta(minutes=4)
# What an evicted pod is taken to lose, in time on its share of a node. A Job's loses its whole run.
RESTART = timedelta(minutes=2)
# A saving is expected to last as long as the nodes have so far, but is not trusted beyond this.
HORIZON = timedelta(hours=24)
# Karpenter's `Balanced`: the share of a pool's cost saved over the share of it that is disrupted.
BALANCE = 0.5
# The cheapest spot offering is often the one about to be reclaimed, so EC2 must have a choice.
SPOT_TYPES = 5


def saving(draft: Draft, move: Move) -> float:
    """Dollars an hour."""
    return _old_cost(move) - _new_cost(draft, move)


def gain(draft: Draft, move: Move, worth: Callable[[PodShape], float]) -> float:
    """The dollars that the move is expected to save, less those that it costs to make.

    This is what keeps young nodes from being replaced for crumbs."""
    now = draft.situation.now
    lasts = lost = 0.0
    for one in move.leaving:
        age = min(now - one.born_at, HORIZON)
        lasts += age / HOUR / len(move.leaving)
        for pod in one.moving:
            progress = min(now - pod.created_at, age) if pod.owner_kind == "Job" else timedelta(0)
            lost += worth(pod.shape) * ((RESTART + progress) / HOUR)
    return saving(draft, move) * lasts - lost - _new_cost(draft, move) * (OVERLAP / HOUR)


def priced(draft: Draft, move: Move) -> Move | str:
    """The move, cut down to options that save enough whichever EC2 picks; or why none do."""
    minimum = draft.situation.config.settings.minimum_saving
    most, cost = _old_cost(move) * (1 - minimum), _new_cost(draft, move)
    if cost > most or saving(draft, move) <= 0:
        return f"no other arrangement of its pods saves {minimum:.0%}"
    if not _is_balanced(draft, move):
        return "the saving is too small a share of a Balanced pool's cost for the pods it moves"
    launches = []
    for launch in move.plan.launches:
        ceiling = launch.planned.hourly_cost + (most - cost) * _cost(draft, launch) / cost
        options = tuple(one for one in launch.options if one.hourly_cost <= ceiling)
        launches.append(replace(launch, options=options))
        if why := _too_few_types(draft, move, launches[-1]):
            return why
    return replace(move, plan=replace(move.plan, launches=tuple(launches)))


def _too_few_types(draft: Draft, move: Move, launch: Launch) -> str:
    pool = draft.situation.config.pools[launch.pool]
    if not meets_min_values(pool, launch.options):
        return f"too few cheaper types meet the minValues of pool {pool.name}"
    from_spot = all(one.claim.capacity_type == SPOT for one in move.leaving)
    if from_spot and launch.capacity_type == SPOT and len(launch.options) < SPOT_TYPES:
        return f"spot replaces spot only with a choice of {SPOT_TYPES} cheaper types"
    return ""


def _is_balanced(draft: Draft, move: Move) -> bool:
    pools = {one.pool.name for one in move.leaving}
    if all(one.pool.consolidation is not Consolidation.BALANCED for one in move.leaving):
        return True
    members = [one for one in draft.staying if one.pool.name in pools]
    disrupted = sum(1 + len(one.moving) for one in move.leaving)
    share_disrupted = disrupted / sum(1 + len(one.moving) for one in members)
    return saving(draft, move) >= BALANCE * share_disrupted * sum(one.cost for one in members)


def _old_cost(move: Move) -> float:
    return sum(one.cost for one in move.leaving)


def _new_cost(draft: Draft, move: Move) -> float:
    return sum(_cost(draft, launch) for launch in move.plan.launches)


def _cost(draft: Draft, launch: Launch) -> float:
    prepaid = launch.planned.price if launch.reservation else 0.0
    node_cost = draft.situation.config.pools[launch.pool].node_cost
    return launch.planned.hourly_cost - prepaid + node_cost
