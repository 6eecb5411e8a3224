"""Marks a claim as leaving, and says so."""

from dataclasses import replace

from dunnage.controllers.report import PassReport
from dunnage.controllers.state import PassState
from dunnage.model.claims import Claim, Departure, Reason, State


def start_departure(
    state: PassState, report: PassReport, claim: Claim, to: State, reason: Reason, message: str
) -> Claim:
    """Stores a claim as draining or terminating, with no replacement to wait for."""
    leaving = Departure(reason, message, state.now)
    claim = state.ledger.save(replace(claim, state=to, leaving=leaving, spared_until=None))
    announce_departure(state, report, claim)
    return claim


def announce_departure(state: PassState, report: PassReport, claim: Claim) -> None:
    """Logs why a claim is leaving, and adds that as an event on its Node."""
    if claim.leaving:
        message = f"{claim.leaving.reason}: {claim.leaving.message}"
        report.claim_event(claim, state.node_of(claim), "Removing", message)
