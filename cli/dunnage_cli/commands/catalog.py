"""Runs `dunnage catalog`, which says what prices a stack uses, or loads some from a file."""

from dunnage.aws.catalog import catalog_document, fetch_inventory
from dunnage.config.price_lists import Origin, Source, estimated_spot, price_lists
from dunnage.ledger.catalogs import Catalogs
from dunnage.model.catalog import Catalog
from dunnage_cli.deployment import Deployment, connect
from dunnage_cli.failures import BAD_INPUT, Failure
from dunnage_cli.inputs.catalogs import read_catalog
from dunnage_cli.options import Format
from dunnage_cli.price_sources import PricesReport, prices_phrase, prices_report, refusals
from dunnage_cli.target import Target
from dunnage_cli.terminal import Cell, counted, show, show_report, working
from dunnage_cli.wrapping import paragraphs


def run(target: Target, file: str | None, output: Format) -> None:
    """Stores the prices of `file`, if one is given, and reports on those that are stored."""
    catalog = None if file is None else read_catalog(file)
    deployment = connect(target, to_write=catalog is not None)
    if catalog:
        _load(deployment, catalog)
    prices = prices_report(deployment.table, deployment.clock.now())
    if prices is None:
        raise Failure("the stack has no catalog yet; run `dunnage doctor`")
    show_report(prices, output, _lines)


def _load(deployment: Deployment, catalog: Catalog) -> None:
    """Stores a catalog's prices with this account's own zones and offerings."""
    if catalog.region != deployment.region:
        raise Failure(f"the catalog is of {catalog.region}, not {deployment.region}", BAD_INPUT)
    if catalog.approximate:
        raise Failure("these are built-in prices, which the stack has already", BAD_INPUT)
    loaded = Origin(Source.LOADED, catalog.priced_at)
    on_demand, spot = price_lists(catalog, loaded, loaded)
    with working("Reading the region's instance types"):
        inventory = fetch_inventory(deployment.outside.client("ec2"), deployment.region)
    document = catalog_document(inventory, on_demand, spot or estimated_spot(on_demand))
    Catalogs(deployment.table).put(document, deployment.clock.now())
    priced = f"{len(document['instanceTypes']):,} of {counted(len(inventory.types), 'type')}"
    show([f"Loaded prices for {priced}. Only those can be launched."], stderr=True)
    deployment.wake("prices were loaded")


def _lines(prices: PricesReport) -> list[Cell]:
    causes = refusals(prices)
    sentences = [f"The stack uses {prices_phrase(prices)}."]
    return [*paragraphs([*sentences, *([f"AWS refuses its own: {causes}"] if causes else [])])]
