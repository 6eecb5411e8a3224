"""Two ways to find room for a node's pods. Each gives a move, or says why there is none."""

from collections.abc import Sequence
from dataclasses import replace

from dunnage.model.caps import Cap, Charges
from dunnage.model.claims import ARRIVING, LEAVING
from dunnage.model.plan import Launch, Obstacle, Option, Plan
from dunnage.model.pods import Pod
from dunnage.model.pools import node_labels
from dunnage.model.resources import STORAGE
from dunnage.model.supply import Subnet
from dunnage.planning.allocatable import disk_for, machine_of, make_option
from dunnage.planning.removal.blockers import budget_blocker
from dunnage.planning.removal.candidates import Candidate
from dunnage.planning.removal.state import Command, RemovalState


def replace_first(state: RemovalState, leaving: Sequence[Candidate], plan: Plan) -> Command | str:
    """The move for a what-if, whose new nodes are ready before the old ones are drained."""
    moving = {pod.key for one in leaving for pod in one.moving}
    for left in plan.unplaced:
        if left.pod.key in moving:
            return f"pod {left.pod.key} would have nowhere to go: {left.message}"
    # A drain waits only for the nodes that were launched for it.
    if any(seat.pod.key in moving and not state.is_ready(seat.node) for seat in plan.placed):
        return "its pods would move to a node that is still starting"
    for launch in plan.launches:
        if why := class_blocker(state, state.situation.config.pools[launch.pool].node_class):
            return why
    return Command(tuple(leaving), plan)


def replace_first_or_in_slot(state: RemovalState, candidate: Candidate) -> Command | str:
    """Replacement first where the caps leave room for that, or else in the node's own slot."""
    if candidate.pool.replicas is None and not candidate.moving:
        return Command((candidate,))
    plan = state.what_if([candidate])
    lacks_replica = candidate.pool.replicas is not None and not any(
        launch.pool == candidate.pool.name for launch in plan.launches
    )
    if lacks_replica or any(left.reason is Obstacle.CAP_REACHED for left in plan.unplaced):
        return replace_in_slot(state, candidate)
    return replace_first(state, [candidate], plan)


def replace_in_slot(
    state: RemovalState, candidate: Candidate, pods: Sequence[Pod] = ()
) -> Command | str:
    """At a cap: the node ends, and then one launch, for its pods and some of `pods`, has its slot.

    Its pods are down in between, which is why so much must hold first."""
    budgets = state.budgets.pod_budgets(candidate)
    if why := budget_blocker(candidate.moving, budgets, all_at_once=True):
        return f"there is no free slot, and {why}"
    if why := slot_blocker(state, candidate):
        return why
    plan = state.what_if([candidate], free_slots=True, pods=pods)
    command = replace_first(state, [candidate], plan)
    if isinstance(command, str):
        return _overdrawn(state, candidate) or command
    launch = _sole_launch(candidate, plan)
    if launch is None:
        return "no one node that the caps allow can take its place"
    short = _short_of(state, launch.planned.charges, {})
    if why := _turnover(state, short):
        return why
    if short:
        launch = replace(
            launch, takes_slot_of=candidate.name, fallback=_fallback(state, candidate, launch)
        )
    credit = candidate.claim.charges if short else {}
    options = tuple(one for one in launch.options if not _short_of(state, one.charges, credit))
    if launch.planned not in options:
        return "no one node that the caps allow can take its place"
    return Command(command.leaving, replace(plan, launches=(replace(launch, options=options),)))


def slot_blocker(state: RemovalState, candidate: Candidate) -> str:
    """Why the node's slot may not be handed on just yet; empty when it may."""
    return _turnover(state, [cap for cap in candidate.claim.charges if state.room(cap) == 0])


def _turnover(state: RemovalState, caps: Sequence[Cap]) -> str:
    """Says so while nodes come or go under these caps. One that leaves is about to free a slot,
    and one that arrives may be the last replacement, which has yet to prove itself."""
    now = state.situation.now
    going = {removal.claim for removal in state.removals.values()}
    changing = [
        claim.charges
        for claim in state.situation.claims
        if claim.id in going
        or claim.state in ARRIVING
        or (claim.state in LEAVING and not (claim.leaving and claim.leaving.is_stuck(now)))
    ]
    for cap in caps:
        if any(cap in charges for charges in changing):
            return f"{cap.scope} is at its cap, where nodes are replaced one at a time"
    return ""


def class_blocker(state: RemovalState, node_class: str) -> str:
    """Why no working node may be traded for one of this class; empty when one may."""
    supply = state.situation.supply
    if node_class in supply.blocked:
        return f"class {node_class} cannot launch: {supply.blocked[node_class]}"
    if node_class in supply.failing:
        return f"new nodes of class {node_class} are failing to start"
    return ""


def _overdrawn(state: RemovalState, candidate: Candidate) -> str:
    """Names a cap that was lowered below use, under which a node's going frees no slot."""
    for cap in candidate.claim.charges:
        used, limit = state.situation.used.get(cap, 0), state.situation.limit(cap)
        if limit is not None and used > limit:
            return f"{cap.describe(used, limit)}, which leaves no slot for a replacement"
    return ""


def _sole_launch(candidate: Candidate, plan: Plan) -> Launch | None:
    """The launch that can take the node's place, if the node needs no other beside it."""
    own = {pod.key for pod in candidate.moving}
    needed = [one for one in plan.launches if any(pod.key in own for pod in one.pods)]
    if len(needed) > 1:
        return None
    launch = max(needed or plan.launches, key=lambda one: len(one.pods), default=None)
    if launch and candidate.pool.replicas is not None and launch.pool != candidate.pool.name:
        return None
    return launch


def _short_of(state: RemovalState, charges: Charges, credit: Charges) -> list[Cap]:
    """The counters that lack room for these charges, of which `credit` is held already."""
    return [
        cap
        for cap, amount in charges.items()
        if (room := state.room(cap)) is not None and amount - credit.get(cap, 0) > room
    ]


def _fallback(state: RemovalState, candidate: Candidate, launch: Launch) -> Option | None:
    """The old type, which held the node's pods, should EC2 have none of the new ones."""
    situation, claim = state.situation, candidate.claim
    pool = situation.config.pools[launch.pool]
    node_class = situation.config.classes[pool.node_class]
    old = situation.catalog.types.get(claim.instance_type)
    if old is None or launch.reservation:
        return None
    labels = node_labels(pool, situation.catalog, old, launch.zone, launch.capacity_type)
    machine = machine_of(situation, node_class, old)
    if machine is None or not pool.requirements.matches(labels | dict(launch.labels)):
        return None
    requested = sum(pod.shape.requests[STORAGE] for pod in candidate.pods)
    disk = disk_for(situation, node_class, old, machine.image, requested)
    if disk is None:
        return None
    subnet = Subnet(launch.subnet, launch.zone)
    option = make_option(situation, pool, old, subnet, launch.capacity_type, disk)
    return None if option is None or _short_of(state, option.charges, claim.charges) else option
