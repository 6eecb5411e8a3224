"""Serves the unschedulable pods of a large cluster without listing the pods that run.

kube-scheduler has said that such a pod fits no ready node. So running pods matter only where its
rules tie it to them, and on nodes that the scheduler may not have tried yet.
"""

from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta
from functools import cache, partial

from dunnage.controllers.guidance.holds import advance_holds
from dunnage.controllers.plan_and_act import (
    may_put_off_plan,
    record_plan,
    remove_unused_templates,
    serve_pods,
)
from dunnage.controllers.removal.drain import awaits_plan
from dunnage.controllers.report import PassReport
from dunnage.controllers.review import Plans, act_on_review
from dunnage.controllers.situation import SituationReader, digest_of
from dunnage.controllers.state import PassState
from dunnage.model.claims import LEAVING, State
from dunnage.model.cluster import Cluster
from dunnage.model.nodes import Node
from dunnage.model.plan import Plan

# A pod that was unschedulable before a node turned ready may not have been tried on it yet.
_NEW_FOR = timedelta(seconds=45)


def provision_quickly(
    state: PassState, report: PassReport, nodes: Mapping[str, Node], plans: Plans | None = None
) -> Plan | None:
    """Launches for unschedulable pods and judges deliveries, then acts on a review's plans, if any.

    Returns where the review has put the pods of the nodes that are draining.
    """
    read = cache(partial(_read, state, nodes))
    if advance_holds(state, report, read) and plans is None and may_put_off_plan(state):
        return None
    cluster = read()
    seen = digest_of(state, nodes, (pod.uid for pod in cluster.pending), pod_count=0)
    is_due = seen != report.status.fingerprint or state.now >= report.status.review_at
    reader = None
    if is_due and _has_work(state, cluster):
        reader, last = serve_pods(state, report, cluster)
        record_plan(state, report, last.situation, last.plan, seen)
    elif is_due:
        report.status = report.status.with_nothing_pending(seen, state.now)
    needs_plan = any(awaits_plan(state, claim) for claim in state.ledger.having(State.DRAINING))
    _note_changes(state, report, is_changed=needs_plan or seen != state.status.fingerprint)
    if plans is None:
        return None
    if reader is None:
        remove_unused_templates(state, report)
    if not (plans.removals.removals or plans.provisioned.launches or state.ledger.having(*LEAVING)):
        return None
    return act_on_review(
        state, report, plans, (reader or SituationReader(state, cluster)).situation()
    )


def _read(state: PassState, nodes: Mapping[str, Node]) -> Cluster:
    """Reads the pods that wait, those tied to them, and those on new and arriving nodes."""
    since = state.now - _NEW_FOR
    open_nodes = {
        name
        for name, node in nodes.items()
        if node.hold or (node.ready and node.ready_changed_at > since)
    }
    # A node may have been Ready for long before it was registered, as after an outage.
    opened = [
        claim for claim in state.ledger.having(State.READY) if (claim.ready_at or since) > since
    ]
    open_nodes.update(node.name for node in map(state.node_of, opened) if node)
    awaited = [claim for claim in state.ledger.claims.values() if claim.is_awaited]
    open_nodes.update(node.name for node in map(state.node_of, awaited) if node)
    # A replacement is judged by the shapes of the pods that it was bought for.
    to_judge = {claim.id for claim in awaited if claim.deliver_by and not claim.for_pending}
    replaced = {
        claim.node
        for claim in state.ledger.having(State.DRAINING)
        if claim.node in nodes and claim.leaving and to_judge.intersection(claim.leaving.waits_for)
    }
    leaving = {claim.node for claim in state.ledger.having(*LEAVING) if claim.node}
    read = (open_nodes - leaving) | {name for name in replaced if name}
    cluster = state.reader.partial_cluster(nodes.values(), sorted(read))
    # With most nodes closed, the pods of a leaving node would seem to have nowhere to go.
    return replace(cluster, closed_nodes=cluster.closed_nodes | (leaving & nodes.keys()))


def _has_work(state: PassState, cluster: Cluster) -> bool:
    has_static_pool = any(pool.replicas for pool in state.config.pools.values())
    is_delivering = any(claim.deliver_by for claim in state.ledger.having(State.READY))
    return bool(cluster.pending or is_delivering or has_static_pool or state.status.impaired_zones)


def _note_changes(state: PassState, report: PassReport, *, is_changed: bool) -> None:
    """Calls for a review if anything has changed. Running pods show only in their number."""
    pod_count = report.status.pod_count if is_changed else state.reader.pod_count()
    if is_changed or pod_count is None or pod_count != report.status.pod_count:
        report.status = replace(report.status, changed_at=state.now, pod_count=pod_count)
