"""Runs passes under the lease. It is the only controller that launches or terminates.

Nothing lives only in memory, so a pass that finds its reading out of date simply starts again.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import timedelta

from dunnage.controllers.cluster_source.sync import sync_configuration
from dunnage.controllers.publish import publish
from dunnage.controllers.readings import read_ahead
from dunnage.controllers.recent import Recent
from dunnage.controllers.report import PassReport
from dunnage.controllers.review import (
    Review,
    is_review_due,
    make_review,
    overdue_review,
    record_review,
)
from dunnage.controllers.runtime import OutOfTimeError, Runtime
from dunnage.controllers.state import read_pass_state
from dunnage.controllers.steps import take_steps
from dunnage.ledger.lease import REVIEW_ROW, Lease, LeaseLostError
from dunnage.ledger.status import Status, read_status
from dunnage.ledger.table import ConflictError, LedgerError
from dunnage.model.workers import CallPool

_MOST_RESTARTS = 5
_FOR_A_PASS = timedelta(seconds=30)
# An invocation that has spent longer on passes leaves a review to one with all its time.
_REVIEW_STARTS_WITHIN = timedelta(seconds=30)
_METRICS_EVERY = timedelta(seconds=30)
_POLL_SECONDS = 0.5
# A new invocation's first quick pass lists every Node. While nodes arrive, waiting is quicker.
_WAITS_FOR_WAKE_UP = timedelta(seconds=20)


def reconcile(runtime: Runtime) -> None:
    """Runs passes until there is no more to do, or leaves a wake-up for the lease's holder.

    Either way it then reviews the cluster, if that is large and a review is due.
    """
    began_at, telemetry = runtime.clock.now(), runtime.telemetry
    try:
        if runtime.lease.acquire():
            with _recent_readings(runtime) as recent:
                status = _work(runtime, recent)
        else:
            telemetry.log("Another invocation holds the lease, and will make one more pass")
            status = read_status(runtime.table)
        now = runtime.clock.now()
        if is_review_due(status, now) and now < began_at + _REVIEW_STARTS_WITHIN:
            with _recent_readings(runtime) as recent:
                _review(runtime, recent)
    except LeaseLostError:
        telemetry.warn("The lease has passed on")
    except OutOfTimeError:
        telemetry.log("Out of time; the next invocation carries on")
    finally:
        telemetry.flush()


@contextmanager
def _recent_readings(runtime: Runtime) -> Iterator[Recent]:
    """Returns a context for passes, which ends once their work in the background has."""
    recent = Recent(CallPool(runtime.workers), CallPool(runtime.workers))
    with recent.background, recent.publishing:
        yield recent


def _review(runtime: Runtime, recent: Recent) -> None:
    """Makes a review under a lease of its own, then takes the reconciler's lease to act on it."""
    reviewer = replace(runtime)
    reviewer.lease = lease = Lease(runtime.table, runtime.clock, runtime.request_id, REVIEW_ROW)
    if not lease.acquire():
        return
    with _abandoning(lease, always=True):
        # The last review may have ended since the status was read.
        if not is_review_due(read_status(runtime.table), runtime.clock.now()):
            return
        review = make_review(reviewer)
        read_ahead(reviewer, recent)
        removals = review.plans.removals.removals if review.plans else ()
        recent.outdated |= {removal.node for removal in removals}
        while not runtime.lease.acquire(ask_holder=True):
            reviewer.check_time()
            runtime.clock.sleep(_POLL_SECONDS)
        with _abandoning(runtime.lease):
            reviewer.check_time()
            report = _pass(runtime, recent, review)
    del review  # It holds every Node, and passes may go on for minutes.
    _work(runtime, recent, report)


def _work(runtime: Runtime, recent: Recent, report: PassReport | None = None) -> Status:
    """Runs passes until the lease is released with no wake-up unanswered, or is handed over.

    `report` is that of a pass that has been made already. Returns the last pass's status.
    """
    lease, flushed_at = runtime.lease, runtime.clock.now()
    with _abandoning(lease):
        report = report or _pass(runtime, recent)
        while (
            report.next_pass_in is not None
            or _is_woken_soon(runtime, recent)
            or not lease.release()
        ):
            if runtime.clock.now() >= flushed_at + _METRICS_EVERY:
                runtime.telemetry.flush()
                flushed_at = runtime.clock.now()
            if not runtime.has_time(_FOR_A_PASS):
                raise OutOfTimeError
            _wait(runtime, report)
            if not lease.begin_pass():
                lease.abandon()
                break
            report = _pass(runtime, recent)
    return report.status


def _is_woken_soon(runtime: Runtime, recent: Recent) -> bool:
    """Waits a while for a wake-up if nodes are on their way, and returns whether one came.

    Late in an invocation it does not wait, so that the lease is released before time runs out.
    """
    until = runtime.clock.now() + _WAITS_FOR_WAKE_UP
    while recent.awaits_nodes and runtime.clock.now() < until and runtime.has_time(3 * _FOR_A_PASS):
        if runtime.lease.has_wakeup():
            return True
        runtime.lease.keep()
        runtime.clock.sleep(_POLL_SECONDS / 2)
    return False


def _wait(runtime: Runtime, report: PassReport) -> None:
    """Sleeps until the next pass is due, or a wake-up comes."""
    until = runtime.clock.now() + timedelta(seconds=report.next_pass_in or 0)
    while (seconds := (until - runtime.clock.now()).total_seconds()) > 0:
        if runtime.lease.has_wakeup():
            return
        runtime.clock.sleep(min(seconds, _POLL_SECONDS / 2))


@contextmanager
def _abandoning(lease: Lease, *, always: bool = False) -> Iterator[None]:
    """Gives a lease up if the block fails, so that the next invocation need not wait for it."""
    try:
        yield
    except Exception:
        always = True
        raise
    finally:
        if always:
            with suppress(LedgerError):
                lease.abandon()


def _pass(runtime: Runtime, recent: Recent, review: Review | None = None) -> PassReport:
    """Runs one pass, which acts on a review if it is given one, and returns its report."""
    restarts = 0
    while True:
        runtime.check_time()
        try:
            report = PassReport(runtime.telemetry)
            reviewed = review.listing if review else None
            state = read_pass_state(runtime, report, recent=recent, reviewed=reviewed)
            state = sync_configuration(state, report)
            if review:
                record_review(report, review)
            # Plans that have met a conflict once would meet it again.
            take_steps(state, report, review.plans if review and restarts < 2 else None)
            report.problems += overdue_review(report.status, state.now)
            publish(state, report, recent.publishing)
        except LedgerError as error:
            restarts += 1
            if restarts > _MOST_RESTARTS:
                raise
            runtime.telemetry.log("Reading the ledger again", why=str(error))
            # A reservation that got no answer may yet arrive. Under a new number, it cannot.
            if not isinstance(error, ConflictError) and not runtime.lease.acquire():
                raise LeaseLostError from error
        else:
            if report.crash:
                raise report.crash
            return report
