"""Matches claims with Nodes: lets in those that have joined, and gives up on those that do not."""

import math
from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta

from dunnage.controllers.lifecycle.departure import start_departure
from dunnage.controllers.lifecycle.failures import count_class_failure
from dunnage.controllers.report import PassReport
from dunnage.controllers.state import PassState
from dunnage.model import labels
from dunnage.model.claims import Claim, Reason, State
from dunnage.model.instances import Instance
from dunnage.model.nodes import Node
from dunnage.model.pools import node_labels
from dunnage.model.resources import MEMORY, STORAGE
from dunnage.model.supply import Build
from dunnage.model.taints import DISRUPTED, TRANSIENT_KEYS, UNREGISTERED
from dunnage.planning.removal.candidates import MOST_UNREADY

JOIN_WITHIN = timedelta(minutes=15)
READY_WITHIN = timedelta(minutes=30)  # drivers for accelerators can take a while
_STALE_AFTER = timedelta(minutes=10)


def register(state: PassState, report: PassReport) -> None:
    for claim in state.ledger.having(State.LAUNCHED, State.REGISTERED, State.READY, State.DRAINING):
        if node := state.node_of(claim):
            state.runtime.check_time()
            with report.trying(f"register node {node.name}"):
                _welcome(state, report, claim, node)


def clear_away(
    state: PassState, report: PassReport, nodes: Mapping[str, Node], listing: Mapping[str, Instance]
) -> None:
    """Takes both listings, because it removes things."""
    for claim in state.ledger.having(State.LAUNCHED, State.REGISTERED):
        _check_deadline(state, report, claim)
    _notice_deleted_nodes(state, report)
    bound = {claim.instance_id for claim in state.ledger.claims.values() if claim.instance_id}
    foreign = 0
    for node in list(nodes.values()):
        if node.instance_id in bound or node.is_fargate:
            continue
        instance = listing.get(node.instance_id or "")
        if instance is None and labels.NODE_CLASS not in node.labels:
            foreign += 1
        elif instance.has_ended if instance else _is_long_dead(state, node):
            state.runtime.check_time()
            with report.trying(f"delete node {node.name}"):
                state.runtime.actions.delete_node(node)
                state.update_node(replace(node, deleting=True))
    state.ledger.set_foreign(foreign)


def _welcome(state: PassState, report: PassReport, claim: Claim, node: Node) -> None:
    # A kubelet whose Node was deleted joins again, with the taint, when it restarts.
    if claim.state is State.LAUNCHED or UNREGISTERED in node.taints:
        if claim.state is State.DRAINING and claim.ready_at is None:
            return
        if _lacks_address(state, claim, node):
            return
        node = _let_in(state, claim, node)
    if claim.state is State.LAUNCHED:
        _observe(state, claim, node)
        claim = state.ledger.save(replace(claim, state=State.REGISTERED, node=node.name))
        report.claim_event(claim, state.node_of(claim), "Registered", claim.why)
    if claim.state is State.REGISTERED and not _awaited(state, claim, node):
        claim = _declare_ready(state, claim, node)
    if claim.state is State.READY and DISRUPTED in node.taints:
        state.ledger.save(
            claim
        )  # fails if the taint is that of a drain begun since the row was read
        state.runtime.actions.untaint(node, DISRUPTED)
        state.update_node(replace(node, taints=tuple(t for t in node.taints if t != DISRUPTED)))


def _lacks_address(state: PassState, claim: Claim, node: Node) -> bool:
    node_class = state.config.classes.get(claim.node_class)
    wanted = node_class and node_class.address_terms and UNREGISTERED in node.taints
    return bool(claim.address or wanted) and not claim.has_address


