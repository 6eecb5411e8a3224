"""Reads the whole cluster, launches what its pods need, and starts the removals that are due."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import takewhile

from dunnage.controllers.launch.launcher import launch
from dunnage.controllers.launch.refusals import PASSING
from dunnage.controllers.launch.requests import Batch, batches
from dunnage.controllers.removal.drain import awaits_plan, call_off_if_buying
from dunnage.controllers.removal.start import start_removals
from dunnage.controllers.report import PassReport
from dunnage.controllers.situation import SituationReader, fingerprint, note_comings_and_goings
from dunnage.controllers.state import PassState
from dunnage.kube.events import Note
from dunnage.model.claims import State
from dunnage.model.nodes import Node
from dunnage.model.plan import Obstacle, Plan
from dunnage.model.situation import Situation
from dunnage.model.supply import ANY, Stock
from dunnage.planning import planner
from dunnage.planning.provisioning import Provisioner
from dunnage.planning.removal.planner import plan_removals

AT_LEAST_EVERY = timedelta(minutes=5)
MOST_ROUNDS = 16
# A pool may allow thousands of offerings. After this many refused rounds it gives way to others.
ROUNDS_FOR_A_POOL = 4
# Fleet takes seconds over each request, and meanwhile no node is let in and no drain moves.
FOR_LAUNCHES = timedelta(seconds=30)
FOR_SAVINGS = timedelta(seconds=20)
# On a busy cluster, a search for consolidations on every pass would be half of all the work.
SEARCH_EVERY = timedelta(minutes=2)


def plan_and_act(state: PassState, report: PassReport, nodes: Mapping[str, Node]) -> Plan | None:
    """Returns where the pods that need a place will go; None if nothing called for a plan."""
    seen = fingerprint(state, nodes)
    unchanged = seen == report.status.fingerprint and state.now < report.status.review_at
    if unchanged and not any(awaits_plan(state, c) for c in state.ledger.having(State.DRAINING)):
        return None
    cluster = state.reader.cluster(nodes.values())
    if state.config.settings.shadow:
        situation = SituationReader(state, replace(cluster, rivals=())).situation()
        _record(state, report, situation, _shadow(state, report, situation), seen)
        return None

    note_comings_and_goings(state, cluster)
    survey = SituationReader(state, cluster)
    situation, provisioner, provisioned, is_bought = _provision(state, report, survey)
    report.events[:0] = [
        Note(left.pod, left.reason, left.message, warning=True)
        for left in provisioned.unplaced
        if left.pod.pending
    ]
    removing = Plan(review_at=state.now)
    if is_bought:
        removing = _removals(state, report, situation, provisioner, provisioned)
        start_removals(state, report, situation, removing)
    # The fingerprint shows neither a class that has been mended nor a pool handed over.
    is_unsure = cluster.pending and (survey.failures or cluster.rivals)
    review_at = state.now if is_unsure else removing.review_at
    notes = provisioned.notes + removing.notes
    _record(state, report, situation, replace(provisioned, notes=notes, review_at=review_at), seen)
    if not provisioned.launches:
        with report.trying("remove unused launch templates"):
            in_use = {name for order in state.ledger.orders.values() for name in order.templates}
            state.runtime.templates.remove_unused(in_use, state.now)
    return provisioned


def _removals(
    state: PassState,
    report: PassReport,
    situation: Situation,
    provisioner: Provisioner,
    bought: Plan,
) -> Plan:
    stop_at, search_at = state.now + FOR_SAVINGS, report.status.searched_at + SEARCH_EVERY

    def keep_going() -> bool:
        state.runtime.check_time()
        return state.now < stop_at

    if state.now < search_at:
        plan = plan_removals(situation, provisioner, bought, keep_going, consolidate=False)
        return replace(plan, review_at=min(plan.review_at or search_at, search_at))
    report.status = replace(report.status, searched_at=state.now)
    return plan_removals(situation, provisioner, bought, keep_going)


def _provision(
    state: PassState, report: PassReport, survey: SituationReader
) -> tuple[Situation, Provisioner, Plan, bool]:
    """Plans and launches until nothing is refused. The last value says whether it came to that."""
    strikes = state.runtime.strikes
    pause, rounds, stop_at = 1, 0, None
    while True:
        state.runtime.check_time()
        for stock, codes in strikes.items():
            if len(codes) >= ROUNDS_FOR_A_POOL:
                survey.set_aside(stock, codes[-1])
        situation = survey.situation()
        provisioner = Provisioner(situation)
        plan = provisioner.plan()
        if call_off_if_buying(state, report, plan):
            continue
        stop_at = stop_at or state.now + FOR_LAUNCHES
        refused = launch(
            state,
            report,
            situation,
            _until(state, stop_at, batches(state, situation, plan.launches)),
        )
        rounds += 1
        pools = {
            Stock(ANY, ANY, claim.capacity_type, pool=claim.pool): refusal.code
            for claim, refusal in refused
            if refusal.kind not in PASSING
        }
        for stock, code in pools.items():
            strikes.setdefault(stock, []).append(code)
        if state.now >= stop_at:
            report.again_in(0)
            return situation, provisioner, plan, False
        if not refused or rounds == MOST_ROUNDS:
            strikes.clear()
            return situation, provisioner, plan, not refused
        if any(refusal.kind in PASSING for _, refusal in refused):
            state.runtime.clock.sleep(pause)
            pause = min(2 * pause, 8)
        if any(one.reservation for one in plan.launches):
            survey.discover()


def _until(state: PassState, stop_at: datetime, ordered: Iterable[Batch]) -> Iterator[Batch]:
    return takewhile(lambda _: state.now < stop_at, ordered)


def _shadow(state: PassState, report: PassReport, situation: Situation) -> Plan:
    plan = planner.plan(situation)
    for one in plan.launches:
        report.telemetry.log(
            "Would launch",
            pool=one.pool,
            instance_type=one.planned.instance_type.name,
            zone=one.zone,
            capacity_type=one.capacity_type,
            hourly_cost=one.planned.hourly_cost,
            why=one.why,
        )
    for removal in plan.removals:
        report.telemetry.log("Would remove", node=removal.node, why=removal.message)
    summary = (
        f"Shadow mode: would launch {len(plan.launches)} nodes at ${plan.hourly_cost:.2f} an hour,"
        f" and remove {len(plan.removals)}"
    )
    return replace(plan, notes=(summary, *plan.notes))


def _record(
    state: PassState, report: PassReport, situation: Situation, plan: Plan, seen: str
) -> None:
    pending, supply = situation.cluster.pending, situation.supply
    breakers = [
        state.history.breaker(name, node_class.digest)
        for name, node_class in state.config.classes.items()
    ]
    times = [state.now + AT_LEAST_EVERY, *filter(None, [plan.review_at])]
    if plan.unplaced:
        times += [shortage.until for shortage in supply.shortages.values()]
        times += [one.open_until for one in breakers if one.open_until > situation.now]
    blocked = [f"Class {name} cannot launch: {why}" for name, why in supply.blocked.items()]
    report.status = replace(
        report.status,
        fingerprint=seen,
        review_at=min(times),
        pending=len(pending),
        pending_since=min((pod.created_at for pod in pending), default=None),
        capped=sum(u.reason is Obstacle.CAP_REACHED and u.pod.pending for u in plan.unplaced),
        open_breakers=sum(one.is_tripped and one.is_failing(state.now) for one in breakers),
        notes=(*blocked, *plan.notes),
    )
