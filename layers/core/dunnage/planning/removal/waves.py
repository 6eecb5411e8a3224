"""Divides a consolidation's evictions into waves, so that each pod finds the room meant for it.

kube-scheduler would send every recreated pod to the emptiest node. So a wave evicts only the pods
of one destination, while the destinations of later waves are tainted. A pod then lands on its own
destination, or in room that no other pod counts on.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable

from dunnage.model.buffers import is_placeholder
from dunnage.model.claims import Move, Reason
from dunnage.model.plan import Plan
from dunnage.model.pods import Pod
from dunnage.planning.removal.blockers import is_critical

# A wave takes a few seconds. Beyond this many, neighbours merge and may take each other's room.
MOST_WAVES = 24
# Each destination is written to twice. With more, the pods are left to kube-scheduler.
MOST_DESTINATIONS = 200


def moves_by_node(plan: Plan, ours: Collection[str]) -> dict[str, list[Move]]:
    """Returns the moves of each node that a plan of removals consolidates.

    A destination is named as in the plan. Only new nodes and those in `ours` can be tainted, so the
    others are served first.
    """
    arrivals = _arrivals(plan)
    if len(arrivals) > MOST_DESTINATIONS:
        return {}
    new = {launch.node.name for launch in plan.launches}
    kinds = {
        name: _kind(name, arrivals[name])
        for name in sorted(arrivals, key=lambda name: (name in new, name in ours))
    }
    positions = {kind: position for position, kind in enumerate(dict.fromkeys(kinds.values()))}
    waves = min(len(positions), MOST_WAVES)
    moves: dict[str, list[Move]] = defaultdict(list)
    for name, kind in kinds.items():
        for pod in arrivals[name]:
            # Critical pods go after the others, as in any drain.
            wave = waves if is_critical(pod) else positions[kind] * waves // len(positions)
            moves[pod.node or ""].append(Move(pod.uid, name, wave))
    return moves


def _arrivals(plan: Plan) -> dict[str, list[Pod]]:
    """Returns the pods of the nodes that are consolidated, by where each is to go."""
    sources = {removal.node for removal in plan.removals if removal.reason is Reason.UNDERUTILIZED}
    arrivals = defaultdict(list)
    for pod, destination in (
        *((placement.pod, placement.node) for placement in plan.placed),
        *((pod, launch.node.name) for launch in plan.launches for pod in launch.pods),
    ):
        if pod.node in sources and not is_placeholder(pod):
            arrivals[destination].append(pod)
    return arrivals


def _kind(destination: str, pods: Collection[Pod]) -> Hashable:
    """Returns a key that destinations share if all their pods are alike, and may so be swapped."""
    shapes = {pod.shape for pod in pods}
    return shapes.pop() if len(shapes) == 1 else destination
