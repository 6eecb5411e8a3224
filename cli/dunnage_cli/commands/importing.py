"""Runs `dunnage import`, which prints a live Karpenter's pools and classes for Dunnage."""

import sys
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import TypedDict

from dunnage.config.documents import remark_on
from dunnage.config.faults import Fault, InvalidConfig, suggestion
from dunnage.config.parsing import dig
from dunnage.kube import https
from dunnage.kube.rivals import rival_from
from dunnage.kube.transport import Json, Transport
from dunnage_cli.failures import BAD_INPUT, Failure
from dunnage_cli.inputs.files import Found
from dunnage_cli.inputs.live import karpenter_objects
from dunnage_cli.inputs.validation import validated
from dunnage_cli.options import Markup
from dunnage_cli.terminal import complain, show_json
from dunnage_cli.versions.documents import as_yaml


class ImportReport(TypedDict):
    """The imported documents as a Kubernetes List, which `apply` reads."""

    apiVersion: str
    kind: str
    items: list[Json]


def run(kubeconfig: str | None, context: str | None, pools: list[str], output: Markup) -> None:
    """Prints the documents, and warns of whatever in them will not carry over."""
    documents = imported(https.connect_kubeconfig(kubeconfig, context), pools)
    if not documents:
        raise Failure("the cluster has no karpenter.sh/v1 NodePool to import")
    for fault in _faults(documents):
        complain(fault, warning=True)
    if output is Markup.JSON:
        show_json(ImportReport(apiVersion="v1", kind="List", items=documents))
    else:
        sys.stdout.write(as_yaml(documents))


def imported(transport: Transport, names: Collection[str] = ()) -> list[Json]:
    """Returns the named pools, or else all pools, and the classes that they use."""
    objects = karpenter_objects(transport)
    known = {item["metadata"]["name"]: item for item in objects if item["kind"] == "NodePool"}
    for name in names:
        if name not in known:
            raise Failure(f"the cluster has no NodePool {name}{suggestion(name, known)}", BAD_INPUT)
    pools = []
    for name in dict.fromkeys(names) or known:
        if remark := remark_on(known[name], ()):
            complain(f"NodePool/{name}: {remark.cause}", warning=True)
        else:
            pools.append(known[name])
    used = {dig(pool, "spec", "template", "spec", "nodeClassRef", "name") for pool in pools}
    classes = (item for item in objects if item["kind"] == "EC2NodeClass")
    return [*pools, *(item for item in classes if item["metadata"]["name"] in used)]


def _faults(documents: list[Json]) -> Iterator[Fault]:
    """Yields the documents' faults. None stops the import, as the files are where to mend them."""
    try:
        faults = validated([Found(document, "") for document in documents]).warnings
    except InvalidConfig as invalid:
        faults = invalid.faults
    for fault in faults:
        yield fault if fault.warning else replace(fault, cause=f"{fault.cause} (stops `apply`)")
    for document in documents:
        is_dynamic = document["kind"] == "NodePool" and "replicas" not in document["spec"]
        if is_dynamic and rival_from(document, set()) is None:
            cause = "a limit of 0 will stop Dunnage too; put back the real one"
            yield Found(document, "").locate(Fault(cause, ("spec", "limits")))
