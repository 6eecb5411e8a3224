"""Reads the situation that `plan` and `savings` work on, from files, a cluster or a stack."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from dunnage.collector import collector_paused
from dunnage.kube.transport import Json, Transport
from dunnage.model.labels import NODE_CLASS
from dunnage.model.situation import Situation
from dunnage_cli.failures import BAD_INPUT, Failure
from dunnage_cli.inputs.files import Found, read_objects
from dunnage_cli.inputs.live import cluster_objects
from dunnage_cli.inputs.validation import validated
from dunnage_cli.launch_records import configuration_digest, read_records, with_records
from dunnage_cli.offline import offline_situation
from dunnage_cli.target import Target
from dunnage_cli.terminal import complain, working

CLUSTER_FILE, CONFIG_FILE, CATALOG_FILE = "cluster.json", "config.yaml", "catalog.json"


@dataclass(frozen=True, slots=True)
class Reading:
    """A situation, and what was guessed in reading it."""

    situation: Situation
    notes: Sequence[str] = ()
    is_what_if: bool = False  # the configuration is not the one that its snapshot was taken with
    has_settings: bool = True  # the input has Dunnage's Settings, or is a stack's

    def once_adopted(self) -> "Reading":
        """Returns the reading to forecast from.

        A cluster with neither Settings nor nodes of Dunnage's would get guided placement.
        """
        config, nodes = self.situation.config, self.situation.cluster.nodes
        if self.has_settings or not nodes or any(NODE_CLASS in node.labels for node in nodes):
            return self
        guided = replace(config, settings=replace(config.settings, is_guided=True))
        note = "the input has no Settings, so the forecast assumes `placement: Guided`"
        return replace(
            self, situation=replace(self.situation, config=guided), notes=[*self.notes, note]
        )


def read_files(
    paths: Sequence[str],
    values: Sequence[str] | None,
    catalog: str | None,
    now: datetime | None,
    beside: Sequence[Json] = (),
) -> Reading:
    """Reads files, with a cluster's objects `beside` them, and prints any warnings.

    A snapshot brings its own prices and time, unless `catalog` or `now` is given.
    """
    paths, saved_catalog = _with_snapshots_opened(paths)
    with working("Reading"), collector_paused():
        objects, faults = read_objects(paths)
        objects += (Found(item, "the cluster") for item in beside)
        inputs = validated(objects, values, catalog or saved_catalog, faults=faults)
    for warning in inputs.warnings:
        complain(warning, warning=True)
    records = read_records(objects)
    taken_at = max((record.taken_at for record in records.values()), default=datetime.now(UTC))
    situation = offline_situation(inputs.config, inputs.cluster, inputs.catalog, now or taken_at)
    digests = {record.configuration_digest for record in records.values()}
    is_what_if = bool(digests) and digests != {configuration_digest(inputs.documents)}
    has_settings = any(document["kind"] == "Settings" for document in inputs.documents)
    return Reading(*with_records(situation, records), is_what_if, has_settings)


def read_stack(target: Target) -> Situation:
    """Returns the situation that the stack's reconciler would plan from."""
    from dunnage_cli.deployment import connect

    with working("Reading the cluster and the account"):
        return connect(target).situation()


def connect_as_kubectl(target: Target) -> Transport:
    """Connects to the cluster that kubectl points at. It needs no stack and no AWS."""
    from dunnage.kube import https

    return https.connect_kubeconfig(target.kubeconfig, target.context)


def read_cluster(transport: Transport) -> list[Json]:
    """Returns the objects of a running cluster that a plan reads."""
    with working("Reading the cluster"):
        return list(cluster_objects(transport))


def names_a_stack(target: Target) -> bool:
    """Returns whether any option was given that only a stack has a use for."""
    return bool(target.names_a_stack or target.region or target.profile)


def refuse_unless(holds: bool, cause: str) -> None:
    """Ends the command as for bad input, unless the condition holds."""
    if not holds:
        raise Failure(cause, BAD_INPUT)


def moment_of(written: str | None) -> datetime | None:
    """Returns the time that `--now` gives, if it was given."""
    if written is None:
        return None
    try:
        moment = datetime.fromisoformat(written.strip().upper())
    except ValueError:
        moment = None
    if moment is None or not 1970 < moment.year < 9000:
        cause = f"--now takes a time such as 2026-08-03T12:00:00Z, not {written!r}"
        raise Failure(cause, BAD_INPUT)
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _with_snapshots_opened(paths: Sequence[str]) -> tuple[list[str], str | None]:
    """Returns the paths with a snapshot's folder replaced by its files, and apart its catalog."""
    files: list[str] = []
    catalog = None
    for path in paths:
        saved = Path(path, CATALOG_FILE)
        if path and saved.is_file() and Path(path, CLUSTER_FILE).is_file():
            catalog = str(saved)
            files += (str(file) for file in sorted(Path(path).iterdir()) if _is_manifest(file))
        else:
            files.append(path)
    return files, catalog


def _is_manifest(file: Path) -> bool:
    return file.suffix in (".json", ".yaml", ".yml") and file.name != CATALOG_FILE
