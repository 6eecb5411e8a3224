"""The only controller that launches or terminates.

Nothing lives only in memory, so a pass that finds its reading out of date simply starts again.
"""

from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta

from dunnage.controllers.lifecycle.instance_sync import sync_instances, terminate
from dunnage.controllers.lifecycle.registration import clear_away, register
from dunnage.controllers.plan_and_act import plan_and_act
from dunnage.controllers.publish import publish
from dunnage.controllers.removal.drain import call_off_lost_causes, step_drains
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
    """Returns once the lease has been released with no wake-up unanswered."""
    while True:
        pause = _pass(runtime)
        if pause is None and runtime.lease.release():
            return
        if not runtime.has_time(_FOR_A_PASS):
            raise OutOfTimeError
        runtime.clock.sleep(pause or 0)


def _pass(runtime: Runtime) -> float | None:
    """Returns the seconds until the next pass, if that cannot wait for the schedule."""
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
    nodes, instances = state.nodes, state.instances
    if not state.is_configured:
        report.problems.append("there is no configuration: run `dunnage apply -f`")
        with report.trying("fetch the catalog"):
            _ = state.runtime.catalog
        return
    if state.config.settings.shadow:
        if nodes is not None:
            _review(state, report, nodes)
        return

    is_settled, seating = False, None
    if instances is not None:
        with report.trying("settle the ledger"):
            sync_instances(state, report, instances)
            is_settled = True
    if nodes is not None:
        start_urgent(state, report)
        call_off_lost_causes(state, report)
        register(state, report)
        if instances is not None and is_settled:
            clear_away(state, report, nodes, instances)
            seating = _review(state, report, nodes)
        step_drains(state, report, seating)
    terminate(state, report)


def _review(state: PassState, report: PassReport, nodes: Mapping[str, Node]) -> Plan | None:
    """Planning reads every object in the cluster. One that trips it must not stop the drains."""
    try:
        with report.trying("plan"):
            return plan_and_act(state, report, nodes)
    except (LeaseLostError, LedgerError, OutOfTimeError):
        raise
    except Exception as error:
        report.problems.append(f"cannot plan: {error!r}; the reconciler's log has the traceback")
        report.crash = error
    return None
