"""Reads the ledger, the instances and the Nodes for a pass: in full, or as a quick pass does."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from dunnage.aws.errors import AwsError
from dunnage.controllers.instance_listing import (
    CompleteListing,
    InstanceListing,
    list_in_flux,
    list_instances,
    look_for_missing,
)
from dunnage.controllers.recent import MOST_BY_NAME, NodeListing, Recent
from dunnage.controllers.report import PassReport
from dunnage.controllers.runtime import OutOfTimeError, Runtime
from dunnage.kube.node_updates import with_new_nodes
from dunnage.kube.reader import Reader
from dunnage.kube.source import Source
from dunnage.kube.transport import KubeError
from dunnage.ledger.ledger import Ledger
from dunnage.model.claims import State
from dunnage.model.nodes import Node
from dunnage.model.workers import run_all


class Readings(NamedTuple):
    """What was read. A listing that failed is None."""

    ledger: Ledger
    instances: InstanceListing | None
    listed_at: datetime  # just before EC2 was asked for its instances
    reader: Reader | None
    nodes: dict[str, Node] | None


def read_everything(runtime: Runtime, report: PassReport) -> Readings:
    """Reads rows before the listings, so an instance is judged only by what was read after."""
    ledger = Ledger(runtime.table)
    listed_at, claims = runtime.clock.now(), ledger.claims.values()
    instances = list_instances(runtime, report, claims)
    reader, nodes = None, None
    with report.trying("list nodes"):
        reader = Reader(runtime.transport, runtime.check_time, runtime.workers)
        nodes = _by_name(reader)
    if instances:
        ready = {node.instance_id or "" for node in (nodes or {}).values() if node.ready}
        look_for_missing(runtime, instances, claims, ready)
    return Readings(ledger, instances, listed_at, reader, nodes)


def read_quickly(
    runtime: Runtime, report: PassReport, recent: Recent, reviewed: CompleteListing | None
) -> Readings:
    """Reads rows and Nodes side by side, and then only the instances that are in flux."""
    ledger, listing = None, None
    with report.trying("list nodes"):
        ledger, listing = _rows_and_nodes(runtime, recent)
    ledger = ledger or Ledger(runtime.table)
    recent.node_listing, recent.outdated = listing, set()
    nodes = listing.nodes if listing else None
    listed_at = reviewed.listed_at if reviewed else runtime.clock.now()
    in_flux = list_in_flux(runtime, report, ledger, (nodes or {}).values(), reviewed)
    doubted_zones = reviewed.doubted_zones if reviewed else dict(report.status.doubted_zones)
    instances = InstanceListing(in_flux, doubted_zones)
    return Readings(ledger, instances, listed_at, listing.reader if listing else None, nodes)


def read_ahead(runtime: Runtime, recent: Recent) -> None:
    """Lists the Nodes before the lease is taken, so that no urgent work waits behind the list."""
    with suppress(AwsError, KubeError):  # The pass tries again, and reports it.
        _, recent.node_listing = _rows_and_nodes(runtime, recent)


def _rows_and_nodes(runtime: Runtime, recent: Recent) -> tuple[Ledger, NodeListing]:
    def check_deadline() -> None:  # A worker may not renew the lease.
        if not runtime.has_time():
            raise OutOfTimeError

    def list_nodes() -> tuple[Reader, dict[str, Node]]:
        reader = Reader(runtime.transport, check_deadline, runtime.workers)
        return reader, _by_name(reader)

    recent.list_in_background(runtime.clock.now(), list_nodes)
    listed_at = runtime.clock.now()
    source = Source(runtime.transport, check_deadline, runtime.workers)
    read_nodes: Callable[[], Any]
    if update := recent.nodes_to_update(listed_at):
        kept, names = update
        reader, listed_at = kept.reader, kept.listed_at
        read_nodes = partial(with_new_nodes, source, kept.nodes, names)
    else:
        reader = Reader(runtime.transport, check_deadline, runtime.workers)
        read_nodes = partial(_by_name, reader)
    reads: list[Callable[[], Any]] = [partial(Ledger, runtime.table), read_nodes]
    ledger, nodes = (
        read.result() for read in run_all(runtime.workers, reads, check=runtime.check_time)
    )
    # A Node is taken for deleted only by a reading that was made after its row.
    expected = (
        claim.node for claim in ledger.having(State.REGISTERED, State.READY, State.DRAINING)
    )
    if missing := {name for name in expected if name and name not in nodes}:
        is_few = len(missing) <= MOST_BY_NAME
        nodes = with_new_nodes(source, nodes, missing) if is_few else _by_name(reader)
    return ledger, NodeListing(reader, nodes, ledger, listed_at)


def _by_name(reader: Reader) -> dict[str, Node]:
    return {node.name: node for node in reader.nodes()}
