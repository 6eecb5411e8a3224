"""Runs `dunnage plan`, which shows what the reconciler would do."""

from collections.abc import Sequence
from datetime import UTC, datetime

from dunnage.model.situation import Situation
from dunnage.planning.disks_warnings import slow_disk_notes
from dunnage.planning.planner import plan
from dunnage_cli.assumptions import assumptions
from dunnage_cli.drift_forecast import drifted_claims, forecast
from dunnage_cli.failures import BAD_INPUT, Failure
from dunnage_cli.inputs.files import Found
from dunnage_cli.inputs.live import cluster_objects
from dunnage_cli.inputs.validation import load
from dunnage_cli.offline import offline_situation
from dunnage_cli.options import Format
from dunnage_cli.plan_json import plan_json
from dunnage_cli.plan_table import plan_lines
from dunnage_cli.target import Target
from dunnage_cli.terminal import complain, show, show_json, working


def run(
    paths: list[str],
    values: list[str] | None,
    catalog: str | None,
    now: str | None,
    output: Format,
    target: Target,
    *,
    live: bool,
) -> None:
    """Plans for files, for files on a running cluster, or for the stack, as the options say."""
    moment = _moment(now)
    live = live or bool(target.kubeconfig or target.context)
    if not paths:
        _refuse_unless(live, "give -f for a plan from files, or --live for the stack's")
        _refuse_unless(not (values or catalog or now), "--set, --catalog and --now go with -f")
        _show_stacks_plan(target, output)
        return
    _refuse_unless(
        not (target.names_a_stack or target.region or target.profile),
        "a plan from files uses no stack; leave out -f, or --stack, --region and --profile",
    )
    running = _running(target) if live else []
    with working("Reading"):
        inputs = load(paths, values, catalog, beside=running)
    for warning in inputs.warnings:
        complain(warning, warning=True)
    situation = offline_situation(inputs.config, inputs.cluster, inputs.catalog, moment)
    show_plan(situation, output, assumptions(situation))


def show_plan(situation: Situation, output: Format, notes: Sequence[str] = ()) -> None:
    """Makes the plan for a situation and prints it."""
    with working("Planning"):
        planned = plan(situation)
        notes = [*notes, *slow_disk_notes(planned.launches, situation.config)]
        drifted = drifted_claims(situation)
        if drifted - {removal.claim for removal in planned.removals}:
            notes = [*notes, forecast(situation, drifted)]
    if output is Format.JSON:
        show_json(plan_json(planned, situation, notes))
    else:
        show(plan_lines(planned, situation, notes))


def _refuse_unless(holds: bool, cause: str) -> None:
    if not holds:
        raise Failure(cause, BAD_INPUT)


def _show_stacks_plan(target: Target, output: Format) -> None:
    from dunnage_cli.deployment import connect

    with working("Reading the cluster and the account"):
        situation = connect(target).situation()
    notes = []
    if situation.config.settings.shadow:
        notes.append("the stack is in shadow mode, so none of this will be done")
    show_plan(situation, output, notes)


def _running(target: Target) -> list[Found]:
    """Returns the objects of the cluster that kubectl points at. It needs no stack and no AWS."""
    from dunnage.kube import https

    transport = https.connect_kubeconfig(target.kubeconfig, target.context)
    with working("Reading the cluster"):
        return [Found(item, "the cluster") for item in cluster_objects(transport)]


def _moment(written: str | None) -> datetime:
    if written is None:
        return datetime.now(UTC)
    try:
        moment = datetime.fromisoformat(written.strip().upper())
    except ValueError:
        moment = None
    if moment is None or not 1970 < moment.year < 9000:
        cause = f"--now takes a time such as 2026-08-03T12:00:00Z, not {written!r}"
        raise Failure(cause, BAD_INPUT)
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
