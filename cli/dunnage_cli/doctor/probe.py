"""Runs `dunnage doctor --launch`: asks the reconciler for one real node, and follows it to its end.

This command launches and terminates nothing. It renews its request while it waits, so however it
stops, the request lapses and the reconciler ends the node.
"""

import sys
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from uuid import uuid4

from dunnage.controllers.diagnostics.probe import READY_WITHIN
from dunnage.controllers.report import PassReport
from dunnage.controllers.situation import SituationReader
from dunnage.controllers.state import read_pass_state
from dunnage.ledger.diagnostics import Diagnostics, ProbeRequest, Record
from dunnage.ledger.nodes import Nodes
from dunnage.model.cluster import Cluster
from dunnage.model.findings import Finding, ProbeStep
from dunnage.model.plan import Launch
from dunnage.planning.samples import sample_launch, why_no_sample
from dunnage_cli.deployment import Deployment
from dunnage_cli.doctor.console import Console
from dunnage_cli.doctor.results import CheckReport, Verdict
from dunnage_cli.failures import Failure
from dunnage_cli.terminal import show
from dunnage_cli.wrapping import wrapped

_POLL_SECONDS = 10
_WANTED_FOR = timedelta(minutes=2)  # from each renewal
_TO_START = timedelta(minutes=3)
_TO_FINISH = _TO_START + READY_WITHIN + timedelta(minutes=2)
_TO_END = timedelta(minutes=10)
_USUAL_MINUTES = 5


def probe(
    deployment: Deployment, pool: str | None, tell: Callable[[CheckReport], None], *, is_sure: bool
) -> None:
    """Probes a pool, or else the cheapest, and hands each step's result to `tell` as it comes."""
    launch = _cheapest_launch(deployment, pool)
    if isinstance(launch, str):
        tell(_report(Finding(ProbeStep.LAUNCH, False, launch)))
        return
    _state_the_cost(launch, is_sure=is_sure)
    request = ProbeRequest(
        id=f"probe-{uuid4()}",
        pool=launch.pool,
        instance_type=launch.planned.instance_type.name,
        zone=launch.zone,
        capacity_type=launch.capacity_type,
        hourly_cost=launch.planned.hourly_cost,
        wanted_until=deployment.clock.now(),
    )
    diagnostics = Diagnostics(deployment.table)
    try:
        _follow(deployment, request, tell)
    except KeyboardInterrupt:
        show(["Interrupted. The reconciler terminates the node, if there is one."], stderr=True)
        raise
    finally:
        diagnostics.withdraw(request.id)
        deployment.wake("a probe has ended")
    if (record := diagnostics.record(request.id)) and record.instance_id:
        tell(_report(_termination(deployment, record)))


def _cheapest_launch(deployment: Deployment, pool: str | None) -> Launch | str:
    """Returns the launch to try, or why there is none."""
    runtime = deployment.runtime
    state = read_pass_state(runtime, PassReport(runtime.telemetry))
    names = [pool] if pool else sorted(state.config.pools)
    if not names:
        return "there is no pool; run `dunnage apply -f`"
    situation = SituationReader(state, Cluster()).situation()
    launches = filter(None, (sample_launch(situation, name) for name in names))
    cheapest = min(launches, key=lambda launch: launch.planned.hourly_cost, default=None)
    return cheapest or why_no_sample(situation, names[0])


def _state_the_cost(launch: Launch, *, is_sure: bool) -> None:
    planned, longest = launch.planned, (_TO_FINISH - _TO_START) // timedelta(minutes=1)
    statement = (
        f"This launches one {launch.capacity_type} {planned.instance_type.name} of pool "
        f"{launch.pool} in {launch.zone}, at ${planned.hourly_cost:.3f} an hour with its disks. It "
        f"is terminated after about {_USUAL_MINUTES} minutes, or after {longest} if it is slow, "
        f"which costs ${planned.hourly_cost * longest / 60:.3f}."
    )
    show(["", *wrapped(statement)], stderr=True)
    if sys.stdin.isatty() and not is_sure:
        show(["Go on? [y/N]"], stderr=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise Failure("nothing was launched")


def _follow(
    deployment: Deployment, request: ProbeRequest, tell: Callable[[CheckReport], None]
) -> None:
    """Renews the request and tells each new finding, until the probe is complete or overdue."""
    diagnostics, clock = Diagnostics(deployment.table), deployment.clock
    console, began_at = Console(deployment.outside.client("ec2")), clock.now()
    told: list[Finding] = []
    record = Record(request.id)
    while not record.is_complete:
        now = clock.now()
        if not diagnostics.ask(replace(request, wanted_until=now + _WANTED_FOR), now):
            raise Failure("another `dunnage doctor --launch` is running; wait for it to end")
        deployment.wake("a probe")
        clock.sleep(_POLL_SECONDS)
        stored = diagnostics.record(request.id)
        record = stored or record
        if record.instance_id:
            console.refresh(record.instance_id)
        is_overdue = clock.now() > began_at + (_TO_FINISH if stored else _TO_START)
        record = _with_own_findings(deployment, record, console, is_overdue=is_overdue)
        for finding in record.findings:
            if finding not in told:
                is_first_failure = not finding.has_passed and all(one.has_passed for one in told)
                shows_console = is_first_failure and record.instance_id
                tell(_report(finding, console.last_lines() if shows_console else None))
                told.append(finding)


def _with_own_findings(
    deployment: Deployment, record: Record, console: Console, *, is_overdue: bool
) -> Record:
    """Returns the record, completed by a failure that only the console or the clock shows."""
    passed = tuple(finding for finding in record.findings if finding.has_passed)
    step = next(step for step in ProbeStep if all(step != one.subject for one in passed))
    if step is ProbeStep.JOIN and (words := console.raid_failure()):
        why = f"the RAID script failed, so kubelet was not started: {words}"
        failure = Finding(ProbeStep.RAID, False, f"{why}; check the class's volumes and image")
    elif is_overdue and not record.is_complete:
        log = f"/dunnage/{deployment.cluster_name}/reconciler"
        why = f"the reconciler gave no answer; see the log {log}, and this machine's clock"
        failure = Finding(step, False, why)
    else:
        return record
    return replace(record, findings=(*passed, failure), is_complete=True)


def _termination(deployment: Deployment, record: Record) -> Finding:
    """Waits for the probe's slot to be freed, which happens only once EC2 has ended it."""
    clock, deadline = deployment.clock, deployment.clock.now() + _TO_END
    while any(claim.id == record.claim for claim in Nodes(deployment.table).live()):
        if clock.now() > deadline:
            why = "the reconciler keeps trying unless removals are paused; see `dunnage status`"
            return Finding(ProbeStep.TERMINATION, False, f"{record.instance_id} runs on: {why}")
        clock.sleep(_POLL_SECONDS)
    return Finding(ProbeStep.TERMINATION, True, f"{record.instance_id} is terminated")


def _report(finding: Finding, console: list[str] | None = None) -> CheckReport:
    verdict = Verdict.OK if finding.has_passed else Verdict.FAILED
    report = CheckReport(check=f"probe {finding.subject}", verdict=verdict, detail=finding.detail)
    if console:
        report["console"] = console
    return report
