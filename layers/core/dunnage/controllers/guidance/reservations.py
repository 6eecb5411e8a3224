"""Gives each unschedulable pod the toleration for the arriving node that a plan has put it on."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import timedelta

from dunnage.controllers.guidance.eligibility import is_switched_off, may_be_guided
from dunnage.controllers.guidance.patching import patch_pods
from dunnage.controllers.guidance.recreation import look_for_recreated_pods, remember_patched_pods
from dunnage.controllers.launch.window import LaunchWindow
from dunnage.controllers.report import PassReport
from dunnage.controllers.state import PassState
from dunnage.model.claims import Claim, State
from dunnage.model.plan import Placement
from dunnage.model.pods import Pod

# A toleration cannot be taken off a pod again.
MOST_RESERVATIONS = 4
_FOR_PATCHES = timedelta(seconds=6)
# While launches wait, pods are patched only for the nodes that may soon join.
_JOINS_AFTER = timedelta(seconds=10)


def guide_pods(
    state: PassState, report: PassReport, placements: Iterable[Placement], *, is_launched: bool
) -> None:
    """Patches the pods, oldest claim first, and marks each claim whose pods are all patched.

    Only such a claim's node is held. What there is no time for is left to the next pass.
    """
    if not state.config.settings.is_guided or is_switched_off(state, report):
        return
    planned = [
        (claim, pods)
        for claim, pods in _by_claim(state, placements)
        if is_launched or state.now >= claim.created_at + _JOINS_AFTER
    ]
    patches = [
        (pod, claim.short_id)
        for claim, pods in planned
        for pod in pods
        if pod.reserved_node != claim.short_id
    ]
    unpatched = [pod for pod, _ in patches]
    look_for_recreated_pods(state, report, unpatched)
    if is_switched_off(state, report):
        return
    remember_patched_pods(state, report, unpatched)
    window = LaunchWindow(state.runtime, _FOR_PATCHES, timedelta(0))
    done = patch_pods(state, report, patches, window.is_open)
    left = {pod.uid for pod in unpatched} - {pod.uid for pod in done}
    state.ledger.save_all(
        [
            replace(claim, is_guided=True)
            for claim, pods in planned
            if not claim.is_guided and left.isdisjoint(pod.uid for pod in pods)
        ]
    )
    if left and not is_switched_off(state, report):
        report.plan_again_at(state.now)
        report.again_in(0)


def _by_claim(
    state: PassState, placements: Iterable[Placement]
) -> Iterator[tuple[Claim, list[Pod]]]:
    """Yields each claim that has a hold or may get one, with the waiting pods planned onto it."""
    pods_by_node = defaultdict(list)
    for placement in placements:
        if placement.pod.pending:  # unlike a buffer's placeholder, or a pod that is to be evicted
            pods_by_node[placement.node].append(placement.pod)
    claims = state.ledger.having(State.LAUNCHED, State.REGISTERED, State.READY)
    for claim in sorted(claims, key=lambda claim: claim.created_at):
        pods = pods_by_node.get(claim.id) or pods_by_node.get(claim.node or "")
        if not pods or not may_be_guided(state, claim):
            continue
        node = state.node_of(claim)
        if (claim.state is State.LAUNCHED or (node and node.hold)) and all(
            pod.reserved_node == claim.short_id or pod.times_reserved < MOST_RESERVATIONS
            for pod in pods
        ):
            yield claim, pods
