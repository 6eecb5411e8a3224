"""Decides which nodes go."""

from collections.abc import Callable

from dunnage.model.plan import Plan
from dunnage.model.situation import Situation
from dunnage.planning.provisioning import Provisioner
from dunnage.planning.removal.consolidation import ConsolidationSearch
from dunnage.planning.removal.emptiness import remove_empty, remove_surplus
from dunnage.planning.removal.expiration import replace_due_nodes
from dunnage.planning.removal.growth import grow_at_cap
from dunnage.planning.removal.repair import remove_on_notice, repair
from dunnage.planning.removal.state import RemovalState


def plan_removals(
    situation: Situation,
    provisioner: Provisioner,
    provisioned: Plan,
    keep_going: Callable[[], bool] = lambda: True,
    *,
    consolidate: bool = True,
) -> Plan:
    """The nodes to remove, with the launches that replace them.

    Once `keep_going` says no, nothing further is tried and what has been decided is returned."""
    state = RemovalState(situation, provisioner, provisioned, keep_going)
    return _decided(state, consolidate=consolidate).plan()


def why_kept(situation: Situation, node: str) -> str:
    """Why the node of this name stays; empty when it is to go, or is not a ready node of ours."""
    provisioner = Provisioner(situation)
    state = _decided(RemovalState(situation, provisioner, provisioner.plan(), lambda: True))
    candidate = state.candidates.get(node)
    if candidate is None or node in state.removals:
        return ""
    ConsolidationSearch(state).examine(candidate)
    if node in state.removals:
        return "its pods could run for less elsewhere, but other nodes have their turn first"
    return state.kept_because.get(node, "it costs nothing to keep")


def _decided(state: RemovalState, *, consolidate: bool = True) -> RemovalState:
    """The order is that in which budgets and free slots are handed out."""
    remove_on_notice(state)
    repair(state)
    remove_empty(state)
    remove_surplus(state)
    grow_at_cap(state)
    replace_due_nodes(state)
    if consolidate:
        ConsolidationSearch(state).consolidate()
    return state
