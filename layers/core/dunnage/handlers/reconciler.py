"""The reconciler function. A tick and a wake-up call for the same work."""

from collections.abc import Mapping
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

from dunnage.aws.dry_runs import DRY_RUNS
from dunnage.controllers.diagnostics.dry_runs import UnleasedRuntime, make_dry_runs
from dunnage.controllers.reconciler import reconcile
from dunnage.controllers.runtime import Runtime
from dunnage.controllers.telemetry import Telemetry
from dunnage.handlers.dependencies import Context, Dependencies
from dunnage.handlers.environment import Environment
from dunnage.ledger.table import Table

_Runtime = TypeVar("_Runtime", bound=Runtime)


def handle(event: Mapping[str, Any], context: Context, outside: Dependencies) -> None:
    """Runs passes until the work is done or time is short, or makes `doctor`'s dry runs."""
    if event.get("detail-type") == DRY_RUNS:
        make_dry_runs(_runtime(UnleasedRuntime, context, outside), event["detail"]["request"])
    else:
        reconcile(_runtime(Runtime, context, outside))


def _runtime(kind: type[_Runtime], context: Context, outside: Dependencies) -> _Runtime:
    environment = Environment.read(outside.env)
    remaining = timedelta(milliseconds=context.get_remaining_time_in_millis())
    return kind(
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
