"""Nodes that are not needed: empty ones, and those a static pool has beyond its replicas."""

from dunnage.model.claims import Reason
from dunnage.planning.removal.expiration import replacement_cause
from dunnage.planning.removal.replacement import replace_first
from dunnage.planning.removal.state import Command, RemovalState


def remove_empty(state: RemovalState) -> None:
    empty = [one for one in state.staying if one.node.ready and not one.moving]
    for candidate in sorted(empty, key=lambda one: -one.cost):
        if candidate.consolidation_blocker:
            continue
        if state.situation.now < candidate.consolidatable_at:
            state.review_again_at(candidate.consolidatable_at)
            why = "consolidateAfter has not passed"
        else:
            why = state.removal_blocker(candidate, Reason.EMPTY)
        if why:
            state.keep(candidate, why, although="it is empty")
        else:
            state.accept(Command((candidate,)), Reason.EMPTY, "it runs no pods but daemons")


def remove_surplus(state: RemovalState) -> None:
    """Only ready nodes count, so that the pool never has fewer working nodes than it asks for."""
    for pool in state.situation.config.pools.values():
        if pool.replicas is None:
            continue
        members = [one for one in state.staying if one.pool is pool and one.node.ready]
        surplus = len(members) - pool.replicas
        message = f"static pool {pool.name} has more than its {pool.replicas} replicas"
        # Those that would have to be replaced anyway go first, then the least used.
        members.sort(key=lambda one: (not replacement_cause(state, one), len(one.moving)))
        for candidate in members:
            if surplus <= 0 or not state.keep_going():
                break
            reason = Reason.UNDERUTILIZED if candidate.moving else Reason.EMPTY
            if why := state.removal_blocker(candidate, reason):
                state.keep(candidate, why, although=message)
                continue
            command = replace_first(state, [candidate], state.what_if([candidate]))
            if isinstance(command, str):
                state.keep(candidate, command, although=message)
            else:
                state.accept(command, reason, message)
                surplus -= 1
