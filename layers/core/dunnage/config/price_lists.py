"""Defines the price lists that a catalog is built from, and those that stand in for AWS's own."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, NamedTuple

from dunnage.config.builtin_catalog import builtin_document
from dunnage.config.catalog import parse_catalog
from dunnage.model.catalog import Catalog

EVERY_ZONE = ""
ESTIMATED_SPOT_SHARE = 0.4  # of the on-demand price
_KEYS = ("onDemand", "spot")


class Source(StrEnum):
    """Where a catalog's on-demand or spot prices come from."""

    AWS = "AWS"
    LOADED = "loaded"  # from a file, by `dunnage catalog --load`
    BUILT_IN = "built-in"
    ESTIMATED = "estimated"  # spot prices, from the on-demand ones


class Origin(NamedTuple):
    """The source and date of a price list."""

    source: Source
    priced_at: str
    why: str = ""  # the error with which AWS last refused its own prices


@dataclass(frozen=True, slots=True)
class PriceList:
    """Dollars an hour by instance type and zone id, which is the same in every account."""

    origin: Origin
    prices: Mapping[tuple[str, str], float]

    def price(self, instance_type: str, zone_id: str) -> float | None:
        """Returns the zone's own price, or else the one for EVERY_ZONE."""
        own = self.prices.get((instance_type, zone_id))
        return own or self.prices.get((instance_type, EVERY_ZONE))

    def because(self, why: str) -> "PriceList":
        """Returns the list with the reason for which it stands in for AWS's."""
        return replace(self, origin=self.origin._replace(why=why))


class PriceLists(NamedTuple):
    """A catalog's prices. Without a spot list, spot prices are estimated."""

    on_demand: PriceList
    spot: PriceList | None


def price_lists(catalog: Catalog, on_demand: Origin, spot: Origin) -> PriceLists:
    """Returns a catalog's prices. A zone that it lacks gets a type's highest on-demand price."""
    listed: dict[tuple[str, str], float] = {}
    quoted: dict[tuple[str, str], float] = {}
    for (name, zone), offering in catalog.offerings.items():
        listed[name, catalog.zones[zone]] = offering.on_demand
        listed[name, EVERY_ZONE] = max(offering.on_demand, listed.get((name, EVERY_ZONE), 0))
        if offering.spot and spot.source is not Source.ESTIMATED:
            quoted[name, catalog.zones[zone]] = offering.spot
    return PriceLists(PriceList(on_demand, listed), PriceList(spot, quoted) if quoted else None)


def estimated_spot(on_demand: PriceList) -> PriceList:
    """Returns spot prices that are one share of the on-demand prices."""
    prices = {
        key: round(price * ESTIMATED_SPOT_SHARE, 6) for key, price in on_demand.prices.items()
    }
    return PriceList(Origin(Source.ESTIMATED, on_demand.origin.priced_at), prices)


def substitutes_for(stored: Mapping[str, Any] | None) -> PriceLists | None:
    """Returns the prices to use in place of those that AWS refuses, given the stored catalog.

    It returns None if that is all AWS's own: such a catalog is better kept whole.
    """
    builtin = parse_catalog(builtin_document())
    built_in = Origin(Source.BUILT_IN, builtin.priced_at)
    fallback = price_lists(builtin, built_in, built_in._replace(source=Source.ESTIMATED))
    if stored is None:
        return fallback
    if "sources" not in stored:
        return None
    kept = price_lists(parse_catalog(stored), *origins_of(stored))
    is_built_in = kept.on_demand.origin.source is Source.BUILT_IN  # a release may have newer ones
    return kept._replace(on_demand=fallback.on_demand) if is_built_in else kept


def origins_of(document: Mapping[str, Any]) -> tuple[Origin, Origin]:
    """Returns the origins of a catalog document's on-demand and spot prices."""
    if sources := document.get("sources"):
        on_demand, spot = (
            Origin(Source(sources[key]["source"]), sources[key]["pricedAt"], sources[key]["why"])
            for key in _KEYS
        )
        return on_demand, spot
    priced_at = document["pricedAt"]
    if document.get("approximate"):
        return Origin(Source.BUILT_IN, priced_at), Origin(Source.ESTIMATED, priced_at)
    return Origin(Source.AWS, priced_at), Origin(Source.AWS, priced_at)


def origin_fields(on_demand: Origin, spot: Origin) -> dict[str, Any]:
    """Returns the fields of a catalog document from which `origins_of` reads these."""
    fields: dict[str, Any] = {"pricedAt": on_demand.priced_at}
    if any(origin.source is not Source.AWS or origin.why for origin in (on_demand, spot)):
        fields["approximate"] = on_demand.source is Source.BUILT_IN
        fields["sources"] = {
            key: {"source": origin.source, "pricedAt": origin.priced_at, "why": origin.why}
            for key, origin in zip(_KEYS, (on_demand, spot), strict=True)
        }
    return fields
