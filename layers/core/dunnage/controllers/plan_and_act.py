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
from dunnage.controllers.situation import SituationReader, fingerprint, note_comings_and_goings
from dunnage.controllers.state import Turn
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


def plan_and_act(turn: Turn, nodes: Mapping[str, Node]) -> Plan | None:
    """Returns where the pods that need a place will go; None if nothing called for a plan."""
    seen = fingerprint(turn, nodes)
    unchanged = seen == turn.status.fingerprint and turn.now < turn.status.review_at
    if unchanged and not any(awaits_plan(turn, c) for c in turn.book.having(State.DRAINING)):
        return None
    cluster = turn.reader.cluster(nodes.values())
    if turn.config.settings.shadow:
        situation = SituationReader(turn, replace(cluster, rivals=())).situation()
        _record(turn, situation, _shadow(turn, situation), seen)
        return None

    note_comings_and_goings(turn, cluster)
    survey = SituationReader(turn, cluster)
    situation, provisioner, provisioned, is_bought = _provision(turn, survey)
    turn.events[:0] = [
        Note(left.pod, left.reason, left.message, warning=True)
        for left in provisioned.unplaced
        if left.pod.pending
    ]
    removing = Plan(review_at=turn.now)
    if is_bought:
        removing = _removals(turn, situation, provisioner, provisioned)
        start_removals(turn, situation, removing)
    # The fingerprint shows neither a class that has been mended nor a pool handed over.
    is_unsure = cluster.pending and (survey.failures or cluster.rivals)
    review_at = turn.now if is_unsure else removing.review_at
    notes = provisioned.notes + removing.notes
    _record(turn, situation, replace(provisioned, notes=notes, review_at=review_at), seen)
    if not provisioned.launches:
        with turn.trying("remove unused launch templates"):
            in_use = {name for order in turn.book.orders.values() for name in order.templates}
            turn.runtime.templates.remove_unused(in_use, turn.now)
    return provisioned


def _removals(turn: Turn, situation: Situation, provisioner: Provisioner, bought: Plan) -> Plan:
    stop_at, search_at = turn.now + FOR_SAVINGS, turn.status.searched_at + SEARCH_EVERY

    def keep_going() -> bool:
        turn.runtime.check_time()
        return turn.now < stop_at

    if turn.now < search_at:
        plan = plan_removals(situation, provisioner, bought, keep_going, consolidate=False)
        return replace(plan, review_at=min(plan.review_at or search_at, search_at))
    turn.status = replace(turn.status, searched_at=turn.now)
    return plan_removals(situation, provisioner, bought, keep_going)


def _provision(turn: Turn, survey: SituationReader) -> tuple[Situation, Provisioner, Plan, bool]:
    """Plans and launches until nothing is refused. The last value says whether it came to that."""
    strikes = turn.runtime.strikes
    pause, rounds, stop_at = 1, 0, None
    while True:
        turn.runtime.check_time()
        for stock, codes in strikes.items():
            if len(codes) >= ROUNDS_FOR_A_POOL:
                survey.set_aside(stock, codes[-1])
        situation = survey.situation()
        provisioner = Provisioner(situation)
        plan = provisioner.plan()
        if call_off_if_buying(turn, plan):
            continue
        stop_at = stop_at or turn.now + FOR_LAUNCHES
        refused = launch(
            turn, situation, _until(turn, stop_at, batches(turn, situation, plan.launches))
        )
        rounds += 1
        pools = {
            Stock(ANY, ANY, claim.capacity_type, pool=claim.pool): refusal.code
            for claim, refusal in refused
            if refusal.kind not in PASSING
        }
        for stock, code in pools.items():
            strikes.setdefault(stock, []).append(code)
        if turn.now >= stop_at:
            turn.again_in(0)
            return situation, provisioner, plan, False
        if not refused or rounds == MOST_ROUNDS:
            strikes.clear()
            return situation, provisioner, plan, not refused
        if any(refusal.kind in PASSING for _, refusal in refused):
            turn.runtime.clock.sleep(pause)
            pause = min(2 * pause, 8)
        if any(one.reservation for one in plan.launches):
            survey.discover()


def _until(turn: Turn, stop_at: datetime, ordered: Iterable[Batch]) -> Iterator[Batch]:
    return takewhile(lambda _: turn.now < stop_at, ordered)


def _shadow(turn: Turn, situation: Situation) -> Plan:
    plan = planner.plan(situation)
    for one in plan.launches:
        turn.telemetry.log(
            "Would launch",
            pool=one.pool,
            instance_type=one.planned.instance_type.name,
            zone=one.zone,
            capacity_type=one.capacity_type,
            hourly_cost=one.planned.hourly_cost,
            why=one.why,
        )
    for removal in plan.removals:
        turn.telemetry.log("Would remove", node=removal.node, why=removal.message)
    summary = (
        f"Shadow mode: would launch {len(plan.launches)} nodes at ${plan.hourly_cost:.2f} an hour,"
        f" and remove {len(plan.removals)}"
    )
    return replace(plan, notes=(summary, *plan.notes))


def _record(turn: Turn, situation: Situation, plan: Plan, seen: str) -> None:
    pending, supply = situation.cluster.pending, situation.supply
    breakers = [
        turn.experience.breaker(name, node_class.digest)
        for name, node_class in turn.config.classes.items()
    ]
    times = [turn.now + AT_LEAST_EVERY, *filter(None, [plan.review_at])]
    if plan.unplaced:
        times += [shortage.until for shortage in supply.shortages.values()]
        times += [one.open_until for one in breakers if one.open_until > situation.now]
    blocked = [f"Class {name} cannot launch: {why}" for name, why in supply.blocked.items()]
    turn.status = replace(
        turn.status,
        fingerprint=seen,
        review_at=min(times),
        pending=len(pending),
        pending_since=min((pod.created_at for pod in pending), default=None),
        capped=sum(u.reason is Obstacle.CAP_REACHED and u.pod.pending for u in plan.unplaced),
        open_breakers=sum(one.is_tripped and one.is_failing(turn.now) for one in breakers),
        notes=(*blocked, *plan.notes),
    )
