"""`dunnage plan`: what the reconciler would do."""

from collections.abc import Sequence
from datetime import UTC, datetime

from dunnage.model.situation import Situation
from dunnage.planning.planner import plan
from dunnage_cli.failures import BAD_INPUT, Failure
from dunnage_cli.inputs.validation import load
from dunnage_cli.offline import assumptions, offline_situation
from dunnage_cli.options import Format
from dunnage_cli.plan_json import plan_json
from dunnage_cli.plan_table import plan_lines
from dunnage_cli.terminal import complain, show, show_json, working


def run(
    paths: list[str], values: list[str] | None, catalog: str | None, now: str | None, output: Format
) -> None:
    moment = _moment(now)
    with working("Reading"):
        inputs = load(paths, values, catalog)
    for warning in inputs.warnings:
        complain(warning, warning=True)
    situation = offline_situation(inputs.config, inputs.cluster, inputs.catalog, moment)
    show_plan(situation, output, list(assumptions(situation)))


def show_plan(situation: Situation, output: Format, notes: Sequence[str] = ()) -> None:
    with working("Planning"):
        made = plan(situation)
    if output is Format.JSON:
        show_json(plan_json(made, situation, notes))
    else:
        show(plan_lines(made, situation, notes))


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
