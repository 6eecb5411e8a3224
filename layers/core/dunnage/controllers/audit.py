"""Compares the ledger's rows, its counters and EC2, and restores the table from tags."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from dunnage.aws.instances import Instances
from dunnage.controllers.lifecycle.adoption import claim_for, orphans
from dunnage.controllers.lifecycle.instance_sync import LAG
from dunnage.ledger.control import Control
from dunnage.ledger.counters import Counter, Counters, name_of
from dunnage.ledger.lease import Lease
from dunnage.ledger.ledger import Ledger
from dunnage.ledger.nodes import Nodes
from dunnage.ledger.table import Table
from dunnage.model.catalog import Catalog
from dunnage.model.clock import Clock
from dunnage.model.instances import Instance

# The reconciler's timeout, after which no send that began before a pause can still be running.
QUIET_FOR = timedelta(minutes=5) + LAG
_POLL_SECONDS = 5


@dataclass(frozen=True, slots=True)
class Finding:
    subject: str
    problem: str
    remedy: str  # what `rebuild`, or else the reconciler, does about it


def check(table: Table, instances: Instances, now: datetime) -> list[Finding]:
    """Changes nothing. It takes no lease, so it reports only what two readings agree on."""
    first = list(_findings(table, instances, now))
    return [finding for finding in _findings(table, instances, now) if finding in first]


def rebuild(
    table: Table,
    instances: Instances,
    catalog: Catalog,
    clock: Clock,
    holder: str,
    progress: Callable[[str], None] = lambda _: None,
) -> list[Finding]:
    """Returns what it found once launches had stopped. If it fails, they stay paused."""
    control = Control(table)
    before = control.switches()
    control.set_pauses(replace(before.pauses, launches=before.pauses.launches | {"*"}), before)
    until = clock.now() + QUIET_FOR
    while clock.now() < until:
        progress(f"Launches are paused until {until:%H:%M} UTC, for EC2 to show any under way")
        clock.sleep(_POLL_SECONDS)
    lease = Lease(table, clock, holder)
    while not lease.acquire():
        progress("Waiting for the reconciler to finish its pass")
        clock.sleep(_POLL_SECONDS)
    try:
        found = list(_findings(table, instances, clock.now()))
        _restore(table, instances, catalog, clock, lease.keep)
    finally:
        lease.abandon()
    if "*" not in before.pauses.launches:
        after = control.switches()
        control.set_pauses(replace(after.pauses, launches=after.pauses.launches - {"*"}), after)
    return found


def _restore(
    table: Table, instances: Instances, catalog: Catalog, clock: Clock, keep: Callable[[], None]
) -> None:
    book, nodes = Ledger(table), Nodes(table)
    bindings = nodes.bindings()
    for instance_id, claim_id in bindings.items():
        if claim_id not in book.claims:
            nodes.unbind(instance_id, claim_id)
    for claim in book.claims.values():
        if claim.instance_id and claim.instance_id not in bindings:
            nodes.rebind(claim)
    book.drop_unordered()
    for instance in orphans(book, instances.list()):
        keep()
        book.adopt(claim_for(instance, catalog, instances.address_of(instance.id), clock.now()))
    book = Ledger(table)
    for cap, amount in book.miscounted().items():
        Counters(table).correct(cap, book.counters.get(cap, Counter()), amount)


def _findings(table: Table, instances: Instances, now: datetime) -> Iterator[Finding]:
    book, bindings = Ledger(table), Nodes(table).bindings()
    listing = instances.list()
    for instance in orphans(book, listing):
        yield Finding(instance.id, f"is {instance.state} and has no row", "adopt it")
    for instance_id, claim_id in bindings.items():
        if claim_id not in book.claims:
            problem = f"is bound to {claim_id}, which has no row"
            yield Finding(instance_id, problem, "remove the binding")
    for claim in book.unordered():
        yield Finding(claim.id, "is reserved for a launch that has no row", "free its slot")
    yield from _rows_against_ec2(book, bindings, listing, now)
    for cap, amount in book.miscounted().items():
        counted = cap.format(book.counters.get(cap, Counter()).used)
        problem = f"counts {counted}, but its rows come to {cap.format(amount)}"
        yield Finding(name_of(cap), problem, "recount it")


def _rows_against_ec2(
    book: Ledger, bindings: Mapping[str, str], listing: Mapping[str, Instance], now: datetime
) -> Iterator[Finding]:
    for claim in book.claims.values():
        if claim.instance_id is None:
            continue
        if claim.instance_id not in bindings:
            yield Finding(claim.id, f"has no binding to {claim.instance_id}", "restore the binding")
        instance = listing.get(claim.instance_id)
        is_overdue = now > (claim.launched_at or claim.created_at) + LAG
        if (instance.has_ended and not claim.leaving) if instance else is_overdue:
            problem = f"holds a slot for {claim.instance_id}, which EC2 does not list as running"
            yield Finding(claim.id, problem, "leave it for the reconciler to free")
