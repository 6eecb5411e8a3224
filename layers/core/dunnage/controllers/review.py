"""Reviews a large cluster without the reconciler's lease, so that no urgent work waits for it.

A review lists all instances and pods and plans removals, while other invocations make quick passes.
It launches and removes nothing itself: one pass under the lease checks its plans and acts on them.
"""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from dunnage.controllers.buffers import launch_for_buffers
from dunnage.controllers.instance_listing import CompleteListing
from dunnage.controllers.launch.launcher import launch
from dunnage.controllers.launch.requests import batches
from dunnage.controllers.removal.call_off import call_off_if_buying
from dunnage.controllers.removal.start import start_removals
from dunnage.controllers.report import PassReport
from dunnage.controllers.runtime import OutOfTimeError, Runtime
from dunnage.controllers.situation import SituationReader, is_large, note_pod_changes
from dunnage.controllers.state import PassState, read_pass_state
from dunnage.ledger.status import Status
from dunnage.model.buffers import is_placeholder
from dunnage.model.claims import State
from dunnage.model.plan import Plan
from dunnage.model.situation import Situation
from dunnage.planning.notes import standing_notes
from dunnage.planning.provisioning import Provisioner, crowded_out_daemons
from dunnage.planning.removal.planner import plan_removals
from dunnage.planning.removal.staleness import provisioning_that_holds, removals_that_hold

AT_LEAST_EVERY = timedelta(minutes=5)
FOR_SAVINGS = timedelta(seconds=20)
# On a busy cluster, a search for consolidations in every plan would be half of all the work.
SEARCH_EVERY = timedelta(minutes=2)
_AT_MOST_EVERY = timedelta(seconds=55)  # from start to start, so that each tick may begin one
_OVERDUE_AFTER = timedelta(minutes=30)
_KEPT_FOR_ACTING = timedelta(seconds=30)


@dataclass(frozen=True, slots=True)
class Plans:
    """What a review has planned, and what from."""

    situation: Situation
    settings_revision: int
    provisioned: Plan
    removals: Plan
    has_searched: bool  # for consolidations
    is_large: bool


@dataclass(frozen=True, slots=True)
class Review:
    """The outcome of a review. What it could not read or plan is None, and its report says why."""

    began_at: datetime
    report: PassReport
    listing: CompleteListing | None = None
    plans: Plans | None = None


def is_review_due(status: Status, now: datetime) -> bool:
    """Whether the cluster is large, and has changed since its last review or is due another."""
    has_changed = status.changed_at >= status.review_began_at
    is_rested = now >= status.review_began_at + _AT_MOST_EVERY
    return status.is_large and is_rested and (has_changed or now >= status.next_review_at)


def overdue_review(status: Status, now: datetime) -> list[str]:
    """Returns the problem to report if reviews have stopped succeeding, or else nothing."""
    since = max(status.reviewed_at, status.outage_ended_at or status.reviewed_at)
    if not status.is_large or now < since + _OVERDUE_AFTER:
        return []
    cause = status.review_error or "look for its error in the reconciler's log"
    return [f"no review has finished since {status.reviewed_at:%H:%M} UTC: {cause}"]


def make_review(runtime: Runtime) -> Review:
    """Reads everything and plans. `runtime` holds the review's lease, and not the reconciler's."""
    report = PassReport(runtime.telemetry)
    review = Review(runtime.clock.now(), report)
    runtime.deadline -= _KEPT_FOR_ACTING
    try:
        state = read_pass_state(runtime, report)
        if state.instances is not None:
            listing = CompleteListing(state.instances, dict(state.doubted_zones), state.listed_at)
            review = replace(review, listing=listing)
            with report.isolating("plan"):
                review = replace(review, plans=_plan(state))
    except OutOfTimeError:
        report.problems.append("a review ran out of time: raise the stack's ReconcilerTimeout")
    finally:
        runtime.deadline += _KEPT_FOR_ACTING
    return review


def record_review(report: PassReport, review: Review) -> None:
    """Puts what a review found in this pass's report, with when the next one is due."""
    failures = [*review.report.problems, *review.report.isolated]
    report.problems += failures
    report.crash = report.crash or review.report.crash
    status = replace(
        report.status,
        review_began_at=review.began_at,
        next_review_at=review.began_at,
        review_error=failures[0] if failures else "",
    )
    if plans := review.plans:
        report.situation = plans.situation
        times = [review.began_at + AT_LEAST_EVERY, plans.removals.review_at]
        times += [] if plans.has_searched else [status.searched_at + SEARCH_EVERY]
        status = replace(
            status,
            is_large=plans.is_large,
            reviewed_at=review.began_at,
            next_review_at=min(filter(None, times)),
            searched_at=review.began_at if plans.has_searched else status.searched_at,
            review_notes=(
                *plans.removals.notes,
                *crowded_out_daemons(plans.situation),
                *standing_notes(plans.situation),
            ),
        ).with_set_aside(plans.situation.cluster.problems)
    report.status = status


def act_on_review(
    state: PassState, report: PassReport, plans: Plans, now: Situation
) -> Plan | None:
    """Launches for drains and starts removals, as far as the plans still hold.

    Returns where the pods of the nodes that were draining will go.
    """
    if plans.settings_revision != state.switches.revision:
        return None
    provisioned = provisioning_that_holds(plans.provisioned, plans.situation, now)
    if call_off_if_buying(state, report, provisioned):
        return None
    if provisioned.launches:
        launch(state, report, now, batches(state, now, provisioned.launches))
    elif not launch_for_buffers(state, report, plans.provisioned, now):
        start_removals(state, report, now, removals_that_hold(plans.removals, plans.situation, now))
    return provisioned


def _plan(state: PassState) -> Plans | None:
    if state.nodes is None or not state.is_configured:
        return None
    pod_count, began_at = state.reader.pod_count(), state.now
    cluster = state.reader.cluster(state.nodes.values())
    took = state.now - began_at
    note_pod_changes(state, cluster)
    situation = SituationReader(state, cluster).situation()
    provisioner = Provisioner(situation)
    provisioned = provisioner.plan()
    stop_at = state.now + FOR_SAVINGS

    def keep_going() -> bool:
        state.runtime.lease.keep()
        return state.now < stop_at and state.runtime.has_time()

    search = state.now >= state.status.searched_at + SEARCH_EVERY
    removals = plan_removals(situation, provisioner, provisioned, keep_going, consolidate=search)
    # Only these are needed later, and the rest of the pods are most of the function's memory.
    draining = {claim.node for claim in state.ledger.having(State.DRAINING)}
    placed = tuple(
        placed
        for placed in provisioned.placed
        if placed.pod.node in draining or is_placeholder(placed.pod)
    )
    return Plans(
        situation=replace(situation, cluster=replace(cluster, pods=())),
        settings_revision=state.switches.revision,
        provisioned=replace(provisioned, placed=placed),
        removals=removals,
        has_searched=search,
        is_large=is_large(pod_count, len(cluster.pending), took),
    )
