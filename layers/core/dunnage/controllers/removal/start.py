"""Starts drains: those that a plan decided on, and those that cannot wait for one."""

from dataclasses import replace

from dunnage.controllers.launch.launcher import authority, hold, launch
from dunnage.controllers.launch.requests import batches
from dunnage.controllers.lifecycle.departure import announce_departure
from dunnage.controllers.report import PassReport
from dunnage.controllers.state import PassState
from dunnage.model.claims import Claim, Departure, Notice, Reason, State
from dunnage.model.plan import Launch, Plan, Removal
from dunnage.model.situation import Situation
from dunnage.model.supply import Stock

_URGENT = {
    Notice.SPOT: "EC2 is taking the spot instance back",
    Notice.STOPPING: "its instance is being stopped or terminated",
}


def is_urgent(claim: Claim) -> bool:
    return claim.notice in _URGENT


def start_urgent(state: PassState, report: PassReport) -> None:
    """Once a node drains, its pods count as demand, so this pass buys their replacement."""
    for claim in state.ledger.having(State.LAUNCHED, State.REGISTERED, State.READY, State.DRAINING):
        if claim.notice is None or not is_urgent(claim):
            continue
        if claim.notice is Notice.STOPPING and claim.ready_at is None:
            continue  # settling deals with it, and tells the breaker EC2's reason
        message = _URGENT[claim.notice]
        if claim.leaving and claim.leaving.message == message:
            continue
        if claim.notice is Notice.SPOT:
            stock = Stock(claim.instance_type, claim.zone, claim.capacity_type)
            state.history.ran_short(stock, "SpotInterruption", state.now)
        so_far = claim.leaving or Departure(Reason.INTERRUPTED, message, state.now)
        leaving = replace(so_far, reason=Reason.INTERRUPTED, message=message, waits_for=())
        announce_departure(
            state, report, state.ledger.save(replace(claim, state=State.DRAINING, leaving=leaving))
        )


def start_removals(state: PassState, report: PassReport, situation: Situation, plan: Plan) -> None:
    replacements: dict[tuple[str, ...], list[Launch]] = {}
    for one in plan.launches:
        replacements.setdefault(one.replaces, []).append(one)
    removals = {removal.node: removal for removal in plan.removals}
    for names, launches in replacements.items():
        _replace(state, report, situation, [removals.pop(name) for name in names], launches)
    for removal in removals.values():
        _replace(state, report, situation, [removal], [])


def _replace(
    state: PassState,
    report: PassReport,
    situation: Situation,
    removals: list[Removal],
    launches: list[Launch],
) -> None:
    state.runtime.check_time()
    ordered = list(batches(state, situation, launches))
    coming = tuple(claim.id for batch in ordered for claim in batch.claims)
    if len(coming) < len(launches):
        return
    if launches and launches[0].takes_slot_of:
        draining = [_draining(state, removals[0], successor=coming[0])]
        if not hold(state, report, situation, ordered[0], draining[0]):
            return
    else:
        # Drains first: cut short here, they find no replacement and are called off. The other
        # way round, a replacement would be paid for with nothing waiting for it.
        draining = [_draining(state, removal, waits_for=coming) for removal in removals]
        state.ledger.save_together(draining, authority(state, situation))
        launch(state, report, situation, ordered)
    for claim in draining:
        announce_departure(state, report, claim)


def _draining(
    state: PassState,
    removal: Removal,
    *,
    waits_for: tuple[str, ...] = (),
    successor: str | None = None,
) -> Claim:
    leaving = Departure(removal.reason, removal.message, state.now, waits_for, successor)
    claim = state.ledger.claims[removal.claim]
    return replace(claim, state=State.DRAINING, leaving=leaving, spared_until=None)
