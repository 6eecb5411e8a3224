"""Takes each drain as far as it can go: taint, read the pods afresh, wait for room, evict."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial

from dunnage.controllers.removal import deadline
from dunnage.controllers.removal.call_off import call_off, call_off_drains, drain_of
from dunnage.controllers.removal.eviction import Evictor
from dunnage.controllers.removal.eviction_round import to_evict
from dunnage.controllers.removal.room import Room
from dunnage.controllers.removal.steering import Steering
from dunnage.controllers.report import PassReport
from dunnage.controllers.state import PassState
from dunnage.controllers.tasks import call, run_tasks, save
from dunnage.kube.reader import Reader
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
# Pending pods wait for the next pass. So drains that are not urgent start only for this long, and
# so few at once that those under way soon end.
_FOR_DRAINS = timedelta(seconds=1.5)
_DRAINS_AT_ONCE = 32


def awaits_plan(state: PassState, claim: Claim) -> bool:
    """Returns whether a drain needs only a fresh plan, to show that its pods have room."""
    leaving = claim.leaving
    if leaving is None or leaving.evicting_since or leaving.is_stuck(state.now):
        return False
    return not _awaited_replacement(state, leaving)


def step_drains(state: PassState, report: PassReport, provisioned: Plan | None) -> None:
    """Takes drains a step further, side by side. One that fails is reported, and the others go on.

    Urgent drains all go first. The others get a few seconds, and the next pass starts with those
    that were left. `provisioned` is this pass's plan for the pods of the nodes that were draining
    before it.
    """
    call_off_drains(state, report)
    evictor, room, steering = Evictor(state), Room(state, provisioned), Steering(state)

    async def step(claim: Claim) -> None:
        if claim.leaving:
            with report.isolating(drain_of(claim)):
                await _Drain(state, report, evictor, room, steering, claim, claim.leaving).step()

    drains = state.ledger.having(State.DRAINING)
    run_tasks(state, (step(claim) for claim in drains if is_urgent(claim)))
    steering.update_taints(report)
    # Without EC2's listing the pass knows too little to do anything that can wait.
    if state.instances is not None:
        others = [claim for claim in drains if not is_urgent(claim)]
        run_tasks(state, map(step, _in_turn(state, report, others)), _DRAINS_AT_ONCE)


def _in_turn(state: PassState, report: PassReport, claims: Sequence[Claim]) -> Iterator[Claim]:
    """Yields claims from where the last pass stopped, until this one's time for them is up."""
    first, stop_at = report.status.next_drain, state.now + _FOR_DRAINS
    report.status = replace(report.status, next_drain="")
    for claim in sorted(claims, key=lambda claim: (claim.id < first, claim.id)):
        if state.now >= stop_at:
            report.status = replace(report.status, next_drain=claim.id)
            report.again_in(1)
            return
        yield claim


