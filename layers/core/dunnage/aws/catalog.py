"""Reading from AWS what one region sells, as a catalog document."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from dunnage.aws.calls import listing, where
from dunnage.aws.errors import AwsError
from dunnage.aws.prices import on_demand_prices, spot_prices
from dunnage.config.instance_types import instance_type_from, trimmed


def fetch_catalog(
    ec2: Any,
    pricing: Any,
    region: str,
    now: datetime,
    check_time: Callable[[], None] = lambda: None,
) -> dict[str, Any]:
    """The whole catalog, or AwsError. `check_time` is called before each page and may raise."""
    zones = _zones(ec2)
    described = listing(ec2.describe_instance_types, "InstanceTypes", check_time, MaxResults=100)
    types = {item["InstanceType"]: trimmed(item) for item in described if _is_usable(item)}
    offered = {
        (entry["InstanceType"], entry["Location"])
        for entry in listing(
            ec2.describe_instance_type_offerings,
            "InstanceTypeOfferings",
            check_time,
            LocationType="availability-zone",
            MaxResults=1000,
        )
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


def _is_usable(item: dict[str, Any]) -> bool:
    """One new type of a form that we cannot read must not stop every refresh from then on."""
    try:
        return instance_type_from(item) is not None
    except (LookupError, TypeError, ValueError):
        return False


def _zones(ec2: Any) -> dict[str, str]:
    """Local and Wavelength Zones are left out: the region's prices do not hold there."""
    zones = listing(
        ec2.describe_availability_zones,
        "AvailabilityZones",
        Filters=[where("zone-type", "availability-zone")],
    )
    return {zone["ZoneName"]: zone["ZoneId"] for zone in zones}
