"""The reconciler function. A tick and a wake-up call for the same work."""

from collections.abc import Mapping
from datetime import timedelta
from functools import cache
from typing import Any

from dunnage.controllers.reconciler import reconcile
from dunnage.controllers.runtime import Runtime
from dunnage.controllers.telemetry import Telemetry
from dunnage.handlers.dependencies import Context, Dependencies
from dunnage.handlers.environment import Environment
from dunnage.ledger.table import Table


def handle(event: Mapping[str, Any], context: Context, outside: Dependencies) -> None:
    """Runs the reconciler until its work is done or Lambda's deadline is near."""
    environment = Environment.read(outside.env)
    remaining = timedelta(milliseconds=context.get_remaining_time_in_millis())
    runtime = Runtime(
        cluster_name=environment.cluster,
        region=environment.region,
        request_id=context.aws_request_id,
        deadline=outside.clock.now() + remaining,
        clock=outside.clock,
        table=Table(outside.client("dynamodb"), environment.table, outside.clock.sleep),
        client=cache(outside.client),
        connect=outside.kube,
        telemetry=Telemetry("reconciler", environment.cluster, outside.emit),
        workers=outside.workers,
    )
    reconcile(runtime)
