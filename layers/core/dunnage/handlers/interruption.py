"""The interruption function: it records notices, and starts the drain for a spot warning.

A failure to record or to wake is raised, so that Lambda retries and then dead-letters. A failure to
drain is only logged, because the reconciler drains the node too.
"""

from collections.abc import Mapping
from typing import Any

from dunnage.aws.eks import describe_cluster
from dunnage.aws.errors import AwsError
from dunnage.aws.wake import wake
from dunnage.controllers.interruption import drain_at_once, give_notice, needs_first_round
from dunnage.controllers.telemetry import Telemetry, facts_of
from dunnage.handlers.dependencies import Context, Dependencies
from dunnage.handlers.environment import Environment
from dunnage.kube.throttling import retrying
from dunnage.kube.transport import KubeError
from dunnage.ledger.control import Control
from dunnage.ledger.nodes import NODE, Nodes
from dunnage.ledger.table import LedgerError, Table
from dunnage.model.claims import Claim, Notice, State

_GOING_DOWN = ("stopping", "stopped", "shutting-down", "terminated")


def handle(event: Mapping[str, Any], context: Context, outside: Dependencies) -> None:
    environment = Environment.read(outside.env)
    telemetry = Telemetry("interruption", environment.cluster, outside.emit)
    table = Table(outside.client("dynamodb"), environment.table, outside.clock.sleep)
    nodes, has_work, warned = Nodes(table), False, None
    for instance_id, notice in _notices(event):
        now = outside.clock.now()
        if claim := give_notice(nodes, instance_id, notice, now):
            telemetry.log("Notice", instance=instance_id, node=claim.node, notice=notice)
            if (claim.notice, claim.noticed_at) == (notice, now):  # and not a repeat
                _count(claim, telemetry)
            # Of an instance that we are ending ourselves, only the end is news: its slot is free.
            has_ended = event["detail"].get("state") == "terminated"
            has_work |= has_ended or claim.state is not State.TERMINATING
            is_set_aside = any(row.kind == NODE for row in nodes.unreadable)
            if notice is Notice.SPOT and needs_first_round(claim) and not is_set_aside:
                warned = claim
    try:
        if has_work:
            wake(outside.client("lambda"), environment.reconciler, event["detail-type"])
    finally:
        if warned:
            _drain(warned, Control(table), context, outside, telemetry)


def _count(claim: Claim, telemetry: Telemetry) -> None:
    """Logs a claim's new notice, and counts it unless it is only advice or a foretold end."""
    if claim.notice is Notice.STOPPING and claim.leaving:
        return
    telemetry.log("Interruption", **facts_of(claim), reason=claim.notice)
    if claim.notice is not Notice.REBALANCE:
        telemetry.count("Interruptions")
        telemetry.flush()


def _drain(
    claim: Claim, control: Control, context: Context, outside: Dependencies, telemetry: Telemetry
) -> None:
    # The last call that starts may time out and be sent again, which takes the other two thirds.
    reserved = context.get_remaining_time_in_millis() * 2 / 3

    def check_time() -> None:
        if context.get_remaining_time_in_millis() < reserved:
            raise TimeoutError("out of time")

    try:
        applied = control.applied(control.switches().config_version)
        if applied is None or applied.config.settings.shadow:
            return
        cluster = describe_cluster(outside.client("eks"), Environment.read(outside.env).cluster)
        check_time()
        transport = retrying(outside.kube(cluster), outside.clock.sleep)
        outcomes = drain_at_once(claim, transport, outside.clock, outside.workers, check_time)
    except (AwsError, KubeError, LedgerError, TimeoutError) as error:
        telemetry.warn("The drain is left to the reconciler", node=claim.node, error=str(error))
    else:
        staying = [why for why in outcomes.values() if why]
        evicted = len(outcomes) - len(staying)
        telemetry.log("Drain started", node=claim.node, evicted=evicted, staying=staying)


def _notices(event: Mapping[str, Any]) -> list[tuple[str, Notice]]:
    detail = event["detail"]
    match event["detail-type"]:
        case (
            "EC2 Spot Instance Interruption Warning"
            | "EC2 Capacity Reservation Instance Interruption Warning"
        ):
            return [(detail["instance-id"], Notice.SPOT)]
        case "EC2 Instance Rebalance Recommendation":
            return [(detail["instance-id"], Notice.REBALANCE)]
        case "EC2 Instance State-change Notification" if detail["state"] in _GOING_DOWN:
            return [(detail["instance-id"], Notice.STOPPING)]
        case "AWS Health Event" if _is_scheduled_change(detail):
            entities = detail.get("affectedEntities", ())
            return [(entity["entityValue"], Notice.HEALTH) for entity in entities]
        case _:
            return []


def _is_scheduled_change(detail: Mapping[str, Any]) -> bool:
    is_ours = (detail["service"], detail["eventTypeCategory"]) == ("EC2", "scheduledChange")
    return is_ours and detail.get("statusCode") != "closed"
