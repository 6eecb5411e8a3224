"""Runs each kind of removal in turn, and returns the nodes that are to go."""

from collections.abc import Callable

from dunnage.model.plan import Plan
from dunnage.model.removal_policy import policies_for_node
from dunnage.model.situation import Situation
from dunnage.planning.provisioning import Provisioner
from dunnage.planning.removal.consolidation import ConsolidationSearch
from dunnage.planning.removal.emptiness import remove_empty
from dunnage.planning.removal.growth import grow_at_cap
from dunnage.planning.removal.guided_search import GuidedSearch
from dunnage.planning.removal.notices import remove_on_notice
from dunnage.planning.removal.repair import repair
from dunnage.planning.removal.rolling import replace_due_nodes
from dunnage.planning.removal.state import RemovalState
from dunnage.planning.removal.static_pools import remove_surplus


def plan_removals(
    situation: Situation,
    provisioner: Provisioner,
    provisioned: Plan,
    keep_going: Callable[[], bool] = lambda: True,
    *,
    consolidate: bool = True,
) -> Plan:
    """Returns the nodes to remove, with the launches that replace them.

    Once `keep_going` returns False nothing further is tried, and what is decided is returned.
    """
    state = decide_removals(
        situation, provisioner, provisioned, keep_going, consolidate=consolidate
    )
    return state.plan()


def decide_removals(
    situation: Situation,
    provisioner: Provisioner,
    provisioned: Plan,
    keep_going: Callable[[], bool] = lambda: True,
    *,
    consolidate: bool = True,
) -> RemovalState:
    """Acts as `plan_removals`, and returns the state, which also says why other nodes stay."""
    state = _before_consolidation(RemovalState(situation, provisioner, provisioned, keep_going))
    if consolidate:
        consolidation_search(state).consolidate()
    return state


def why_kept(situation: Situation, node: str) -> str:
    """Returns why the node of this name stays, or "" if it is to go or is no ready node of ours."""
    if any(claim.node == node and claim.deliver_by for claim in situation.claims):
        return "it has yet to take the pods that it was bought for"
    provisioner = Provisioner(situation)
    state = decide_removals(situation, provisioner, provisioner.plan(), consolidate=False)
    search = consolidation_search(state)
    search.consolidate()
    candidate = state.candidates.get(node)
    if candidate is None or node in state.removals:
        return ""
    search.examine(candidate)
    if node in state.removals:
        return "its pods could run for less elsewhere, but other nodes have their turn first"
    why = state.kept_because.get(node, "it costs nothing to keep")
    for policy in policies_for_node(candidate.claim, candidate.node):
        if turned_off := policy.setting_blocker(situation.config.settings):
            return f"{policy.message}, but {turned_off}; {why}"
    return why


def _before_consolidation(state: RemovalState) -> RemovalState:
    """Runs the kinds of removal in the order in which they get budgets and free slots."""
    remove_on_notice(state)
    repair(state)
    remove_empty(state)
    remove_surplus(state)
    grow_at_cap(state)
    replace_due_nodes(state)
    return state


def consolidation_search(state: RemovalState) -> ConsolidationSearch:
    """Returns the search that suits the Settings' `placement`."""
    is_guided = state.situation.config.settings.is_guided
    return GuidedSearch(state) if is_guided else ConsolidationSearch(state)
