"""Starts drains: those that a plan decided on, and those that cannot wait for one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from dunnage.controllers.launch.launcher import authority, hold, launch
from dunnage.controllers.launch.requests import batches
from dunnage.controllers.lifecycle.departure import announce_departure
from dunnage.controllers.removal.call_off import drain_of
from dunnage.controllers.report import PassReport
from dunnage.controllers.state import PassState
from dunnage.ledger.merging import NewNoticeError
from dunnage.ledger.rebalances import record_rebalance
from dunnage.model.claims import Claim, Departure, Move, Notice, State
from dunnage.model.labels import SPOT
from dunnage.model.plan import Launch, Plan, Removal
from dunnage.model.removal_policy import RemovalPolicy, policy_for, policy_of
from dunnage.model.situation import Situation
from dunnage.model.supply import Stock
from dunnage.planning.removal.commands import commands_of
from dunnage.planning.removal.waves import moves_by_node


def start_urgent(state: PassState, report: PassReport) -> None:
    """Starts a drain for each urgent notice, and lets notices take over drains under way.

    Once a node drains its pods count as demand, so the same pass buys their replacement.
    """
    for claim in state.ledger.having(State.LAUNCHED, State.REGISTERED, State.READY, State.DRAINING):
        policy = policy_of(claim)
        if policy and _must_answer_notice(claim, policy):
            with report.isolating(drain_of(claim)):
                _answer_notice(state, report, claim, policy)


def start_removals(state: PassState, report: PassReport, situation: Situation, plan: Plan) -> None:
    """Starts the drains of a plan of removals, each with the launches that replace its node."""
    moves = _planned_moves(situation, plan)
    for together, launches in commands_of(plan):
        state.runtime.check_time()
        with report.isolating(f"start to drain node {together[0].node}"):
            try:
                _start(state, report, situation, together, launches, moves)
            except NewNoticeError:
                report.again_in(0)


def _planned_moves(situation: Situation, plan: Plan) -> Mapping[str, Sequence[Move]]:
    """Returns the moves of each node that is consolidated, if placement is guided."""
    if not (situation.config.settings.is_guided and plan.removals):
        return {}
    claim_ids = {claim.node: claim.id for claim in situation.claims if claim.node}
    by_node = moves_by_node(plan, claim_ids)
    return {name: _renamed(moves, claim_ids) for name, moves in by_node.items()}


def _renamed(moves: Sequence[Move], claim_ids: Mapping[str, str]) -> tuple[Move, ...]:
    """Returns the moves with each destination that has one of these claims named by its id."""
    return tuple(
        replace(move, destination=claim_ids.get(move.destination, move.destination))
        for move in moves
    )


def _must_answer_notice(claim: Claim, policy: RemovalPolicy) -> bool:
    if claim.notice is Notice.STOPPING and claim.ready_at is None:
        return False  # the sync of instances removes it, and blames its class with EC2's reason
    if claim.leaving is None:
        return policy.is_urgent
    return policy.is_ordered and policy.notice is claim.notice is not claim.leaving.notice


def _answer_notice(
    state: PassState, report: PassReport, claim: Claim, policy: RemovalPolicy
) -> None:
    if claim.notice is Notice.SPOT:
        state.history.ran_short(_offering(claim), "SpotInterruption", state.now)
    so_far = claim.leaving or Departure(policy.reason, policy.message, state.now)
    leaving = replace(
        so_far,
        reason=policy.reason,
        message=policy.message,
        notice=policy.notice,
        waits_for=() if policy.is_urgent else so_far.waits_for,
    )
    draining = state.ledger.save(replace(claim, state=State.DRAINING, leaving=leaving))
    announce_departure(state, report, draining)


def _start(
    state: PassState,
    report: PassReport,
    situation: Situation,
    removals: list[Removal],
    launches: list[Launch],
    moves: Mapping[str, Sequence[Move]],
) -> None:
    """Starts the drains of nodes that go together, unless a replacement cannot be requested.

    Raises NewNoticeError if one of them has had a notice that the plan did not know of.
    """
    planned_notices = {claim.id: claim.notice for claim in situation.claims}
    for removal in removals:
        if state.ledger.claims[removal.claim].notice is not planned_notices.get(removal.claim):
            raise NewNoticeError(f"claim {removal.claim} has had a notice")
    requested = list(batches(state, situation, launches))
    claim_ids = tuple(claim.id for batch in requested for claim in batch.claims)
    if len(claim_ids) < len(launches):
        return
    for claim in (state.ledger.claims[removal.claim] for removal in removals):
        if claim.notice is Notice.REBALANCE and claim.capacity_type == SPOT:
            record_rebalance(state.runtime.table, _offering(claim), state.now)
    if launches and launches[0].takes_slot_of:
        draining = [_draining(state, removals[0], successor=claim_ids[0])]
        if not hold(state, report, situation, requested[0], draining[0]):
            return
    else:
        # Drains are stored first: cut short here, they find no replacement and are called off.
        # The other way round, a replacement would be paid for with nothing waiting for it.
        new_claims = {
            planned.node.name: claim.id
            for batch in requested
            for planned, claim in zip(batch.launches, batch.claims, strict=True)
        }
        draining = [
            _draining(
                state,
                removal,
                waits_for=claim_ids,
                moves=_renamed(moves.get(removal.node, ()), new_claims),
            )
            for removal in removals
        ]
        state.ledger.save_together(draining, authority(state, situation))
        launch(state, report, replace(situation, may_surge=True), requested)
    for claim in draining:
        announce_departure(state, report, claim)


def _draining(
    state: PassState,
    removal: Removal,
    *,
    waits_for: tuple[str, ...] = (),
    successor: str | None = None,
    moves: tuple[Move, ...] = (),
) -> Claim:
    claim = state.ledger.claims[removal.claim]
    notice = policy_for(removal.reason, claim.notice).notice
    leaving = Departure(
        removal.reason,
        removal.message,
        state.now,
        waits_for,
        successor,
        notice=notice,
        moves=moves,
        skips=removal.skips,
    )
    return replace(claim, state=State.DRAINING, leaving=leaving, spared_until=None)


def _offering(claim: Claim) -> Stock:
    return Stock(claim.instance_type, claim.zone, claim.capacity_type)
