"""Buys the room that a review of a large cluster has found its buffers to lack.

A quick pass does not know how full most nodes are, so it plans for no placeholder by itself.
"""

from dataclasses import replace

from dunnage.controllers.launch.launcher import launch
from dunnage.controllers.launch.requests import batches
from dunnage.controllers.report import PassReport
from dunnage.controllers.state import PassState
from dunnage.model.buffers import is_placeholder
from dunnage.model.plan import Plan
from dunnage.model.situation import Situation
from dunnage.planning.provisioning import Provisioner


def launch_for_buffers(
    state: PassState, report: PassReport, reviewed: Plan, now: Situation
) -> bool:
    """Launches for the placeholders that a review's plan buys for. Returns whether it tried to.

    They are planned again from the quick pass's reading, because nodes may have been launched
    since, and because the review's launches may also hold pods that have been served.
    """
    lacking = [pod for planned in reviewed.launches for pod in planned.pods if is_placeholder(pod)]
    if not lacking:
        return False
    # The new plan sees the room on these nodes, so it must also see who was to have that room.
    open_nodes = {node.name for node in now.cluster.nodes} - now.cluster.closed_nodes
    open_nodes |= {claim.id for claim in now.claims if claim.is_awaited or claim.node in open_nodes}
    on_open_nodes = (
        placement.pod
        for placement in reviewed.placed
        if is_placeholder(placement.pod) and placement.node in open_nodes
    )
    now = replace(now, cluster=replace(now.cluster, placeholders=(*on_open_nodes, *lacking)))
    launches = [
        planned
        for planned in Provisioner(now).plan().launches
        if any(map(is_placeholder, planned.pods))
    ]
    if launches:
        launch(state, report, now, batches(state, now, launches))
    return bool(launches)
