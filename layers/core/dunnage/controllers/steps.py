"""Takes the steps of one pass in order."""

from collections.abc import Mapping

from dunnage.controllers.diagnostics.probe import step_probe
from dunnage.controllers.guidance.holds import advance_holds, end_due_holds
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
from dunnage.controllers.lifecycle.reservations import follow_reservations
from dunnage.controllers.plan_and_act import may_put_off_plan, plan_and_act
from dunnage.controllers.quick_pass import provision_quickly
from dunnage.controllers.removal.call_off import call_off_drains
from dunnage.controllers.removal.drain import step_drains
from dunnage.controllers.removal.start import start_urgent
from dunnage.controllers.removal.steering import stop_steering
from dunnage.controllers.report import PassReport
from dunnage.controllers.review import Plans
from dunnage.controllers.runtime import OutOfTimeError
from dunnage.controllers.shadow import finish_in_shadow
from dunnage.controllers.state import PassState
from dunnage.ledger.lease import LeaseLostError
from dunnage.ledger.table import LedgerError
from dunnage.model.nodes import Node
from dunnage.model.plan import Plan


def take_steps(state: PassState, report: PassReport, plans: Plans | None) -> None:
    """Takes the steps of a pass, leaving out those that need a listing which has failed."""
    nodes, instances = state.nodes, state.instances
    end_due_holds(state, report)
    if not state.is_configured:
        # A configuration whose row is unreadable has been named already.
        report.problems += report.isolated[:1] or [
            "there is no configuration: run `dunnage apply -f`"
        ]
        with report.trying("fetch the catalog"):
            _ = state.runtime.catalog
        return
    if state.config.settings.shadow:
        finish_in_shadow(state, report)
        if nodes is not None:
            stop_steering(state, report)
            _plan(state, report, nodes, None)
        return

    is_synced = False
    with report.trying("settle the ledger"):
        if instances is None:
            send_open_orders(state, report)
        else:
            sync_instances(state, report, instances)
        is_synced = True
    if nodes is not None:
        follow_reservations(state, report)
        start_urgent(state, report)
        call_off_drains(state, report)
        date_adopted_claims(state)
        register(state, report)
        # A quick pass that plans reads the waiting pods once, for holds and launches alike.
        is_all_guided = not state.is_quick and advance_holds(state, report)
        give_up_on_outdated_trials(state, report)
        if instances is not None and is_synced:
            clear_away(state, report, nodes, instances)
        else:
            count_foreign_nodes(state)
        count_lost_claims(state, report)
        plan = None
        if not (is_synced and _is_all_counted(state, report)):
            if state.is_quick:
                advance_holds(state, report)
        elif not (is_all_guided and may_put_off_plan(state)):
            plan = _plan(state, report, nodes, plans)
        step_drains(state, report, plan)
    step_probe(state, report)
    terminate(state, report)
    for order in state.ledger.orders.values():
        if order.last_error:
            report.problems.append(f"EC2 has not confirmed launch {order.id}: {order.last_error}")


def _is_all_counted(state: PassState, report: PassReport) -> bool:
    """Whether the ledger's counts can stand in for a failed or partial list of instances."""
    if uncounted := uncounted_nodes(state):
        report.problems.append(
            f"node {uncounted[0].name} has no row, so the caps cannot be checked; nothing is"
            " launched until EC2 has listed its instance"
        )
    return not uncounted


def _plan(
    state: PassState, report: PassReport, nodes: Mapping[str, Node], plans: Plans | None
) -> Plan | None:
    """Plans and acts. An object in the cluster that trips the planner must not stop the drains."""
    try:
        with report.trying("plan"):
            if state.is_quick:
                return provision_quickly(state, report, nodes, plans)
            return plan_and_act(state, report, nodes)
    except (LeaseLostError, LedgerError, OutOfTimeError):
        raise
    except Exception as error:
        report.problems.append(f"cannot plan: {error!r}; the reconciler's log has the traceback")
        report.crash = error
    return None
