"""Repairs what the audit finds, with launches paused and the lease held. It terminates nothing."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from dunnage.aws.instances import Instances
from dunnage.controllers.audit import Audit, Finding
from dunnage.controllers.instance_listing import LAG
from dunnage.ledger.control import Control
from dunnage.ledger.counters import Counters
from dunnage.ledger.lease import Lease, LeaseLostError
from dunnage.ledger.signatures import Signature
from dunnage.ledger.table import ConflictError, Table
from dunnage.model.catalog import Catalog
from dunnage.model.clock import Clock
from dunnage.model.configuration import BY_REBUILD, EVERY_POOL, Pauses

# Whatever the reconciler's timeout, it sends no request later than this after recording it.
_LONGEST_SEND = timedelta(minutes=5)
_FOR_THE_LEASE = timedelta(minutes=16)  # longer than Lambda lets any invocation run
# After a pause this long, EC2 lists every instance that was ever asked for.
QUIET_FOR = _LONGEST_SEND + LAG
_POLL_SECONDS = 2  # a request for the lease soon lapses
_MOST_ROUNDS = 15  # each stage of the audit may take one, and a conflict another
_AGAIN = "launches stay paused; run `dunnage ledger rebuild` again, or `dunnage resume launches`"


class RebuildError(Exception):
    """A rebuild has stopped short. The message says why, and what to do."""


def rebuild(
    table: Table,
    instances: Instances,
    catalog: Catalog,
    clock: Clock,
    holder: str,
    progress: Callable[[str], None] = lambda _: None,
) -> list[Finding]:
    """Pauses launches, waits for those under way, repairs the ledger, and resumes them.

    Returns what it found once launches had stopped. If it raises, they stay paused.
    """
    control, lease = Control(table), Lease(table, clock, holder)
    control.change_pauses(_paused, Signature("dunnage ledger rebuild", clock.now()))
    until = clock.now() + QUIET_FOR
    progress(f"Launches are paused until {until:%H:%M} UTC. If you interrupt, {_AGAIN}.")
    clock.sleep(QUIET_FOR.total_seconds())
    if EVERY_POOL not in control.switches().pauses.launches:
        raise RebuildError("launches were resumed meanwhile, so nothing was changed")

    _acquire(lease, clock)
    try:
        findings = _repair(lambda: Audit(table, instances, catalog, clock.now()), lease)
    except LeaseLostError as error:
        raise RebuildError(f"the reconciler took the lease back; {_AGAIN}") from error
    finally:
        with suppress(ConflictError):
            lease.abandon()
    if applied := control.applied(control.switches().config_version):
        Counters(table).show_limits(applied.config.limit)
    lift_rebuild_pause(control)
    return findings


def lift_rebuild_pause(control: Control) -> None:
    """Resumes launches if a rebuild paused them. The operator's own pauses stay."""
    control.change_pauses(_resumed)


def unlisted_zones(findings: list[Finding]) -> str:
    """Returns the zones that EC2 could not list, as text, or "" if it listed them all."""
    return ", ".join(finding.subject for finding in findings if finding.is_unlisted_zone)


def _acquire(lease: Lease, clock: Clock) -> None:
    give_up_at = clock.now() + _FOR_THE_LEASE
    while not lease.acquire(ask_holder=True):
        if clock.now() > give_up_at:
            raise RebuildError(f"the reconciler never gave up the lease; {_AGAIN}")
        clock.sleep(_POLL_SECONDS)


def _repair(audit: Callable[[], Audit], lease: Lease) -> list[Finding]:
    """Makes one stage's repairs at a time, reading again after each. Returns the first findings."""
    first = None
    for _ in range(_MOST_ROUNDS):
        lease.keep()
        stages = audit().stages()
        findings = [finding for stage in stages for finding in stage]
        first = findings if first is None else first
        due = ([finding.repair for finding in stage if finding.repair] for stage in stages)
        if not (repairs := next(filter(None, due), None)):
            if zones := unlisted_zones(findings):
                raise RebuildError(f"EC2 cannot list {zones}, so nothing was freed; {_AGAIN}")
            return first
        for repair in repairs:
            lease.keep()
            with suppress(ConflictError):
                repair()
    raise RebuildError(f"the ledger is still off; {_AGAIN}")


def _paused(pauses: Pauses) -> Pauses:
    if EVERY_POOL in pauses.launches:
        return pauses
    return replace(pauses, launches=pauses.launches | {EVERY_POOL, BY_REBUILD})


def _resumed(pauses: Pauses) -> Pauses:
    if BY_REBUILD not in pauses.launches:
        return pauses
    return replace(pauses, launches=pauses.launches - {EVERY_POOL, BY_REBUILD})
