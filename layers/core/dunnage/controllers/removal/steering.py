"""Takes the drains of a guided consolidation through their waves together.

All of its state is in the draining claims' rows. Its taint is a soft one, so that even if
it were left behind it would keep no pod from running.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from functools import partial
from http import HTTPStatus

from dunnage.controllers.report import PassReport
from dunnage.controllers.state import PassState
from dunnage.controllers.tasks import call, run_tasks
from dunnage.kube.transport import KubeError
from dunnage.model.claims import Claim, Move, Reason, State
from dunnage.model.nodes import Node
from dunnage.model.pods import EPOCH
from dunnage.model.removal_policy import is_steered
from dunnage.model.taints import AWAITING_PODS

# In this time a controller recreates an evicted pod, and kube-scheduler binds it.
WAVE_SETTLES = timedelta(seconds=3)
# Passes follow each other quickly for this long after a drain last got further.
_HURRY_FOR = timedelta(seconds=45)


class Steering:
    """Which wave of evictions is due in this pass, if any."""

    def __init__(self, state: PassState) -> None:
        self._state = state
        drains = state.ledger.having(State.DRAINING)
        steered = {
            claim.id: claim.leaving
            for claim in drains
            if claim.leaving and is_steered(claim, state.config.settings, state.now)
        }
        self._moves = {claim_id: one.moves for claim_id, one in steered.items() if one.moves}
        self._skipped = {name for leaving in steered.values() for name in leaving.skips}
        self._wave = min((move.wave for move in self._all_moves()), default=0)
        # A drain that evicted the last of its pods in the wave before has no moves left.
        departures = [
            claim.leaving
            for claim in (drains if self._moves else ())
            if claim.leaving and claim.leaving.reason is Reason.UNDERUTILIZED
        ]
        replacements = (
            state.ledger.claims.get(claim_id)
            for leaving in departures
            for claim_id in leaving.waits_for
        )
        self._awaited = [claim.id for claim in replacements if claim and claim.is_awaited]
        evicted_at = max((leaving.evicted_at or EPOCH for leaving in departures), default=EPOCH)
        self._is_settling = state.now < evicted_at + WAVE_SETTLES
        began_at = (leaving.evicting_since or leaving.since for leaving in departures)
        self._progressed_at = max([evicted_at, *began_at])

    def _all_moves(self) -> Iterator[Move]:
        return (move for moves in self._moves.values() for move in moves)

    def wait(self, claim: Claim) -> str:
        """Returns what a drain waits for before it may evict any pod, or ""."""
        if claim.id not in self._moves or claim.leaving is None:
            return ""
        if self._awaited:
            return f"its pods move together with those for {self._awaited[0]}, which is not ready"
        is_idle = len(self.not_yet(claim)) == len(self._moves[claim.id])
        return "other pods move first" if is_idle and claim.leaving.evicting_since else ""

    def not_yet(self, claim: Claim) -> set[str]:
        """Returns the uids of a node's pods whose wave has not come."""
        moves = self._moves.get(claim.id, ())
        return {move.pod for move in moves if self._is_settling or move.wave > self._wave}

    def update_taints(self, report: PassReport) -> None:
        """Taints the nodes to skip and the destinations of later waves, and no other node."""
        state = self._state
        if not self._awaited and state.now < self._progressed_at + _HURRY_FOR:
            report.again_in(WAVE_SETTLES.total_seconds())
        if self._is_settling:
            return
        wanted = set() if self._awaited else self._to_avoid()
        changes = [
            self._set_taint(report, node, is_wanted=node.name in wanted)
            for node in (state.nodes or {}).values()
            if (node.name in wanted) != (AWAITING_PODS in node.taints)
        ]
        if changes:
            run_tasks(state, changes)

    def _to_avoid(self) -> set[str | None]:
        moves = list(self._all_moves())
        due = {move.destination for move in moves if move.wave == self._wave}
        later = {move.destination for move in moves} - due
        claims = self._state.ledger.claims
        later_nodes, due_nodes = (
            {claims[one].node for one in ids if one in claims} for ids in (later, due)
        )
        return (later_nodes | self._skipped) - due_nodes

    async def _set_taint(self, report: PassReport, node: Node, *, is_wanted: bool) -> None:
        actions = self._state.runtime.actions
        taints = tuple(taint for taint in node.taints if taint != AWAITING_PODS)
        with report.trying(f"change the taint {AWAITING_PODS} of node {node.name}"):
            try:
                write = actions.taint if is_wanted else actions.untaint
                await call(partial(write, node, AWAITING_PODS))
            except KubeError as error:
                if error.status != HTTPStatus.NOT_FOUND:
                    raise
            taints += (AWAITING_PODS,) if is_wanted else ()
            self._state.update_node(replace(node, taints=taints))


def stop_steering(state: PassState, report: PassReport) -> None:
    """Lifts the taint of guided consolidation from every node, in Shadow mode."""
    Steering(state).update_taints(report)
