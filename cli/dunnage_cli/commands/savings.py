"""Runs `dunnage savings`, which shows what a cluster costs and what it would cost."""

import sys
from collections.abc import Sequence
from datetime import datetime

from dunnage.config.parsing import dig
from dunnage.kube.transport import Json, KubeError
from dunnage.model.labels import NODE_CLASS
from dunnage_cli import sources
from dunnage_cli.assumptions import lacking_in_files
from dunnage_cli.options import ReportFormat
from dunnage_cli.savings.page import page
from dunnage_cli.savings.report import savings_report
from dunnage_cli.savings.text import report_lines
from dunnage_cli.sources import Reading, refuse_unless
from dunnage_cli.target import Target
from dunnage_cli.terminal import progress, show, show_json


def run(
    paths: list[str],
    values: list[str] | None,
    catalog: str | None,
    now: str | None,
    output: ReportFormat,
    target: Target,
    *,
    live: bool,
) -> None:
    """Reports on files, on a running cluster or on the stack's, as the options say."""
    live = live or bool(target.kubeconfig or target.context)
    refuse_unless(bool(paths) or live, "give -f for files or a snapshot, or --live for a cluster")
    reading = _read(paths, values, catalog, sources.moment_of(now), target, live=live)
    cluster = reading.situation.cluster
    refuse_unless(
        bool(cluster.nodes or cluster.pods or reading.situation.config.pools),
        "the input has no nodes or pods; add -f with `kubectl get nodes,pods,ds,pdb -A -o json`",
    )
    with progress() as on_progress:
        report = savings_report(reading.situation, reading.notes, on_progress)
    if output is ReportFormat.JSON:
        show_json(report)
    elif output is ReportFormat.HTML:
        sys.stdout.write(page(report))
    else:
        show(report_lines(report))


def _read(
    paths: Sequence[str],
    values: Sequence[str] | None,
    catalog: str | None,
    now: datetime | None,
    target: Target,
    *,
    live: bool,
) -> Reading:
    """Reads the files and the cluster. Without files, the pools are Karpenter's or the stack's."""
    is_offline = bool(paths or values or catalog or now)
    if sources.names_a_stack(target):
        cause = "--stack, --region and --profile do not go with -f, --set, --catalog or --now"
        refuse_unless(not is_offline, cause)
        return Reading(sources.read_stack(target))
    running: list[Json] = []
    if live:
        try:
            transport = sources.connect_as_kubectl(target)
        except KubeError:
            if is_offline or target.kubectl_options:
                raise
            return Reading(sources.read_stack(target))
        running = sources.read_cluster(transport)
        if not is_offline and any(dig(item, "metadata", "labels", NODE_CLASS) for item in running):
            return _of_the_stack_that_runs(running, target)
        if not paths:
            from dunnage_cli.commands.importing import imported

            running += imported(transport)
    reading = sources.read_files(paths, values, catalog, now, running).once_adopted()
    return Reading(reading.situation, [*lacking_in_files(reading.situation), *reading.notes])


def _of_the_stack_that_runs(running: Sequence[Json], target: Target) -> Reading:
    """Reads the default stack, for a cluster that has Dunnage's nodes, and checks that it fits."""
    situation = sources.read_stack(target)
    uids = {dig(item, "metadata", "uid") for item in running if item["kind"] == "Node"}
    refuse_unless(
        any(node.uid in uids for node in situation.cluster.nodes),
        f"stack {target.stack} does not scale the cluster that kubectl points at; "
        "name its own with --stack, or give its pools with -f",
    )
    return Reading(situation)