def _let_in(state: PassState, claim: Claim, node: Node) -> Node:
    catalog, pool = state.runtime.catalog, state.pool_of(claim)
    if claim.pool_digest != pool.digest:
        # It was launched from another template, whose labels its user data has given it.
        pool = replace(pool, node_class=claim.node_class, labels={}, annotations={})
    given = {labels.POOL: claim.pool, labels.NODE_CLASS: claim.node_class}
    instance_type = catalog.types.get(claim.instance_type)
    if instance_type and claim.zone in catalog.zones:
        given = node_labels(pool, catalog, instance_type, claim.zone, claim.capacity_type)
    given |= claim.labels
    if claim.reservation:
        given[labels.RESERVATION_ID] = claim.reservation
    state.runtime.actions.register(node, given, pool.annotations)
    taints = tuple(taint for taint in node.taints if taint != UNREGISTERED)
    return state.update_node(replace(node, labels={**node.labels, **given}, taints=taints))


def _awaited(state: PassState, claim: Claim, node: Node) -> str:
    """What a node that has joined still lacks; empty when it can take its pods."""
    if not node.ready:
        return "it is NotReady"
    passing = TRANSIENT_KEYS | {taint.key for taint in state.pool_of(claim).startup_taints}
    for taint in node.taints:
        if taint.key in passing:
            return f"it still has the taint {taint}"
    return next((f"it offers no {name}" for name in claim.awaits if not node.allocatable[name]), "")


def _declare_ready(state: PassState, claim: Claim, node: Node) -> Claim:
    _observe(state, claim, node)
    node_class = state.config.classes.get(claim.node_class)
    if node_class and node_class.digest == claim.class_digest:
        breaker = state.history.breaker(claim.node_class, claim.class_digest)
        state.history.set_breaker(claim.node_class, breaker.worked(claim.created_at))
    ready = replace(claim, state=State.READY, ready_at=state.now, quiet_since=state.now)
    return state.ledger.save(replace(ready, allocatable=node.allocatable))


def _observe(state: PassState, claim: Claim, node: Node) -> None:
    if claim.class_digest:
        build = Build(claim.class_digest, claim.instance_type, claim.image)
        state.history.observe(build, node.allocatable[MEMORY], state.now)
        with_disk = build._replace(disk_gib=claim.disk_gib)
        state.history.observe(with_disk, node.allocatable[STORAGE], state.now)


def _check_deadline(state: PassState, report: PassReport, claim: Claim) -> None:
    joined = claim.state is State.REGISTERED
    allowed = READY_WITHIN if joined else JOIN_WITHIN
    due = max(claim.created_at, claim.launched_at or claim.created_at) + allowed
    if state.now < max(due, claim.spared_until or due):
        return
    node, minutes = state.node_of(claim), allowed // timedelta(minutes=1)
    if node is None:
        why = f"{claim.instance_id} has no Node {minutes} minutes after its launch"
    else:
        lack = "it has no Elastic IP" if _lacks_address(state, claim, node) else ""
        why = (
            f"after {minutes} minutes {lack or _awaited(state, claim, node) or 'it is unlabelled'}"
        )
    count_class_failure(state, claim, why)
    start_departure(
        state,
        report,
        claim,
        State.DRAINING if node else State.TERMINATING,
        Reason.NEVER_JOINED,
        why,
    )


def _notice_deleted_nodes(state: PassState, report: PassReport) -> None:
    ready = state.ledger.having(State.READY)
    lost = [claim for claim in ready if state.node_of(claim) is None]
    if len(lost) > math.ceil(len(ready) * MOST_UNREADY):
        report.problems.append(
            f"{len(lost)} of {len(ready)} nodes have no Node object, which looks like an outage;"
            " their instances are kept until you terminate them"
        )
        return
    for claim in lost:
        start_departure(
            state, report, claim, State.DRAINING, Reason.UNHEALTHY, "its Node has been deleted"
        )


def _is_long_dead(state: PassState, node: Node) -> bool:
    return not node.ready and state.now > max(node.created_at, node.ready_changed_at) + _STALE_AFTER
