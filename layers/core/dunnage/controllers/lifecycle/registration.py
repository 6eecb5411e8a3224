"""Matches claims with Nodes: lets in those that have joined, and gives up on those that do not."""

import math
from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta

from dunnage.controllers.state import Turn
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


def register(turn: Turn) -> None:
    for claim in turn.book.having(State.LAUNCHED, State.REGISTERED, State.READY, State.DRAINING):
        if node := turn.node_of(claim):
            turn.runtime.check_time()
            with turn.trying(f"register node {node.name}"):
                _welcome(turn, claim, node)


def clear_away(turn: Turn, nodes: Mapping[str, Node], listing: Mapping[str, Instance]) -> None:
    """Takes both listings, because it removes things."""
    for claim in turn.book.having(State.LAUNCHED, State.REGISTERED):
        _check_deadline(turn, claim)
    _notice_deleted_nodes(turn)
    bound = {claim.instance_id for claim in turn.book.claims.values() if claim.instance_id}
    foreign = 0
    for node in list(nodes.values()):
        if node.instance_id in bound or node.is_fargate:
            continue
        instance = listing.get(node.instance_id or "")
        if instance is None and labels.NODE_CLASS not in node.labels:
            foreign += 1
        elif instance.has_ended if instance else _is_long_dead(turn, node):
            turn.runtime.check_time()
            with turn.trying(f"delete node {node.name}"):
                turn.runtime.actions.delete_node(node)
                turn.saw(replace(node, deleting=True))
    turn.book.set_foreign(foreign)


def _welcome(turn: Turn, claim: Claim, node: Node) -> None:
    # A kubelet whose Node was deleted joins again, with the taint, when it restarts.
    if claim.state is State.LAUNCHED or UNREGISTERED in node.taints:
        if claim.state is State.DRAINING and claim.ready_at is None:
            return
        if _lacks_address(turn, claim, node):
            return
        node = _let_in(turn, claim, node)
    if claim.state is State.LAUNCHED:
        _observe(turn, claim, node)
        claim = turn.book.save(replace(claim, state=State.REGISTERED, node=node.name))
        turn.tell(claim, "Registered", claim.why)
    if claim.state is State.REGISTERED and not _awaited(turn, claim, node):
        claim = _declare_ready(turn, claim, node)
    if claim.state is State.READY and DISRUPTED in node.taints:
        turn.book.save(claim)  # fails if the taint is that of a drain begun since the row was read
        turn.runtime.actions.untaint(node, DISRUPTED)
        turn.saw(replace(node, taints=tuple(t for t in node.taints if t != DISRUPTED)))


def _lacks_address(turn: Turn, claim: Claim, node: Node) -> bool:
    node_class = turn.config.classes.get(claim.node_class)
    wanted = node_class and node_class.address_terms and UNREGISTERED in node.taints
    return bool(claim.address or wanted) and not claim.has_address


def _let_in(turn: Turn, claim: Claim, node: Node) -> Node:
    catalog, pool = turn.runtime.catalog, turn.pool_of(claim)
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
    turn.runtime.actions.register(node, given, pool.annotations)
    taints = tuple(taint for taint in node.taints if taint != UNREGISTERED)
    return turn.saw(replace(node, labels={**node.labels, **given}, taints=taints))


def _awaited(turn: Turn, claim: Claim, node: Node) -> str:
    """What a node that has joined still lacks; empty when it can take its pods."""
    if not node.ready:
        return "it is NotReady"
    passing = TRANSIENT_KEYS | {taint.key for taint in turn.pool_of(claim).startup_taints}
    for taint in node.taints:
        if taint.key in passing:
            return f"it still has the taint {taint}"
    return next((f"it offers no {name}" for name in claim.awaits if not node.allocatable[name]), "")


def _declare_ready(turn: Turn, claim: Claim, node: Node) -> Claim:
    _observe(turn, claim, node)
    node_class = turn.config.classes.get(claim.node_class)
    if node_class and node_class.digest == claim.class_digest:
        breaker = turn.experience.breaker(claim.node_class, claim.class_digest)
        turn.experience.set_breaker(claim.node_class, breaker.worked(claim.created_at))
    ready = replace(claim, state=State.READY, ready_at=turn.now, quiet_since=turn.now)
    return turn.book.save(replace(ready, allocatable=node.allocatable))


def _observe(turn: Turn, claim: Claim, node: Node) -> None:
    if claim.class_digest:
        build = Build(claim.class_digest, claim.instance_type, claim.image)
        turn.experience.observe(build, node.allocatable[MEMORY], turn.now)
        with_disk = build._replace(disk_gib=claim.disk_gib)
        turn.experience.observe(with_disk, node.allocatable[STORAGE], turn.now)


def _check_deadline(turn: Turn, claim: Claim) -> None:
    joined = claim.state is State.REGISTERED
    allowed = READY_WITHIN if joined else JOIN_WITHIN
    due = max(claim.created_at, claim.launched_at or claim.created_at) + allowed
    if turn.now < max(due, claim.spared_until or due):
        return
    node, minutes = turn.node_of(claim), allowed // timedelta(minutes=1)
    if node is None:
        why = f"{claim.instance_id} has no Node {minutes} minutes after its launch"
    else:
        lack = "it has no Elastic IP" if _lacks_address(turn, claim, node) else ""
        why = f"after {minutes} minutes {lack or _awaited(turn, claim, node) or 'it is unlabelled'}"
    turn.class_failed(claim, why)
    turn.send_off(claim, State.DRAINING if node else State.TERMINATING, Reason.NEVER_JOINED, why)


def _notice_deleted_nodes(turn: Turn) -> None:
    ready = turn.book.having(State.READY)
    lost = [claim for claim in ready if turn.node_of(claim) is None]
    if len(lost) > math.ceil(len(ready) * MOST_UNREADY):
        turn.problems.append(
            f"{len(lost)} of {len(ready)} nodes have no Node object, which looks like an outage;"
            " their instances are kept until you terminate them"
        )
        return
    for claim in lost:
        turn.send_off(claim, State.DRAINING, Reason.UNHEALTHY, "its Node has been deleted")


def _is_long_dead(turn: Turn, node: Node) -> bool:
    return not node.ready and turn.now > max(node.created_at, node.ready_changed_at) + _STALE_AFTER
