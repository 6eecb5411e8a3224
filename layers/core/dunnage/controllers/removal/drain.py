"""Takes each drain as far as it can go: taint, read the pods afresh, wait for room, evict."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from functools import cached_property

from dunnage.controllers.removal.eviction import Evictor
from dunnage.controllers.removal.start import is_urgent
from dunnage.controllers.report import PassReport
from dunnage.controllers.state import PassState
from dunnage.model.claims import ARRIVING, Claim, Departure, Notice, Reason, State
from dunnage.model.labels import DO_NOT_DISRUPT
from dunnage.model.nodes import Node
from dunnage.model.plan import Plan
from dunnage.model.pods import Pod
from dunnage.model.taints import DISRUPTED
from dunnage.planning.removal.blockers import blocker, movable

# kube-scheduler may still bind a pod that it chose the node for just before the taint.
TAINT_SETTLES = timedelta(seconds=5)
SPARED_FOR = timedelta(minutes=10)
_TO_REJOIN = timedelta(minutes=5)
_GRACE_WHEN_UNHEALTHY = timedelta(minutes=10)
_HURRY_FOR = timedelta(seconds=150)

_TO_SAVE = frozenset({Reason.EMPTY, Reason.UNDERUTILIZED})
_OPTIONAL = _TO_SAVE | {Reason.GROW_AT_CAP}
_VOLUNTARY = _OPTIONAL | {Reason.EXPIRED, Reason.DRIFTED}
_BROKEN = frozenset({Reason.UNHEALTHY, Reason.NEVER_JOINED})


def awaits_plan(state: PassState, claim: Claim) -> bool:
    """Whether only a fresh plan, to show that its pods have room, stands before its evictions."""
    leaving = claim.leaving
    if leaving is None or leaving.evicting_since or leaving.is_stuck(state.now):
        return False
    return not _arriving(state, leaving)


def call_off_if_buying(state: PassState, report: PassReport, plan: Plan) -> bool:
    """A drain that was to save money must not end up buying nodes that it did not plan for."""
    bought_for = {pod.node: pod for launch in plan.launches for pod in launch.pods if pod.node}
    mistaken = [
        (claim, pod)
        for claim in state.ledger.having(State.DRAINING)
        if claim.leaving
        and claim.leaving.reason in _TO_SAVE
        and not claim.leaving.evicting_since
        and (pod := bought_for.get(claim.node or ""))
    ]
    for claim, pod in mistaken:
        _call_off(state, report, claim, f"pod {pod.key} is on it, and fits on no other node")
    return bool(mistaken)


def call_off_lost_causes(state: PassState, report: PassReport) -> None:
    """Before planning, or the pods of these nodes would be bought for."""
    for claim in state.ledger.having(State.DRAINING):
        if claim.leaving and (why := _lost_cause(state, claim, claim.leaving)):
            _call_off(state, report, claim, why)


def step_drains(state: PassState, report: PassReport, seating: Plan | None) -> None:
    """`seating` is this pass's plan for the pods of the nodes that were draining before it."""
    call_off_lost_causes(state, report)
    evictor = Evictor(state)
    for claim in state.ledger.having(State.DRAINING):
        # Without EC2's listing the pass knows too little to do anything that can wait.
        if claim.leaving and (state.instances is not None or is_urgent(claim)):
            state.runtime.check_time()
            with report.trying(f"drain node {claim.node or claim.instance_id}"):
                _Drain(state, report, evictor, claim, claim.leaving).step(seating)


