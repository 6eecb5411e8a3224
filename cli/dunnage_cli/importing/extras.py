"""Lists what Karpenter has besides pools and classes: its controller, overlays and buffers."""

from collections.abc import Iterator
from http import HTTPStatus

from dunnage.config.documents import API_VERSIONS, entry_of
from dunnage.config.parsing import dig
from dunnage.kube.source import Source, by_name
from dunnage.kube.transport import Json, KubeError, Transport
from dunnage.model.workers import SERIAL
from dunnage_cli.importing.controller import DEPLOYMENTS, Controller, controller_from
from dunnage_cli.terminal import complain, counted


def live_controller(transport: Transport) -> Controller:
    """Returns the options of the cluster's Karpenter, or its defaults if it cannot be found."""
    deployments = _listed(transport, "Deployment", labels=DEPLOYMENTS)
    return controller_from(deployments[0]) if deployments else Controller()


def gated_objects(transport: Transport, kind: str, controller: Controller) -> list[Json]:
    """Returns the NodeOverlays or CapacityBuffers, unless the gate of that name is off."""
    objects = list(_documents(kind, _listed(transport, kind)))
    if objects and controller.ignores(kind):
        skipped = counted(len(objects), kind)
        complain(f"skipped {skipped}, as Karpenter's {kind} gate is off", warning=True)
        return []
    return objects


def pod_templates(transport: Transport, buffers: list[Json]) -> Iterator[Json]:
    """Yields the PodTemplates that the buffers name, without their commands and environment."""
    keys = {
        (buffer["metadata"]["namespace"], name)
        for buffer in buffers
        if (name := dig(buffer, "spec", "podTemplateRef", "name"))
    }
    for namespace, name in sorted(keys):
        named = _listed(transport, "PodTemplate", by_name(name), namespace=namespace)
        yield from _documents("PodTemplate", named)


def _documents(kind: str, items: list[Json]) -> Iterator[Json]:
    """Yields the part of each object that is configuration."""
    for raw in items:
        entry = entry_of(raw | {"apiVersion": API_VERSIONS[kind], "kind": kind}, {}, strict=False)
        if entry and not raw["metadata"].get("deletionTimestamp"):
            yield entry.document


def _listed(
    transport: Transport, kind: str, fields: str = "", *, namespace: str = "", labels: str = ""
) -> list[Json]:
    """Returns the objects of a kind, or none if it has no CRD or may not be listed."""
    source = Source(transport, lambda: None, SERIAL)
    try:
        return list(source.listing(kind, fields, namespace=namespace, labels=labels))
    except KubeError as error:
        if error.status == HTTPStatus.FORBIDDEN:
            complain(f"you may not list {kind}s, so none is read", warning=True)
        elif error.status != HTTPStatus.NOT_FOUND:
            raise
        return []
