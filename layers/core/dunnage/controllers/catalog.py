"""Refreshes the instance types and prices. Only a complete catalog replaces what is stored."""

from collections.abc import Callable
from typing import Any

from dunnage.aws.catalog import fetch_catalog
from dunnage.config.catalog import parse_catalog
from dunnage.config.price_lists import PriceLists, substitutes_for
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

    Where AWS denies its prices, loaded or built-in ones stand in. If it raises AwsError, or
    whatever `check_time` does, it has stored nothing.
    """

    def substitutes() -> PriceLists | None:
        catalogs = Catalogs(table)
        return substitutes_for(catalogs.get() if catalogs.load() else None)

    ec2, pricing = client("ec2"), client("pricing")
    document = fetch_catalog(ec2, pricing, region, clock.now(), check_time, substitutes)
    catalog = parse_catalog(document)
    Catalogs(table).put(document, clock.now())
    return catalog
