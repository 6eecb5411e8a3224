"""Runs `dunnage import`, which prints a live Karpenter's configuration for Dunnage."""

import sys
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import TypedDict

from dunnage.config.documents import remark_on
from dunnage.config.faults import Fault, InvalidConfig, suggestion
from dunnage.config.parsing import dig
from dunnage.kube import https
from dunnage.kube.transport import Json, Transport
from dunnage_cli.failures import BAD_INPUT, Failure
from dunnage_cli.importing.controller import Controller
from dunnage_cli.importing.extras import gated_objects, live_controller, pod_templates
from dunnage_cli.importing.pools import class_name_of, pool_differences, with_capacity_types
from dunnage_cli.inputs.files import Found
from dunnage_cli.inputs.live import karpenter_objects
from dunnage_cli.inputs.validation import validated
from dunnage_cli.options import Markup
from dunnage_cli.terminal import complain, show_json
from dunnage_cli.versions.documents import as_yaml

_RESERVATIONS = ("spec", "capacityReservationSelectorTerms")


class ImportReport(TypedDict):
    """The imported documents as a Kubernetes List, which `apply` reads."""

    apiVersion: str
    kind: str
    items: list[Json]


def run(kubeconfig: str | None, context: str | None, pools: list[str], output: Markup) -> None:
    """Prints the documents, and warns of whatever in them will not carry over."""
    transport = https.connect_kubeconfig(kubeconfig, context)
    controller = live_controller(transport)
    documents = imported(transport, pools, controller)
    if not documents:
        raise Failure("the cluster has no karpenter.sh/v1 NodePool to import")
    documents += gated_objects(transport, "NodeOverlay", controller)
    if pools:  # applying one more pool must not replace the Settings that are in force
        complain("with --pool, the Settings and any CapacityBuffers are left out", warning=True)
    else:
        buffers = gated_objects(transport, "CapacityBuffer", controller)
        documents += [*buffers, *pod_templates(transport, buffers), controller.settings()]
        for difference in controller.differences():
            complain(difference, warning=True)
    for fault in _faults(documents, controller):
        complain(fault, warning=True)
    if output is Markup.JSON:
        show_json(ImportReport(apiVersion="v1", kind="List", items=documents))
    else:
        sys.stdout.write(as_yaml(documents))


def imported(
    transport: Transport, names: Collection[str] = (), controller: Controller | None = None
) -> list[Json]:
    """Returns the named pools, or else all pools, and the classes that they use.

    Each pool names the capacity types that Karpenter buys for it.
    """
    objects = karpenter_objects(transport)
    known, classes = (
        {item["metadata"]["name"]: item for item in objects if item["kind"] == kind}
        for kind in ("NodePool", "EC2NodeClass")
    )
    for name in names:
        if name not in known:
            raise Failure(f"the cluster has no NodePool {name}{suggestion(name, known)}", BAD_INPUT)
    may_reserve = _may_reserve(controller or Controller())
    pools = []
    for name in dict.fromkeys(names) or known:
        if remark := remark_on(known[name], ()):
            complain(f"NodePool/{name}: {remark.cause}", warning=True)
        else:
            reserves = may_reserve and dig(classes.get(class_name_of(known[name])), *_RESERVATIONS)
            pools.append(with_capacity_types(known[name], uses_reservations=bool(reserves)))
    used = set(map(class_name_of, pools))
    return [*pools, *(item for name, item in classes.items() if name in used)]


def _may_reserve(controller: Controller) -> bool:
    return controller.has_gate("ReservedCapacity", by_default=True)


def _faults(documents: list[Json], controller: Controller) -> Iterator[Fault]:
    """Yields the documents' faults. None stops the import, as the files are where to mend them."""
    try:
        faults = validated([Found(document, "") for document in documents]).warnings
    except InvalidConfig as invalid:
        faults = invalid.faults
    for fault in faults:
        yield fault if fault.warning else replace(fault, cause=f"{fault.cause} (stops `apply`)")
    for document in documents:
        locate = Found(document, "").locate
        if document["kind"] == "NodePool":
            yield from map(locate, pool_differences(document, controller))
        elif dig(document, *_RESERVATIONS) and not _may_reserve(controller):
            cause = (
                "Karpenter's ReservedCapacity gate is off, but Dunnage uses these in any pool that "
                "allows the capacity type reserved"
            )
            yield locate(Fault(cause, _RESERVATIONS, warning=True))
