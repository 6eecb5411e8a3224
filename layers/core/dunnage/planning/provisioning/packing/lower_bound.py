"""A cost that no set of launches for the same pods can be under."""

from collections import defaultdict
from collections.abc import Sequence

from dunnage.planning.provisioning.offerings.compatibility import Compatibility
from dunnage.planning.provisioning.packing.bins import Bin
from dunnage.planning.provisioning.packing.problem import Problem
from dunnage.planning.provisioning.pod_groups import PodBatch


def lower_bound(bins: Sequence[Bin], shop: Compatibility) -> float:
    """Ignores caps, stock, weights, preferences and the choice of domains, which only add cost."""
    menu = shop.menu
    counts: dict[PodBatch, int] = defaultdict(int)
    for one in bins:
        for lot, count in one.lots.items():
            counts[lot] += count
    if not counts:
        return 0.0
    offers = {lot: shop.offers_for(lot.group) for lot in counts}

    def billed(number: int) -> float:
        return menu.offers[number].price + menu.offers[number].model.disk_cost

    problem = Problem(menu, counts, offers, billed, relaxed=True)
    return float(problem.worth @ problem.counts)
