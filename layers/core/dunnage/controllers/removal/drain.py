"""Takes each drain as far as it can go: taint, read the pods afresh, wait for room, evict."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from functools import cached_property

from dunnage.controllers.removal import deadline
from dunnage.controllers.removal.call_off import call_off, call_off_drains, drain_of
from dunnage.controllers.removal.eviction import Evictor, to_evict
from dunnage.controllers.report import PassReport
from dunnage.controllers.state import PassState
from dunnage.kube.transport import KubeError
from dunnage.model.claims import Claim, Departure, Reason, State
from dunnage.model.labels import EXCLUDE_FROM_LOAD_BALANCERS
from dunnage.model.nodes import Node
from dunnage.model.plan import Plan
from dunnage.model.pods import Pod
from dunnage.model.removal_policy import CallOff, Replacement, is_urgent, policy_for, policy_of
from dunnage.model.taints import DISRUPTED
from dunnage.planning.removal.blockers import (
    annotation_blocker,
    incoming_blocker,
    movable,
    pod_blocker,
    restarting,
)

# kube-scheduler may still bind a pod that it chose the node for just before the taint.
TAINT_SETTLES = timedelta(seconds=5)
# A kubelet whose Node was deleted joins again when it restarts.
_TO_REJOIN = timedelta(minutes=5)
# While pods are down for a drain, passes follow each other quickly, for this long at most.
_HURRY_FOR = timedelta(seconds=150)


def awaits_plan(state: PassState, claim: Claim) -> bool:
    """Returns whether a drain needs only a fresh plan, to show that its pods have room."""
    leaving = claim.leaving
    if leaving is None or leaving.evicting_since or leaving.is_stuck(state.now):
        return False
    return not _awaited_replacement(state, leaving)


def step_drains(state: PassState, report: PassReport, provisioned: Plan | None) -> None:
    """Takes every drain a step further. One that fails is reported, and the others go on.

    `provisioned` is this pass's plan for the pods of the nodes that were draining before it.
    """
    call_off_drains(state, report)
    evictor = Evictor(state)
    for claim in state.ledger.having(State.DRAINING):
        # Without EC2's listing the pass knows too little to do anything that can wait.
        if claim.leaving and (state.instances is not None or is_urgent(claim)):
            state.runtime.check_time()
            with report.isolating(drain_of(claim)):
                _Drain(state, report, evictor, claim, claim.leaving).step(provisioned)


class _Drain:
    """One node's drain, for one pass. Each step that it completes is stored in the claim's row."""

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
        self._notice = claim.notice  # each store may bring a newer one
        self._leaving = leaving
        self._policy = policy_of(claim) or policy_for(leaving.reason)
        self._pool = state.pool_of(claim)
        self._waits_for_room = self._policy.replacement in (
            Replacement.REQUIRED,
            Replacement.AWAITED,
        )

    def step(self, provisioned: Plan | None) -> None:
        state, pool_name, began_at = self._state, self._claim.pool, self._state.now
        if state.switches.pauses.stops_removals(pool_name) and not self._policy.is_urgent:
            self._leaving = deadline.suspended(self._leaving, began_at)
            self._wait(f"removals are paused for pool {pool_name}")
            return
        self._leaving = deadline.resumed(self._leaving, began_at)
        try:
            self._advance(provisioned)
        except KubeError:
            # A call of ours has failed, which is no fault of the node's or of its pods.
            self._store(deadline.suspended(self._leaving, began_at))
            raise

    def _advance(self, provisioned: Plan | None) -> None:
        node = self._state.node_of(self._claim)
        if node is None:
            may_rejoin = self._leaving.reason is Reason.UNHEALTHY
            if may_rejoin and self._state.now < self._leaving.idle_since + _TO_REJOIN:
                self._store(self._leaving)
            else:
                self._finish()
        elif why := annotation_blocker(self._policy, self._pool, node):
            # Should the annotation be removed, the drain has all its time again.
            self._leaving = replace(self._leaving, evicting_since=None, deadline=None)
            self._wait(why)
        else:
            node = self._tainted(node)
            if self._has_taint_settled or self._policy.is_urgent:
                self._drain(node, self._state.reader.pods_on(node.name), provisioned)
            else:
                self._store(self._leaving)

    def _tainted(self, node: Node) -> Node:
        """Taints the node if need be. It stays in load balancers while its pods wait for room."""
        state = self._state
        if self._leaving.tainted_at is None or DISRUPTED not in node.taints:
            excludes = bool(self._leaving.evicting_since) or not self._waits_for_room
            state.runtime.actions.taint(node, DISRUPTED, exclude_from_load_balancers=excludes)
            self._store(replace(self._leaving, tainted_at=state.now))
            if excludes:
                node = replace(node, labels={**node.labels, EXCLUDE_FROM_LOAD_BALANCERS: ""})
        if self._leaving.tainted_at and not self._has_taint_settled:
            settles_in = self._leaving.tainted_at + TAINT_SETTLES - state.now
            self._report.again_in(settles_in.total_seconds())
        return node

    @property
    def _has_taint_settled(self) -> bool:
        tainted_at = self._leaving.tainted_at
        return tainted_at is not None and self._state.now >= tainted_at + TAINT_SETTLES

    def _drain(self, node: Node, pods: Sequence[Pod], provisioned: Plan | None) -> None:
        state, limit = self._state, self._policy.time_limit(self._pool)
        landed = (*movable(pods), *restarting(pods))
        if landed and self._must_stay_empty:
            self._call_off(f"pod {landed[0].key} has landed on it")
            return
        if not self._leaving.evicting_since:
            if not self._may_start_evicting(pods, provisioned):
                return
            if EXCLUDE_FROM_LOAD_BALANCERS not in node.labels:
                state.runtime.actions.exclude_from_load_balancers(node)
            self._leaving = replace(self._leaving, evicting_since=state.now, blocker="")
        elif limit is not None and not self._policy.is_urgent:
            running = to_evict(pods, self._leaving)
            self._leaving = deadline.with_time_for(self._leaving, running, limit, state.now)
        self._store(deadline.with_deadline(self._leaving, limit, state.now))
        self._evict(node, pods)

    @property
    def _must_stay_empty(self) -> bool:
        """Whether the node is leaving because it runs no workload, and no pod has been evicted."""
        has_been_ready = self._claim.ready_at is not None
        is_for_emptiness = CallOff.NEW_POD in self._policy.called_off_by and has_been_ready
        return is_for_emptiness and self._leaving.evicted_at is None

    @cached_property
    def _incoming_blocker(self) -> str:
        """Names a pod that kube-scheduler is putting on the node, if such a pod keeps it."""
        node = self._state.node_of(self._claim)
        if node is None or not (self._must_stay_empty or self._policy.pods.vetoes(self._pool)):
            return ""
        return incoming_blocker(self._state.reader.incoming(node.name))

    def _may_start_evicting(self, pods: Sequence[Pod], provisioned: Plan | None) -> bool:
        """Returns whether evictions may start. If not, the drain waits or has been called off."""
        policy, moving = self._policy, movable(pods)
        budgets = self._evictor.budgets() if moving and policy.is_voluntary else ()
        at_once = self._leaving.successor is not None
        veto = pod_blocker(policy, self._pool, pods, budgets, self._state.now, all_at_once=at_once)
        wait, no_room = self._lack_of_room(moving, provisioned)
        if policy.replacement is Replacement.REQUIRED:
            veto = veto or no_room
        if wait and not veto:
            self._wait(wait)
            return False
        if veto := veto or self._incoming_blocker:
            self._call_off(veto)
        return not veto

    def _lack_of_room(self, pods: Sequence[Pod], provisioned: Plan | None) -> tuple[str, str]:
        """Returns what the pods are waiting for, and why one of them will get no room at all."""
        state = self._state
        if not self._waits_for_room:
            return "", ""
        if replacement := _awaited_replacement(state, self._leaving):
            return f"its replacement {replacement} is not ready yet", ""
        if self._leaving.successor or not pods:
            return "", ""
        plan = provisioned or Plan()
        destinations = {placement.pod.uid: placement.node for placement in plan.placed}
        refusals = {unplaced.pod.uid: unplaced.message for unplaced in plan.unplaced}
        awaited = {claim.node for claim in state.ledger.claims.values() if claim.is_awaited}
        usable = (state.nodes or {}).keys() - awaited
        wait = no_room = ""
        for pod in pods:
            if pod.uid in refusals:
                no_room = f"pod {pod.key} would have nowhere to go: {refusals[pod.uid]}"
            elif destinations.get(pod.uid) not in usable:
                wait = f"there is no room yet for pod {pod.key}"
        return wait, no_room

    def _evict(self, node: Node, pods: Sequence[Pod]) -> None:
        state, claim, policy = self._state, self._claim, self._policy
        leaving = self._evictor.empty(node, pods, self._leaving, spare_bare=policy.spares_bare_pods)
        self._leaving = leaving
        if not leaving.blocker and self._has_taint_settled:
            if self._incoming_blocker:
                self._call_off(self._incoming_blocker)
            else:
                self._finish()
            return
        self._wait(leaving.blocker)
        if leaving.paused_at:
            self._report.problems.append(f"cannot {drain_of(claim)}: {leaving.blocker}")
        # Pods are down, or about to be, until this is over.
        down_since = leaving.evicting_since if leaving.successor else None
        down_since = claim.noticed_at if policy.is_urgent else down_since
        if down_since and state.now < down_since + _HURRY_FOR:
            self._report.again_in(5)

    def _wait(self, why: str) -> None:
        self._store(replace(self._leaving, blocker=why))
        if self._leaving.is_stuck(self._state.now):
            node = self._state.node_of(self._claim)
            self._report.claim_event(self._claim, node, "DrainStuck", why, warning=True)

    def _store(self, leaving: Departure) -> None:
        if leaving != self._claim.leaving:
            self._claim = self._state.ledger.save(replace(self._claim, leaving=leaving))
        self._leaving = leaving

    def _call_off(self, why: str) -> None:
        if self._claim.notice is self._notice:
            call_off(self._state, self._report, self._claim, why)
        else:
            self._report.again_in(0)

    def _finish(self) -> None:
        leaving = replace(self._leaving, blocker="")
        self._state.ledger.save(replace(self._claim, state=State.TERMINATING, leaving=leaving))


def _awaited_replacement(state: PassState, leaving: Departure) -> str:
    """Returns the id of a replacement that has yet to arrive and prove usable, or else ""."""
    replacements = filter(None, map(state.ledger.claims.get, leaving.waits_for))
    return next((claim.id for claim in replacements if claim.is_awaited), "")
