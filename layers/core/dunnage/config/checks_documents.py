"""Finds faults that lie between documents, and settings that would have no effect."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from dunnage.config.documents import Entry
from dunnage.config.faults import Fault, suggestion
from dunnage.config.kubelet_settings import kubelet_settings, reserved_cpus
from dunnage.config.parsing import dig
from dunnage.config.placeholders import is_unfilled
from dunnage.config.schema.limits import EVERY_ZONE
from dunnage.config.schema.node_class import EC2NodeClass
from dunnage.config.schema.node_pool import MAX_REPLICAS, NodePool
from dunnage.config.user_parts import MAX_USER_DATA, BadUserData
from dunnage.model.catalog import Catalog
from dunnage.model.resources import CPU

ZONE_NAME = re.compile(
    r"[a-z]{2}(-gov)?-(central|(north|south)?(east|west)?)-[1-9](-[a-z]{3}-[1-9])?[a-f]"
)

_NAME = ("metadata", "name")
CLASS_NAME = ("spec", "template", "spec", "nodeClassRef", "name")
_ZONE_CAPS = ("spec", "limits", "nodesPerZone")


def conflicts(entries: Sequence[Entry], *, is_whole: bool = True) -> Iterator[tuple[int, Fault]]:
    """Yields duplicates that differ and references to missing classes, with the entry's index.

    Unless the input `is_whole`, no class is called missing: it may be in a file that was not read.
    """
    classes = [name for kind, name in (entry.key for entry in entries) if kind == "EC2NodeClass"]
    first: dict[tuple[str, str], Entry] = {}
    for index, entry in enumerate(entries):
        kind, name = entry.key
        earlier = first.setdefault((kind, "" if kind == "Settings" else name), entry)
        if earlier.sound and entry.sound and earlier.sound != entry.sound:
            which = "Settings" if kind == "Settings" else f"{kind} of this name"
            yield index, Fault(f"another {which} is in the input, and they differ", _NAME)
        class_name = dig(entry.document, *CLASS_NAME)
        is_named = isinstance(class_name, str | int) and all(
            fault.path != CLASS_NAME or fault.warning for fault in entry.faults
        )
        if is_whole and is_named and str(class_name) not in classes:
            cause = f"no EC2NodeClass named {class_name} is in the input"
            yield index, Fault(cause + suggestion(str(class_name), classes), CLASS_NAME)


def excess_replicas(entries: Sequence[Entry]) -> Iterator[tuple[int, Fault]]:
    """Yields a fault, with the entry's index, for each static pool past `MAX_REPLICAS` in all."""
    accepted: dict[str, int] = {}
    for index, entry in enumerate(entries):
        if not isinstance(entry.sound, NodePool) or not (replicas := entry.sound.spec.replicas):
            continue
        name = entry.sound.metadata.name
        others = sum(accepted.values()) - accepted.get(name, 0)
        if others + replicas <= MAX_REPLICAS:
            accepted[name] = replicas
        else:
            beside = f" beside {others:,} in other pools" if others else ""
            cause = f"is {replicas:,}{beside}; static pools may have {MAX_REPLICAS:,} nodes in all"
            yield index, Fault(cause, ("spec", "replicas"))


def zone_faults(entry: Entry, catalog: Catalog) -> Iterator[Fault]:
    """Yields a fault for each cap on a zone that the catalog lacks, as it would cap nothing."""
    caps = dig(entry.document, *_ZONE_CAPS)
    for zone in caps if isinstance(caps, dict) else ():
        if zone != EVERY_ZONE and zone not in catalog.zones and not is_unfilled(zone):
            is_near = catalog.approximate or zone[:-1] == catalog.region
            may_exist = is_near and ZONE_NAME.fullmatch(zone) is not None
            yield Fault(no_such_zone(zone, catalog), (*_ZONE_CAPS, zone), warning=may_exist)


def no_such_zone(zone: str, catalog: Catalog) -> str:
    """Returns the message for a zone that the catalog lacks."""
    return f"{zone} is not among the catalog's zones, which are {', '.join(catalog.zones)}"


def class_warnings(document: EC2NodeClass) -> Iterator[Fault]:
    """Yields a warning for each field of a class that is read but has no effect."""
    if len(document.spec.user_data) > MAX_USER_DATA:
        return
    node_class = document.compiled()
    with suppress(BadUserData):  # `check_class` reports this, and the size
        kubelet = kubelet_settings(node_class)
        if reserved_cpus(node_class) and CPU in {*kubelet.kube_reserved, *kubelet.system_reserved}:
            cause = "sets reserved-cpus, so the cpu of kubeReserved and systemReserved is not used"
            yield Fault(cause, ("spec", "userData"), warning=True)
