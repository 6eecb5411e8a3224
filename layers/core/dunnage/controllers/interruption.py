"""Marks the rows of nodes that AWS has sent word about, and drains a spot node at once.

Neither takes the lease. The reconciler carries the drain on, and alone launches and terminates.
"""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from functools import partial
from http import HTTPStatus

from dunnage.controllers.removal.eviction_round import plan_round, take_step
from dunnage.kube.actions import Actions
from dunnage.kube.reader import Reader
from dunnage.kube.transport import KubeError, Transport
from dunnage.ledger.nodes import Nodes
from dunnage.model.claims import Claim, Departure, Notice, Reason, State
from dunnage.model.clock import Clock
from dunnage.model.removal_policy import policy_for
from dunnage.model.taints import DISRUPTED
from dunnage.model.workers import Workers, run_all

_RANKS = (None, *Notice)


def give_notice(
    nodes: Nodes, instance_id: str, notice: Notice, now: datetime, by: str = ""
) -> Claim | None:
    """Marks an instance's claim and returns it, or returns None if the instance is not ours.

    A notice that is repeated, or that a graver one has overtaken, changes nothing. `by` names the
    operator who asks for a drain.
    """

    def mark(claim: Claim) -> Claim:
        # For an instance that no list shows, a notice is EC2's only word of its end.
        is_settled = claim.state is State.TERMINATING and claim.missing_since is None
        if is_settled or _RANKS.index(notice) <= _RANKS.index(claim.notice):
            return claim
        if by:
            claim = replace(claim, drain_requested_by=by, drain_requested_at=now)
        return replace(claim, notice=notice, noticed_at=now)

    return nodes.amend(instance_id, mark)


def needs_first_round(claim: Claim) -> bool:
    """Returns whether a claim has a spot warning and a Node, and no pass has evicted for it yet."""
    leaving = claim.leaving
    is_under_way = leaving and leaving.notice is Notice.SPOT and leaving.evicting_since
    is_warned = claim.notice is Notice.SPOT and claim.state is not State.TERMINATING
    return is_warned and bool(claim.node) and not is_under_way


def drain_at_once(
    claim: Claim, transport: Transport, clock: Clock, workers: Workers, check: Callable[[], None]
) -> dict[str, str]:
    """Taints a claim's Node and makes one round of evictions. `check` may raise to give up.

    Returns why each pod stays, by its key, with "" for those that were evicted. It deletes no pod,
    because only a pass can store a deadline. Raises KubeError if it could not start to evict.
    """
    reader, actions = Reader(transport, check), Actions(transport)
    node = reader.node(str(claim.node))
    if node.instance_id != claim.instance_id:
        raise KubeError(HTTPStatus.NOT_FOUND, f"node {node.name} is of another instance")
    check()
    actions.taint(node, DISRUPTED)
    pods = reader.pods_on(node.name)

    policy, began_at = policy_for(Reason.INTERRUPTED, Notice.SPOT), claim.noticed_at or clock.now()
    leaving = Departure(policy.reason, policy.message, began_at, evicting_since=began_at)
    steps = plan_round(pods, leaving, clock.now(), spare_bare=policy.spares_bare_pods)
    due = [step for step in steps if not step.stays_because]
    calls = (partial(take_step, actions, clock, step) for step in due)
    replies = run_all(workers, calls, check=check)
    return {step.pod.key: step.stays_because for step in steps} | {
        step.pod.key: str(reply.result() or "") for step, reply in zip(due, replies, strict=True)
    }
