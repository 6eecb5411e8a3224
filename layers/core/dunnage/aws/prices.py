"""On-demand and spot prices, in dollars an hour."""

import json
from collections.abc import Callable
from datetime import datetime
from typing import Any

from dunnage.aws.calls import listing

_LINUX = {
    "operatingSystem": "Linux",
    "preInstalledSw": "NA",
    "capacitystatus": "Used",
    "marketoption": "OnDemand",
}
_KINDS = (
    {"tenancy": "Shared", "productFamily": "Compute Instance"},
    {"tenancy": "Dedicated", "productFamily": "Compute Instance (bare metal)"},
)


def pricing_region(region: str) -> str:
    """Where to make the `pricing` client: the API has few endpoints, each with all regions."""
    nearest = {"ap": "ap-south-1", "cn": "cn-northwest-1", "eu": "eu-central-1"}
    return nearest.get(region.partition("-")[0], "us-east-1")


def on_demand_prices(pricing: Any, region: str, check_time: Callable[[], None]) -> dict[str, float]:
    """By instance type."""
    prices: dict[str, float] = {}
    for kind in _KINDS:
        fields = {"regionCode": region, **_LINUX, **kind}
        for text in listing(
            pricing.get_products,
            "PriceList",
            check_time,
            ServiceCode="AmazonEC2",
            Filters=[{"Type": "TERM_MATCH", "Field": k, "Value": v} for k, v in fields.items()],
            MaxResults=100,
        ):
            product = json.loads(text)
            name = product["product"]["attributes"].get("instanceType")
            # A type can have several entries, some at 0. The highest never understates a cap.
            if name and (price := _hourly(product)) > prices.get(name, 0):
                prices[name] = price
    return prices


def _hourly(product: dict[str, Any]) -> float:
    return max(
        (
            float(amount)  # in the one currency of the partition
            for term in product["terms"].get("OnDemand", {}).values()
            for dimension in term["priceDimensions"].values()
            for amount in dimension["pricePerUnit"].values()
        ),
        default=0.0,
    )


def spot_prices(
    ec2: Any, now: datetime, check_time: Callable[[], None]
) -> dict[tuple[str, str], float]:
    """The latest, by instance type and zone."""
    history = listing(
        ec2.describe_spot_price_history,
        "SpotPriceHistory",
        check_time,
        ProductDescriptions=["Linux/UNIX", "Linux/UNIX (Amazon VPC)"],
        StartTime=now,
        MaxResults=1000,
    )
    return {
        (entry["InstanceType"], entry["AvailabilityZone"]): float(entry["SpotPrice"])
        for entry in sorted(history, key=lambda entry: entry["Timestamp"])
    }
