"""Reports which prices a stack plans with and how old they are, for `status` and `doctor`."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import TypedDict

from dunnage.config.price_lists import ESTIMATED_SPOT_SHARE, Origin, Source, origins_of
from dunnage.ledger.catalogs import Catalogs
from dunnage.ledger.table import Table
from dunnage_cli.times import duration

_STALE_SECONDS = 24 * 3600
_CLOCK_SKEW_SECONDS = 300
_WORDS = {
    Source.AWS: "from AWS",
    Source.LOADED: "from a loaded catalog",
    Source.BUILT_IN: "from the built-in list for us-east-1",
}


class OriginReport(TypedDict):
    """The source and age of the on-demand or the spot prices."""

    source: Source
    pricedAt: str
    ageSeconds: float | None  # None if `pricedAt` is no date in the past
    why: str  # the error with which AWS refuses its own prices, if it does


class PricesReport(TypedDict):
    """The prices that a stack plans with."""

    onDemand: OriginReport
    spot: OriginReport


def prices_report(table: Table, now: datetime) -> PricesReport | None:
    """Returns the report on the stored catalog's prices, or None if there is no such catalog."""
    catalogs = Catalogs(table)
    document = catalogs.get() if catalogs.load() else None
    if document is None:
        return None
    on_demand, spot = (_origin_report(origin, now) for origin in origins_of(document))
    return PricesReport(onDemand=on_demand, spot=spot)


def prices_phrase(prices: PricesReport) -> str:
    """Returns words such as `prices from AWS, 2h old`."""
    on_demand, spot = _words(prices["onDemand"]), _words(prices["spot"])
    if on_demand == spot:
        return f"prices {on_demand}"
    return f"on-demand prices {on_demand}; spot prices {spot}"


def refusals(prices: PricesReport) -> str:
    """Returns the errors with which AWS refuses its prices, or "" if it refuses none."""
    return "; ".join(filter(None, (prices["onDemand"]["why"], prices["spot"]["why"])))


def is_stale(prices: PricesReport) -> bool:
    """Whether prices that should be refreshed from AWS every few hours are over a day old."""
    return any(
        origin["source"] is Source.AWS and (origin["ageSeconds"] or 0) > _STALE_SECONDS
        for origin in (prices["onDemand"], prices["spot"])
    )


def price_problems(prices: PricesReport | None) -> Iterator[str]:
    """Yields a line if the catalog function has stopped refreshing the prices."""
    if prices and is_stale(prices):
        yield "AWS's prices have not been refreshed for over a day; run `dunnage doctor`"


def _origin_report(origin: Origin, now: datetime) -> OriginReport:
    age = None
    for text in (origin.priced_at, f"{origin.priced_at}-01"):  # it may name only a month
        with suppress(ValueError):
            moment = datetime.fromisoformat(text)
            seconds = (now - moment.replace(tzinfo=moment.tzinfo or UTC)).total_seconds()
            age = max(0.0, seconds) if seconds > -_CLOCK_SKEW_SECONDS else None
            break
    return OriginReport(
        source=origin.source, pricedAt=origin.priced_at, ageSeconds=age, why=origin.why
    )


def _words(origin: OriginReport) -> str:
    if origin["source"] is Source.ESTIMATED:
        return f"estimated at {ESTIMATED_SPOT_SHARE:.0%} of those"
    seconds = origin["ageSeconds"]
    age = f"dated {origin['pricedAt']}" if seconds is None else f"{duration(seconds)} old"
    return f"{_WORDS[origin['source']]}, {age}"
