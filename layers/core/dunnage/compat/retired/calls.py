"""Released functions of launching that the project does not use."""

from dunnage.controllers.launch.orders import OrderBuilder
from dunnage.controllers.launch.requests import Batch
from dunnage.controllers.state import PassState
from dunnage.ledger.orders import Order
from dunnage.model.situation import Situation


def order_for(state: PassState, situation: Situation, batch: Batch) -> Order:
    """Returns a batch's order, after making any launch template it lacks. Raises AwsError."""
    return OrderBuilder(state, situation).order_for(batch)
