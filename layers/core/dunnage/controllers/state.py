"""What one pass of the reconciler has read: the ledger, EC2's instances and the Nodes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from dunnage.controllers.instance_listing import (
    CompleteListing,
)
from dunnage.controllers.learned import Learned
from dunnage.controllers.readings import read_everything, read_quickly
from dunnage.controllers.recent import Recent
from dunnage.controllers.report import PassReport
from dunnage.controllers.runtime import Runtime
from dunnage.kube.reader import Reader
from dunnage.ledger.control import Applied, Control, Switches
from dunnage.ledger.feedback import Feedback
from dunnage.ledger.launch_history import LaunchHistory
from dunnage.ledger.ledger import Ledger
from dunnage.ledger.status import Status, read_status
from dunnage.ledger.unreadable import Unreadable
from dunnage.model.claims import Claim
from dunnage.model.configuration import EVERY_POOL, Config, Pauses
from dunnage.model.instances import Instance
from dunnage.model.nodes import Node
from dunnage.model.outage import SHORTEST_OUTAGE, Outage
from dunnage.model.pods import EPOCH
from dunnage.model.pools import Pool
from dunnage.planning.feedback.blame import zones_mostly_not_ready

KARPENTER = "Karpenter"  # in `Status.source_faults`, while one runs on the cluster's NodePools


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
    recent: Recent | None = None  # only in a quick pass
    lists_all_instances: bool = True  # if not, an instance's absence from `instances` says nothing

    @property
    def now(self) -> datetime:
        return self.runtime.clock.now()

    @property
    def is_quick(self) -> bool:
        """Whether the cluster is large, so that this pass lists neither all pods nor instances."""
        return self.recent is not None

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
        return self.config.pool_of(claim)

    @cached_property
    def _node_names(self) -> dict[str | None, str]:
        nodes = (self.nodes or {}).values()
        return {node.instance_id: node.name for node in nodes if node.instance_id}


def read_pass_state(
    runtime: Runtime,
    report: PassReport,
    *,
    recent: Recent | None = None,
    reviewed: CompleteListing | None = None,
) -> PassState:
    """Reads what every pass needs, and writes nothing.

    Given `recent`, on a large cluster it reads as a quick pass does, and adds the instances that a
    review has listed, if any. The report gets the stored status, any listing that
    failed and any row that is unreadable.
    """
    control = Control(runtime.table)
    switches = control.switches()
    applied = control.applied(switches.config_version)
    config = applied.config if applied else Config()
    unreadable: list[Unreadable] = []
    report.status = read_status(runtime.table, unreadable)
    is_quick = recent is not None and report.status.is_large and not config.settings.shadow
    ledger, listing, listed_at, reader, nodes = (
        read_quickly(runtime, report, recent, reviewed)
        if recent and is_quick
        else read_everything(runtime, report)
    )
    for row in (*control.unreadable, *ledger.unreadable, *unreadable):
        report.set_aside(str(row))

    now, claims = runtime.clock.now(), ledger.claims.values()
    doubted_zones = listing.doubted_zones if listing else {}
    report.status = replace(
        _with_outage(report.status, now, is_complete=bool(listing) and nodes is not None),
        impaired_zones=zones_mostly_not_ready((nodes or {}).values(), claims, now) | doubted_zones,
        doubted_zones=doubted_zones,
    )
    state = PassState(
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
        recent=recent if is_quick else None,
        lists_all_instances=not is_quick or reviewed is not None,
    )
    return _yielding_to_karpenter(state, report.status)


def with_current_configuration(state: PassState, report: PassReport) -> PassState:
    """Returns the state with the version and the pauses that are stored now."""
    control = Control(state.runtime.table)
    switches = control.switches()
    applied = control.applied(switches.config_version)
    config = applied.config if applied else Config()
    state = replace(state, switches=switches, applied=applied, config=config)
    return _yielding_to_karpenter(state, report.status)


def _yielding_to_karpenter(state: PassState, status: Status) -> PassState:
    """Returns the state with everything paused, if a Karpenter acts on our NodePools too."""
    reads_cluster = state.config.settings.reads_cluster
    must_yield = reads_cluster and KARPENTER in status.source_faults
    if state.node_reader:
        state.node_reader.expect_rivals(must_yield or not reads_cluster)
    if not must_yield:
        return state
    pauses = Pauses(frozenset({EVERY_POOL}), frozenset({EVERY_POOL}))
    return replace(state, switches=replace(state.switches, pauses=pauses))


def _with_outage(status: Status, now: datetime, *, is_complete: bool) -> Status:
    """Returns the status with the outage, if any, that a complete reading at this time ends."""
    observed_at = status.observed_at or status.passed_at
    if is_complete and observed_at and now - observed_at > SHORTEST_OUTAGE:
        status = replace(status, outage_began_at=observed_at, outage_ended_at=now)
    return replace(status, observed_at=observed_at)
