"""Calls off the drains that the removal policy says may stop, and puts their nodes back."""

from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from dunnage.controllers.lifecycle.registration import lacks_address, what_it_lacks
from dunnage.controllers.removal.deadline import after_outage
from dunnage.controllers.report import PassReport
from dunnage.controllers.state import PassState
from dunnage.ledger.merging import NewNoticeError
from dunnage.model.claims import Claim, Departure, Notice, Reason, State
from dunnage.model.labels import SPOT
from dunnage.model.nodes import Node
from dunnage.model.plan import Plan
from dunnage.model.removal_policy import (
    NO_SPOT_TO_SPOT,
    CallOff,
    RemovalPolicy,
    can_be_cancelled,
    policy_of,
)
from dunnage.model.taints import UNREGISTERED
from dunnage.planning.removal.blockers import annotation_blocker
from dunnage.planning.removal.health import has_recovered

SPARED_FOR = timedelta(minutes=10)


def call_off_drains(state: PassState, report: PassReport) -> None:
    """Calls off each drain that has lost its cause, its replacement or its permission.

    This runs before planning, or the pods of these nodes would be bought for. It also stores what
    an outage adds to each drain's clocks, so that the plan takes none of them for stuck.
    """
    for claim in state.ledger.having(State.DRAINING):
        with report.isolating(drain_of(claim)):
            _review(state, report, claim)


def call_off_if_buying(state: PassState, report: PassReport, plan: Plan) -> bool:
    """Calls off each drain that was to save money, if the plan buys a node for its pods.

    Returns whether any was called off, in which case the plan is out of date.
    """
    bought_for = {pod.node: pod for launch in plan.launches for pod in launch.pods if pod.node}
    mistaken = [
        (claim, pod)
        for claim in state.ledger.having(State.DRAINING)
        if (pod := bought_for.get(claim.node or ""))
        and (policy := policy_of(claim))
        and CallOff.EXTRA_LAUNCH in policy.called_off_by
        and not (claim.leaving and claim.leaving.evicting_since)
    ]
    for claim, pod in mistaken:
        call_off(state, report, claim, f"pod {pod.key} is on it, and fits on no other node")
    return bool(mistaken)


def call_off(state: PassState, report: PassReport, claim: Claim, why: str) -> None:
    """Stores a claim as staying, and spares it for a while.

    The next pass lifts the taint, and gives back what was held for a replacement. If a notice has
    come since the claim was read, the drain stays, and the next pass decides again.
    """
    node = state.node_of(claim)
    staying = replace(
        claim,
        state=_state_to_return_to(claim, node),
        leaving=None,
        spared_until=claim.spared_until or state.now + SPARED_FOR,
        notice=None if claim.notice is Notice.OPERATOR else claim.notice,
    )
    with suppress(NewNoticeError):
        staying = state.ledger.save(staying, unless_noticed=True)
        report.claim_event(staying, node, "DrainCalledOff", why)
    report.again_in(0)


def drain_of(claim: Claim) -> str:
    """Returns the words for a claim's drain that complete "cannot ..." in a report."""
    return f"drain node {claim.node or claim.instance_id}"


def _review(state: PassState, report: PassReport, claim: Claim) -> None:
    policy = policy_of(claim)
    if claim.leaving is None or policy is None:
        return
    leaving = after_outage(claim.leaving, state.outage)
    if why := _cause_to_call_off(state, claim, leaving, policy):
        call_off(state, report, claim, why)
    elif leaving != claim.leaving:
        state.ledger.save(replace(claim, leaving=leaving))


def _cause_to_call_off(
    state: PassState, claim: Claim, leaving: Departure, policy: RemovalPolicy
) -> str:
    node, causes = state.node_of(claim), policy.called_off_by
    if claim.spared_until and can_be_cancelled(claim):
        return "an operator cancelled it"
    if CallOff.RECOVERY in causes and node and _has_recovered(state, claim, leaving, node):
        return "the node has recovered"
    if CallOff.PAUSE in causes and state.switches.pauses.stops_removals(claim.pool):
        return f"removals are paused for pool {claim.pool}"
    # An instance whose Node was deleted can run nothing, so no setting keeps it.
    if CallOff.SETTING in causes and node and (why := _turned_off(state, claim, leaving, policy)):
        return why
    # Without EC2's listing no drain moves, and pods that are only slow to stop block nothing.
    is_blocked = state.instances is not None and not leaving.emptied_at
    if CallOff.STUCK in causes and is_blocked and leaving.is_stuck(state.now):
        return leaving.blocker
    # A node that never was ready is held in its drain instead. Put back, it would count as
    # arriving, and pods would wait for it for ever.
    if node and claim.ready_at and (why := annotation_blocker(policy, state.pool_of(claim), node)):
        return why
    if CallOff.LOST_REPLACEMENT in causes and not leaving.evicting_since:
        return _lost_replacement(state, leaving)
    return ""


def _turned_off(state: PassState, claim: Claim, leaving: Departure, policy: RemovalPolicy) -> str:
    """Names the line of the Settings that rules a drain out, or returns ""."""
    settings = state.config.settings
    if policy.reason is not Reason.UNDERUTILIZED:
        return policy.setting_blocker(settings)
    # Once pods have moved, the replacement stays either way.
    if settings.spot_to_spot or leaving.evicting_since or claim.capacity_type != SPOT:
        return ""
    replacements = filter(None, map(state.ledger.claims.get, leaving.waits_for))
    is_for_spot = any(replacement.capacity_type == SPOT for replacement in replacements)
    return NO_SPOT_TO_SPOT if is_for_spot and state.pool_of(claim).replicas is None else ""


def _has_recovered(state: PassState, claim: Claim, leaving: Departure, node: Node) -> bool:
    if claim.ready_at:
        # A node that did not take its pods has been Ready all along.
        return has_recovered(node, state.now) and leaving.reason is not Reason.NEVER_JOINED
    if lacks_address(state, claim, node):
        return False
    if UNREGISTERED in node.taints:
        # Registration lifts our taint, and until then no device plugin can run.
        taints = tuple(taint for taint in node.taints if taint != UNREGISTERED)
        claim, node = replace(claim, awaits=()), replace(node, taints=taints)
    return not what_it_lacks(state, claim, node)


def _lost_replacement(state: PassState, leaving: Departure) -> str:
    for claim_id in filter(None, (*leaving.waits_for, leaving.successor)):
        replacement = state.ledger.claims.get(claim_id)
        if replacement is None or replacement.leaving:
            return "its replacement did not come"
        is_paused = state.switches.pauses.stops_launches(replacement.pool)
        if replacement.state is State.HELD and is_paused:
            return f"launches are paused for pool {replacement.pool}"
    return ""


def _state_to_return_to(claim: Claim, node: Node | None) -> State:
    if claim.ready_at:
        return State.READY
    is_registered = claim.node and not (node and UNREGISTERED in node.taints)
    return State.REGISTERED if is_registered else State.LAUNCHED
