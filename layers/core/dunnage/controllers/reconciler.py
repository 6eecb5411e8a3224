"""Runs passes under the lease. It is the only controller that launches or terminates.

Nothing lives only in memory, so a pass that finds its reading out of date simply starts again.
"""

from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta

from dunnage.controllers.lifecycle.adoption import date_adopted_claims
from dunnage.controllers.lifecycle.deadlines import give_up_on_outdated_trials
from dunnage.controllers.lifecycle.delivery import count_lost_claims
from dunnage.controllers.lifecycle.garbage_collection import (
    clear_away,
    count_foreign_nodes,
    uncounted_nodes,
)
from dunnage.controllers.lifecycle.instance_sync import send_open_orders, sync_instances, terminate
from dunnage.controllers.lifecycle.registration import register
from dunnage.controllers.plan_and_act import plan_and_act
from dunnage.controllers.publish import publish
from dunnage.controllers.removal.call_off import call_off_drains
from dunnage.controllers.removal.drain import step_drains
from dunnage.controllers.removal.start import start_urgent
from dunnage.controllers.report import PassReport
from dunnage.controllers.runtime import OutOfTimeError, Runtime
from dunnage.controllers.state import PassState, read_pass_state
from dunnage.ledger.lease import LeaseLostError
from dunnage.ledger.table import ConflictError, LedgerError
from dunnage.model.nodes import Node
from dunnage.model.plan import Plan

_MOST_RESTARTS = 5
_FOR_A_PASS = timedelta(seconds=30)


def reconcile(runtime: Runtime) -> None:
    """Runs passes until there is no more to do, or leaves a wake-up for the lease's holder."""
    lease, telemetry = runtime.lease, runtime.telemetry
    if not lease.acquire():
        telemetry.log("Another invocation holds the lease, and will make one more pass")
        return
    try:
        _work(runtime)
    except LeaseLostError:
        telemetry.warn("The lease has passed on")
    except Exception as error:
        with suppress(LedgerError):
            lease.abandon()
        if not isinstance(error, OutOfTimeError):
            raise
        telemetry.log("Out of time; the next invocation carries on")
    finally:
        telemetry.flush()


def _work(runtime: Runtime) -> None:
    """Runs passes until the lease has been released with no wake-up unanswered."""
    while True:
        pause = _pass(runtime)
        if pause is None and runtime.lease.release():
            return
        if not runtime.has_time(_FOR_A_PASS):
            raise OutOfTimeError
        runtime.clock.sleep(pause or 0)


def _pass(runtime: Runtime) -> float | None:
    """Runs one pass. Returns the seconds until the next, if that cannot wait for the schedule."""
    restarts = 0
    while True:
        runtime.check_time()
        try:
            report = PassReport(runtime.telemetry)
            state = read_pass_state(runtime, report)
            _act(state, report)
            publish(state, report)
        except LedgerError as error:
            restarts += 1
            if restarts > _MOST_RESTARTS:
                raise
            runtime.telemetry.log("Reading the ledger again", why=str(error))
            # A reservation that got no answer may yet arrive. Under a new number, it cannot.
            if not isinstance(error, ConflictError) and not runtime.lease.acquire():
                raise LeaseLostError from error
        else:
            if report.crash:
                raise report.crash
            return report.next_pass_in


def _act(state: PassState, report: PassReport) -> None:
    """Takes the steps of a pass, leaving out those that need a listing which has failed."""
    nodes, instances = state.nodes, state.instances
    if not state.is_configured:
        # A configuration whose row is unreadable has been named already.
        report.problems += report.isolated[:1] or [
            "there is no configuration: run `dunnage apply -f`"
        ]
        with report.trying("fetch the catalog"):
            _ = state.runtime.catalog
        return
    if state.config.settings.shadow:
        if nodes is not None:
            _plan(state, report, nodes)
        return

    is_synced = False
    with report.trying("settle the ledger"):
        if instances is None:
            send_open_orders(state, report)
        else:
            sync_instances(state, report, instances)
        is_synced = True
    if nodes is not None:
        start_urgent(state, report)
        call_off_drains(state, report)
        date_adopted_claims(state)
        register(state, report)
        give_up_on_outdated_trials(state, report)
        if instances is not None and is_synced:
            clear_away(state, report, nodes, instances)
        else:
            count_foreign_nodes(state)
        count_lost_claims(state, report)
        plan = _plan(state, report, nodes) if is_synced and _is_all_counted(state, report) else None
        step_drains(state, report, plan)
    terminate(state, report)
    for order in state.ledger.orders.values():
        if order.last_error:
            report.problems.append(f"EC2 has not confirmed launch {order.id}: {order.last_error}")


def _is_all_counted(state: PassState, report: PassReport) -> bool:
    """Whether the ledger's counts can stand in for a failed or partial list of instances."""
    if uncounted := uncounted_nodes(state):
        report.problems.append(
            f"node {uncounted[0].name} has no row and EC2 does not list it, so the caps cannot be"
            " checked; nothing is launched until EC2 does"
        )
    return not uncounted


def _plan(state: PassState, report: PassReport, nodes: Mapping[str, Node]) -> Plan | None:
    """Plans and acts. An object in the cluster that trips the planner must not stop the drains."""
    try:
        with report.trying("plan"):
            return plan_and_act(state, report, nodes)
    except (LeaseLostError, LedgerError, OutOfTimeError):
        raise
    except Exception as error:
        report.problems.append(f"cannot plan: {error!r}; the reconciler's log has the traceback")
        report.crash = error
    return None
