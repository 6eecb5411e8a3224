"""Ends a pass: the status row, metrics and Kubernetes events."""

from dataclasses import replace

from dunnage.controllers.report import PassReport
from dunnage.controllers.state import PassState
from dunnage.kube.events import Events
from dunnage.ledger.status import write_status
from dunnage.model.claims import State

_MOST_PROBLEMS = 10


def publish(state: PassState, report: PassReport) -> None:
    now, telemetry, book = state.now, report.telemetry, state.ledger
    if report.events and state.nodes is not None:
        Events(state.runtime.transport, state.runtime.clock).publish(report.events)
    problems = tuple(report.problems[:_MOST_PROBLEMS])
    for problem in problems:
        telemetry.warn("Problem", problem=problem)
    succeeded_at = report.status.succeeded_at if problems else now
    status = replace(report.status, passed_at=now, succeeded_at=succeeded_at, problems=problems)
    write_status(state.runtime.table, status)

    drains = filter(None, (claim.leaving for claim in book.having(State.DRAINING)))
    running = [claim for claim in book.claims.values() if claim.instance_id]
    telemetry.count("Passes", 0 if problems else 1)
    gauges = {
        "PendingPods": status.pending,
        "OldestPendingSeconds": (now - (status.pending_since or now)).total_seconds(),
        "CappedPods": status.capped,
        "OpenBreakers": status.open_breakers,
        "StuckDrains": sum(leaving.is_stuck(now) for leaving in drains),
        "LedgerDrift": report.drift + len(book.miscounted()),
        "Nodes": len(running),
        "HourlyCost": sum(claim.hourly_cost for claim in running),
    }
    for name, value in gauges.items():
        telemetry.metric(name, value)
