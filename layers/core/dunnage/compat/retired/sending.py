"""The released functions that send one order and wait for Fleet's reply."""

from concurrent.futures import Future
from datetime import datetime

from dunnage.aws.fleet import FleetResult, Refusal
from dunnage.controllers.launch.send import _record, fleet_call, settle
from dunnage.controllers.report import PassReport
from dunnage.controllers.state import PassState
from dunnage.ledger.orders import Order
from dunnage.model.pods import EPOCH
from dunnage.model.workers import fulfil


def send_again(state: PassState, report: PassReport, order: Order) -> None:
    """Records another attempt at a stored order, and sends it."""
    send(state, report, _record(state, order), others_until=order.senders_until or EPOCH)


def send(
    state: PassState, report: PassReport, order: Order, others_until: datetime = EPOCH
) -> tuple[Refusal, ...]:
    """Sends an attempt that has been recorded. Returns the refusals, if they freed any claim."""
    reply = fulfil(Future[FleetResult](), fleet_call(state.runtime, order))
    return settle(state, report, order, reply, others_until)