class _Drain:
    """One node's drain, for one pass. Each step that it completes is stored in the claim's row."""

    def __init__(
        self,
        state: PassState,
        report: PassReport,
        evictor: Evictor,
        room: Room,
        steering: Steering,
        claim: Claim,
        leaving: Departure,
    ) -> None:
        self._state = state
        self._report = report
        self._evictor = evictor
        self._room = room
        self._steering = steering
        self._claim = claim
        self._notice = claim.notice  # each store may bring a newer one
        self._leaving = leaving
        self._policy = policy_of(claim) or policy_for(leaving.reason)
        self._pool = state.pool_of(claim)
        self._waits_for_room = self._policy.replacement in (
            Replacement.REQUIRED,
            Replacement.AWAITED,
        )

    async def step(self) -> None:
        state, pool_name, began_at = self._state, self._claim.pool, self._state.now
        if state.switches.pauses.stops_removals(pool_name) and not self._policy.is_urgent:
            self._leaving = deadline.suspended(self._leaving, began_at)
            await self._wait(f"removals are paused for pool {pool_name}")
            return
        self._leaving = deadline.resumed(self._leaving, began_at)
        try:
            await self._advance()
        except KubeError:
            # A call of ours has failed, which is no fault of the node's or of its pods.
            await self._store(deadline.suspended(self._leaving, began_at))
            raise

    async def _advance(self) -> None:
        node = self._state.node_of(self._claim)
        if node is None:
            may_rejoin = self._leaving.reason is Reason.UNHEALTHY
            if may_rejoin and self._state.now < self._leaving.idle_since + _TO_REJOIN:
                await self._store(self._leaving)
            else:
                await self._finish()
        elif why := annotation_blocker(self._policy, self._pool, node):
            # Should the annotation be removed, the drain has all its time again.
            self._leaving = replace(self._leaving, evicting_since=None, deadline=None)
            await self._wait(why)
        else:
            node = await self._tainted(node)
            if not (self._has_taint_settled or self._policy.is_urgent):
                await self._store(self._leaving)
            elif wait := self._known_wait(node) or self._steering.wait(self._claim):
                await self._wait(wait)
            else:
                # The pass's own reader renews the lease, which a worker may not do.
                reader = Reader(self._state.runtime.transport)
                await self._drain(node, await call(partial(reader.pods_on, node.name)))

    async def _tainted(self, node: Node) -> Node:
        """Taints the node if need be. It stays in load balancers while its pods wait for room."""
        state = self._state
        if self._leaving.tainted_at is None or DISRUPTED not in node.taints:
            excludes = bool(self._leaving.evicting_since) or not self._waits_for_room
            # The interruption function has usually done it for a spot warning.
            is_done = DISRUPTED in node.taints and EXCLUDE_FROM_LOAD_BALANCERS in node.labels
            if not (is_done and self._policy.is_urgent):
                taint = partial(state.runtime.actions.taint, exclude_from_load_balancers=excludes)
                await call(partial(taint, node, DISRUPTED))
            await self._store(replace(self._leaving, tainted_at=state.now))
            labels = {EXCLUDE_FROM_LOAD_BALANCERS: "", **node.labels} if excludes else node.labels
            taints = tuple(dict.fromkeys((*node.taints, DISRUPTED)))
            node = state.update_node(replace(node, labels=labels, taints=taints))
        if self._leaving.tainted_at and not self._has_taint_settled:
            settles_in = self._leaving.tainted_at + TAINT_SETTLES - state.now
            self._report.again_in(settles_in.total_seconds())
        return node

    @property
    def _has_taint_settled(self) -> bool:
        tainted_at = self._leaving.tainted_at
        return tainted_at is not None and self._state.now >= tainted_at + TAINT_SETTLES

    async def _drain(self, node: Node, pods: Sequence[Pod]) -> None:
        state, limit = self._state, self._policy.time_limit(self._pool)
        landed = (*movable(pods), *restarting(pods))
        if landed and self._must_stay_empty:
            self._call_off(f"pod {landed[0].key} has landed on it")
            return
        if not self._leaving.evicting_since:
            if not await self._may_start_evicting(pods):
                return
            if EXCLUDE_FROM_LOAD_BALANCERS not in node.labels:
                await call(partial(state.runtime.actions.exclude_from_load_balancers, node))
            self._leaving = replace(self._leaving, evicting_since=state.now, blocker="")
        elif limit is not None and not self._policy.is_urgent:
            running = to_evict(pods, self._leaving)
            self._leaving = deadline.with_time_for(self._leaving, running, limit, state.now)
        await self._store(deadline.with_deadline(self._leaving, limit, state.now))
        await self._evict(node, pods)

    @property
    def _must_stay_empty(self) -> bool:
        """Whether the node is leaving because it runs no workload, and no pod has been evicted."""
        has_been_ready = self._claim.ready_at is not None
        is_for_emptiness = CallOff.NEW_POD in self._policy.called_off_by and has_been_ready
        return is_for_emptiness and self._leaving.evicted_at is None

    def _incoming_blocker(self) -> str:
        """Names a pod that kube-scheduler is putting on the node, if such a pod keeps it."""
        node = self._state.node_of(self._claim)
        if node is None or not (self._must_stay_empty or self._policy.pods.vetoes(self._pool)):
            return ""
        settled_at = (self._leaving.tainted_at or self._state.now) + TAINT_SETTLES
        return incoming_blocker(self._evictor.incoming(node, settled_at))

    async def _may_start_evicting(self, pods: Sequence[Pod]) -> bool:
        """Returns whether evictions may start. If not, the drain waits or has been called off."""
        policy, moving = self._policy, movable(pods)
        budgets = self._evictor.budgets() if moving and policy.is_voluntary else ()
        at_once = self._leaving.successor is not None
        veto = pod_blocker(policy, self._pool, pods, budgets, self._state.now, all_at_once=at_once)
        needs_room = self._waits_for_room and not at_once
        wait, no_room = self._room.lack(moving if needs_room else ())
        if policy.replacement is Replacement.REQUIRED:
            veto = veto or no_room
        if wait and not veto:
            await self._wait(wait)
            return False
        if veto := veto or self._incoming_blocker():
            self._call_off(veto)
        return not veto

    def _known_wait(self, node: Node) -> str:
        """Returns what the drain waits for, if that is known without reading the node's pods."""
        leaving = self._leaving
        if leaving.evicting_since or not self._waits_for_room:
            return ""
        if replacement := _awaited_replacement(self._state, leaving):
            return f"its replacement {replacement} is not ready yet"
        if leaving.successor or leaving.is_stuck(self._state.now):
            return ""
        if not self._room.is_planned:
            return leaving.blocker
        wait, no_room = self._room.lack(movable(self._room.planned_from(node.name)))
        return "" if no_room else wait

    async def _evict(self, node: Node, pods: Sequence[Pod]) -> None:
        state, claim, policy = self._state, self._claim, self._policy
        not_yet = self._steering.not_yet(claim)
        leaving = await self._evictor.make_round(
            node, pods, self._leaving, spare_bare=policy.spares_bare_pods, not_yet=not_yet
        )
        self._leaving = leaving
        if not leaving.blocker and self._has_taint_settled:
            if incoming := self._incoming_blocker():
                self._call_off(incoming)
            else:
                await self._finish()
            return
        await self._wait(leaving.blocker)
        if leaving.paused_at:
            self._report.problems.append(f"cannot {drain_of(claim)}: {leaving.blocker}")
        # Pods are down, or about to be, until this is over.
        down_since = leaving.evicting_since if leaving.successor else None
        down_since = claim.noticed_at if policy.is_urgent else down_since
        if down_since and state.now < down_since + _HURRY_FOR:
            self._report.again_in(5)

    async def _wait(self, why: str) -> None:
        await self._store(replace(self._leaving, blocker=why))
        if self._leaving.is_stuck(self._state.now):
            node = self._state.node_of(self._claim)
            self._report.claim_event(self._claim, node, "DrainStuck", why, warning=True)

    async def _store(self, leaving: Departure) -> None:
        if leaving != self._claim.leaving:
            self._claim = await save(replace(self._claim, leaving=leaving))
        self._leaving = leaving

    def _call_off(self, why: str) -> None:
        if self._claim.notice is self._notice:
            call_off(self._state, self._report, self._claim, why)
        else:
            self._report.again_in(0)

    async def _finish(self) -> None:
        leaving = replace(self._leaving, blocker="")
        await save(replace(self._claim, state=State.TERMINATING, leaving=leaving))


def _awaited_replacement(state: PassState, leaving: Departure) -> str:
    """Returns the id of a replacement that has yet to arrive and prove usable, or else ""."""
    replacements = filter(None, map(state.ledger.claims.get, leaving.waits_for))
    return next((claim.id for claim in replacements if claim.is_awaited), "")
