"""Removes the nodes that run nothing but daemon and static pods."""

from dunnage.model.claims import Reason
from dunnage.planning.removal.blockers import restart_blocker
from dunnage.planning.removal.state import Command, RemovalState


def remove_empty(state: RemovalState) -> None:
    """Removes each node that has been empty for `consolidateAfter`, the dearest first."""
    empty = [
        candidate for candidate in state.staying if candidate.node.ready and not candidate.moving
    ]
    for candidate in sorted(empty, key=lambda candidate: -candidate.cost):
        if candidate.consolidation_blocker:
            continue
        if why := restart_blocker(candidate.pods):
            state.keep(candidate, why)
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
