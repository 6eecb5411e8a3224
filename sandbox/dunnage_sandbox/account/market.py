"""Simulates what the region sells, at what price, and how much of it is left."""

import json
from collections import Counter
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from dunnage.model.clock import Clock
from dunnage_sandbox.account.memory import ACCOUNT_ID
from dunnage_sandbox.account.replies import Item, filtered, page, tag_list

_ON_DEMAND_LINUX = {
    "operatingSystem": "Linux",
    "preInstalledSw": "NA",
    "capacitystatus": "Used",
    "marketoption": "OnDemand",
}
# The Pricing API lists each type many times over. A query that is too loose finds these too.
_OTHER_PRODUCTS = (
    {"operatingSystem": "Windows"},
    {"preInstalledSw": "SQL Std"},
    {"capacitystatus": "UnusedCapacityReservation"},
    {"marketoption": "CapacityBlock"},
    {"tenancy": "Host"},
)


class Market:
    """The region's instance types, prices, stock, quotas and capacity reservations."""

    def __init__(self, clock: Clock, document: Mapping[str, Any]) -> None:
        self.zones: dict[str, str] = {zone["name"]: zone["id"] for zone in document["zones"]}
        self.types: dict[str, Item] = {t["InstanceType"]: t for t in document["instanceTypes"]}
        self.offerings: dict[tuple[str, str], Item] = {
            (offering["instanceType"], offering["zone"]): offering
            for offering in document["offerings"]
        }
        # Launches left, by instance type, zone and capacity type. Each may hold a `*`.
        self.stock: dict[tuple[str, str, str], int] = {}
        self.quotas: dict[str, int] = {}  # vCPUs, by capacity type
        self.reservations: dict[str, Item] = {}
        self._vcpus: Counter[str] = Counter()
        self._clock = clock
        self._region = document["region"]

    def limit(
        self, left: int = 0, *, instance_type: str = "*", zone: str = "*", capacity_type: str = "*"
    ) -> None:
        """Makes the matching offerings run out after `left` launches. `stock.clear()` undoes it."""
        self.stock[instance_type, zone, capacity_type] = left

    def reserve(
        self, instance_type: str, zone: str, count: int, tags: Mapping[str, str], **fields: Any
    ) -> str:
        """Creates a targeted capacity reservation, and returns its id."""
        key = f"cr-{len(self.reservations) + 1:017x}"
        self.reservations[key] = {
            "CapacityReservationId": key,
            "OwnerId": ACCOUNT_ID,
            "InstanceType": instance_type,
            "AvailabilityZone": zone,
            "AvailableInstanceCount": count,
            "InstanceMatchCriteria": "targeted",
            "InstancePlatform": "Linux/UNIX",
            "Tenancy": "default",
            "State": "active",
            "Tags": tag_list(tags),
        } | fields
        return key

    def price(self, instance_type: str, zone: str, capacity_type: str) -> float | None:
        """Returns the hourly price of an offering, or None if it is not sold."""
        offering = self.offerings.get((instance_type, zone), {})
        return offering.get("spot" if capacity_type == "spot" else "onDemand")

    def obstacle(
        self, instance_type: str, zone: str, capacity_type: str, reservation: str | None
    ) -> str | None:
        """Returns EC2's error code if one more such instance cannot be launched, or else None."""
        if self.price(instance_type, zone, capacity_type) is None:
            return "Unsupported"
        if reservation:
            held = self.reservations.get(reservation, {})
            fits = [held.get(key) for key in ("State", "InstanceType", "AvailabilityZone")]
            usable = fits == ["active", instance_type, zone] and held["AvailableInstanceCount"]
            return None if usable else "ReservationCapacityExceeded"
        quota = self.quotas.get(capacity_type)
        if quota is not None and self._vcpus[capacity_type] + self._size(instance_type) > quota:
            spot = capacity_type == "spot"
            return "MaxSpotInstanceCountExceeded" if spot else "VcpuLimitExceeded"
        if any(self.stock[key] <= 0 for key in self._stocks(instance_type, zone, capacity_type)):
            return "InsufficientInstanceCapacity"
        return None

    def hand_out(
        self, instance_type: str, zone: str, capacity_type: str, reservation: str | None
    ) -> None:
        """Charges a launch to its reservation, or to the quota and the stock."""
        if reservation:
            self.reservations[reservation]["AvailableInstanceCount"] -= 1
            return
        self._vcpus[capacity_type] += self._size(instance_type)
        for key in self._stocks(instance_type, zone, capacity_type):
            self.stock[key] -= 1

    def take_back(self, instance_type: str, capacity_type: str, reservation: str | None) -> None:
        """Returns an ended instance to its reservation or quota. The stock does not grow."""
        if reservation:
            self.reservations[reservation]["AvailableInstanceCount"] += 1
        else:
            self._vcpus[capacity_type] -= self._size(instance_type)

    def _size(self, instance_type: str) -> int:
        return int(self.types[instance_type]["VCpuInfo"]["DefaultVCpus"])

    def _stocks(self, *offering: str) -> list[tuple[str, str, str]]:
        return [key for key in self.stock if all(map(fnmatchcase, offering, key))]

    def describe_capacity_reservations(self, **request: Any) -> Item:
        reservations = [dict(item) for item in filtered(self.reservations.values(), request)]
        return page("CapacityReservations", reservations, request)

    def describe_availability_zones(self, **request: Any) -> Item:
        zones = (
            {
                "ZoneName": name,
                "ZoneId": key,
                "ZoneType": "availability-zone" if name[:-1] == self._region else "local-zone",
                "NetworkBorderGroup": name[:-1],
            }
            for name, key in self.zones.items()
        )
        return {"AvailabilityZones": filtered(zones, request)}

    def describe_instance_types(self, **request: Any) -> Item:
        return page("InstanceTypes", list(self.types.values()), request, most=100)

    def describe_instance_type_offerings(self, **request: Any) -> Item:
        offered = [{"InstanceType": name, "Location": zone} for name, zone in self.offerings]
        return page("InstanceTypeOfferings", offered, request)

    def describe_spot_price_history(self, **request: Any) -> Item:
        history = [
            {
                "InstanceType": name,
                "AvailabilityZone": zone,
                "SpotPrice": f"{offering['spot']:.6f}",
                "Timestamp": self._clock.now(),
            }
            for (name, zone), offering in self.offerings.items()
            if offering.get("spot")
        ]
        return page("SpotPriceHistory", history, request)

    def get_products(self, **request: Any) -> Item:
        wanted = {item["Field"]: item["Value"] for item in request["Filters"]}.items()
        # A Local Zone's prices are listed under its own code, such as us-east-1-bos-1.
        prices = {
            (name, zone[:-1]): item["onDemand"] for (name, zone), item in self.offerings.items()
        }
        products = [
            (attributes, price * (2 if other else 1))
            for (name, code), price in prices.items()
            for other in ({}, *_OTHER_PRODUCTS)
            if wanted <= (attributes := self._attributes(name, code) | other).items()
        ]
        reply = page("PriceList", products, request, most=100)
        return reply | {"PriceList": [_product(*item) for item in reply["PriceList"]]}

    def _attributes(self, name: str, region_code: str) -> dict[str, str]:
        metal = self.types[name].get("BareMetal")
        return _ON_DEMAND_LINUX | {
            "instanceType": name,
            "regionCode": region_code,
            "tenancy": "Dedicated" if metal else "Shared",
            "productFamily": "Compute Instance (bare metal)" if metal else "Compute Instance",
        }


def _product(attributes: Mapping[str, str], price: float) -> str:
    dimension = {"unit": "Hrs", "pricePerUnit": {"USD": f"{price:.10f}"}}
    terms = {"OnDemand": {"SKU.TERM": {"priceDimensions": {"SKU.TERM.RATE": dimension}}}}
    return json.dumps({"product": {"attributes": attributes}, "terms": terms})
