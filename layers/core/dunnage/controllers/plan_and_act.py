"""Reads the whole cluster, launches what its pods need, and starts the removals that are due."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime, timedelta

from dunnage.controllers.guidance.reservations import guide_pods
from dunnage.controllers.launch.rounds import LastRound, provision
from dunnage.controllers.lifecycle.delivery import judge_deliveries
from dunnage.controllers.lifecycle.disputes import believe_the_scheduler, record_disputes
from dunnage.controllers.lifecycle.shortfalls import retest_shortfalls
from dunnage.controllers.lifecycle.zones import remember_impaired_zones
from dunnage.controllers.new_counters import fill_new_counters, fill_resource_counters
from dunnage.controllers.pod_events import events_for_waiting_pods
from dunnage.controllers.removal.drain import awaits_plan
from dunnage.controllers.removal.start import start_removals
from dunnage.controllers.report import PassReport
from dunnage.controllers.review import AT_LEAST_EVERY, FOR_SAVINGS, SEARCH_EVERY
from dunnage.controllers.situation import SituationReader, digest_of, is_large, note_pod_changes
from dunnage.controllers.state import PassState
from dunnage.model.claims import State
from dunnage.model.cluster import Cluster
from dunnage.model.nodes import Node
from dunnage.model.plan import Obstacle, Plan
from dunnage.model.situation import Situation
from dunnage.planning import planner
from dunnage.planning.removal.planner import plan_removals

_PLAN_PUT_OFF_FOR = timedelta(seconds=30)


def plan_and_act(state: PassState, report: PassReport, nodes: Mapping[str, Node]) -> Plan | None:
    """Plans if anything calls for it, and acts on the plan. Without EC2's list it only launches.

    Returns where the pods that need a place will go, or None if no plan was carried out. If the
    cluster turns out to be large, it leaves the work to a quick pass that follows at once.
    """
    pending_uids, pod_count = state.reader.pending_uids(), state.reader.pod_count()
    is_shadow = state.config.settings.shadow
    if not is_shadow and is_large(pod_count, len(pending_uids), timedelta(0)):
        _switch_to_quick_passes(state, report)
        report.again_in(0)
        return None
    seen = digest_of(state, nodes, pending_uids, pod_count)
    is_unchanged = seen == report.status.fingerprint and state.now < report.status.review_at
    drains = state.ledger.having(State.DRAINING)
    if is_unchanged and not any(awaits_plan(state, claim) for claim in drains):
        return None
    began_at = state.now
    cluster = state.reader.cluster(nodes.values())
    report.status = replace(report.status, is_large=False).with_set_aside(cluster.problems)
    if is_shadow:
        situation = SituationReader(state, replace(cluster, rivals=())).situation()
        record_plan(state, report, situation, _log_shadow_plan(report, situation), seen)
        return None
    if is_large(pod_count, len(pending_uids), state.now - began_at):
        _switch_to_quick_passes(state, report)

    note_pod_changes(state, cluster)
    _, last = serve_pods(state, report, cluster)
    removals = Plan()
    if last.is_launched and state.instances is not None:
        removals = _plan_removals(state, report, last)
        start_removals(state, report, last.situation, removals)
    report.status = replace(report.status, review_notes=removals.notes)
    record_plan(
        state, report, last.situation, replace(last.plan, review_at=removals.review_at), seen
    )
    if not last.plan.launches:
        remove_unused_templates(state, report)
    return last.plan


def may_put_off_plan(state: PassState) -> bool:
    """Whether a pass in which every waiting pod has a guided node coming may go without a plan.

    The pass is then short, so that the next node to turn ready is opened at once.
    """
    is_recent = state.now < state.status.planned_at + _PLAN_PUT_OFF_FOR
    return is_recent and not state.ledger.having(State.DRAINING)


def serve_pods(
    state: PassState, report: PassReport, cluster: Cluster
) -> tuple[SituationReader, LastRound]:
    """Judges deliveries, launches for the pods that need a node, and tells those that get none."""
    fill_new_counters(state.ledger, state.runtime.catalog, state.runtime.check_time)
    fill_resource_counters(state.ledger, state.config.pools, state.runtime.check_time)
    remember_impaired_zones(state)
    reader = SituationReader(state, cluster)
    if any(claim.deliver_by for claim in state.ledger.having(State.READY)):
        judge_deliveries(state, report, reader.situation())
    believe_the_scheduler(state, report, cluster)
    last = provision(state, report, reader)
    guide_pods(state, report, (*last.plan.placed, *last.launched), is_launched=last.is_launched)
    report.events += events_for_waiting_pods(state, last.situation, last.plan)
    record_disputes(report, last.situation, last.plan)
    retest_shortfalls(state, report, last.situation, last.plan)
    # The fingerprint shows neither a class that has been mended nor a pool handed over.
    if not last.is_launched or (cluster.pending and (reader.failures or cluster.rivals)):
        report.plan_again_at(state.now)
    return reader, last


def remove_unused_templates(state: PassState, report: PassReport) -> None:
    """Deletes the old launch templates that no open order names."""
    with report.trying("remove unused launch templates"):
        in_use = {name for order in state.ledger.orders.values() for name in order.templates}
        state.runtime.templates.remove_unused(in_use, state.now)


def _switch_to_quick_passes(state: PassState, report: PassReport) -> None:
    now = state.now
    report.status = replace(report.status, is_large=True, changed_at=now, reviewed_at=now)


def _plan_removals(state: PassState, report: PassReport, last: LastRound) -> Plan:
    stop_at, search_at = state.now + FOR_SAVINGS, report.status.searched_at + SEARCH_EVERY

    def keep_going() -> bool:
        state.runtime.check_time()
        return state.now < stop_at

    # A node that turns ready during a search would stay cordoned until the search had ended.
    is_guiding = any(claim.is_guided and claim.is_awaited for claim in state.ledger.claims.values())
    consolidate = state.now >= search_at + (SEARCH_EVERY if is_guiding else timedelta(0))
    if consolidate:
        report.status = replace(report.status, searched_at=state.now)
    else:
        report.plan_again_at(max(search_at, state.now))
    return plan_removals(
        last.situation, last.provisioner, last.plan, keep_going, consolidate=consolidate
    )


def _log_shadow_plan(report: PassReport, situation: Situation) -> Plan:
    plan = planner.plan(situation)
    for launch in plan.launches:
        report.telemetry.log(
            "Would launch",
            pool=launch.pool,
            instance_type=launch.planned.instance_type.name,
            zone=launch.zone,
            capacity_type=launch.capacity_type,
            hourly_cost=launch.planned.hourly_cost,
            why=launch.why,
        )
    for removal in plan.removals:
        report.telemetry.log("Would remove", node=removal.node, why=removal.message)
    summary = (
        f"Shadow mode: would launch {len(plan.launches)} nodes at ${plan.hourly_cost:.2f} an hour,"
        f" and remove {len(plan.removals)}"
    )
    return replace(plan, notes=(summary, *plan.notes))


def record_plan(
    state: PassState, report: PassReport, situation: Situation, plan: Plan, seen: str
) -> None:
    """Puts what the plan found in the status, with when to plan again even if nothing changes."""
    if not state.is_quick:
        report.situation = situation
    pending = situation.cluster.pending
    breakers = [
        state.learned.breaker(name, node_class.digest)
        for name, node_class in state.config.classes.items()
    ]
    times = [state.now + AT_LEAST_EVERY, plan.review_at, report.next_plan_at]
    times += [time for time in _easings(situation, plan) if time > situation.now]
    if plan.unplaced:
        times += [breaker.open_until for breaker in breakers if breaker.open_until > situation.now]
    reasons = [unplaced.reason for unplaced in plan.unplaced if unplaced.pod.pending]
    blocked = situation.supply.blocked
    report.status = replace(
        report.status,
        fingerprint=seen,
        planned_at=state.now,
        review_at=min(filter(None, times)),
        pending=len(pending),
        pending_since=min((pod.created_at for pod in pending), default=None),
        capped=reasons.count(Obstacle.CAP_REACHED),
        backing_off=reasons.count(Obstacle.BACKING_OFF),
        open_breakers=sum(b.is_tripped and b.is_failing(state.now) for b in breakers),
        notes=(
            *(f"Class {name} cannot launch: {why}" for name, why in blocked.items()),
            *plan.notes,
            *report.status.review_notes,
        ),
    )


def _easings(situation: Situation, plan: Plan) -> Iterator[datetime]:
    """Yields the times at which waiting alone may allow a launch that is held back now."""
    yield from situation.supply.trials.values()
    if plan.unplaced:
        yield from (shortage.until for shortage in situation.supply.shortages.values())
