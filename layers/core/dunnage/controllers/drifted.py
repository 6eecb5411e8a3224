"""Counts the nodes that have drifted, whether or not anything lets them be replaced yet."""

from collections import Counter

from dunnage.model.claims import State
from dunnage.model.situation import Situation
from dunnage.planning.removal.drift import drift


def drifted_by_pool(situation: Situation) -> dict[str, int]:
    """Returns how many of each pool's ready and draining nodes have drifted, if any have."""
    nodes = situation.cluster.node_of_instance
    return dict(
        Counter(
            claim.pool
            for claim in situation.claims
            if claim.state in (State.READY, State.DRAINING)
            and (node := nodes.get(claim.instance_id or ""))
            and drift(situation, claim, node, situation.config.pool_of(claim))
        )
    )
