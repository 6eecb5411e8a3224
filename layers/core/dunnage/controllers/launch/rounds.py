"""Plans and launches in rounds, each time without what EC2 refused in the round before."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta

from dunnage.aws.fleet import Refusal
from dunnage.controllers.guidance.eligibility import is_switched_off, without_guidance
from dunnage.controllers.guidance.patching import passes_dry_run
from dunnage.controllers.launch.launcher import launch
from dunnage.controllers.launch.overtaking import without_backlog
from dunnage.controllers.launch.refusals import PASSING, denied_values
from dunnage.controllers.launch.requests import Batch, batches
from dunnage.controllers.launch.window import LaunchWindow
from dunnage.controllers.removal.call_off import call_off_if_buying
from dunnage.controllers.report import PassReport
from dunnage.controllers.situation import SituationReader
from dunnage.controllers.state import PassState
from dunnage.model.claims import Claim
from dunnage.model.plan import Placement, Plan
from dunnage.model.situation import Situation
from dunnage.model.supply import ANY, Stock
from dunnage.planning.provisioning import Provisioner

MOST_ROUNDS = 16
# A pool may allow thousands of offerings. After this many refused rounds it gives way to others.
ROUNDS_FOR_A_POOL = 4
# While a pass launches, no node is registered, no drain moves and no new pod is seen.
FOR_LAUNCHES = timedelta(seconds=6)
_LONGEST_PAUSE_SECONDS = 8


@dataclass(frozen=True, slots=True)
class LastRound:
    """The last plan that a pass made for the pods that need a node."""

    situation: Situation
    provisioner: Provisioner
    plan: Plan
    is_launched: bool  # all its launches have gone out
    launched: tuple[Placement, ...] = ()  # the pods of its launches, each with its claim's id


def provision(state: PassState, report: PassReport, reader: SituationReader) -> LastRound:
    """Plans and launches until nothing is refused, or the pass's rounds or time for that are up."""
    strikes = state.runtime.strikes
    pause, rounds, window, may_overtake = 1, 0, None, True
    while True:
        state.runtime.check_time()
        for stock, codes in strikes.items():
            if len(codes) >= ROUNDS_FOR_A_POOL:
                reader.set_aside(stock, codes[-1])
        planning_since = state.now
        situation = reader.situation()
        if is_switched_off(state, report):
            situation = without_guidance(situation)
        ahead = without_backlog(situation) if may_overtake else None
        provisioner, may_overtake = Provisioner(ahead or situation), False
        plan = provisioner.plan()
        if call_off_if_buying(state, report, plan):
            continue
        if situation.config.settings.is_guided and not passes_dry_run(state, report, plan):
            continue
        if ahead:  # The next round plans for the rest, and again for whatever EC2 refuses here.
            own_window = LaunchWindow(state.runtime, FOR_LAUNCHES, timedelta(0))
            launch(state, report, ahead, batches(state, ahead, plan.launches), own_window)
            continue
        window = window or LaunchWindow(state.runtime, FOR_LAUNCHES, state.now - planning_since)
        denied_before = denied_values(state)
        ordered = list(batches(state, situation, plan.launches))
        refused = launch(state, report, situation, ordered, window)
        rounds += 1
        _strike(state, refused, found_new_denial=denied_values(state) > denied_before)
        if window.is_closed or (refused and not window.is_open()):
            report.again_in(0)
            return LastRound(
                situation, provisioner, plan, is_launched=False, launched=_placements(ordered)
            )
        if not refused or rounds == MOST_ROUNDS:
            strikes.clear()
            return LastRound(
                situation, provisioner, plan, is_launched=not refused, launched=_placements(ordered)
            )
        if any(refusal.kind in PASSING for _, refusal in refused):
            state.runtime.clock.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
        if any(planned.reservation for planned in plan.launches):
            reader.discover()


def _placements(ordered: Iterable[Batch]) -> tuple[Placement, ...]:
    return tuple(
        Placement(pod, claim.id)
        for batch in ordered
        for planned, claim in zip(batch.launches, batch.claims, strict=True)
        for pod in planned.pods
    )


def _strike(
    state: PassState, refused: Sequence[tuple[Claim, Refusal]], *, found_new_denial: bool
) -> None:
    """Counts a refused round against each pool, unless it narrowed down what a policy allows."""
    codes = {
        Stock(ANY, ANY, claim.capacity_type, pool=claim.pool): refusal.code
        for claim, refusal in refused
        if refusal.kind not in PASSING and not (refusal.is_denial and found_new_denial)
    }
    for stock, code in codes.items():
        state.runtime.strikes.setdefault(stock, []).append(code)
