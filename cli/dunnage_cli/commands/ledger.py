"""`dunnage ledger check` and `dunnage ledger rebuild`."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

import typer

from dunnage.controllers.lifecycle.instance_sync import LAG
from dunnage.ledger.control import Control
from dunnage.ledger.counters import Counters
from dunnage.ledger.lease import LeaseLostError
from dunnage.ledger.table import ConflictError
from dunnage.model.configuration import Pauses
from dunnage_cli.audit import Finding, audit
from dunnage_cli.commands.pause import BY_REBUILD, EVERY_POOL, change_pauses
from dunnage_cli.deployment import Deployment, connect
from dunnage_cli.failures import FAILED, Failure
from dunnage_cli.options import Format
from dunnage_cli.target import Target
from dunnage_cli.terminal import show, show_json, table, working

_LONGEST_INVOCATION = timedelta(minutes=5)
_SECOND_LOOK_SECONDS = 3
_ROUNDS = 5
_AGAIN = "launches stay paused; run `dunnage ledger rebuild` again, or `dunnage resume launches`"


def check(target: Target, output: Format) -> None:
    findings = _lasting(connect(target))
    _show(findings, output)
    if findings:
        raise typer.Exit(FAILED)


def rebuild(target: Target, output: Format, *, yes: bool) -> None:
    deployment = connect(target)
    findings = _lasting(deployment)
    _show(findings, output)
    if any(finding.repair for finding in findings):
        if not yes and not sys.stdin.isatty():
            raise Failure("nothing was changed; give --yes to go ahead")
        if not yes and not typer.confirm("Pause launches for ten minutes and repair?", err=True):
            raise Failure("nothing was changed")
        _quieten(deployment)
        _repair(deployment)
        show(["The ledger is rebuilt."], stderr=True)
    change_pauses(deployment, _resumed)


def _lasting(deployment: Deployment) -> list[Finding]:
    """What is only a move under way has gone by the second look."""
    with working("Comparing the ledger with EC2"):
        if not (first := set(audit(deployment.runtime))):
            return []
        deployment.clock.sleep(_SECOND_LOOK_SECONDS)
        subjects = {finding.subject for finding in first}
        return [finding for finding in audit(deployment.runtime) if finding.subject in subjects]


def _show(findings: Sequence[Finding], output: Format) -> None:
    rows = [{"subject": f.subject, "problem": f.problem, "remedy": f.remedy} for f in findings]
    if output is Format.JSON:
        show_json({"findings": rows})
    elif rows:
        show(table(["SUBJECT", "PROBLEM", "REMEDY"], (list(row.values()) for row in rows)))
    else:
        show(["Rows, counters and EC2 agree."])


def _quieten(deployment: Deployment) -> None:
    """Afterwards EC2 lists every instance that was ever asked for, so a recount misses none."""
    change_pauses(deployment, _paused)
    wait = _LONGEST_INVOCATION + LAG
    until = deployment.clock.now() + wait
    show([f"Launches are paused until {until:%H:%M} UTC. If you interrupt, {_AGAIN}."], stderr=True)
    with working("Waiting for launches under way to show in EC2"):
        deployment.clock.sleep(wait.total_seconds())
    if EVERY_POOL not in Control(deployment.table).switches().pauses.launches:
        raise Failure("launches were resumed meanwhile, so nothing was changed")


def _repair(deployment: Deployment) -> None:
    lease, clock = deployment.runtime.lease, deployment.clock
    give_up_at = clock.now() + 2 * _LONGEST_INVOCATION
    while not lease.acquire():
        if clock.now() > give_up_at:
            raise Failure(f"the reconciler never gave up the lease; {_AGAIN}")
        clock.sleep(7)
    try:
        # One repair can make another due, or out of date.
        for _ in range(_ROUNDS):
            repairs = [finding.repair for finding in audit(deployment.runtime) if finding.repair]
            if not repairs:
                Counters(deployment.table).show_limits(deployment.config().limit)
                return
            for repair in repairs:
                lease.keep()
                with suppress(ConflictError):
                    repair()
        raise Failure(f"the ledger is still off; {_AGAIN}")
    except LeaseLostError as error:
        raise Failure(f"the reconciler took the lease back; {_AGAIN}") from error
    finally:
        with suppress(ConflictError):
            lease.abandon()


def _paused(pauses: Pauses) -> Pauses:
    if EVERY_POOL in pauses.launches:
        return pauses
    return replace(pauses, launches=pauses.launches | {EVERY_POOL, BY_REBUILD})


def _resumed(pauses: Pauses) -> Pauses:
    if BY_REBUILD not in pauses.launches:
        return pauses
    return replace(pauses, launches=pauses.launches - {EVERY_POOL, BY_REBUILD})
