"""Says whether the pods of a draining node have room elsewhere, by this pass's plan."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from dunnage.controllers.state import PassState
from dunnage.model.plan import Plan
from dunnage.model.pods import Pod


class Room:
    """An index of where a plan puts pods, which all the drains of a pass share."""

    def __init__(self, state: PassState, plan: Plan | None) -> None:
        self.is_planned = plan is not None
        self._state = state
        plan = plan or Plan()
        self._destinations = {placement.pod.uid: placement.node for placement in plan.placed}
        self._refusals = {unplaced.pod.uid: unplaced.message for unplaced in plan.unplaced}
        self._pods: dict[str | None, list[Pod]] = defaultdict(list)
        for pod in (
            *(placement.pod for placement in plan.placed),
            *(pod for launch in plan.launches for pod in launch.pods),
            *(unplaced.pod for unplaced in plan.unplaced),
        ):
            self._pods[pod.node].append(pod)

    def planned_from(self, node_name: str) -> Sequence[Pod]:
        """Returns the pods of a node for which the plan has looked for a place."""
        return self._pods.get(node_name, ())

    def lack(self, pods: Sequence[Pod]) -> tuple[str, str]:
        """Returns what the pods are waiting for, and why one of them will get no room at all."""
        wait = no_room = ""
        for pod in pods:
            if pod.uid in self._refusals:
                no_room = f"pod {pod.key} would have nowhere to go: {self._refusals[pod.uid]}"
            elif self._destinations.get(pod.uid) not in self._usable:
                wait = f"there is no room yet for pod {pod.key}"
        return wait, no_room

    @cached_property
    def _usable(self) -> set[str]:
        claims = self._state.ledger.claims.values()
        return (self._state.nodes or {}).keys() - {
            claim.node for claim in claims if claim.is_awaited
        }
