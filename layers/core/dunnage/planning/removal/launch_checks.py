"""Checks that a launch is safe enough for a working node to be traded for it."""

from dataclasses import replace

from dunnage.model.backoff import static_workload, workload_of
from dunnage.model.blame import BROAD_TRAITS, traits_of
from dunnage.model.plan import Launch, Option
from dunnage.model.removal_policy import RemovalPolicy
from dunnage.planning.provisioning import meets_min_values
from dunnage.planning.removal.state import RemovalState


def checked_launch(state: RemovalState, launch: Launch, policy: RemovalPolicy) -> Launch | str:
    """Returns the launch without its doubtful alternatives, or why it may not replace a node.

    The provisioner avoids suspects where the pods allow. So if the planned option is doubtful,
    nothing else would do, and the policy says whether to go ahead.
    """
    pool = state.situation.config.pools[launch.pool]
    if why := class_blocker(state, pool.node_class) or _backoff_blocker(state, launch):
        return why
    doubts = [_doubt(state, launch, option) for option in launch.options]
    if not any(doubts):
        return launch
    sound = tuple(option for option, doubt in zip(launch.options, doubts, strict=True) if not doubt)
    if not doubts[0] and meets_min_values(pool, sound):
        return replace(launch, options=sound)
    return launch if policy.may_use_suspects else next(filter(None, doubts))


def class_blocker(state: RemovalState, node_class: str) -> str:
    """Returns why no working node may be traded for one of this class, or "" if one may."""
    supply = state.situation.supply
    if node_class in supply.blocked:
        return f"class {node_class} cannot launch: {supply.blocked[node_class]}"
    if node_class in supply.failing:
        return f"new nodes of class {node_class} are failing to start"
    return ""


def _backoff_blocker(state: RemovalState, launch: Launch) -> str:
    """Names a workload of the launch that new nodes have been failing, or returns ""."""
    backoffs = state.situation.supply.backoffs
    if not backoffs:
        return ""
    workloads = {workload_of(pod): f"pod {pod.key}" for pod in launch.pods}
    workloads[static_workload(launch.pool)] = f"pool {launch.pool}"
    for workload, name in workloads.items():
        if (backoff := backoffs.get(workload)) and backoff.is_in_force:
            return f"launches for {name} are backing off: {backoff.finding}"
    return ""


def _doubt(state: RemovalState, launch: Launch, option: Option) -> str:
    """Returns what speaks against one option of a launch, or "" if nothing does."""
    situation, name = state.situation, option.instance_type.name
    if state.at_risk.covers(launch, option):
        return f"its replacement would be a spot {name}, which EC2 expects to reclaim"
    if not situation.supply.suspects:
        return ""
    node_class = situation.config.pools[launch.pool].node_class
    traits = traits_of(
        instance_type=name,
        subnet=launch.subnet,
        zone=launch.zone,
        image=option.image,
        capacity_type=launch.capacity_type,
        pool=launch.pool,
    )
    for suspect in situation.supply.suspects:
        if suspect.trait not in BROAD_TRAITS and suspect.covers(node_class, traits):
            return f"its replacement would have {suspect}, which is avoided: {suspect.why}"
    return ""
