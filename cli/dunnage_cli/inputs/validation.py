"""Finds, all at once, everything that can be known to be wrong with an input before a launch."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dunnage.collector import collector_paused
from dunnage.config.documents import Entry, entry_of, remark_on
from dunnage.config.faults import Fault, InvalidConfig, suggestion
from dunnage.config.loader import compile_config
from dunnage.config.placeholders import NAME
from dunnage.controllers.config_checks import faults_between, faults_of
from dunnage.kube.manifests import KINDS, BadManifests, cluster_from
from dunnage.model.catalog import Catalog
from dunnage.model.cluster import Cluster
from dunnage.model.configuration import Config
from dunnage.model.supply import ClassSupply
from dunnage_cli.importing.overriding import with_overridden_settings
from dunnage_cli.inputs.catalogs import builtin_catalog, read_catalog
from dunnage_cli.inputs.files import Found, read_objects
from dunnage_cli.offline import assumed_supply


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
    objects, faults = with_overridden_settings(objects), list(faults)
    is_whole = all(fault.warning for fault in faults)
    if is_whole and not objects:
        faults.append(Fault("the input holds no objects"))
    entries = _entries(objects, _values(values or (), faults), strict, faults)
    sound = {entry.key: entry for _, entry in reversed(entries) if entry.sound}
    config = compile_config([entry.sound for entry in sound.values() if entry.sound])
    cluster = _cluster(objects, config, faults)
    written = [entry for _, entry in entries]
    for index, fault in faults_between(written, is_whole=is_whole):
        faults.append(entries[index][0].locate(fault))
    catalog = _catalog(catalog, config, cluster, faults)
    supply = {**_assumed(config, catalog), **(supply or {})}
    for source, entry in entries:
        if sound.get(entry.key) is entry:
            faults += map(source.locate, faults_of(entry, config, catalog, supply))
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


def _cluster(objects: Sequence[Found], config: Config, faults: list[Fault]) -> Cluster:
    try:
        return cluster_from((source.document for source in objects), config.buffers)
    except BadManifests as bad:
        sources = {id(source.document): source for source in objects}
        faults += (
            sources[id(fault.document)].locate(Fault(fault.cause, fault.path))
            for fault in bad.faults
        )
        return Cluster()


def _assumed(config: Config, catalog: Catalog | None) -> dict[str, ClassSupply]:
    classes = config.classes.items()
    return {name: assumed_supply(node_class, catalog) for name, node_class in classes if catalog}


def _catalog(
    given: Catalog | str | None, config: Config, cluster: Cluster, faults: list[Fault]
) -> Catalog | None:
    if given is None:
        pods = [*cluster.pods, *(buffer.pod for buffer in cluster.buffers if buffer.pod)]
        priced = [commitment.requirements for commitment in config.settings.commitments]
        priced += (overlay.requirements for overlay in config.overlays.values())
        return builtin_catalog(config.pools.values(), cluster.nodes, pods, priced)
    try:
        return read_catalog(given) if isinstance(given, str) else given
    except InvalidConfig as invalid:
        faults += invalid.faults
        return None
