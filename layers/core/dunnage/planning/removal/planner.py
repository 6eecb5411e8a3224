"""Decides which nodes go."""

from collections.abc import Callable

from dunnage.model.plan import Plan
from dunnage.model.situation import Situation
from dunnage.planning.provisioning import Provisioner
from dunnage.planning.removal.consolidation import Consolidator
from dunnage.planning.removal.emptiness import remove_empty, remove_surplus
from dunnage.planning.removal.expiration import renew
from dunnage.planning.removal.growth import grow
from dunnage.planning.removal.repair import obey_notices, repair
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
    draft = RemovalState(situation, provisioner, provisioned, keep_going)
    return _decided(draft, consolidate=consolidate).plan()


def why_kept(situation: Situation, node: str) -> str:
    """Why the node of this name stays; empty when it is to go, or is not a ready node of ours."""
    provisioner = Provisioner(situation)
    draft = _decided(RemovalState(situation, provisioner, provisioner.plan(), lambda: True))
    candidate = draft.candidates.get(node)
    if candidate is None or node in draft.removals:
        return ""
    Consolidator(draft).examine(candidate)
    if node in draft.removals:
        return "its pods could run for less elsewhere, but other nodes have their turn first"
    return draft.verdicts.get(node, "it costs nothing to keep")


def _decided(draft: RemovalState, *, consolidate: bool = True) -> RemovalState:
    """The order is that in which budgets and free slots are handed out."""
    obey_notices(draft)
    repair(draft)
    remove_empty(draft)
    remove_surplus(draft)
    grow(draft)
    renew(draft)
    if consolidate:
        Consolidator(draft).consolidate()
    return draft
