"""What one pass of the reconciler has read: the ledger, EC2's instances and the Nodes."""

from dataclasses import dataclass, field
from datetime import datetime

from dunnage.controllers.report import PassReport
from dunnage.controllers.runtime import Runtime
from dunnage.kube.reader import Reader
from dunnage.ledger.control import Control, Switches
from dunnage.ledger.launch_history import LaunchHistory
from dunnage.ledger.ledger import Ledger
from dunnage.ledger.status import read_status
from dunnage.model.claims import Claim
from dunnage.model.configuration import Config
from dunnage.model.instances import Instance
from dunnage.model.nodes import Node
from dunnage.model.outage import Outage
from dunnage.model.pools import Pool


@dataclass(frozen=True)
class PassState:
    """What a pass has read, kept in step with the writes that the pass makes through it.

    A listing that failed is None, never empty, and whatever needs it is left undone.
    """

    runtime: Runtime
    switches: Switches
    config: Config
    is_configured: bool
    history: LaunchHistory
    ledger: Ledger
    listed_at: datetime  # just before EC2 was asked for its instances
    instances: dict[str, Instance] | None  # by id
    nodes: dict[str, Node] | None  # by name
    outage: Outage | None = None  # the last one, which may have ended with this pass
    _reader: Reader | None = None
    _node_names: dict[str | None, str] = field(default_factory=dict)  # by instance id

    @property
    def now(self) -> datetime:
        return self.runtime.clock.now()

    @property
    def reader(self) -> Reader:
        """The reader that listed the Nodes, and remembers the sizes of their images."""
        return self._reader or Reader(self.runtime.transport, self.runtime.check_time)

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


def read_pass_state(runtime: Runtime, report: PassReport) -> PassState:
    """Reads what every pass needs. The report gets the stored status, and any failed listing."""
    control = Control(runtime.table)
    switches = control.switches()
    applied = control.applied(switches.config_version)
    report.status = read_status(runtime.table)
    # Rows come before the listings: an instance is judged only by what was read after its row.
    ledger = Ledger(runtime.table)

    listed_at, instances, nodes, reader = runtime.clock.now(), None, None, None
    with report.trying("list instances"):
        instances = runtime.instances.list()
    with report.trying("list nodes"):
        reader = Reader(runtime.transport, runtime.check_time)
        nodes = {node.name: node for node in reader.nodes()}
    return PassState(
        runtime=runtime,
        switches=switches,
        config=applied.config if applied else Config(),
        is_configured=applied is not None,
        history=LaunchHistory(runtime.table),
        ledger=ledger,
        listed_at=listed_at,
        instances=instances,
        nodes=nodes,
        _reader=reader,
        _node_names={
            node.instance_id: name for name, node in (nodes or {}).items() if node.instance_id
        },
    )
