"""Acts on the end of the capacity reservations that nodes run in."""

from dataclasses import replace

from dunnage.aws.reservations import reservation_endings
from dunnage.controllers.report import PassReport
from dunnage.controllers.state import PassState
from dunnage.model import labels
from dunnage.model.claims import Claim, Notice, State

_OF_RESERVATION = (labels.RESERVATION_ID, labels.RESERVATION_TYPE, labels.RESERVATION_INTERRUPTIBLE)


def follow_reservations(state: PassState, report: PassReport) -> None:
    """Gives notice to the nodes of a block that is ending, and relabels those of a lapsed one."""
    claims = [
        claim
        for claim in state.ledger.having(State.REGISTERED, State.READY, State.DRAINING)
        # Only a reservation that the plan chose gives a claim this label.
        if claim.reservation and labels.RESERVATION_TYPE in claim.labels
    ]
    if not claims:
        return
    with report.trying("read the capacity reservations"):
        endings = reservation_endings(state.runtime.client("ec2"), state.now)
        for claim in claims:
            state.runtime.check_time()
            if claim.reservation in endings.ending_blocks:
                if claim.notice in (None, Notice.REBALANCE, Notice.OPERATOR, Notice.HEALTH):
                    notice = Notice.BLOCK_ENDING
                    state.ledger.save(replace(claim, notice=notice, noticed_at=state.now))
            elif claim.reservation in endings.lapsed or _has_left_reservation(state, claim):
                with report.isolating(f"relabel node {claim.node}"):
                    _make_on_demand(state, report, claim)


def _has_left_reservation(state: PassState, claim: Claim) -> bool:
    """Returns whether EC2 lists the instance in no reservation, as when one stops being shared."""
    instance = (state.instances or {}).get(claim.instance_id or "")
    return instance is not None and instance.state == "running" and not instance.reservation


def _make_on_demand(state: PassState, report: PassReport, claim: Claim) -> None:
    # The Node comes first, so that a pass that is killed in between is repeated.
    if node := state.node_of(claim):
        on_demand = {labels.CAPACITY_TYPE: labels.ON_DEMAND}
        state.runtime.actions.relabel(node, {**dict.fromkeys(_OF_RESERVATION), **on_demand})
        kept = {key: value for key, value in node.labels.items() if key not in _OF_RESERVATION}
        node = state.update_node(replace(node, labels=kept | on_demand))
    pinned = {key: value for key, value in claim.labels.items() if key not in _OF_RESERVATION}
    state.ledger.save(
        replace(claim, capacity_type=labels.ON_DEMAND, reservation=None, labels=pinned)
    )
    cause = f"reservation {claim.reservation} has ended, so it runs as on-demand"
    report.claim_event(claim, node, "ReservationEnded", cause)
