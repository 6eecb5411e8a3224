"""Lends the slots of `limits.surge` to the launches that a drain waits for."""

from collections.abc import Collection

from dunnage.model.caps import CLUSTER_NODES, Cap, Charges
from dunnage.model.claims import Claim
from dunnage.model.situation import Situation
from dunnage.model.surge import surge_of


def surge_room(situation: Situation, leaving: Collection[Claim], reserved: Charges) -> Charges:
    """Returns what to add to each cap's ordinary limit for the replacements of these nodes.

    They may take one surge slot for each node that leaves the cap, and never pass the cap itself.
    `reserved` is what the plan has spent already.
    """
    extra = {}
    for cap in (CLUSTER_NODES, *dict.fromkeys(Cap(pool=claim.pool) for claim in leaving)):
        if not surge_of(situation.config, cap):
            continue
        used = situation.used.get(cap, 0) + reserved.get(cap, 0)
        ordinary = (situation.limit(cap) or 0) - used
        in_all = (situation.config.limit(cap) or 0) - used
        freed = sum(cap in claim.charges for claim in leaving)
        allowed = min(in_all, max(0, ordinary) + freed)
        if allowed > max(0, ordinary):
            extra[cap] = allowed - ordinary
    return extra
