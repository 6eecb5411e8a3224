"""Runs `dunnage plan`, which shows what the reconciler would do."""

from collections.abc import Sequence
from dataclasses import replace

from dunnage.model.claims import Reason
from dunnage.model.situation import Situation
from dunnage.planning.disks_warnings import slow_disk_notes
from dunnage.planning.planner import plan
from dunnage_cli import sources
from dunnage_cli.assumptions import assumptions
from dunnage_cli.drift_forecast import drifted_claims, forecast
from dunnage_cli.options import Format
from dunnage_cli.plan_json import plan_json
from dunnage_cli.plan_table import plan_lines
from dunnage_cli.sources import Reading, refuse_unless
from dunnage_cli.target import Target
from dunnage_cli.terminal import show, show_json, working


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
    moment = sources.moment_of(now)
    live = live or bool(target.kubeconfig or target.context)
    if not paths:
        refuse_unless(live, "give -f for a plan from files, or --live for the stack's")
        refuse_unless(not (values or catalog or now), "--set, --catalog and --now go with -f")
        situation = sources.read_stack(target)
        shadow = "the stack is in shadow mode, so none of this will be done"
        show_plan(situation, output, [shadow] if situation.config.settings.shadow else [])
        return
    refuse_unless(
        not sources.names_a_stack(target),
        "a plan from files uses no stack; leave out -f, or --stack, --region and --profile",
    )
    running = sources.read_cluster(sources.connect_as_kubectl(target)) if live else []
    reading = sources.read_files(paths, values, catalog, moment, running)
    notes = [*assumptions(reading.situation), *reading.notes]
    ahead = replace(reading, notes=()).once_adopted()
    show_plan(reading.situation, output, notes, is_what_if=reading.is_what_if, ahead=ahead)


def show_plan(
    situation: Situation,
    output: Format,
    notes: Sequence[str] = (),
    *,
    is_what_if: bool = False,
    ahead: Reading | None = None,
) -> None:
    """Makes the plan for a situation and prints it.

    For a what-if, or if nodes have drifted or expired, it also says where the replacements end.
    That forecast starts from `ahead`, if it is given.
    """
    ahead = ahead or Reading(situation)
    with working("Planning"):
        planned = plan(situation)
        notes = [*notes, *slow_disk_notes(planned.launches, situation.config)]
        has_expired = any(removal.reason is Reason.EXPIRED for removal in planned.removals)
        is_due = has_expired or bool(drifted_claims(situation))
        ending = forecast(ahead.situation) if is_what_if or is_due else None
    notes += (*ending.notes, *ahead.notes) if ending else ()
    if output is Format.JSON:
        show_json({**plan_json(planned, situation, notes), "forecast": ending and ending.report})
    else:
        show(plan_lines(planned, situation, notes))
