"""Stops removals while so many nodes are NotReady that the fault is unlikely to be their own."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import datetime, timedelta

from dunnage.model.claims import State
from dunnage.model.nodes import Node
from dunnage.model.situation import Situation

# Past this share, the fault more likely lies in the network or the control plane than in nodes.
MOST_UNREADY = 0.2
# After an outage nodes return one by one, and the last few must not be taken for broken.
RECOVERING_FOR = timedelta(minutes=15)
# A node that turned Ready this soon after it joined has started, not recovered.
_STARTS_WITHIN = timedelta(minutes=15)


def is_over_a_fifth(count: int, total: int) -> bool:
    """Returns whether so many of `total` nodes are more than a fifth of them, rounded up."""
    return count > math.ceil(total * MOST_UNREADY)


def mass_not_ready(nodes: Collection[Node], now: datetime | None = None, pool: str = "") -> str:
    """Returns a message if over a fifth of these nodes are NotReady, and "" otherwise.

    Given `now`, as for a repair, nodes that report a fault count too. So do nodes that have only
    just recovered, for as long as any is unhealthy. `pool` only goes into the message.
    """
    healthy = [node for node in nodes if node.ready and not (now and node.failed_conditions)]
    unhealthy = len(nodes) - len(healthy)
    recovered = sum(_has_just_recovered(node, now) for node in healthy) if now and unhealthy else 0
    if not is_over_a_fifth(unhealthy + recovered, len(nodes)):
        return ""
    whose = f" of pool {pool}" if pool else ""
    condition = "are unhealthy" if len(healthy) < sum(n.ready for n in nodes) else "are NotReady"
    condition += " or have only just recovered" if recovered else ""
    count = f"{unhealthy + recovered} of {len(nodes)} nodes{whose}"
    return f"{count} {condition}, which looks like an outage"


def outage(situation: Situation, *, count_recovered: bool = False) -> str:
    """Returns a message if over a fifth of all nodes, or of ours, are NotReady, or else ""."""
    now = situation.now if count_recovered else None
    ours = [node for nodes in _our_nodes(situation).values() for node in nodes]
    claimed = {claim.instance_id for claim in situation.claims if claim.instance_id}
    others = [
        node
        for node in situation.cluster.nodes
        if node.instance_id not in claimed and not node.is_fargate
    ]
    return mass_not_ready(ours + others, now) or mass_not_ready(ours, now)


def outage_by_pool(situation: Situation, *, count_recovered: bool = False) -> Mapping[str, str]:
    """Returns the message for each pool that is held by an outage, its own or the cluster's."""
    now = situation.now if count_recovered else None
    everywhere = outage(situation, count_recovered=count_recovered)
    return {
        pool: message
        for pool, nodes in _our_nodes(situation).items()
        if (message := everywhere or mass_not_ready(nodes, now, pool))
    }


def _our_nodes(situation: Situation) -> Mapping[str, list[Node]]:
    """Returns the Nodes of ready claims, by pool."""
    by_pool = defaultdict(list)
    for claim in situation.claims:
        node = situation.cluster.node_of_instance.get(claim.instance_id or "")
        if node and claim.state is State.READY:
            by_pool[claim.pool].append(node)
    return by_pool


def _has_just_recovered(node: Node, now: datetime) -> bool:
    is_recent = now < node.ready_changed_at + RECOVERING_FOR
    return node.ready and is_recent and node.ready_changed_at > node.created_at + _STARTS_WITHIN
