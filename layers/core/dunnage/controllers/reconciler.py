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
from dunnage.controllers.runtime import OutOfTimeError, Runtime
from dunnage.controllers.state import Turn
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
            turn = Turn(runtime)
            _act(turn)
            publish(turn)
        except LedgerError as error:
            restarts += 1
            if restarts > _MOST_RESTARTS:
                raise
            runtime.telemetry.log("Reading the ledger again", why=str(error))
            # A reservation that got no answer may yet arrive. Under a new number, it cannot.
            if not isinstance(error, ConflictError) and not runtime.lease.acquire():
                raise LeaseLostError from error
        else:
            if turn.crash:
                raise turn.crash
            return turn.pause


def _act(turn: Turn) -> None:
    nodes, instances = turn.nodes, turn.instances
    if not turn.is_configured:
        turn.problems.append("there is no configuration: run `dunnage apply -f`")
        with turn.trying("fetch the catalog"):
            _ = turn.runtime.catalog
        return
    if turn.config.settings.shadow:
        if nodes is not None:
            _review(turn, nodes)
        return

    is_settled, seating = False, None
    if instances is not None:
        with turn.trying("settle the ledger"):
            sync_instances(turn, instances)
            is_settled = True
    if nodes is not None:
        start_urgent(turn)
        call_off_lost_causes(turn)
        register(turn)
        if instances is not None and is_settled:
            clear_away(turn, nodes, instances)
            seating = _review(turn, nodes)
        step_drains(turn, seating)
    terminate(turn)


def _review(turn: Turn, nodes: Mapping[str, Node]) -> Plan | None:
    """Planning reads every object in the cluster. One that trips it must not stop the drains."""
    try:
        with turn.trying("plan"):
            return plan_and_act(turn, nodes)
    except (LeaseLostError, LedgerError, OutOfTimeError):
        raise
    except Exception as error:
        turn.problems.append(f"cannot plan: {error!r}; the reconciler's log has the traceback")
        turn.crash = error
    return None
