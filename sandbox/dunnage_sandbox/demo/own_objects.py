"""Turns a user's manifests and catalog into what the simulated cluster and account take."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from dunnage.config.builtin_catalog import builtin_document
from dunnage.kube.manifests import KINDS
from dunnage.kube.transport import Json
from dunnage.model.catalog import Catalog
from dunnage_cli.inputs.files import Found
from dunnage_cli.terminal import counted
from dunnage_sandbox.cluster.reading import owner_of
from dunnage_sandbox.cluster.store import merged

MOST_PODS = 1000

_LEFT_OUT = {
    "Node": "the cluster starts with no nodes",
    "CSINode": "the cluster starts with no nodes",
    "LimitRange": "the simulated cluster does not apply its defaults",
    "RuntimeClass": "the simulated cluster does not apply its overhead",
}


def cluster_objects(sources: Iterable[Found]) -> list[Json]:
    """Returns the objects of the kinds that a plan reads, as an API server would store them."""
    return [_without_nulls(source.document) for source in sources if _is_read(source.document)]


def left_out(objects: Sequence[Json]) -> Iterator[str]:
    """Yields a warning for each part of the objects that the simulated cluster does not have."""
    for kind, why in _LEFT_OUT.items():
        if count := sum(document["kind"] == kind for document in objects):
            yield f"leaving out {counted(count, kind)}: {why}"
    if any(document.get("spec", {}).get("volumeClaimTemplates") for document in objects):
        yield "volumeClaimTemplates are left out: the simulated cluster makes no volumes"


def as_new(objects: Sequence[Json]) -> Iterator[Json]:
    """Yields the objects as new ones. A pod whose workload is in the input is left to it."""
    names = {(document["kind"], document.get("metadata", {}).get("name")) for document in objects}
    for document in sorted(objects, key=lambda document: document["kind"] == "Pod"):
        owner = owner_of(document)
        kind, name = owner.get("kind"), owner.get("name", "")
        if kind == "ReplicaSet":
            kind, name = "Deployment", name.rpartition("-")[0]
        is_made = document["kind"] == "Pod" and (
            (kind, name) in names or kind in ("DaemonSet", "Node")
        )
        has_ended = document.get("status", {}).get("phase") in ("Succeeded", "Failed")
        if document["kind"] in _LEFT_OUT or is_made or has_ended:
            continue
        metadata = document["metadata"]
        fresh = {
            "name": metadata.get("name") or metadata["generateName"].rstrip("-"),
            "ownerReferences": None,
            "deletionTimestamp": None,
        }
        yield merged(document, {"metadata": fresh, "spec": {"nodeName": None}})


def catalog_document(catalog: Catalog) -> Json:
    """Returns the built-in catalog, in the zones that the input names."""
    builtin = builtin_document(full=True)
    types = [item for item in builtin["instanceTypes"] if item["InstanceType"] in catalog.types]
    prices = {offering["instanceType"]: offering for offering in builtin["offerings"]}
    return builtin | {
        "region": catalog.region,
        "instanceTypes": types,
        "zones": [{"name": name, "id": zone_id} for name, zone_id in catalog.zones.items()],
        "offerings": [prices[name] | {"zone": zone} for name, zone in catalog.offerings],
    }


def _is_read(document: Json) -> bool:
    group = str(document.get("apiVersion", "")).rpartition("/")[0]
    return document["kind"] in KINDS and ("." not in group or group == KINDS[document["kind"]])


def _without_nulls(value: Any) -> Any:
    """Returns a document without the keys that were left blank, as an API server stores it."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_without_nulls(item) for item in value if item is not None]
    return value
