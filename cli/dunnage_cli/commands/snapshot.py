"""Runs `dunnage snapshot`, which saves a cluster, its configuration and prices for `plan`."""

import json
import shlex
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypedDict

from dunnage.aws.catalog import fetch_catalog
from dunnage.kube import https
from dunnage.kube.transport import Json, Transport
from dunnage.ledger.catalogs import Catalogs
from dunnage.ledger.control import Control
from dunnage_cli import deployment
from dunnage_cli.commands.importing import imported
from dunnage_cli.failures import BAD_INPUT, Failure
from dunnage_cli.inputs.live import cluster_objects
from dunnage_cli.options import Format
from dunnage_cli.target import Target
from dunnage_cli.terminal import Cell, counted, show_report, working
from dunnage_cli.versions.documents import as_yaml

_CLUSTER, _CONFIG, _CATALOG = "cluster.json", "config.yaml", "catalog.json"
_NOT_TO_APPLY = "# For `dunnage plan` only: userData has been left out.\n"


class SnapshotReport(TypedDict):
    """A snapshot that has been saved."""

    folder: str
    takenAt: str
    objects: Counter[str]  # by kind
    replay: list[str]  # the command that plans from it


def run(target: Target, folder: Path, *, has_stack: bool, output: Format) -> None:
    """Saves a snapshot in a new or empty folder, and prints how to replay it."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise Failure(f"{folder} exists and is not an empty folder", BAD_INPUT)
    if target.names_a_stack and not has_stack:
        raise Failure("--stack does not go with --no-stack", BAD_INPUT)
    if has_stack:
        stack = deployment.connect(target)
        outside, transport = stack.outside, stack.runtime.transport
        control = Control(stack.table)
        applied = control.applied(control.switches().config_version)
        documents, catalog = applied.documents if applied else [], Catalogs(stack.table).get()
    else:
        outside = deployment.reach(target)
        transport = https.connect_kubeconfig(target.kubeconfig, target.context)
        documents, catalog = imported(transport), None
    if catalog is None:
        with working("Fetching instance types and prices"):
            ec2, pricing = outside.client("ec2"), outside.client("pricing")
            catalog = fetch_catalog(ec2, pricing, outside.env["AWS_REGION"], outside.clock.now())
    now = f"{outside.clock.now():%Y-%m-%dT%H:%M:%SZ}"
    kinds = _save(folder, transport, documents, catalog)

    files = [_CLUSTER, _CONFIG] if documents else [_CLUSTER]
    inputs = [word for name in files for word in ("-f", str(folder / name))]
    replay = ["dunnage", "plan", *inputs, "--catalog", str(folder / _CATALOG), "--now", now]
    report = SnapshotReport(folder=str(folder), takenAt=now, objects=kinds, replay=replay)
    show_report(report, output, _lines)


def _lines(report: SnapshotReport) -> Iterator[Cell]:
    kinds = report["objects"]
    held = (counted(kinds[kind], kind.lower()) for kind in ("Node", "Pod"))
    how = "Replay it" if kinds["NodePool"] else "It has no pools. Replay it, adding yours with -f"
    yield f"Saved {' and '.join(held)} in {report['folder']}. {how}:"
    yield f"  {shlex.join(report['replay'])}"


def _save(
    folder: Path, transport: Transport, documents: list[Json], catalog: dict[str, Any]
) -> Counter[str]:
    """Writes the files, and returns the count of objects by kind.

    Nothing is written until all has been read: half a cluster would replay as a whole one.
    """
    with working("Reading the cluster"):
        objects = list(cluster_objects(transport))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _CATALOG).write_text(json.dumps(catalog))
    if documents:
        (folder / _CONFIG).write_text(_NOT_TO_APPLY + as_yaml(map(_without_user_data, documents)))
    items = ",\n".join(map(json.dumps, objects))
    (folder / _CLUSTER).write_text(
        f'{{"apiVersion": "v1", "kind": "List", "items": [\n{items}\n]}}\n'
    )
    return Counter(item["kind"] for item in (*objects, *documents))


def _without_user_data(document: Json) -> Json:
    spec = document.get("spec") or {}
    return document | {"spec": {name: part for name, part in spec.items() if name != "userData"}}
