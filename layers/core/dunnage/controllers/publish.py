"""Ends a pass by writing out its report: the status row, metrics and Kubernetes events."""

from dataclasses import replace
from functools import partial

from dunnage.controllers.drifted import drifted_by_pool
from dunnage.controllers.report import PassReport
from dunnage.controllers.state import PassState
from dunnage.controllers.usage import publish_usage
from dunnage.kube.events import Events
from dunnage.ledger.status import Status, write_status
from dunnage.model.claims import State
from dunnage.model.workers import CallPool

_MOST_PROBLEMS = 10


def publish(
    state: PassState, report: PassReport, background: CallPool[None, None] | None = None
) -> None:
    """Publishes the report. What was set aside is named, but makes no failure of the pass.

    If the next pass is due at once, the events go out beside it, on `background`.
    """
    now, telemetry = state.now, report.telemetry
    if report.events and state.nodes is not None:
        runtime = state.runtime
        events = Events(runtime.transport, runtime.clock, runtime.workers)
        if background is not None and report.next_pass_in == 0:
            background.submit(None, partial(events.publish, report.events))
            background.finished(0)
        else:
            events.publish(report.events)
    rows = (*state.history.unreadable, *state.feedback.unreadable, *state.runtime.lease.unreadable)
    set_aside = [*report.isolated, *map(str, rows), *report.status.set_aside]
    problems = (*report.problems[:_MOST_PROBLEMS], *set_aside[:_MOST_PROBLEMS])
    for problem in problems:
        telemetry.warn("Problem", problem=problem)
    could_act = (
        state.instances is not None and state.nodes is not None and not state.config.settings.shadow
    )
    status = replace(
        report.status,
        passed_at=now,
        succeeded_at=report.status.succeeded_at if report.problems else now,
        observed_at=now if could_act else report.status.observed_at,
        problems=problems,
    )
    if situation := report.situation:
        refreshed_at = situation.catalog.refreshed_at
        status = replace(
            status, drifted=drifted_by_pool(situation), catalog_refreshed_at=refreshed_at
        )
        report.situation = None  # It holds every Node, and the report outlives the pass.
    write_status(state.runtime.table, status)
    telemetry.count("Passes", 0 if report.problems else 1)
    for name, value in (_gauges(state, report, status) | {"SetAside": len(set_aside)}).items():
        telemetry.metric(name, value)
    if status.catalog_refreshed_at:
        telemetry.metric("CatalogAgeSeconds", (now - status.catalog_refreshed_at).total_seconds())
    publish_usage(state, status, telemetry)


def _gauges(state: PassState, report: PassReport, status: Status) -> dict[str, float]:
    now, ledger = state.now, state.ledger
    drains = filter(None, (claim.leaving for claim in ledger.having(State.DRAINING)))
    running = [claim for claim in ledger.claims.values() if claim.instance_id]
    return {
        "PendingPods": status.pending,
        "OldestPendingSeconds": (now - (status.pending_since or now)).total_seconds(),
        "CappedPods": status.capped,
        "BackedOffPods": status.backing_off,
        "OpenBreakers": status.open_breakers,
        "ImpairedZones": len(status.impaired_zones),
        "StuckDrains": sum(leaving.is_stuck(now) for leaving in drains),
        "LedgerDrift": report.drift + len(ledger.miscounted()),
        "Nodes": len(running),
        "HourlyCost": sum(claim.hourly_cost for claim in running),
    }
