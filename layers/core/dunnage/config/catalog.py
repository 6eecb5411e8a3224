"""Parses the catalog document, which `--catalog` reads and the catalog function stores."""

import math
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from dunnage.config.instance_types import Item, instance_type_from
from dunnage.model.catalog import Catalog, Offering

_T = TypeVar("_T")


def parse_catalog(document: Mapping[str, Any]) -> Catalog:
    """Returns the catalog in a JSON document. Raises ValueError, naming the first wrong entry."""
    if not isinstance(document, Mapping):
        raise ValueError("a catalog is an object with region, zones, instanceTypes and offerings")
    region = _text(document, "region")
    zones = dict(
        _parse_list(document, "zones", lambda zone: (_text(zone, "name"), _text(zone, "id")))
    )
    described = dict(
        _parse_list(
            document,
            "instanceTypes",
            lambda item: (_text(item, "InstanceType"), instance_type_from(item)),
        )
    )
    offerings: dict[tuple[str, str], Offering] = {}

    def add_offering(entry: Item) -> None:
        name, zone = _text(entry, "instanceType"), _text(entry, "zone")
        if name not in described:
            raise ValueError(f"{name} is not among instanceTypes")
        if zone not in zones:
            raise ValueError(f"{zone} is not among zones")
        spot = None if entry.get("spot") is None else _price(entry, "spot")
        offering = Offering(_price(entry, "onDemand"), spot)
        if described[name] and offerings.setdefault((name, zone), offering) != offering:
            raise ValueError(f"{name} in {zone} is listed twice, at different prices")

    _parse_list(document, "offerings", add_offering)
    return Catalog(
        region=region,
        priced_at=_text(document, "pricedAt"),
        zones=zones,
        types={name: instance_type for name, instance_type in described.items() if instance_type},
        offerings=offerings,
        approximate=bool(document.get("approximate")),
    )


def _parse_list(document: Item, key: str, parse: Callable[[Item], _T]) -> list[_T]:
    """Returns each entry of the list under `key`, parsed. An error names the entry's index."""
    entries = document.get(key)
    if not isinstance(entries, list):
        raise ValueError(f"{key} must be a list" if key in document else f"{key} is missing")
    parsed = []
    for index, entry in enumerate(entries):
        if not isinstance(entry, Mapping):
            raise ValueError(f"{key}[{index}] must be an object")
        try:
            parsed.append(parse(entry))
        except KeyError as error:
            raise ValueError(f"{key}[{index}]: {error.args[0]} is missing") from error
        except ValueError as error:
            raise ValueError(f"{key}[{index}]: {error}") from error
        except (TypeError, AttributeError, IndexError, OverflowError) as error:
            raise ValueError(f"{key}[{index}]: a field has the wrong form ({error})") from error
    return parsed


def _text(fields: Item, key: str) -> str:
    value = fields.get(key)
    if not isinstance(value, str) or not value:
        raise ValueError(f"{key} is missing" if value is None else f"{key} must be text")
    return value


def _price(fields: Item, key: str) -> float:
    value = fields[key]
    if type(value) not in (int, float) or not 0 < value < math.inf:
        raise ValueError(f"{key} must be a number of dollars above 0, not {value!r}")
    return float(value)
