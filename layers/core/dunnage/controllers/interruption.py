"""Marks the rows of nodes that AWS has sent word about. The reconciler does the rest."""

from dataclasses import replace
from datetime import datetime

from dunnage.ledger.nodes import Nodes
from dunnage.model.claims import Claim, Notice, State

_RANKS = (None, *Notice)


def give_notice(nodes: Nodes, instance_id: str, notice: Notice, now: datetime) -> Claim | None:
    """None for an instance that is not ours. Repeats and stragglers change nothing."""

    def mark(claim: Claim) -> Claim:
        if claim.state is State.TERMINATING or _RANKS.index(notice) <= _RANKS.index(claim.notice):
            return claim
        return replace(claim, notice=notice, noticed_at=now)

    return nodes.amend(instance_id, mark)
