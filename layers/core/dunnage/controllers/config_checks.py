"""Makes the checks that a configuration must pass, whether it comes from files or the cluster."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

from dunnage.bootstrap.checks import check_user_data
from dunnage.config.checks_buffers import buffer_faults
from dunnage.config.checks_documents import class_warnings, conflicts, excess_replicas, zone_faults
from dunnage.config.checks_pools import PoolCheck, allowed_types
from dunnage.config.checks_prices import price_faults
from dunnage.config.checks_storage import check_class
from dunnage.config.documents import Entry
from dunnage.config.faults import Fault, path_of
from dunnage.config.schema.buffers import PodTemplate
from dunnage.config.schema.node_class import EC2NodeClass
from dunnage.config.schema.node_pool import NodePool
from dunnage.kube.buffers import template_faults
from dunnage.model.catalog import Catalog
from dunnage.model.configuration import Config
from dunnage.model.pools import Pool
from dunnage.model.supply import ClassSupply
from dunnage.planning.disks_warnings import disk_warnings

_STORAGE_FIELDS = {"blockDeviceMappings", "ephemeralStorage", "amiFamily", "amiSelectorTerms"}


def faults_between(
    entries: Sequence[Entry], *, is_whole: bool = True
) -> Iterator[tuple[int, Fault]]:
    """Yields the faults that lie between documents, each with the index of its entry.

    Unless the input `is_whole`, nothing is called missing: it may be in a file that was not read.
    """
    yield from conflicts(entries, is_whole=is_whole)
    yield from excess_replicas(entries)
    yield from buffer_faults(entries, is_whole=is_whole)


def faults_of(
    entry: Entry, config: Config, catalog: Catalog | None, supply: Mapping[str, ClassSupply]
) -> Iterator[Fault]:
    """Yields the faults of one document that its schema cannot find. `supply` is by class."""
    if isinstance(entry.sound, EC2NodeClass):
        yield from class_warnings(entry.sound)
        yield from _class_faults(entry, config, catalog)
    elif isinstance(entry.sound, PodTemplate):
        yield from (Fault(cause, path) for path, cause in template_faults(entry.sound.template))
    elif catalog:
        yield from zone_faults(entry, catalog)
        yield from price_faults(entry, config, catalog, names_of_all_types)
    if isinstance(entry.sound, NodePool) and catalog:
        pool = config.pools[entry.sound.metadata.name]
        node_class, class_supply = config.classes.get(pool.node_class), supply.get(pool.node_class)
        yield from PoolCheck(
            entry, pool, node_class, class_supply, catalog, names_of_all_types
        ).faults()


@cache
def names_of_all_types() -> frozenset[str]:
    """Returns every instance type that the installed AWS SDK knows of, in any region."""
    from botocore.loaders import Loader

    shapes = Loader().load_service_model("ec2", "service-2")["shapes"]
    return frozenset(shapes["InstanceType"]["enum"])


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
