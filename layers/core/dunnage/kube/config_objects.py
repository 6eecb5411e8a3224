"""Lists the configuration that is kept in the cluster, and finds a Karpenter that also reads it."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from http import HTTPStatus

from dunnage.config.documents import API_VERSIONS, CLUSTER_KINDS, plural_of
from dunnage.config.parsing import dig
from dunnage.kube.lists import Listing
from dunnage.kube.rules import timestamp
from dunnage.kube.source import Source, by_name
from dunnage.kube.transport import Json, KubeError
from dunnage.kube.unreadable import key_of

# Karpenter renews its lease every few seconds. The rest allows for a restart.
_LEASE_COUNTS_FOR = timedelta(minutes=2)


@dataclass(frozen=True, slots=True)
class ConfigObjects:
    """One complete reading of the objects, less those that are being deleted."""

    objects: tuple[Json, ...]
    undefined_kinds: frozenset[str]  # the cluster has no CRD for these
    karpenter: str  # the sign that a Karpenter is running, or ""


def read_config_objects(
    source: Source, buffer_namespaces: Collection[str], now: datetime
) -> ConfigObjects:
    """Lists each kind, and the PodTemplates of the namespaces that may hold buffers and do.

    Raises KubeError if any page of any list fails.
    """
    listings = {kind: source.listing(kind) for kind in CLUSTER_KINDS}
    leases, deployments = _karpenter_listings(source)
    source.start(*listings.values(), leases, deployments)
    objects: list[Json] = []
    undefined = set()
    for kind, listing in listings.items():
        try:
            objects += list(_typed(kind, iter(listing)))
        except KubeError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            undefined.add(kind)
    in_use = {raw["metadata"].get("namespace") for raw in objects}
    templates = [
        source.listing("PodTemplate", namespace=namespace)
        for namespace in sorted(in_use.intersection(buffer_namespaces))
    ]
    objects += _typed("PodTemplate", source.items(templates))
    return ConfigObjects(
        tuple(objects), frozenset(undefined), _sign(source, leases, deployments, now)
    )


def running_karpenter(source: Source, now: datetime) -> str:
    """Returns the sign that a Karpenter runs in the cluster, or "" if there is none."""
    leases, deployments = source.start(*_karpenter_listings(source))
    return _sign(source, leases, deployments, now)


def status_path(raw: Json) -> str:
    """Returns the path of a listed object's status."""
    metadata = raw["metadata"]
    namespace = f"/namespaces/{metadata['namespace']}" if metadata.get("namespace") else ""
    return (
        f"/apis/{raw['apiVersion']}{namespace}/{plural_of(raw['kind'])}/{metadata['name']}/status"
    )


def _typed(kind: str, items: Iterator[Json]) -> Iterator[Json]:
    """Yields the items with their kind. A finalizer that Karpenter left may hold a deleted one."""
    for raw in items:
        if not raw["metadata"].get("deletionTimestamp"):
            yield raw | {"apiVersion": API_VERSIONS[kind], "kind": kind}


def _karpenter_listings(source: Source) -> tuple[Listing, Listing]:
    return (
        source.listing("Lease", by_name("karpenter-leader-election")),
        source.listing("Deployment", labels="app.kubernetes.io/name in (karpenter)"),
    )


def _sign(source: Source, leases: Listing, deployments: Listing, now: datetime) -> str:
    sign = next(_signs(leases, deployments, now), "")
    # Any namespace can hold such a Lease or Deployment, but no Karpenter runs without its CRDs.
    try:
        if sign:
            source.listing("Karpenter NodeClaim").next_page()
    except KubeError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
        return ""
    return sign


def _signs(leases: Listing, deployments: Listing, now: datetime) -> Iterator[str]:
    for lease in leases:
        renewed = dig(lease, "spec", "holderIdentity") and dig(lease, "spec", "renewTime")
        with suppress(ValueError):  # The API server takes the year 0.
            if renewed and now - timestamp(renewed) < _LEASE_COUNTS_FOR:
                yield f"it holds the Lease {key_of(lease)}"
    # Leader election can be turned off.
    for deployment in deployments:
        if dig(deployment, "status", "readyReplicas"):
            yield f"the Deployment {key_of(deployment)} has a ready pod"
