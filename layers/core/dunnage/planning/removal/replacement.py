"""Finds room for a node's pods: on nodes that are ready first, or in its own slot at a cap.

Each way returns a command, or a message that says why there is none.
"""

from collections.abc import Sequence
from dataclasses import replace

from dunnage.model.buffers import is_placeholder
from dunnage.model.caps import Cap, Charges
from dunnage.model.claims import LEAVING, Reason
from dunnage.model.plan import Launch, Obstacle, Option, Plan
from dunnage.model.pods import Pod
from dunnage.model.pools import node_labels
from dunnage.model.resources import STORAGE
from dunnage.model.supply import Subnet
from dunnage.planning.allocatable import disk_for, machine_of, make_option
from dunnage.planning.removal.blockers import budget_blocker
from dunnage.planning.removal.candidates import Candidate
from dunnage.planning.removal.launch_checks import checked_launch
from dunnage.planning.removal.state import Command, RemovalState

_NO_SINGLE_NODE = "no one node that the caps allow can take its place"


def replace_first(
    state: RemovalState,
    leaving: Sequence[Candidate],
    plan: Plan,
    reason: Reason = Reason.UNDERUTILIZED,
) -> Command | str:
    """Returns the command for a what-if whose new nodes are ready before the old are drained."""
    displaced = {
        pod.key
        for candidate in leaving
        for pod in candidate.displaced
        # A buffer's room holds up only a consolidation.
        if reason is Reason.UNDERUTILIZED or not is_placeholder(pod)
    }
    for unplaced in plan.unplaced:
        if unplaced.pod.key in displaced:
            return f"pod {unplaced.pod.key} would have nowhere to go: {unplaced.message}"
    # A drain waits only for the nodes that were launched for it.
    for placement in plan.placed:
        if placement.pod.key in displaced and not state.is_ready(placement.node):
            return "its pods would move to a node that is still starting"
    launches = []
    for launch in plan.launches:
        checked = checked_launch(state, launch, leaving[0].policy(reason))
        if isinstance(checked, str):
            return checked
        launches.append(checked)
    return Command(tuple(leaving), replace(plan, launches=tuple(launches)))


def replace_first_or_in_slot(
    state: RemovalState, candidate: Candidate, reason: Reason = Reason.DRIFTED
) -> Command | str:
    """Returns a command that replaces the node first, or in its own slot if the caps are full."""
    is_static = candidate.pool.replicas is not None
    if not (is_static or candidate.displaced):
        return Command((candidate,))
    plan = state.what_if([candidate], reason=reason)
    pools = {launch.pool for launch in plan.launches}
    is_capped = any(unplaced.reason is Obstacle.CAP_REACHED for unplaced in plan.unplaced)
    if is_capped or (is_static and candidate.pool.name not in pools):
        return replace_in_slot(state, candidate, reason=reason)
    return replace_first(state, [candidate], plan, reason)


def remove_with_or_without_replacement(
    state: RemovalState, candidate: Candidate, reason: Reason, message: str
) -> None:
    """Removes a node that must go. Without a replacement, its pods count as demand as it drains."""
    outcome = replace_first_or_in_slot(state, candidate, reason) if state.keep_going() else ""
    if isinstance(outcome, Command):
        state.accept(outcome, reason, message)
    elif why := slot_blocker(state, candidate):
        # Draining now, it would hold the very slot that its pods wait for.
        state.keep(candidate, why, although=f"it is due to go as {reason}")
    else:
        state.accept(Command((candidate,)), reason, message)


