"""Loads the catalog for work on files: the one that `--catalog` names, or the built-in one."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache

from dunnage.config.builtin_catalog import builtin_document
from dunnage.config.catalog import parse_catalog
from dunnage.config.checks_documents import ZONE_NAME
from dunnage.config.faults import Fault, InvalidConfig
from dunnage.config.surrogates import surrogate_faults
from dunnage.config.type_filter import is_type_label, types_allowed, types_meeting
from dunnage.model import labels
from dunnage.model.catalog import Catalog
from dunnage.model.nodes import Node
from dunnage.model.pods import Pod
from dunnage.model.pools import Pool
from dunnage.model.requirements import Requirements, ValueSet
from dunnage_cli.inputs.files import read_text
from dunnage_cli.inputs.json_text import may_hold_lone_surrogate
from dunnage_cli.inputs.syntax import Unreadable


def read_catalog(file: str) -> Catalog:
    """Returns the catalog in a JSON file. Raises InvalidConfig, naming the file."""
    try:
        text = read_text(file)
        document = json.loads(text)
        if may_hold_lone_surrogate(text) and (faults := list(surrogate_faults(document))):
            raise InvalidConfig(replace(fault, subject="catalog", file=file) for fault in faults)
        return parse_catalog(document)
    except Unreadable as error:
        fault = Fault(str(error), line=error.line)
    except json.JSONDecodeError as error:
        fault = Fault(f"a catalog is JSON, and this is not: {error.msg}", line=error.lineno)
    except (ValueError, RecursionError) as error:
        fault = Fault(str(error), subject="catalog")
    raise InvalidConfig([replace(fault, file=file)])


def builtin_catalog(
    pools: Iterable[Pool] = (),
    nodes: Iterable[Node] = (),
    pods: Iterable[Pod] = (),
    priced: Iterable[Requirements] = (),
) -> Catalog:
    """Returns the built-in types and prices, moved to the zones that the input names.

    It has only the common types, unless a pool, a node, a pod or `priced` calls for another.
    """
    pools, nodes = list(pools), list(nodes)
    catalog = _builtin(full=_calls_for_more(_builtin(full=False), pools, nodes, pods, priced))
    named = {zone: zone for pool in pools for zone in _zones_of(pool)}
    for node in nodes:
        zone = node.labels.get(labels.ZONE, "")
        named[zone] = node.labels.get(labels.ZONE_ID, zone)
    regions = Counter(zone[:-1] for zone in sorted(named) if ZONE_NAME.fullmatch(zone))
    if not regions:
        return catalog
    [(region, _)] = regions.most_common(1)
    usual = catalog.zones if region == catalog.region else {}
    zones = {
        name: named[name] for name in named if name[:-1] == region and ZONE_NAME.fullmatch(name)
    }
    return _moved(catalog, region, {**zones, **usual})


@cache
def _builtin(*, full: bool) -> Catalog:
    return parse_catalog(builtin_document(full=full))


def _calls_for_more(
    catalog: Catalog,
    pools: list[Pool],
    nodes: list[Node],
    pods: Iterable[Pod],
    priced: Iterable[Requirements],
) -> bool:
    """Returns whether the input names a type, or a trait of one, that the catalog lacks."""
    running = {node.labels.get(labels.INSTANCE_TYPE) for node in nodes} - {None}
    wanted = {*(pool.requirements for pool in pools), *priced}
    wanted.update(term for shape in {pod.shape for pod in pods} for term in shape.node_terms)
    named = {
        (key, value)
        for requirements in wanted
        for key, allowed in requirements.terms
        if is_type_label(key) and not allowed.complement
        for value in allowed.values
    }
    return (
        not running <= catalog.types.keys()
        or not all(types_allowed(key, ValueSet.of("In", [value]), catalog) for key, value in named)
        or not all(types_meeting(requirements, catalog) for requirements in wanted)
    )


def _zones_of(pool: Pool) -> frozenset[str]:
    """Returns the zones that a pool lists, or else the first three of a region that it implies."""
    zones, regions = pool.requirements.get(labels.ZONE), pool.requirements.get(labels.REGION)
    if not zones.complement:
        return zones.values
    implied = {zone[:-1] for zone in zones.values} | (
        set() if regions.complement else regions.values
    )
    return zones.values | {region + letter for region in implied for letter in "abc"}


def _moved(catalog: Catalog, region: str, zones: Mapping[str, str]) -> Catalog:
    prices = {name: offering for (name, _), offering in catalog.offerings.items()}
    offerings = {(name, zone): prices[name] for name in prices for zone in sorted(zones)}
    return replace(catalog, region=region, zones=dict(sorted(zones.items())), offerings=offerings)
