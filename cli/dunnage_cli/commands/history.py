"""Runs `dunnage history` and `dunnage rollback`, over the versions that have been applied."""

import sys
from collections.abc import Sequence
from datetime import datetime
from typing import TypedDict

from dunnage.ledger.control import Applied, Control
from dunnage_cli.deployment import connect
from dunnage_cli.failures import BAD_INPUT, Failure
from dunnage_cli.options import Format
from dunnage_cli.target import Target
from dunnage_cli.terminal import Cell, show_json, show_report, table
from dunnage_cli.versions.documents import ChangeReport, as_yaml, changes
from dunnage_cli.versions.proposal import Proposal, stored_objects
from dunnage_cli.wrapping import WIDTH, labelled, wrapped

_LEAST_ROOM = 24  # for the changes, beside the other columns


class VersionReport(TypedDict):
    """A version of the configuration, and how it differs from the one before."""

    version: int
    appliedAt: str
    appliedBy: str  # the caller's ARN
    changes: list[ChangeReport]


def history(target: Target, version: int | None, output: Format) -> None:
    """Lists every version, or prints one version's documents."""
    control = Control(connect(target).table)
    if version is None:
        show_report(_report(control.history()), output, _lines)
    elif output is Format.JSON:
        show_json(_applied(control, version).documents)
    else:
        sys.stdout.write(as_yaml(_applied(control, version).documents))


def rollback(
    target: Target, version: int | None, *, dry_run: bool, output: Format, is_sure: bool = False
) -> None:
    """Checks an earlier version anew and stores it as the next, so that history only grows."""
    deployment = connect(target, to_write=not dry_run)
    proposal = Proposal(deployment)
    if version is None:
        if proposal.current is None or proposal.current.version == 1:
            raise Failure("there is no earlier version to go back to")
        version = proposal.current.version - 1
    wanted = stored_objects(_applied(Control(deployment.table), version))
    proposal.submit(wanted, None, dry_run=dry_run, output=output, is_sure=is_sure)


def _applied(control: Control, version: int) -> Applied:
    if applied := control.applied(version):
        return applied
    raise Failure(f"there is no version {version}; `dunnage history` lists them", BAD_INPUT)


def _report(versions: Sequence[Applied]) -> list[VersionReport]:
    contents = [[], *(applied.documents for applied in versions)]
    return [
        VersionReport(
            version=applied.version,
            appliedAt=applied.applied_at.isoformat(),
            appliedBy=applied.applied_by,
            changes=[change.json() for change in changed],
        )
        for applied, changed in zip(versions, map(changes, contents, contents[1:]), strict=True)
    ]


def _lines(report: Sequence[VersionReport]) -> Sequence[Cell]:
    if not report:
        return ["Nothing has been applied yet."]
    rows = [
        (
            str(version["version"]),
            f"{datetime.fromisoformat(version['appliedAt']):%Y-%m-%d %H:%M} UTC",
            version["appliedBy"].rpartition(":")[2],
            ", ".join(f"{change['object']} {change['action']}" for change in version["changes"]),
        )
        for version in report
    ]
    heading, *starts = table((">VERSION", "APPLIED", "BY"), (row[:-1] for row in rows), fold=False)
    indent = max(start.cell_len for start in starts) + 2
    if indent <= WIDTH - _LEAST_ROOM:
        lines = list(labelled(heading.plain, "CHANGES", indent))
        lines[0].stylize("bold")
        for start, row in zip(starts, rows, strict=True):
            lines += labelled(start.plain, row[-1], indent)
        return lines
    return [
        line
        for number, applied_at, by, changed in rows
        for line in (
            *wrapped(f"Version {number}, applied {applied_at} by {by}", "bold", rest="  "),
            *wrapped(changed or "no change", first="  ", rest="  "),
        )
    ]
