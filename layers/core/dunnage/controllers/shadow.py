"""Finishes, in shadow mode, what was under way when the mode began. It starts nothing new.

Otherwise a node that was booting would keep its unregistered taint, and be billed for no use.
"""

from dataclasses import replace

from dunnage.controllers.diagnostics.probe import step_probe
from dunnage.controllers.lifecycle.deadlines import give_up_on_overdue_claims
from dunnage.controllers.lifecycle.garbage_collection import nodes_without_a_row
from dunnage.controllers.lifecycle.instance_sync import sync_instances, terminate
from dunnage.controllers.lifecycle.registration import register
from dunnage.controllers.removal.call_off import call_off_drains
from dunnage.controllers.report import PassReport
from dunnage.controllers.state import PassState
from dunnage.model.claims import State
from dunnage.model.configuration import EVERY_POOL, Pauses

_EVERYTHING_PAUSED = Pauses(frozenset({EVERY_POOL}), frozenset({EVERY_POOL}))


def finish_in_shadow(state: PassState, report: PassReport) -> None:
    """Registers or ends the nodes that are arriving, and calls off the drains that a pause would.

    It sends no launch, other than a probe's, and evicts no pod.
    """
    if any(claim.state is not State.READY for claim in state.ledger.claims.values()):
        paused = replace(state, switches=replace(state.switches, pauses=_EVERYTHING_PAUSED))
        if state.instances is not None:
            with report.trying("settle the ledger"):
                sync_instances(paused, report, state.instances)
        if state.nodes is not None:
            call_off_drains(paused, report)
            register(paused, report)
        if state.nodes is not None and state.instances is not None:
            # All of shadow mode is recorded as an outage, which would put every deadline off.
            timed = replace(paused, status=replace(state.status, outage_ended_at=None))
            give_up_on_overdue_claims(timed, report)
            _end_nodes_that_never_served(state, report)
    _delete_ended_nodes(state, report)
    step_probe(state, report)
    terminate(state, report)


def _end_nodes_that_never_served(state: PassState, report: PassReport) -> None:
    for claim in state.ledger.having(State.DRAINING):
        if claim.ready_at is None:
            with report.isolating(f"end instance {claim.instance_id}"):
                node = state.node_of(claim)
                pods = state.reader.pods_on(node.name) if node else ()
                if all(pod.belongs_to_node for pod in pods):
                    state.ledger.save(replace(claim, state=State.TERMINATING))


def _delete_ended_nodes(state: PassState, report: PassReport) -> None:
    for node in nodes_without_a_row(state):
        instance = (state.instances or {}).get(node.instance_id or "")
        if instance and instance.has_ended:
            state.runtime.check_time()
            with report.isolating(f"delete node {node.name}"):
                state.runtime.actions.delete_node(node)
                state.update_node(replace(node, deleting=True))