class _Drain:
    def __init__(
        self,
        state: PassState,
        report: PassReport,
        evictor: Evictor,
        claim: Claim,
        leaving: Departure,
    ) -> None:
        self._state = state
        self._report = report
        self._evictor = evictor
        self._claim = claim
        self._leaving = leaving

    @cached_property
    def _is_by_choice(self) -> bool:
        """`terminationGracePeriod` makes expiry and drift outlast whatever blocks them."""
        has_grace = self._state.pool_of(self._claim).termination_grace is not None
        return self._leaving.reason in (_OPTIONAL if has_grace else _VOLUNTARY)

    def step(self, seating: Plan | None) -> None:
        state, claim = self._state, self._claim
        node = state.node_of(claim)
        if node is None:
            rejoins = self._leaving.reason is Reason.UNHEALTHY
            if not rejoins or state.now >= self._leaving.since + _TO_REJOIN:
                self._finish()
        elif state.switches.pauses.stops_removals(claim.pool) and not is_urgent(claim):
            self._wait(f"removals are paused for pool {claim.pool}")
        elif self._is_closed(node):
            pods = state.reader.pods_on(node.name)
            if self._leaving.evicting_since or self._start_evicting(node, pods, seating):
                self._evict(node, pods)

    def _is_closed(self, node: Node) -> bool:
        state, report = self._state, self._report
        tainted_at = self._leaving.tainted_at
        if tainted_at is None or DISRUPTED not in node.taints:
            state.runtime.actions.taint(node, DISRUPTED)
            tainted_at = state.now
            self._store(replace(self._leaving, tainted_at=tainted_at))
        left = (tainted_at + TAINT_SETTLES - state.now).total_seconds()
        if left > 0:
            report.again_in(left)
        return left <= 0 or is_urgent(self._claim)

    def _start_evicting(self, node: Node, pods: Sequence[Pod], seating: Plan | None) -> bool:
        state, report, reason = self._state, self._report, self._leaving.reason
        if why := self._objection(node, pods):
            _call_off(state, report, self._claim, why)
            return False
        if not is_urgent(self._claim) and reason not in _BROKEN:
            waiting, hopeless = self._lack_of_room(movable(pods), seating)
            if hopeless and reason in _VOLUNTARY:
                _call_off(state, report, self._claim, hopeless)
                return False
            if waiting:
                self._wait(waiting)
                return False
        grace = state.pool_of(self._claim).termination_grace
        if reason is Reason.UNHEALTHY and (grace is None or grace > _GRACE_WHEN_UNHEALTHY):
            grace = _GRACE_WHEN_UNHEALTHY
        deadline = None if grace is None else state.now + grace
        self._store(replace(self._leaving, evicting_since=state.now, deadline=deadline, blocker=""))
        return True

    def _objection(self, node: Node, pods: Sequence[Pod]) -> str:
        if self._leaving.reason is Reason.EMPTY and (landed := movable(pods)):
            return f"pod {landed[0].key} has landed on it"
        if not self._is_by_choice:
            return ""
        at_once = self._leaving.successor is not None
        budgets = self._evictor.budgets() if movable(pods) else ()
        return blocker(node, pods, budgets, self._state.now, all_at_once=at_once)

    def _lack_of_room(self, pods: Sequence[Pod], seating: Plan | None) -> tuple[str, str]:
        """What its pods are waiting for, and why some will get no place at all."""
        if arriving := _arriving(self._state, self._leaving):
            return f"its replacement {arriving} is not ready yet", ""
        if self._leaving.successor or not pods:
            return "", ""
        seating = seating or Plan()
        seats = {placement.pod.uid: placement.node for placement in seating.placed}
        refused = {left.pod.uid: left.message for left in seating.unplaced}
        waiting = hopeless = ""
        for pod in pods:
            if pod.uid in refused:
                hopeless = f"pod {pod.key} would have nowhere to go: {refused[pod.uid]}"
            elif seats.get(pod.uid) not in (self._state.nodes or {}):
                waiting = f"there is no room yet for pod {pod.key}"
        return waiting, hopeless

    def _evict(self, node: Node, pods: Sequence[Pod]) -> None:
        state, report, claim = self._state, self._report, self._claim
        spare_bare = self._leaving.reason in _VOLUNTARY
        leaving = self._evictor.empty(node, pods, self._leaving, spare_bare=spare_bare)
        is_closed = (
            leaving.tainted_at is not None and state.now >= leaving.tainted_at + TAINT_SETTLES
        )
        if not leaving.blocker and is_closed:
            self._leaving = leaving
            self._finish()
            return
        self._store(leaving)
        self._tell_if_stuck()
        # Pods are down, or about to be, until this is over.
        since = (
            claim.noticed_at if is_urgent(claim) else leaving.successor and leaving.evicting_since
        )
        if since and state.now < since + _HURRY_FOR:
            report.again_in(5)

    def _wait(self, why: str) -> None:
        self._store(replace(self._leaving, blocker=why))
        self._tell_if_stuck()

    def _tell_if_stuck(self) -> None:
        if self._leaving.is_stuck(self._state.now):
            self._report.claim_event(
                self._claim,
                self._state.node_of(self._claim),
                "DrainStuck",
                self._leaving.blocker,
                warning=True,
            )

    def _store(self, leaving: Departure) -> None:
        if leaving != self._claim.leaving:
            self._claim = self._state.ledger.save(replace(self._claim, leaving=leaving))
        self._leaving = leaving

    def _finish(self) -> None:
        leaving = replace(self._leaving, blocker="")
        self._state.ledger.save(replace(self._claim, state=State.TERMINATING, leaving=leaving))


def _arriving(state: PassState, leaving: Departure) -> str:
    """A replacement that is still on its way."""
    claims = state.ledger.claims
    return next((c for c in leaving.waits_for if c in claims and claims[c].state in ARRIVING), "")


def _lost_cause(state: PassState, claim: Claim, leaving: Departure) -> str:
    node = state.node_of(claim)
    if is_urgent(claim):
        return ""
    if claim.spared_until:
        return "an operator cancelled it"
    if leaving.reason is Reason.UNHEALTHY and node and node.ready:
        return "the node has recovered"
    if leaving.reason not in _VOLUNTARY:
        return ""
    if state.switches.pauses.stops_removals(claim.pool):
        return f"removals are paused for pool {claim.pool}"
    if leaving.reason in _OPTIONAL and leaving.is_stuck(state.now) and not leaving.emptied_at:
        return leaving.blocker
    outlasts = (
        leaving.reason is Reason.EXPIRED and state.pool_of(claim).termination_grace is not None
    )
    if node and node.protected and not outlasts:
        return f"the node is annotated {DO_NOT_DISRUPT}"
    return "" if leaving.evicting_since else _lost_replacement(state, leaving)


def _lost_replacement(state: PassState, leaving: Departure) -> str:
    for name in (*leaving.waits_for, *filter(None, [leaving.successor])):
        coming = state.ledger.claims.get(name)
        if coming is None or coming.leaving:
            return "its replacement did not come"
        if coming.state is State.HELD and state.switches.pauses.stops_launches(coming.pool):
            return f"launches are paused for pool {coming.pool}"
    return ""


def _call_off(state: PassState, report: PassReport, claim: Claim, why: str) -> None:
    """The next pass lifts the taint, and gives back what was held for a replacement."""
    staying = replace(
        claim,
        state=State.READY if claim.ready_at else State.REGISTERED,
        leaving=None,
        spared_until=claim.spared_until or state.now + SPARED_FOR,
        notice=None if claim.notice is Notice.OPERATOR else claim.notice,
    )
    report.claim_event(state.ledger.save(staying), state.node_of(claim), "DrainCalledOff", why)
    report.again_in(0)
