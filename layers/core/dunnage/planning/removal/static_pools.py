"""Removes the nodes that a static pool has beyond its replicas."""

from dunnage.model.claims import Reason
from dunnage.model.pools import Pool
from dunnage.planning.removal.blockers import restart_blocker
from dunnage.planning.removal.replacement import replace_first
from dunnage.planning.removal.rolling import replacement_cause
from dunnage.planning.removal.state import Command, RemovalState


def remove_surplus(state: RemovalState) -> None:
    """Removes each static pool's surplus nodes, if their pods fit elsewhere.

    Only ready nodes count, so that the pool never has fewer working nodes than it asks for.
    """
    for pool in state.situation.config.pools.values():
        if pool.replicas is not None:
            _shrink(state, pool, pool.replicas)


def _shrink(state: RemovalState, pool: Pool, replicas: int) -> None:
    members = [member for member in state.staying if member.pool is pool and member.node.ready]
    surplus = len(members) - replicas
    message = f"static pool {pool.name} has more than its {replicas} replicas"
    # Those that would have to be replaced anyway go first, then the least used.
    members.sort(key=lambda member: (not replacement_cause(state, member), member.disruption_cost))
    for candidate in members:
        if surplus <= 0 or not state.keep_going():
            break
        reason = Reason.UNDERUTILIZED if candidate.moving else Reason.EMPTY
        outcome: Command | str = (
            state.removal_blocker(candidate, reason)
            or restart_blocker(candidate.pods)
            or replace_first(state, [candidate], state.what_if([candidate]))
        )
        if isinstance(outcome, str):
            state.keep(candidate, outcome, although=message)
        else:
            state.accept(outcome, reason, message)
            surplus -= 1
