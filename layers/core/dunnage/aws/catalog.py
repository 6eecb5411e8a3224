"""Reads the instance types and prices of one region from AWS, as a catalog document."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from dunnage.aws.calls import call, checking_first, http_status, pages, where
from dunnage.aws.errors import AwsError
from dunnage.aws.prices import on_demand_prices, spot_prices
from dunnage.config.instance_types import instance_type_from, trimmed
from dunnage.config.price_lists import (
    EVERY_ZONE,
    Origin,
    PriceList,
    PriceLists,
    Source,
    estimated_spot,
    origin_fields,
)

if TYPE_CHECKING:
    from types_boto3_ec2 import EC2Client
    from types_boto3_ec2.type_defs import InstanceTypeInfoTypeDef
    from types_boto3_pricing import PricingClient

_THROTTLED = ("Throttling", "RequestLimitExceeded", "TooManyRequests")
_LONGEST_CAUSE = 300


@dataclass(frozen=True, slots=True)
class Inventory:
    """What one region sells, without the prices."""

    region: str
    zones: Mapping[str, str]  # name: id
    border_groups: Mapping[str, str]  # of Local Zones, which have prices of their own, by zone id
    types: Mapping[str, Any]  # each as the catalog document holds it
    offered: frozenset[tuple[str, str]]  # type and zone


def fetch_catalog(
    ec2: EC2Client,
    pricing: PricingClient,
    region: str,
    now: datetime,
    check_time: Callable[[], None] = lambda: None,
    substitutes: Callable[[], PriceLists | None] = lambda: None,
) -> dict[str, Any]:
    """Returns the region's whole catalog as a JSON document, or raises `AwsError`.

    `check_time` is called before each page, and may raise. If prices are denied or out of reach,
    those of `substitutes` stand in, unless it gives none.
    """
    inventory = fetch_inventory(ec2, region, check_time)
    fetched = Origin(Source.AWS, now.isoformat(timespec="seconds"))
    try:
        on_demand = PriceList(fetched, _on_demand(pricing, inventory, check_time))
    except AwsError as error:
        on_demand = _standing_in(error, substitutes).on_demand.because(_cause(error))
    try:
        quoted, zones = spot_prices(ec2, now, check_time).items(), inventory.zones
        prices = {(name, zones[zone]): price for (name, zone), price in quoted if zone in zones}
        spot = PriceList(fetched, prices)
    except AwsError as error:
        spot = _standing_in(error, substitutes).spot or estimated_spot(on_demand)
        spot = spot.because(_cause(error))
    return catalog_document(inventory, on_demand, spot)


def fetch_inventory(
    ec2: EC2Client, region: str, check_time: Callable[[], None] = lambda: None
) -> Inventory:
    """Returns the types that can be nodes, and where they are sold. Wavelength is left out."""
    kinds = where("zone-type", "availability-zone", "local-zone")
    listed = call(ec2.describe_availability_zones, Filters=[kinds])["AvailabilityZones"]
    zones = {zone["ZoneName"]: zone["ZoneId"] for zone in listed}
    border_groups = {
        zone["ZoneId"]: zone["NetworkBorderGroup"]
        for zone in listed
        if zone["ZoneType"] == "local-zone"
    }
    types: dict[str, Any] = {
        item["InstanceType"]: trimmed(item)
        for reply in pages(checking_first(check_time, ec2.describe_instance_types), MaxResults=100)
        for item in reply["InstanceTypes"]
        if _is_usable(item)
    }
    offered = frozenset(
        (entry["InstanceType"], entry["Location"])
        for reply in pages(
            checking_first(check_time, ec2.describe_instance_type_offerings),
            LocationType="availability-zone",
            MaxResults=1000,
        )
        for entry in reply["InstanceTypeOfferings"]
        if entry["Location"] in zones and entry["InstanceType"] in types
    )
    return Inventory(region, zones, border_groups, types, offered)


def catalog_document(inventory: Inventory, on_demand: PriceList, spot: PriceList) -> dict[str, Any]:
    """Returns the catalog of the offerings that have a price. Raises AwsError if too few do."""
    zones, offered, origin = inventory.zones, inventory.offered, on_demand.origin
    offerings = [
        {"instanceType": name, "zone": zone, "onDemand": listed}
        | ({"spot": quoted} if (quoted := spot.price(name, zones[zone])) else {})
        for name, zone in sorted(offered)
        if (listed := on_demand.price(name, zones[zone]))
    ]
    # A few types have no list price at any time, and cannot be bought by price. Many is a fault.
    is_fresh = origin.source is Source.AWS and not origin.why
    if len(offerings) <= (len(offered) / 2 if is_fresh else 0):
        whose = "the Pricing API" if is_fresh else f"the {origin.source} catalog"
        raise AwsError(
            "IncompleteCatalog",
            f"{whose} has prices for {len(offerings)} of {len(offered)} offerings in "
            f"{inventory.region}",
        )
    names = sorted({str(offering["instanceType"]) for offering in offerings})
    return {
        "region": inventory.region,
        **origin_fields(origin, spot.origin),
        "zones": [{"name": name, "id": zone_id} for name, zone_id in sorted(zones.items())],
        "instanceTypes": [inventory.types[name] for name in names],
        "offerings": offerings,
    }


def _on_demand(
    pricing: PricingClient, inventory: Inventory, check_time: Callable[[], None]
) -> dict[tuple[str, str], float]:
    places = {EVERY_ZONE: inventory.region, **inventory.border_groups}
    listed = {
        place: on_demand_prices(pricing, place, check_time)
        for place in dict.fromkeys(places.values())
    }
    return {
        (name, zone_id): price
        for zone_id, place in places.items()
        for name, price in listed[place].items()
    }


def _standing_in(error: AwsError, substitutes: Callable[[], PriceLists | None]) -> PriceLists:
    """Returns the substitutes, or raises the error if there are none or a retry may mend it."""
    is_passing = (http_status(error) or 0) >= 500 or error.code.startswith(_THROTTLED)
    if is_passing or (lists := substitutes()) is None:
        raise error
    return lists


def _cause(error: AwsError) -> str:
    return str(error)[:_LONGEST_CAUSE]


def _is_usable(item: InstanceTypeInfoTypeDef) -> bool:
    """Returns whether the type can be a node. One that we cannot read must not stop a refresh."""
    try:
        return instance_type_from(item) is not None
    except (LookupError, TypeError, ValueError):
        return False
