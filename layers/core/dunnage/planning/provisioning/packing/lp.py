"""What pods are worth: the least that they could cost, on nodes without waste.

Take any prices for cpu, memory and the rest, and scale them for each offer so that its room sells
for exactly its cost. No node's pods are then worth more than the node, so their total worth is a
lower bound. A small linear programme finds the prices that make the bound high.
"""

import highspy
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


def dual_prices(need: Floats, counts: Floats, room: Floats, cost: Floats, allowed: Flags) -> Floats:
    """`need` is by lot and axis, `room` by offer and axis, and `allowed` by offer and lot."""
    total = counts @ need
    used = total > 0
    need, room = need[:, used] / total[used], np.minimum(room[:, used] / total[used], 1.0)
    prices = _prices(room, cost)
    sells_for = np.maximum(room @ prices, 1e-12)
    blended = np.outer(cost / sells_for, need @ prices)
    # Each offer may also charge for one resource alone, which suits pods that few offers hold.
    alone = (need[None, :, :] / np.maximum(room, 1e-12)[:, None, :]) * cost[:, None, None]
    values = [blended, *np.moveaxis(alone, 2, 0)]
    worths = [np.where(allowed, value, np.inf).min(axis=0) for value in values]
    best: Floats = max(worths, key=lambda worth: float(worth @ counts))
    return best


def _prices(room: Floats, cost: Floats) -> Floats:
    """Maximises the price of all the demand, where no offer's room sells for more than it costs."""
    offers, axes = room.shape
    model = highspy.Highs()  # type: ignore[no-untyped-call]
    model.silent()
    model.setOptionValue("presolve", "off")
    columns = np.arange(axes, dtype=np.int32)
    model.addVars(axes, np.zeros(axes), np.full(axes, highspy.kHighsInf))
    model.changeColsCost(axes, columns, -np.ones(axes))
    model.addRows(
        offers,
        np.full(offers, -highspy.kHighsInf),
        cost,
        room.size,
        np.arange(offers, dtype=np.int32) * axes,
        np.tile(columns, offers),
        room.ravel(),
    )
    model.run()
    prices: Floats = np.maximum(model.getSolution().col_value, 0.0)
    return prices
