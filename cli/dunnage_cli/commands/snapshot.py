"""Runs `dunnage snapshot`, which saves a cluster, its configuration and prices for `plan`."""

import json
import shlex
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict

from dunnage.aws.catalog import fetch_catalog
from dunnage.aws.discovery import Discovery
from dunnage.aws.errors import AwsError
from dunnage.config.catalog import parse_catalog
from dunnage.config.faults import InvalidConfig
from dunnage.config.loader import load_config
from dunnage.kube.nodes import live_node_from
from dunnage.kube.transport import Json
from dunnage.ledger.catalogs import Catalogs
from dunnage.ledger.control import Control
from dunnage.ledger.ledger import Ledger
from dunnage.model.claims import State
from dunnage.model.cluster import Cluster
from dunnage.model.situation import Situation
from dunnage.model.supply import Supply
from dunnage_cli import deployment
from dunnage_cli.commands.importing import imported
from dunnage_cli.failures import BAD_INPUT, Failure
from dunnage_cli.launch_records import ANNOTATION, launch_records, without_user_data
from dunnage_cli.offline import offline_situation
from dunnage_cli.options import Format
from dunnage_cli.sources import (
    CATALOG_FILE,
    CLUSTER_FILE,
    CONFIG_FILE,
    connect_as_kubectl,
    read_cluster,
)
from dunnage_cli.target import Target
from dunnage_cli.terminal import Cell, counted, show_report, working
from dunnage_cli.versions.documents import as_yaml
from dunnage_cli.wrapping import wrapped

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
        outside, transport = deployment.reach(target), connect_as_kubectl(target)
        documents, catalog = imported(transport), None
    if catalog is None:
        with working("Fetching instance types and prices"):
            ec2, pricing = outside.client("ec2"), outside.client("pricing")
            catalog = fetch_catalog(ec2, pricing, outside.env["AWS_REGION"], outside.clock.now())
    moment = outside.clock.now().replace(microsecond=0)
    now = f"{moment:%Y-%m-%dT%H:%M:%SZ}"
    # Nothing is written until all has been read: half a cluster would replay as a whole one.
    objects = read_cluster(transport)
    with suppress(InvalidConfig):  # which a replay reports, in the file where it can be mended
        known = Situation(
            moment, Cluster(), load_config(documents), parse_catalog(catalog), Supply()
        )
        known = _as_the_stack_knows(known, stack) if has_stack else _as_labelled(known, objects)
        _annotate(objects, launch_records(known, documents))
    kinds = _save(folder, objects, documents, catalog)

    files = [CLUSTER_FILE, CONFIG_FILE] if documents else [CLUSTER_FILE]
    inputs = [word for name in files for word in ("-f", str(folder / name))]
    replay = ["dunnage", "plan", *inputs, "--catalog", str(folder / CATALOG_FILE), "--now", now]
    report = SnapshotReport(folder=str(folder), takenAt=now, objects=kinds, replay=replay)
    show_report(report, output, _lines)


def _lines(report: SnapshotReport) -> Iterator[Cell]:
    kinds = report["objects"]
    held = (counted(kinds[kind], kind.lower()) for kind in ("Node", "Pod"))
    how = "Replay it" if kinds["NodePool"] else "It has no pools. Replay it, adding yours with -f"
    yield from wrapped(f"Saved {' and '.join(held)} in {report['folder']}. {how}:")
    yield f"  {shlex.join(report['replay'])}"


def _as_the_stack_knows(situation: Situation, stack: deployment.Deployment) -> Situation:
    """Returns the situation with the ledger's claims, and what the classes select today."""
    runtime, classes = stack.runtime, {}
    ec2, ssm = runtime.client("ec2"), runtime.client("ssm")
    for name, node_class in situation.config.classes.items():
        with suppress(AwsError):  # its nodes then count as current, as they do for the reconciler
            classes[name] = Discovery(ec2, ssm, runtime.cluster, situation.now).supply(node_class)
    claims = (
        claim for claim in Ledger(stack.table).claims.values() if claim.state is not State.GONE
    )
    return replace(situation, claims=tuple(claims), supply=Supply(classes))


def _as_labelled(situation: Situation, objects: list[Json]) -> Situation:
    """Returns the situation with a claim for each Node that names one of its pools."""
    nodes = tuple(live_node_from(item) for item in objects if item["kind"] == "Node")
    inferred = offline_situation(situation.config, Cluster(nodes), situation.catalog, situation.now)
    return replace(situation, claims=tuple(replace(claim, subnet="") for claim in inferred.claims))


def _annotate(objects: list[Json], records: dict[str, str]) -> None:
    for item in objects:
        metadata = item["metadata"]
        if item["kind"] == "Node" and metadata["name"] in records:
            annotations = metadata.get("annotations") or {}
            metadata["annotations"] = annotations | {ANNOTATION: records[metadata["name"]]}


def _save(
    folder: Path, objects: list[Json], documents: list[Json], catalog: dict[str, Any]
) -> Counter[str]:
    """Writes the files, and returns the count of objects by kind."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / CATALOG_FILE).write_text(json.dumps(catalog))
    if documents:
        (folder / CONFIG_FILE).write_text(
            _NOT_TO_APPLY + as_yaml(map(without_user_data, documents))
        )
    items = ",\n".join(map(json.dumps, objects))
    (folder / CLUSTER_FILE).write_text(
        f'{{"apiVersion": "v1", "kind": "List", "items": [\n{items}\n]}}\n'
    )
    return Counter(item["kind"] for item in (*objects, *documents))
