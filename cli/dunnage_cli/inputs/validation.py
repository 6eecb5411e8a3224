"""Finds, all at once, everything that can be known to be wrong with an input before a launch."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from dunnage.bootstrap.checks import check_user_data
from dunnage.collector import collector_paused
from dunnage.config.checks_documents import class_warnings, conflicts, excess_replicas, zone_faults
from dunnage.config.checks_pools import PoolCheck, allowed_types
from dunnage.config.checks_storage import check_class
from dunnage.config.documents import Entry, entry_of, remark_on
from dunnage.config.faults import Fault, InvalidConfig, path_of, suggestion
from dunnage.config.loader import compile_config
from dunnage.config.placeholders import NAME
from dunnage.config.schema.node_class import EC2NodeClass
from dunnage.config.schema.node_pool import NodePool
from dunnage.kube.manifests import KINDS, BadManifests, cluster_from
from dunnage.model.catalog import Catalog
from dunnage.model.cluster import Cluster
from dunnage.model.configuration import Config
from dunnage.model.pools import Pool
from dunnage.model.supply import ClassSupply
from dunnage.planning.disks_warnings import disk_warnings
from dunnage_cli.inputs.catalogs import builtin_catalog, names_of_all_types, read_catalog
from dunnage_cli.inputs.files import Found, read_objects
from dunnage_cli.offline import assumed_supply

_STORAGE_FIELDS = {"blockDeviceMappings", "ephemeralStorage", "amiFamily", "amiSelectorTerms"}


@dataclass(frozen=True, slots=True)
class Inputs:
    """A valid input: its configuration, cluster and catalog, and the warnings about it."""

    config: Config
    documents: list[dict[str, Any]]  # of the configuration: filled in, and ready to store
    cluster: Cluster
    catalog: Catalog
    warnings: tuple[Fault, ...]


def load(
    paths: Sequence[str],
    values: Sequence[str] | None = None,
    catalog: Catalog | str | None = None,
    *,
    strict: bool = False,
    beside: Sequence[Found] = (),
) -> Inputs:
    """Returns what `-f`, `--set` and `--catalog` give. Raises InvalidConfig, with every fault."""
    with collector_paused():
        objects, faults = read_objects(paths)
        return validated([*objects, *beside], values, catalog, strict=strict, faults=faults)


def validated(
    objects: Sequence[Found],
    values: Sequence[str] | None = None,
    catalog: Catalog | str | None = None,
    *,
    strict: bool = False,
    faults: Iterable[Fault] = (),
    supply: Mapping[str, ClassSupply] | None = None,
) -> Inputs:
    """Returns the input that the objects make up. Raises InvalidConfig, with every fault.

    With `strict`, an unfilled placeholder is an error. `supply` is what each class's selectors
    found in AWS; without it, that is assumed.
    """
    faults = list(faults)
    is_whole = all(fault.warning for fault in faults)
    if is_whole and not objects:
        faults.append(Fault("the input holds no objects"))
    entries = _entries(objects, _values(values or (), faults), strict, faults)
    sound = {entry.key: entry for _, entry in reversed(entries) if entry.sound}
    config = compile_config([entry.sound for entry in sound.values() if entry.sound])
    cluster = _cluster(objects, faults)
    written = [entry for _, entry in entries]
    for index, fault in (*conflicts(written, is_whole=is_whole), *excess_replicas(written)):
        faults.append(entries[index][0].locate(fault))
    catalog = _catalog(catalog, config, cluster, faults)
    for source, entry in entries:
        if sound.get(entry.key) is entry:
            faults += map(source.locate, _checked(entry, config, catalog, supply or {}))
    faults = sorted(dict.fromkeys(faults), key=lambda fault: (fault.file, fault.line or 0))
    if catalog is None or not all(fault.warning for fault in faults):
        raise InvalidConfig(faults)
    documents = [sound[key].document for key in sorted(sound)]
    return Inputs(config, documents, cluster, catalog, tuple(faults))


def _values(assignments: Sequence[str], faults: list[Fault]) -> dict[str, str]:
    values: dict[str, str] = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not (equals and NAME.fullmatch(name)):
            faults.append(Fault(f"--set takes NAME=VALUE, not {assignment!r}"))
        elif values.setdefault(name, value) != value:
            faults.append(Fault(f"--set gives {name} two values"))
    return values


def _entries(
    objects: Sequence[Found], values: Mapping[str, str], strict: bool, faults: list[Fault]
) -> list[tuple[Found, Entry]]:
    entries = []
    for source in objects:
        if source.document["kind"] in KINDS:
            continue
        if remark := remark_on(source.document, KINDS):
            faults.append(source.locate(remark))
        elif entry := entry_of(source.document, values, strict=strict):
            entries.append((source, entry))
            faults += map(source.locate, entry.faults)
    used = {name for _, entry in entries for name in entry.placeholders}
    for name in values.keys() - used:
        cause = f"--set {name} fills nothing outside userData{suggestion(name, used)}"
        faults.append(Fault(cause, warning=True))
    return entries


def _cluster(objects: Sequence[Found], faults: list[Fault]) -> Cluster:
    try:
        return cluster_from(source.document for source in objects)
    except BadManifests as bad:
        sources = {id(source.document): source for source in objects}
        faults += (
            sources[id(fault.document)].locate(Fault(fault.cause, fault.path))
            for fault in bad.faults
        )
        return Cluster()


def _catalog(
    given: Catalog | str | None, config: Config, cluster: Cluster, faults: list[Fault]
) -> Catalog | None:
    if given is None:
        return builtin_catalog(config.pools.values(), cluster.nodes)
    try:
        return read_catalog(given) if isinstance(given, str) else given
    except InvalidConfig as invalid:
        faults += invalid.faults
        return None


def _checked(
    entry: Entry, config: Config, catalog: Catalog | None, supply: Mapping[str, ClassSupply]
) -> Iterator[Fault]:
    if isinstance(entry.sound, EC2NodeClass):
        yield from class_warnings(entry.sound)
        yield from _class_faults(entry, config, catalog)
    elif catalog:
        yield from zone_faults(entry, catalog)
    if isinstance(entry.sound, NodePool) and catalog:
        pool = config.pools[entry.sound.metadata.name]
        node_class = config.classes.get(pool.node_class)
        assumed = assumed_supply(node_class, catalog) if node_class else None
        class_supply = supply.get(pool.node_class, assumed)
        yield from PoolCheck(
            entry, pool, node_class, class_supply, catalog, names_of_all_types
        ).faults()


def _class_faults(entry: Entry, config: Config, catalog: Catalog | None) -> list[Fault]:
    node_class = config.classes[entry.key[1]]
    faults = [Fault(cause, path_of(field)) for field, cause in check_class(node_class)]
    if entry.left_out_of(*_STORAGE_FIELDS):
        # What remains of the volumes is not what was written, and would only mislead.
        return [fault for fault in faults if _STORAGE_FIELDS.isdisjoint(fault.path[1:2])]
    if faults:
        return faults
    pools = [pool for pool in config.pools.values() if pool.node_class == node_class.name]
    too_long = check_user_data(node_class, _longest(pools))
    faults = [Fault(cause, path_of(field)) for field, cause in too_long]
    types = {
        instance_type.name: instance_type
        for pool in pools
        for instance_type in (allowed_types(pool, catalog) if catalog else ())
    }.values()
    warnings = (Fault(cause, path_of(field)) for field, cause in disk_warnings(node_class, types))
    return faults + [replace(fault, warning=True) for fault in warnings]


def _longest(pools: Iterable[Pool]) -> list[Pool]:
    """Returns, of the pools with the same label keys and taint count, the one with the most text.

    User data is slow to render, and theirs is the longest.
    """
    alike: dict[object, list[tuple[int, Pool]]] = {}
    for pool in pools:
        pinned = {
            key: max(allowed.values, key=len, default="")
            for key, allowed in pool.requirements.terms
        }
        labels, taints = pinned | dict(pool.labels), pool.taints + pool.startup_taints
        length = len("".join([pool.name, *labels.values(), *map(str, taints)]))
        alike.setdefault((frozenset(labels), len(taints)), []).append((length, pool))
    return [max(group, key=lambda entry: entry[0])[1] for group in alike.values()]
