"""Refreshes the instance types and prices. Only a complete catalog replaces what is stored."""

from collections.abc import Callable
from typing import Any

from dunnage.aws.catalog import fetch_catalog
from dunnage.config.catalog import parse_catalog
from dunnage.ledger.catalogs import Catalogs
from dunnage.ledger.table import Table
from dunnage.model.catalog import Catalog
from dunnage.model.clock import Clock


def refresh(
    table: Table,
    client: Callable[[str], Any],
    region: str,
    clock: Clock,
    check_time: Callable[[], None],
) -> Catalog:
    """Fetches the region's catalog, stores it and returns it.

    If it raises AwsError, or whatever `check_time` does, it has stored nothing.
    """
    document = fetch_catalog(client("ec2"), client("pricing"), region, clock.now(), check_time)
    catalog = parse_catalog(document)
    Catalogs(table).put(document)
    return catalog
