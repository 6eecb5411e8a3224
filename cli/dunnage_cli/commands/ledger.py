"""Implements `dunnage ledger check` and `dunnage ledger rebuild`."""

import sys
from functools import partial
from typing import TypedDict

import typer

from dunnage.controllers import audit
from dunnage.controllers import rebuild as rebuilding
from dunnage.ledger.control import Control
from dunnage_cli.deployment import Deployment, connect
from dunnage_cli.failures import FAILED, Failure
from dunnage_cli.options import Format
from dunnage_cli.target import Target
from dunnage_cli.terminal import show, show_json, working
from dunnage_cli.wrapping import labelled, paragraphs

_SECOND_LOOK_SECONDS = 3
_LABEL_WIDTH = 11


class FindingReport(TypedDict):
    """One finding, as the commands print it."""

    subject: str
    problem: str
    remedy: str


class LedgerReport(TypedDict):
    """The JSON output of `ledger check` and `ledger rebuild`."""

    findings: list[FindingReport]


def check(target: Target, output: Format) -> None:
    """Prints what is wrong with the ledger, and fails if anything is."""
    if _check_and_show(connect(target), output):
        raise typer.Exit(FAILED)


def rebuild(target: Target, output: Format, *, yes: bool) -> None:
    """Prints what is wrong with the ledger and, given consent, repairs it."""
    deployment = connect(target, to_write=True)
    findings = _check_and_show(deployment, output)
    if any(finding.repair for finding in findings):
        if not yes and not sys.stdin.isatty():
            raise Failure("nothing was changed; give --yes to go ahead")
        if not yes and not typer.confirm("Pause launches for ten minutes and repair?", err=True):
            raise Failure("nothing was changed")
        _repair(deployment)
        show(["The ledger is rebuilt."], stderr=True)
    elif zones := rebuilding.unlisted_zones(findings):
        raise Failure(f"EC2 cannot list {zones}, so nothing was changed")
    else:
        rebuilding.lift_rebuild_pause(Control(deployment.table))


def _check_and_show(deployment: Deployment, output: Format) -> list[audit.Finding]:
    clock = deployment.clock
    with working("Comparing the ledger with EC2"):
        wait = partial(clock.sleep, _SECOND_LOOK_SECONDS)
        findings = audit.check(deployment.table, deployment.runtime.instances, clock.now(), wait)
    if output is Format.JSON:
        reports = [
            FindingReport(subject=finding.subject, problem=finding.problem, remedy=finding.remedy)
            for finding in findings
        ]
        show_json(LedgerReport(findings=reports))
    elif findings:
        for finding in findings:
            show(paragraphs([finding.subject], "bold"))
            show(labelled("  Problem", finding.problem, _LABEL_WIDTH))
            show(labelled("  Remedy", finding.remedy, _LABEL_WIDTH))
    else:
        show(["Rows, counters and EC2 agree."])
    return findings


def _repair(deployment: Deployment) -> None:
    runtime = deployment.runtime
    try:
        with working("Waiting for launches under way to show in EC2, then repairing"):
            rebuilding.rebuild(
                runtime.table,
                runtime.instances,
                runtime.catalog,
                runtime.clock,
                runtime.request_id,
                progress=lambda message: show(paragraphs([message]), stderr=True),
            )
    except rebuilding.RebuildError as error:
        raise Failure(str(error)) from error
