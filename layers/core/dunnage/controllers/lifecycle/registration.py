"""Labels the Nodes that have joined, opens them to pods, and notes when they are ready."""

from dataclasses import replace
from functools import partial

from dunnage.controllers.guidance.eligibility import cordon_deadline
from dunnage.controllers.lifecycle.adoption import is_adopted
from dunnage.controllers.lifecycle.failures import record_success
from dunnage.controllers.report import PassReport
from dunnage.controllers.state import PassState
from dunnage.controllers.tasks import call, run_tasks, save
from dunnage.model.claims import Claim, State
from dunnage.model.holds import Hold, Stage
from dunnage.model.labels import EXCLUDE_FROM_LOAD_BALANCERS
from dunnage.model.nodes import Node
from dunnage.model.removal_policy import is_urgent
from dunnage.model.resources import MEMORY, STORAGE
from dunnage.model.supply import Build
from dunnage.model.taints import DISRUPTED, KARPENTER_UNREGISTERED, TRANSIENT_KEYS, UNREGISTERED
from dunnage.planning.feedback.delivery import DELIVER_WITHIN
from dunnage.planning.feedback.diagnosis import planned_labels

# A Custom class's user data may follow Karpenter's manual, which asks for Karpenter's taint.
_UNREGISTERED_KEYS = (UNREGISTERED.key, KARPENTER_UNREGISTERED.key)


def register(state: PassState, report: PassReport) -> None:
    """Takes each claim that has a Node as far toward ready as it can go, side by side."""

    async def advance(claim: Claim, node: Node) -> None:
        with report.isolating(f"register node {node.name}"):
            await _advance(state, report, claim, node)

    claims = state.ledger.having(State.LAUNCHED, State.REGISTERED, State.READY, State.DRAINING)
    claims = [claim for claim in claims if not claim.is_probe]  # which stays closed to pods
    run_tasks(state, (advance(claim, node) for claim in claims if (node := state.node_of(claim))))


def lacks_address(state: PassState, claim: Claim, node: Node) -> bool:
    """Whether a node must stay closed to pods because it has no Elastic IP yet."""
    node_class = state.config.classes.get(claim.node_class)
    is_wanted = node_class and node_class.address_terms and _is_unregistered(node)
    return bool(claim.address or is_wanted) and not claim.has_address


def what_it_lacks(state: PassState, claim: Claim, node: Node) -> str:
    """Returns why a node that has joined cannot take pods yet, or "" if it can."""
    if not node.ready:
        return "it is NotReady"
    startup_keys = TRANSIENT_KEYS | {taint.key for taint in state.pool_of(claim).startup_taints}
    for taint in node.taints:
        if taint.key in startup_keys:
            return f"it still has the taint {taint}"
    return next((f"it offers no {name}" for name in claim.awaits if not node.allocatable[name]), "")


async def _advance(state: PassState, report: PassReport, claim: Claim, node: Node) -> None:
    # An adopted node that was registered before is no new node. If it is NotReady, it is repaired
    # like any other, under the guard against outages.
    was_in_service = (
        is_adopted(claim) and claim.state is State.LAUNCHED and not _is_unregistered(node)
    )
    # A kubelet whose Node was deleted joins again, with the taint, when it restarts.
    if claim.state is State.LAUNCHED or _is_unregistered(node):
        is_doomed = claim.state is State.DRAINING and claim.ready_at is None
        if is_doomed or lacks_address(state, claim, node):
            return
        node = await _open_to_pods(state, claim, node, add_taints=not was_in_service)
    if claim.state is State.LAUNCHED:
        _observe_allocatable(state, claim, node)
        claim = replace(claim, state=State.REGISTERED, node=node.name, registered_at=state.now)
        claim = _as_ready(state, claim, node) if was_in_service else claim
        claim = await save(claim)
        report.claim_event(claim, node, "Registered", claim.why)
    if claim.state is State.REGISTERED and not what_it_lacks(state, claim, node):
        _observe_allocatable(state, claim, node)
        if not claim.demand:
            record_success(state, claim)
        claim = await save(_as_ready(state, claim, node))
        report.node_ready(claim, node)
    if claim.state is not State.DRAINING and DISRUPTED in node.taints and not is_urgent(claim):
        # The taint may be newer than the row as read. This write fails if another pass has begun a
        # drain, and brings the notice if the interruption function has.
        if is_urgent(await save(claim)):
            return
        await call(partial(state.runtime.actions.untaint, node, DISRUPTED))
        others = tuple(taint for taint in node.taints if taint != DISRUPTED)
        # Counted as back in load balancers, so that another drain is sure to take it out.
        labels = dict(node.labels)
        labels.pop(EXCLUDE_FROM_LOAD_BALANCERS, None)
        state.update_node(replace(node, labels=labels, taints=others))


def _is_unregistered(node: Node) -> bool:
    return any(taint.key in _UNREGISTERED_KEYS for taint in node.taints)


async def _open_to_pods(state: PassState, claim: Claim, node: Node, *, add_taints: bool) -> Node:
    """Sets a node's labels and its pool's taints, and swaps the unregistered taint for any hold."""
    pool = state.pool_of(claim)
    given = planned_labels(claim, pool, state.runtime.catalog)
    is_current = claim.pool_digest == pool.digest
    added = [
        taint for taint in pool.taints if is_current and add_taints and taint not in node.taints
    ]
    annotations = pool.annotations if is_current else {}
    until = cordon_deadline(state, claim)
    write = partial(state.runtime.actions.register, node, given, annotations, added, until)
    if await call(write) and until:
        node = replace(node, hold=Hold(Stage.CORDON, until))
    taints = (*(taint for taint in node.taints if taint.key not in _UNREGISTERED_KEYS), *added)
    return state.update_node(replace(node, labels={**node.labels, **given}, taints=taints))


def _as_ready(state: PassState, claim: Claim, node: Node) -> Claim:
    ready = replace(claim, state=State.READY, ready_at=state.now, quiet_since=state.now)
    if claim.demand:
        # It keeps the planned allocatable until it has been compared with the plan.
        return replace(ready, deliver_by=state.now + DELIVER_WITHIN)
    return replace(ready, allocatable=node.allocatable)


def _observe_allocatable(state: PassState, claim: Claim, node: Node) -> None:
    if claim.class_digest and not is_adopted(claim):
        build = Build(claim.class_digest, claim.instance_type, claim.image)
        state.history.observe(build, node.allocatable[MEMORY], state.now)
        with_disk = build._replace(disk_gib=claim.disk_gib)
        state.history.observe(with_disk, node.allocatable[STORAGE], state.now)
