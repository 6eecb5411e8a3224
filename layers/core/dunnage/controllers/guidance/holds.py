"""Takes each node's hold from its cordon, through its taint, to its end.

A hold is recorded on its Node alone, so any pass can carry on where a killed one stopped.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from datetime import timedelta
from functools import partial
from http import HTTPStatus

from dunnage.controllers.guidance.decisions import LONGEST_HOLD, Decision, HoldJudge, Step
from dunnage.controllers.guidance.eligibility import may_be_guided
from dunnage.controllers.report import PassReport
from dunnage.controllers.state import PassState
from dunnage.controllers.tasks import call, run_tasks
from dunnage.kube.transport import KubeError
from dunnage.model.claims import Claim, State
from dunnage.model.cluster import Cluster
from dunnage.model.holds import Hold, Stage
from dunnage.model.nodes import Node
from dunnage.model.taints import DISRUPTED

_DAEMONS_POLL_SECONDS = 0.5
# The watcher tells sooner of ready nodes and bound pods, but it has gaps, and knows no deadlines.
_POLL_SECONDS = 3.0
_RETRIED_FOR = timedelta(seconds=15)


def end_due_holds(state: PassState, report: PassReport) -> None:
    """Ends the holds that are overdue, not allowed, or broken. That needs no reading of pods."""
    decisions = {
        node.name: Decision(Step.END, why)
        for claim, node, hold in _holds(state)
        if (why := _why_due(state, claim, node, hold))
    }
    _carry_out(state, report, decisions)


def advance_holds(
    state: PassState, report: PassReport, read: Callable[[], Cluster] | None = None
) -> bool:
    """Takes the next step of each hold. Returns whether holds are all that pods are waiting for.

    `read` returns at least the unbound pods and the pods of the held nodes that are ready.
    """
    holds = [
        (claim, node, hold)
        for claim, node, hold in _holds(state)
        if claim and not _why_due(state, claim, node, hold)
    ]
    if not holds:
        _look_again_soon(state, report)
        return False
    ready = [node.name for claim, node, _ in holds if claim.ready_at]
    read = read or partial(state.reader.partial_cluster, (state.nodes or {}).values(), ready)
    decisions = {node.name: Decision(Step.END, "the pods cannot be read") for _, node, _ in holds}
    is_all_guided = False
    with report.isolating("read the pods of guided nodes"):
        judge = HoldJudge(read(), state.ledger.claims.values(), state.now)
        decisions = {
            node.name: judge.decide(
                claim, state.pool_of(claim), node, hold.stage, may_taint_early=state.is_quick
            )
            for claim, node, hold in holds
        }
        is_all_guided = not judge.has_unguided_pods
    _carry_out(state, report, decisions)
    if any(decision.step is Step.WAIT_FOR_DAEMONS for decision in decisions.values()):
        report.again_in(_DAEMONS_POLL_SECONDS)
    return _look_again_soon(state, report) and is_all_guided


def _look_again_soon(state: PassState, report: PassReport) -> bool:
    """Asks for another pass if any hold remains, and returns whether one does.

    One that is long overdue cannot be ended, and is tried again at the usual pace.
    """
    is_holding = any(state.now < hold.until + _RETRIED_FOR for _, _, hold in _holds(state))
    if is_holding:
        report.again_in(_POLL_SECONDS)
    return is_holding


def _holds(state: PassState) -> Iterator[tuple[Claim | None, Node, Hold]]:
    nodes = [node for node in (state.nodes or {}).values() if node.hold]
    claims = state.ledger.claims.values() if nodes else ()
    by_instance = {claim.instance_id: claim for claim in claims if claim.instance_id}
    for node in nodes:
        if node.hold:
            yield by_instance.get(node.instance_id or ""), node, node.hold


def _why_due(state: PassState, claim: Claim | None, node: Node, hold: Hold) -> str:
    """Returns why a hold must end whatever its pods are doing, or "" if it need not."""
    if claim is None or not may_be_guided(state, claim):
        return "guided placement is off for it"
    if not hold.is_intact:
        return "someone has removed one of its marks"
    if state.now >= hold.until or (claim.ready_at and state.now >= claim.ready_at + LONGEST_HOLD):
        return "its time is up"
    is_leaving = claim.state is State.DRAINING and DISRUPTED in node.taints
    return "it is being drained" if is_leaving else ""


def _carry_out(state: PassState, report: PassReport, decisions: Mapping[str, Decision]) -> None:
    """Makes the writes that the decisions call for, which are by node name, side by side."""

    async def take_step(claim: Claim | None, node: Node, decision: Decision) -> None:
        actions, hold = state.runtime.actions, None
        with report.isolating(f"open node {node.name} to pods"):
            try:
                if decision.step is Step.TAINT and claim and node.hold:
                    until = claim.ready_at + LONGEST_HOLD if claim.ready_at else node.hold.until
                    if await call(partial(actions.keep_for_pods, node, claim.short_id, until)):
                        hold = Hold(Stage.TAINT, until)
                else:
                    await call(partial(actions.end_hold, node))
                    report.telemetry.log("Ended a hold", node=node.name, why=decision.why)
            except KubeError as error:
                if error.status != HTTPStatus.NOT_FOUND:
                    raise
            state.update_node(replace(node, hold=hold))

    tasks = (
        take_step(claim, node, decision)
        for claim, node, _ in list(_holds(state))
        if (decision := decisions.get(node.name)) and decision.step in (Step.TAINT, Step.END)
    )
    run_tasks(state, tasks)