def replace_in_slot(
    state: RemovalState,
    candidate: Candidate,
    pods: Sequence[Pod] = (),
    reason: Reason = Reason.GROW_AT_CAP,
) -> Command | str:
    """Returns a command in which the node ends, and then one launch takes over its slot.

    The launch holds the node's pods and some of `pods`. The node's pods are down in between, so
    PodDisruptionBudgets that can keep the node must allow all the evictions at once. If
    `limits.surge` has a slot for the launch, it is ready first instead.
    """
    surge, downtime_blocker = state.surge_for([candidate]), ""
    if candidate.policy(reason).pods.vetoes(candidate.pool):
        budgets = state.budgets.pod_budgets(candidate)
        if why := budget_blocker(candidate.moving, budgets, all_at_once=True):
            downtime_blocker = f"there is no free slot, and {why}"
    if downtime_blocker and not surge:
        return downtime_blocker
    if why := slot_blocker(state, candidate):
        return why
    plan = state.what_if([candidate], free_slots=True, pods=pods, reason=reason)
    command = replace_first(state, [candidate], plan, reason)
    if isinstance(command, str):
        return _lowered_cap_blocker(state, candidate) or command
    launch = _sole_launch(candidate, command.plan)
    if launch is None:
        return _NO_SINGLE_NODE
    full_caps = _short_of(state, launch.planned.charges, surge)
    if why := (downtime_blocker if full_caps else "") or _turnover_blocker(state, full_caps):
        return why
    if full_caps:
        launch = replace(
            launch, takes_slot_of=candidate.name, fallback=_fallback(state, candidate, launch)
        )
    credit = candidate.claim.charges if full_caps else surge
    options = [option for option in launch.options if not _short_of(state, option.charges, credit)]
    if launch.planned not in options:
        return _NO_SINGLE_NODE
    launch = replace(launch, options=tuple(options))
    return Command(command.leaving, replace(plan, launches=(launch,)))


def slot_blocker(state: RemovalState, candidate: Candidate) -> str:
    """Returns why the node's slot may not be handed on yet, or "" if it may."""
    full_caps = [cap for cap in candidate.claim.charges if state.room(cap) == 0]
    return _turnover_blocker(state, full_caps)


def _turnover_blocker(state: RemovalState, caps: Sequence[Cap]) -> str:
    """Returns a message while nodes come or go under these caps, or else "".

    One that leaves is about to free a slot. One that is awaited may be the last replacement, which
    has yet to show that it works.
    """
    now = state.situation.now
    removed = {removal.claim for removal in state.removals.values()}
    changing = [
        claim.charges
        for claim in state.situation.claims
        if claim.id in removed
        or claim.is_awaited
        or (claim.state in LEAVING and not (claim.leaving and claim.leaving.is_stuck(now)))
    ]
    for cap in caps:
        if any(cap in charges for charges in changing):
            return f"{cap.scope} is at its cap, where nodes are replaced one at a time"
    return ""


def _lowered_cap_blocker(state: RemovalState, candidate: Candidate) -> str:
    """Names a cap that was lowered below use, so that removing the node frees no slot."""
    for cap in candidate.claim.charges:
        used, limit = state.situation.used.get(cap, 0), state.situation.limit(cap)
        if limit is not None and used > limit:
            return f"{cap.describe(used, limit)}, which leaves no slot for a replacement"
    return ""


def _sole_launch(candidate: Candidate, plan: Plan) -> Launch | None:
    """Returns the launch that can take the node's place, if the node needs no other beside it."""
    displaced = {pod.key for pod in candidate.displaced if not is_placeholder(pod)}
    needed = [
        launch for launch in plan.launches if any(pod.key in displaced for pod in launch.pods)
    ]
    if len(needed) > 1:
        return None
    fullest = max(needed or plan.launches, key=lambda launch: len(launch.pods), default=None)
    if fullest and candidate.pool.replicas is not None and fullest.pool != candidate.pool.name:
        return None
    return fullest


def _short_of(state: RemovalState, charges: Charges, credit: Charges) -> list[Cap]:
    """Returns the counters that lack room for these charges, of which `credit` is held already."""
    return [
        cap
        for cap, amount in charges.items()
        if (room := state.room(cap)) is not None and amount - credit.get(cap, 0) > room
    ]


def _fallback(state: RemovalState, candidate: Candidate, launch: Launch) -> Option | None:
    """Returns the node's own type as an option, for when EC2 has none of the planned ones."""
    situation, claim = state.situation, candidate.claim
    pool = situation.config.pools[launch.pool]
    node_class = situation.config.classes[pool.node_class]
    old_type = situation.catalog.types.get(claim.instance_type)
    if old_type is None or launch.reservation:
        return None
    labels = node_labels(pool, situation.catalog, old_type, launch.zone, launch.capacity_type)
    machine = machine_of(situation, node_class, old_type)
    if machine is None or not pool.requirements.matches(labels | dict(launch.labels)):
        return None
    requested = sum(pod.shape.requests[STORAGE] for pod in candidate.pods)
    disk = disk_for(situation, node_class, old_type, machine.image, requested)
    if disk is None:
        return None
    subnet = Subnet(launch.subnet, launch.zone)
    option = make_option(situation, pool, old_type, subnet, launch.capacity_type, disk)
    return None if option is None or _short_of(state, option.charges, claim.charges) else option
