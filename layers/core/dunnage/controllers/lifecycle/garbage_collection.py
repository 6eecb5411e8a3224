"""Clears away Nodes that have no instance and instances that have no Node."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta

from dunnage.controllers.lifecycle.deadlines import give_up_on_overdue_claims
from dunnage.controllers.lifecycle.departure import start_departure
from dunnage.controllers.report import PassReport
from dunnage.controllers.state import PassState
from dunnage.model import labels
from dunnage.model.claims import Reason, State
from dunnage.model.instances import Instance
from dunnage.model.nodes import Node
from dunnage.planning.removal.outage_guard import is_over_a_fifth

_STALE_AFTER = timedelta(minutes=10)


def clear_away(
    state: PassState, report: PassReport, nodes: Mapping[str, Node], listing: Mapping[str, Instance]
) -> None:
    """Removes overdue claims, claims whose Node was deleted, and Nodes whose instance has ended.

    It takes both listings, because it must not run without them.
    """
    give_up_on_overdue_claims(state, report)
    _remove_claims_without_a_node(state, report)
    for node in nodes_without_a_row(state):
        instance = listing.get(node.instance_id or "")
        if instance.has_ended if instance else _is_long_dead(state, node):
            state.runtime.check_time()
            with report.isolating(f"delete node {node.name}"):
                state.runtime.actions.delete_node(node)
                state.update_node(replace(node, deleting=True))
    count_foreign_nodes(state)


def nodes_without_a_row(state: PassState) -> list[Node]:
    """Returns the Nodes of EC2 instances that hold no slot."""
    known = state.ledger.instance_ids
    nodes = (state.nodes or {}).values()
    return [node for node in nodes if node.instance_id not in known and not node.is_fargate]


def count_foreign_nodes(state: PassState) -> None:
    """Stores how many nodes that others have launched count toward the cluster's node cap."""
    listed = state.instances or {}
    foreign = [
        node
        for node in nodes_without_a_row(state)
        if node.instance_id not in listed and labels.NODE_CLASS not in node.labels
    ]
    state.ledger.set_foreign(len(foreign))


def uncounted_nodes(state: PassState) -> list[Node]:
    """Returns our Ready Nodes that have no row, and have not been listed so as to get one."""
    if state.instances is not None and not state.doubted_zones:
        return []
    return [
        node
        for node in nodes_without_a_row(state)
        if node.ready
        and labels.NODE_CLASS in node.labels
        and node.instance_id not in (state.instances or {})
    ]


def _remove_claims_without_a_node(state: PassState, report: PassReport) -> None:
    ready = state.ledger.having(State.READY)
    lost = [claim for claim in ready if state.node_of(claim) is None]
    if is_over_a_fifth(len(lost), len(ready)):
        report.problems.append(
            f"{len(lost)} of {len(ready)} nodes have no Node object, which looks like an outage;"
            " their instances are kept until you terminate them"
        )
        return
    for claim in lost:
        why = "its Node has been deleted"
        start_departure(state, report, claim, State.DRAINING, Reason.UNHEALTHY, why)


def _is_long_dead(state: PassState, node: Node) -> bool:
    """Whether a Node of ours that EC2 does not list has been NotReady for long enough to delete."""
    is_in_doubt = node.labels.get(labels.ZONE) in state.doubted_zones
    if labels.NODE_CLASS not in node.labels or is_in_doubt or not state.lists_all_instances:
        return False
    since = max(node.created_at, node.ready_changed_at, state.usable_since)
    return not node.ready and state.now > since + _STALE_AFTER
