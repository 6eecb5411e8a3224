"""Tells whether pods take their IP addresses from the subnet of their node."""

from dunnage.config.schema.node_labels import WELL_KNOWN
from dunnage.model.requirements import Requirements
from dunnage.model.situation import Situation

_VPC_CNI = "aws-node"


def pods_use_node_subnet(situation: Situation) -> bool:
    """Returns False under IPv6, the VPC CNI's custom networking, or another network plugin."""
    is_ipv6 = any(supply.ipv6 for supply in situation.supply.classes.values())
    if is_ipv6 or situation.config.settings.reserved_enis:
        return False
    daemons = situation.cluster.daemons
    # A cluster with no DaemonSet at all says nothing about its network plugin.
    return not daemons or any(
        _may_match(situation, term)
        for daemon in daemons
        if daemon.name == _VPC_CNI
        for term in daemon.shape.node_terms
    )


def _may_match(situation: Situation, term: Requirements) -> bool:
    """Returns False if the term needs a label that no pool gives, as when it turns a daemon off."""
    pools = situation.config.pools.values()
    return all(
        allowed.absent
        or key in WELL_KNOWN
        or any(key in pool.labels or not pool.requirements.get(key).absent for pool in pools)
        for key, allowed in term.terms
    )
