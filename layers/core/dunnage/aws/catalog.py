"""Reads the instance types and prices of one region from AWS, as a catalog document."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Any

from dunnage.aws.calls import call, checking_first, pages, where
from dunnage.aws.errors import AwsError
from dunnage.aws.prices import on_demand_prices, spot_prices
from dunnage.config.instance_types import instance_type_from, trimmed

if TYPE_CHECKING:
    from types_boto3_ec2 import EC2Client
    from types_boto3_ec2.type_defs import InstanceTypeInfoTypeDef
    from types_boto3_pricing import PricingClient


def fetch_catalog(
    ec2: EC2Client,
    pricing: PricingClient,
    region: str,
    now: datetime,
    check_time: Callable[[], None] = lambda: None,
) -> dict[str, Any]:
    """Returns the region's whole catalog as a JSON document, or raises `AwsError`.

    `check_time` is called before each page, and may raise.
    """
    zones = _zones(ec2)
    types: dict[str, Any] = {
        item["InstanceType"]: trimmed(item)
        for reply in pages(checking_first(check_time, ec2.describe_instance_types), MaxResults=100)
        for item in reply["InstanceTypes"]
        if _is_usable(item)
    }
    offered = {
        (entry["InstanceType"], entry["Location"])
        for reply in pages(
            checking_first(check_time, ec2.describe_instance_type_offerings),
            LocationType="availability-zone",
            MaxResults=1000,
        )
        for entry in reply["InstanceTypeOfferings"]
        if entry["Location"] in zones and entry["InstanceType"] in types
    }
    on_demand = on_demand_prices(pricing, region, check_time)
    spot = spot_prices(ec2, now, check_time)
    # A few types have no list price at any time, and cannot be bought by price. Many is a fault.
    priced = sorted(key for key in offered if key[0] in on_demand)
    if len(priced) <= len(offered) / 2:
        raise AwsError(
            "IncompleteCatalog",
            f"the Pricing API has prices for {len(priced)} of {len(offered)} offerings in {region}",
        )
    return {
        "region": region,
        "pricedAt": now.isoformat(timespec="seconds"),
        "zones": [{"name": name, "id": zone_id} for name, zone_id in sorted(zones.items())],
        "instanceTypes": [types[name] for name in sorted({name for name, _ in priced})],
        "offerings": [
            {"instanceType": name, "zone": zone, "onDemand": on_demand[name]}
            | ({"spot": price} if (price := spot.get((name, zone))) else {})
            for name, zone in priced
        ],
    }


def _is_usable(item: InstanceTypeInfoTypeDef) -> bool:
    """Returns whether the type can be a node. One that we cannot read must not stop a refresh."""
    try:
        return instance_type_from(item) is not None
    except (LookupError, TypeError, ValueError):
        return False


def _zones(ec2: EC2Client) -> dict[str, str]:
    """Returns zone ids by name, without Local and Wavelength Zones, which have other prices."""
    zones = call(
        ec2.describe_availability_zones, Filters=[where("zone-type", "availability-zone")]
    )["AvailabilityZones"]
    return {zone["ZoneName"]: zone["ZoneId"] for zone in zones}
