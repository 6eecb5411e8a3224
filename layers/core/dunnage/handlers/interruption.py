"""The interruption function. An error is raised, so that Lambda retries and then dead-letters."""

from collections.abc import Mapping
from typing import Any

from dunnage.aws.wake import wake
from dunnage.controllers.interruption import give_notice
from dunnage.controllers.telemetry import Telemetry
from dunnage.handlers.dependencies import Context, Dependencies
from dunnage.handlers.environment import Environment
from dunnage.ledger.nodes import Nodes
from dunnage.ledger.table import Table
from dunnage.model.claims import Notice, State

_GOING_DOWN = ("stopping", "stopped", "shutting-down", "terminated")


def handle(event: Mapping[str, Any], context: Context, outside: Dependencies) -> None:
    environment = Environment.read(outside.env)
    telemetry = Telemetry("interruption", environment.cluster, outside.emit)
    nodes = Nodes(Table(outside.client("dynamodb"), environment.table, outside.clock.sleep))
    has_work = False
    for instance_id, notice in _notices(event):
        if claim := give_notice(nodes, instance_id, notice, outside.clock.now()):
            telemetry.log("Notice", instance=instance_id, node=claim.node, notice=notice)
            # Of an instance that we are ending ourselves, only the end is news: its slot is free.
            has_ended = event["detail"].get("state") == "terminated"
            has_work |= has_ended or claim.state is not State.TERMINATING
    if has_work:
        wake(outside.client("lambda"), environment.reconciler, event["detail-type"])


def _notices(event: Mapping[str, Any]) -> list[tuple[str, Notice]]:
    detail = event["detail"]
    match event["detail-type"]:
        case "EC2 Spot Instance Interruption Warning":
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
