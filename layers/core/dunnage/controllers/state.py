"""What one pass of the reconciler has read: the ledger, EC2's instances and the Nodes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property, partial
from typing import Any, NamedTuple

from dunnage.controllers.instance_listing import (
    CompleteListing,
    InstanceListing,
    list_in_flux,
    list_instances,
    look_for_missing,
)
from dunnage.controllers.learned import Learned
from dunnage.controllers.report import PassReport
from dunnage.controllers.runtime import OutOfTimeError, Runtime
from dunnage.kube.reader import Reader
from dunnage.ledger.control import Applied, Control, Switches
from dunnage.ledger.feedback import Feedback
from dunnage.ledger.launch_history import LaunchHistory
from dunnage.ledger.ledger import Ledger
from dunnage.ledger.status import Status, read_status
from dunnage.ledger.unreadable import Unreadable
from dunnage.model.claims import Claim
from dunnage.model.configuration import Config
from dunnage.model.instances import Instance
from dunnage.model.nodes import Node
from dunnage.model.outage import SHORTEST_OUTAGE, Outage
from dunnage.model.pods import EPOCH
from dunnage.model.pools import Pool
from dunnage.model.workers import run_all
from dunnage.planning.feedback.blame import zones_mostly_not_ready


@dataclass(frozen=True)
class PassState:
    """What a pass has read, kept in step with the writes that the pass makes through it.

    A listing that failed is None, never empty, and whatever needs it is left undone.
    """

    runtime: Runtime
    switches: Switches
    applied: Applied | None
    config: Config
    status: Status  # as the last pass left it, with the outage and the zones that this one found
    history: LaunchHistory
    feedback: Feedback
    ledger: Ledger
    listed_at: datetime  # just before EC2 was asked for its instances
    instances: dict[str, Instance] | None  # by id
    doubted_zones: Mapping[str, str]  # those that may have instances beyond these, and why
    nodes: dict[str, Node] | None  # by name
    node_reader: Reader | None  # it remembers the sizes of the Nodes' images
    is_quick: bool = (
        False  # the cluster is large, so this pass lists neither all pods nor instances
    )
    lists_all_instances: bool = True  # if not, an instance's absence from `instances` says nothing

    @property
    def now(self) -> datetime:
        return self.runtime.clock.now()

    @property
    def is_configured(self) -> bool:
        return self.applied is not None

    @property
    def reader(self) -> Reader:
        """The reader for the rest of the cluster."""
        return self.node_reader or Reader(self.runtime.transport, self.runtime.check_time)

    @property
    def learned(self) -> Learned:
        return Learned(self.applied, self.feedback, self.history, self.runtime.clock)

    @property
    def outage(self) -> Outage | None:
        """The last outage, which may have ended with this pass."""
        began_at, ended_at = self.status.outage_began_at, self.status.outage_ended_at
        return Outage(began_at, ended_at) if began_at and ended_at else None

    @property
    def usable_since(self) -> datetime:
        """The time from which deadlines may count: the end of the last outage."""
        return self.status.outage_ended_at or EPOCH

    def node_of(self, claim: Claim) -> Node | None:
        """Returns the Node of a claim's instance, if the pass has seen one."""
        return (self.nodes or {}).get(self._node_names.get(claim.instance_id, ""))

    def update_node(self, node: Node) -> Node:
        """Keeps the listing in step with a change that this pass has made to a Node."""
        if self.nodes is not None:
            self.nodes[node.name] = node
        return node

    def pool_of(self, claim: Claim) -> Pool:
        """Returns a claim's pool, or a pool of defaults if it has left the configuration."""
        return self.config.pools.get(claim.pool) or Pool(claim.pool, claim.node_class)

    @cached_property
    def _node_names(self) -> dict[str | None, str]:
        nodes = (self.nodes or {}).values()
        return {node.instance_id: node.name for node in nodes if node.instance_id}


