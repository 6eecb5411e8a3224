"""Decides which nodes go."""

from collections.abc import Callable

from dunnage.model.claims import Reason, State
from dunnage.model.plan import Plan, Removal
from dunnage.model.situation import Situation
from dunnage.planning.provisioning import Provisioner
from dunnage.planning.removal.blockers import blocker, movable


def plan_removals(
    situation: Situation,
    provisioner: Provisioner,
    provisioned: Plan,
    keep_going: Callable[[], bool] = lambda: True,
) -> Plan:
    """The nodes to remove, with the launches that replace them."""
    cluster = situation.cluster
    awaited = {placement.node for placement in provisioned.placed}
    removals = []
    for claim in situation.claims:
        node = cluster.node_of_instance.get(claim.instance_id or "")
        if claim.state is not State.READY or node is None or node.name in awaited:
            continue
        pods = cluster.pods_on(node.name)
        if not movable(pods) and not blocker(node, pods, cluster.budgets, situation.now):
            removals.append(
                Removal(node.name, claim.id, Reason.EMPTY, "it is empty", claim.hourly_cost)
            )
    return Plan(removals=tuple(removals))
