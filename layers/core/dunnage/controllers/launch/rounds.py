"""Plans and launches in rounds, each time without what EC2 refused in the round before."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from dunnage.aws.fleet import Refusal
from dunnage.controllers.launch.launcher import launch
from dunnage.controllers.launch.refusals import PASSING, denied_values
from dunnage.controllers.launch.requests import batches
from dunnage.controllers.launch.window import LaunchWindow
from dunnage.controllers.removal.call_off import call_off_if_buying
from dunnage.controllers.report import PassReport
from dunnage.controllers.situation import SituationReader
from dunnage.controllers.state import PassState
from dunnage.model.claims import Claim
from dunnage.model.plan import Plan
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


def provision(state: PassState, report: PassReport, reader: SituationReader) -> LastRound:
    """Plans and launches until nothing is refused, or the pass's rounds or time for that are up."""
    strikes = state.runtime.strikes
    pause, rounds, window = 1, 0, None
    while True:
        state.runtime.check_time()
        for stock, codes in strikes.items():
            if len(codes) >= ROUNDS_FOR_A_POOL:
                reader.set_aside(stock, codes[-1])
        planning_since = state.now
        situation = reader.situation()
        provisioner = Provisioner(situation)
        plan = provisioner.plan()
        if call_off_if_buying(state, report, plan):
            continue
        window = window or LaunchWindow(state.runtime, FOR_LAUNCHES, state.now - planning_since)
        denied_before = denied_values(state)
        ordered = batches(state, situation, plan.launches)
        refused = launch(state, report, situation, ordered, window)
        rounds += 1
        _strike(state, refused, found_new_denial=denied_values(state) > denied_before)
        if window.is_closed or (refused and not window.is_open()):
            report.again_in(0)
            return LastRound(situation, provisioner, plan, is_launched=False)
        if not refused or rounds == MOST_ROUNDS:
            strikes.clear()
            return LastRound(situation, provisioner, plan, is_launched=not refused)
        if any(refusal.kind in PASSING for _, refusal in refused):
            state.runtime.clock.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
        if any(planned.reservation for planned in plan.launches):
            reader.discover()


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
