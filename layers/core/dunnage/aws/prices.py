"""Reads on-demand and spot prices from AWS, in dollars an hour."""

from __future__ import annotations

import json
from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Any

from dunnage.aws.calls import checking_first, pages

if TYPE_CHECKING:
    from types_boto3_ec2 import EC2Client
    from types_boto3_pricing import PricingClient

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
    """Returns the nearest region with a Pricing API endpoint. Each has every region's prices."""
    nearest = {"ap": "ap-south-1", "cn": "cn-northwest-1", "eu": "eu-central-1"}
    return nearest.get(region.partition("-")[0], "us-east-1")


def on_demand_prices(
    pricing: PricingClient, region: str, check_time: Callable[[], None]
) -> dict[str, float]:
    """Returns the region's hourly on-demand price for Linux, by instance type."""
    prices: dict[str, float] = {}
    for kind in _KINDS:
        fields = {"regionCode": region, **_LINUX, **kind}
        replies = pages(
            checking_first(check_time, pricing.get_products),
            ServiceCode="AmazonEC2",
            Filters=[
                {"Type": "TERM_MATCH", "Field": field, "Value": value}
                for field, value in fields.items()
            ],
            MaxResults=100,
        )
        for text in (text for reply in replies for text in reply["PriceList"]):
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
    ec2: EC2Client, now: datetime, check_time: Callable[[], None]
) -> dict[tuple[str, str], float]:
    """Returns the latest hourly spot price for Linux, by instance type and zone."""
    replies = pages(
        checking_first(check_time, ec2.describe_spot_price_history),
        ProductDescriptions=["Linux/UNIX", "Linux/UNIX (Amazon VPC)"],
        StartTime=now,
        MaxResults=1000,
    )
    history = [entry for reply in replies for entry in reply["SpotPriceHistory"]]
    return {
        (entry["InstanceType"], entry["AvailabilityZone"]): float(entry["SpotPrice"])
        for entry in sorted(history, key=lambda entry: entry["Timestamp"])
    }
