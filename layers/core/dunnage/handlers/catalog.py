"""Handles the catalog function, which refreshes instance types and prices on a schedule."""

from collections.abc import Mapping
from typing import Any

from dunnage.controllers.catalog import refresh
from dunnage.controllers.telemetry import Telemetry
from dunnage.handlers.dependencies import Context, Dependencies
from dunnage.handlers.environment import Environment
from dunnage.ledger.table import Table

_MILLISECONDS_TO_STORE = 15_000


def handle(event: Mapping[str, Any], context: Context, outside: Dependencies) -> None:
    """Refreshes the catalog. A failure is raised, so that Lambda counts an error."""
    environment = Environment.read(outside.env)

    def check_time() -> None:
        if context.get_remaining_time_in_millis() < _MILLISECONDS_TO_STORE:
            raise TimeoutError("out of time before the catalog was complete; the stored one stays")

    table = Table(outside.client("dynamodb"), environment.table)
    catalog = refresh(table, outside.client, environment.region, outside.clock, check_time)
    Telemetry("catalog", environment.cluster, outside.emit).log(
        "Refreshed the catalog", types=len(catalog.types), offerings=len(catalog.offerings)
    )