def read_pass_state(
    runtime: Runtime,
    report: PassReport,
    *,
    may_be_quick: bool = False,
    reviewed: CompleteListing | None = None,
) -> PassState:
    """Reads what every pass needs, and writes nothing.

    With `may_be_quick`, on a large cluster it looks up only the instances that are in flux, on top
    of those that a review has listed, if any. The report gets the stored status, any listing that
    failed and any row that is unreadable.
    """
    control = Control(runtime.table)
    switches = control.switches()
    applied = control.applied(switches.config_version)
    config = applied.config if applied else Config()
    unreadable: list[Unreadable] = []
    report.status = read_status(runtime.table, unreadable)
    is_quick = may_be_quick and report.status.is_large and not config.settings.shadow
    read = _read_quickly if is_quick else _read_everything
    ledger, listing, listed_at, reader, nodes = read(runtime, report, reviewed)
    for row in (*control.unreadable, *ledger.unreadable, *unreadable):
        report.set_aside(str(row))

    now, claims = runtime.clock.now(), ledger.claims.values()
    doubted_zones = listing.doubted_zones if listing else {}
    report.status = replace(
        _with_outage(report.status, now, is_complete=bool(listing) and nodes is not None),
        impaired_zones=zones_mostly_not_ready((nodes or {}).values(), claims, now) | doubted_zones,
        doubted_zones=doubted_zones,
    )
    return PassState(
        runtime=runtime,
        switches=switches,
        applied=applied,
        config=config,
        status=report.status,
        history=LaunchHistory(runtime.table),
        feedback=Feedback(runtime.table),
        ledger=ledger,
        listed_at=listed_at,
        instances=listing.instances if listing else None,
        doubted_zones=doubted_zones,
        nodes=nodes,
        node_reader=reader,
        is_quick=is_quick,
        lists_all_instances=not is_quick or reviewed is not None,
    )


class _Readings(NamedTuple):
    ledger: Ledger
    listing: InstanceListing | None
    listed_at: datetime
    reader: Reader | None
    nodes: dict[str, Node] | None


def _read_everything(runtime: Runtime, report: PassReport, _: CompleteListing | None) -> _Readings:
    # Rows come before the listings: an instance is judged only by what was read after its row.
    ledger = Ledger(runtime.table)
    listed_at, claims = runtime.clock.now(), ledger.claims.values()
    listing = list_instances(runtime, report, claims)
    reader, nodes = _list_nodes(runtime, report)
    if listing:
        ready = {node.instance_id or "" for node in (nodes or {}).values() if node.ready}
        look_for_missing(runtime, listing, claims, ready)
    return _Readings(ledger, listing, listed_at, reader, nodes)


def _read_quickly(
    runtime: Runtime, report: PassReport, reviewed: CompleteListing | None
) -> _Readings:
    """Reads rows and Nodes side by side. Only the lease's holder gives a row a Node to expect."""

    def check_deadline() -> None:  # A worker may not renew the lease.
        if not runtime.has_time():
            raise OutOfTimeError

    reader, nodes = None, None
    with report.trying("list nodes"):
        reader = Reader(runtime.transport, check_deadline, runtime.workers)
    reads: list[Callable[[], Any]] = [
        partial(Ledger, runtime.table),
        reader.nodes if reader else tuple,
    ]
    rows, listed = run_all(runtime.workers, reads, check=runtime.check_time)
    ledger: Ledger = rows.result()
    with report.trying("list nodes"):
        nodes = {node.name: node for node in listed.result()} if reader else None
    listed_at = reviewed.listed_at if reviewed else runtime.clock.now()
    instances = list_in_flux(runtime, report, ledger, (nodes or {}).values(), reviewed)
    doubted_zones = reviewed.doubted_zones if reviewed else dict(report.status.doubted_zones)
    return _Readings(ledger, InstanceListing(instances, doubted_zones), listed_at, reader, nodes)


def _list_nodes(
    runtime: Runtime, report: PassReport
) -> tuple[Reader | None, dict[str, Node] | None]:
    with report.trying("list nodes"):
        reader = Reader(runtime.transport, runtime.check_time, runtime.workers)
        return reader, {node.name: node for node in reader.nodes()}
    return None, None


def _with_outage(status: Status, now: datetime, *, is_complete: bool) -> Status:
    """Returns the status with the outage, if any, that a complete reading at this time ends."""
    observed_at = status.observed_at or status.passed_at
    if is_complete and observed_at and now - observed_at > SHORTEST_OUTAGE:
        status = replace(status, outage_began_at=observed_at, outage_ended_at=now)
    return replace(status, observed_at=observed_at)
