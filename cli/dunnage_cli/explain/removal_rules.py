"""Describes the row of the removal policy that governs one node."""

from collections.abc import Iterator
from datetime import datetime
from typing import TypedDict

from dunnage.model.claims import STUCK_AFTER, Claim, Reason
from dunnage.model.labels import DO_NOT_DISRUPT
from dunnage.model.pools import Pool
from dunnage.model.removal_policy import (
    CallOff,
    Protection,
    RemovalPolicy,
    Replacement,
    can_be_cancelled,
)
from dunnage_cli.times import clock_time, duration

_PODS = ("a PodDisruptionBudget", f"a pod's {DO_NOT_DISRUPT}")
_BARE_POD = "a pod with no controller"
_ROOM = "the lack of room for its pods"
_CALL_OFFS = {
    CallOff.PAUSE: "`dunnage pause removals`",
    CallOff.OPERATOR: "`dunnage drain --cancel`",
    CallOff.RECOVERY: "the node's recovery",
    CallOff.LOST_REPLACEMENT: "the loss of its replacement",
    CallOff.NEW_POD: "a pod that lands on it",
    CallOff.EXTRA_LAUNCH: "the need for a node that was not planned",
    CallOff.SETTING: "turning it off in the Settings",
    CallOff.STUCK: f"{duration(STUCK_AFTER.total_seconds())} without progress",
}


class RemovalRules(TypedDict):
    """What may block, delay, end or call off the removal of one node."""

    reason: Reason
    blockedBy: list[str]  # each would keep the node
    delayedBy: list[str]  # each would hold up its drain
    deadline: str | None  # when it goes whatever is left on it, once that is known
    timeLimitSeconds: float | None  # from the first attempt to evict until the deadline
    endedByEc2: bool  # EC2 ends the instance whether or not the drain has finished
    pausedAt: str | None  # since when a pause has stopped the deadline's clock
    canBeCancelled: bool  # by an operator
    calledOffBy: list[str]


def removal_rules(claim: Claim, policy: RemovalPolicy, pool: Pool) -> RemovalRules:
    """Returns a row of the policy as it applies to a claim of this pool."""
    blocked_by = ["the pool's disruption budgets"] if policy.is_voluntary else []
    delayed_by: list[str] = []
    for protection, causes in (
        (policy.pods, (*_PODS, _BARE_POD) if policy.spares_bare_pods else _PODS),
        (policy.node_annotation, (f"the node's {DO_NOT_DISRUPT}",)),
    ):
        if protection is not Protection.IGNORED:
            (blocked_by if protection.vetoes(pool) else delayed_by).extend(causes)
    if policy.replacement is Replacement.REQUIRED:
        blocked_by.append(_ROOM)
    if policy.replacement in (Replacement.REQUIRED, Replacement.AWAITED):
        delayed_by.append("the wait for a replacement")
    leaving, time_limit = claim.leaving, policy.time_limit(pool)
    is_cancellable = can_be_cancelled(claim) and CallOff.OPERATOR in policy.called_off_by
    return RemovalRules(
        reason=policy.reason,
        blockedBy=blocked_by,
        delayedBy=delayed_by,
        deadline=leaving.deadline.isoformat() if leaving and leaving.deadline else None,
        timeLimitSeconds=None if time_limit is None else time_limit.total_seconds(),
        endedByEc2=policy.is_urgent,
        pausedAt=leaving.paused_at.isoformat() if leaving and leaving.paused_at else None,
        canBeCancelled=is_cancellable,
        calledOffBy=[
            _CALL_OFFS[cause]
            for cause in CallOff
            if cause in policy.called_off_by and (is_cancellable or cause is not CallOff.OPERATOR)
        ],
    )


def rule_fields(rules: RemovalRules, now: datetime) -> Iterator[tuple[str, str]]:
    """Yields the rules as labelled lines."""
    yield "Kept by", _any_of(rules["blockedBy"])
    yield "Slowed by", _any_of(rules["delayedBy"])
    yield "Deadline", _deadline(rules, now)
    call_offs = rules["calledOffBy"]
    yield "Call off", f"by {_any_of(call_offs)}" if call_offs else "not possible"


def _any_of(causes: list[str]) -> str:
    *others, last = causes or ["nothing"]
    return f"{', '.join(others)} or {last}" if others else last


def _deadline(rules: RemovalRules, now: datetime) -> str:
    if rules["deadline"]:
        ours = clock_time(rules["deadline"], now)
        ours += ", plus the length of the pause" if rules["pausedAt"] else ""
    elif (seconds := rules["timeLimitSeconds"]) is not None:
        ours = f"{duration(seconds)} after evictions start"
    else:
        return "when EC2 ends the instance" if rules["endedByEc2"] else "none"
    return f"{ours}, unless EC2 ends the instance first" if rules["endedByEc2"] else ours
