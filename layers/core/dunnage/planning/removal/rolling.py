"""Replaces working nodes that are due, within budgets: for a rebalance, expiry or drift."""

from dunnage.model.claims import Notice, Reason
from dunnage.model.removal_policy import policies_for_node
from dunnage.planning.removal.candidates import Candidate, rotated
from dunnage.planning.removal.drift import drift
from dunnage.planning.removal.expiration import expiry
from dunnage.planning.removal.launch_checks import class_blocker
from dunnage.planning.removal.replacement import replace_first_or_in_slot
from dunnage.planning.removal.state import Command, RemovalState

MOST_COMMANDS = 50
MOST_FAILED_TRIALS = 10


def replace_due_nodes(state: RemovalState) -> None:
    """Replaces the nodes that are due: those that EC2 expects to reclaim, then the oldest."""
    due = {
        candidate: cause
        for candidate in state.staying
        if candidate.node.ready and (cause := replacement_cause(state, candidate))
    }
    by_urgency = sorted(
        due, key=lambda candidate: (not _is_at_risk(state, candidate), candidate.launched_at)
    )
    accepted = failures = 0
    for candidate in rotated(by_urgency, MOST_FAILED_TRIALS // 2, state.situation.now):
        reason, message = due[candidate]
        outcome: Command | str = _blocker(state, candidate, reason)
        if not outcome:
            if accepted < MOST_COMMANDS and failures < MOST_FAILED_TRIALS and state.keep_going():
                outcome = replace_first_or_in_slot(state, candidate, reason)
                failures += isinstance(outcome, str)
            else:
                outcome = "other nodes have their turn first"
        if isinstance(outcome, str):
            state.keep(candidate, outcome, although=f"it is due to go as {reason}")
        else:
            state.accept(outcome, reason, message)
            accepted += 1


def replacement_cause(state: RemovalState, candidate: Candidate) -> tuple[Reason, str] | None:
    """Returns the reason and the message for replacing a working node, if it is due.

    Of several reasons, one that can override the pods' protections is preferred.
    """
    settings = state.situation.config.settings
    causes = [
        *(
            (policy.reason, policy.message)
            for policy in policies_for_node(candidate.claim, candidate.node)
            if policy.is_voluntary and not policy.setting_blocker(settings)
        ),
        (Reason.EXPIRED, expiry(state, candidate)),
        (Reason.DRIFTED, drift(state.situation, candidate.claim, candidate.node, candidate.pool)),
    ]
    return min(
        ((reason, message) for reason, message in causes if message),
        key=lambda cause: candidate.policy(cause[0]).pods.vetoes(candidate.pool),
        default=None,
    )


def _is_at_risk(state: RemovalState, candidate: Candidate) -> bool:
    is_heeded = state.situation.config.settings.replaces_on_rebalance
    return is_heeded and candidate.claim.notice is Notice.REBALANCE


def _blocker(state: RemovalState, candidate: Candidate, reason: Reason) -> str:
    if candidate.policy(reason).notice is Notice.REBALANCE:
        replaceable_at = state.at_risk.replaceable_at(candidate)
        if state.situation.now < replaceable_at:
            state.review_again_at(replaceable_at)
            return f"many offerings are at risk, so it stays until {replaceable_at:%H:%M %Z}"
    return state.removal_blocker(candidate, reason) or class_blocker(
        state, candidate.pool.node_class
    )
