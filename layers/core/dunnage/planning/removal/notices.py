"""Removes the nodes that AWS or an operator has ordered to go, whatever the budgets say."""

from dunnage.model.removal_policy import policies_for_node
from dunnage.planning.removal.replacement import remove_with_or_without_replacement
from dunnage.planning.removal.state import RemovalState


def remove_on_notice(state: RemovalState) -> None:
    """Removes each node whose notice, or condition, calls for a removal that is not voluntary.

    Urgent notices need no plan, and are left to the reconciler.
    """
    for candidate in state.staying:
        policies = policies_for_node(candidate.claim, candidate.node)
        policy = next((row for row in policies if not (row.is_voluntary or row.is_urgent)), None)
        if policy is None:
            continue
        if why := state.removal_blocker(candidate, policy.reason):
            state.keep(candidate, why, although=policy.message)
        else:
            remove_with_or_without_replacement(state, candidate, policy.reason, policy.message)
