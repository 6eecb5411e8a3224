"""Computes a cost that no set of launches for the same pods can be under."""

from collections import defaultdict
from collections.abc import Sequence

from dunnage.planning.provisioning.offerings.compatibility import Compatibility
from dunnage.planning.provisioning.packing.bins import Bin
from dunnage.planning.provisioning.packing.problem import Problem
from dunnage.planning.provisioning.pod_groups import PodBatch


def lower_bound(bins: Sequence[Bin], compatibility: Compatibility) -> float:
    """Returns a lower bound, in dollars an hour, on the cost of nodes for these bins' pods.

    It ignores caps, stock, weights, preferences and the choice of domains, which only add cost.
    """
    index = compatibility.index
    counts: dict[PodBatch, int] = defaultdict(int)
    for bin_ in bins:
        for batch, count in bin_.batches.items():
            counts[batch] += count
    if not counts:
        return 0.0
    offerings = {batch: compatibility.offerings_for(batch.group) for batch in counts}

    def billed(offering: int) -> float:
        return index.offerings[offering].price + index.offerings[offering].node_type.disk_cost

    problem = Problem(index, counts, offerings, billed, relaxed=True)
    return float(problem.dual_prices @ problem.counts)
