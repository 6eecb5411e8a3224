"""Nodes that are not needed: empty ones, and those a static pool has beyond its replicas."""

from dunnage.model.claims import Reason
from dunnage.planning.removal.expiration import renewal_cause
from dunnage.planning.removal.replacement import replace_first
from dunnage.planning.removal.state import Command, RemovalState


def remove_empty(draft: RemovalState) -> None:
    empty = [one for one in draft.staying if one.node.ready and not one.moving]
    for candidate in sorted(empty, key=lambda one: -one.cost):
        if candidate.policy_blocker:
            continue
        if draft.situation.now < candidate.settles_at:
            draft.review(candidate.settles_at)
            why = "consolidateAfter has not passed"
        else:
            why = draft.hold(candidate, Reason.EMPTY)
        if why:
            draft.keep(candidate, why, although="it is empty")
        else:
            draft.accept(Command((candidate,)), Reason.EMPTY, "it runs no pods but daemons")


def remove_surplus(draft: RemovalState) -> None:
    """Only ready nodes count, so that the pool never has fewer working nodes than it asks for."""
    for pool in draft.situation.config.pools.values():
        if pool.replicas is None:
            continue
        members = [one for one in draft.staying if one.pool is pool and one.node.ready]
        surplus = len(members) - pool.replicas
        message = f"static pool {pool.name} has more than its {pool.replicas} replicas"
        # Those that would have to be replaced anyway go first, then the least used.
        members.sort(key=lambda one: (not renewal_cause(draft, one), len(one.moving)))
        for candidate in members:
            if surplus <= 0 or not draft.keep_going():
                break
            reason = Reason.UNDERUTILIZED if candidate.moving else Reason.EMPTY
            if why := draft.hold(candidate, reason):
                draft.keep(candidate, why, although=message)
                continue
            move = replace_first(draft, [candidate], draft.what_if([candidate]))
            if isinstance(move, str):
                draft.keep(candidate, move, although=message)
            else:
                draft.accept(move, reason, message)
                surplus -= 1
