"""Computes dual prices: the least that each pod could cost, on nodes without waste.

Take any prices for cpu, memory and the rest, and scale them for each offering so that its room is
priced at exactly its cost. No node's pods are then priced above the node, so the sum over all pods
is a lower bound. A small linear programme finds the prices that make the bound high.
"""

import highspy
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


def dual_prices(need: Floats, counts: Floats, room: Floats, cost: Floats, allowed: Flags) -> Floats:
    """Returns the dual price of one pod of each size class.

    `need` is by size class and axis, `room` by offering and axis, and `allowed` by offering and
    size class.
    """
    total = counts @ need
    used = total > 0
    need, room = need[:, used] / total[used], np.minimum(room[:, used] / total[used], 1.0)
    resource_prices = _prices(room, cost)
    room_price = np.maximum(room @ resource_prices, 1e-12)
    blended = np.outer(cost / room_price, need @ resource_prices)
    # Each offering may also charge for one resource alone, which suits pods that few offerings
    # hold.
    alone = (need[None, :, :] / np.maximum(room, 1e-12)[:, None, :]) * cost[:, None, None]
    values = [blended, *np.moveaxis(alone, 2, 0)]
    candidates = [np.where(allowed, value, np.inf).min(axis=0) for value in values]
    best: Floats = max(candidates, key=lambda pod_prices: float(pod_prices @ counts))
    return best


def _prices(room: Floats, cost: Floats) -> Floats:
    """Returns the resource prices that maximise the price of all the demand.

    No offering's room may be priced above its cost.
    """
    offerings, axes = room.shape
    highs = highspy.Highs()  # type: ignore[no-untyped-call]
    highs.silent()
    highs.setOptionValue("presolve", "off")
    columns = np.arange(axes, dtype=np.int32)
    highs.addVars(axes, np.zeros(axes), np.full(axes, highspy.kHighsInf))
    highs.changeColsCost(axes, columns, -np.ones(axes))
    highs.addRows(
        offerings,
        np.full(offerings, -highspy.kHighsInf),
        cost,
        room.size,
        np.arange(offerings, dtype=np.int32) * axes,
        np.tile(columns, offerings),
        room.ravel(),
    )
    highs.run()
    resource_prices: Floats = np.maximum(highs.getSolution().col_value, 0.0)
    return resource_prices
