"""One pass of the reconciler: what it has read, and what it has to tell."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from http import HTTPStatus

from dunnage.aws.errors import AwsError
from dunnage.controllers.runtime import Runtime
from dunnage.kube.events import Note
from dunnage.kube.reader import Reader
from dunnage.kube.transport import KubeError
from dunnage.ledger.control import Control
from dunnage.ledger.launch_history import LaunchHistory
from dunnage.ledger.ledger import Ledger
from dunnage.ledger.status import read_status
from dunnage.model.claims import Claim, Departure, Reason, State
from dunnage.model.configuration import Config
from dunnage.model.instances import Instance
from dunnage.model.nodes import Node
from dunnage.model.pools import Pool

_HINTS = {
    HTTPStatus.UNAUTHORIZED: "the functions have no EKS access entry",
    HTTPStatus.FORBIDDEN: "RBAC is missing: run `kubectl apply -f rbac.yaml`",
}


class Turn:
    """A listing that failed is None, never empty, and whatever needs it is left undone."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.telemetry = runtime.telemetry
        self.problems: list[str] = []
        self.events: list[Note] = []
        self.pause: float | None = None  # seconds until another pass in this invocation
        self.crash: Exception | None = None  # raised once the rest of the pass is done

        control = Control(runtime.table)
        self.switches = control.switches()
        applied = control.applied(self.switches.config_version)
        self.is_configured = applied is not None
        self.config = applied.config if applied else Config()
        self.status = read_status(runtime.table)
        self.experience = LaunchHistory(runtime.table)
        # Rows come before the listings: an instance is judged only by what was read after its row.
        self.book = Ledger(runtime.table)
        self.drift = 0

        self.listed_at = self.now
        self.instances: dict[str, Instance] | None = None
        with self.trying("list instances"):
            self.instances = runtime.instances.list()

        self.nodes: dict[str, Node] | None = None  # by name
        self._names: dict[str | None, str] = {}
        with self.trying("list nodes"):
            self.reader = Reader(runtime.transport, runtime.check_time)
            self.nodes = {node.name: node for node in self.reader.nodes()}
            self._names = {n.instance_id: n.name for n in self.nodes.values() if n.instance_id}

    @property
    def now(self) -> datetime:
        return self.runtime.clock.now()

    def node_of(self, claim: Claim) -> Node | None:
        return (self.nodes or {}).get(self._names.get(claim.instance_id, ""))

    def saw(self, node: Node) -> Node:
        """Keeps the listing in step with a change that this pass has made."""
        if self.nodes is not None:
            self.nodes[node.name] = node
        return node

    def pool_of(self, claim: Claim) -> Pool:
        """With defaults, if it has left the configuration."""
        return self.config.pools.get(claim.pool) or Pool(claim.pool, claim.node_class)

    def again_in(self, seconds: float) -> None:
        self.pause = seconds if self.pause is None else min(seconds, self.pause)

    def send_off(self, claim: Claim, state: State, reason: Reason, message: str) -> Claim:
        leaving = Departure(reason, message, self.now)
        claim = self.book.save(replace(claim, state=state, leaving=leaving, spared_until=None))
        self.tell_leaving(claim)
        return claim

    def tell_leaving(self, claim: Claim) -> None:
        if claim.leaving:
            self.tell(claim, "Removing", f"{claim.leaving.reason}: {claim.leaving.message}")

    def tell(self, claim: Claim, reason: str, message: str, *, warning: bool = False) -> None:
        """A log line, and an event on the claim's Node if it has one."""
        write = self.telemetry.warn if warning else self.telemetry.log
        write(reason, claim=claim.id, instance=claim.instance_id, node=claim.node, why=message)
        if node := self.node_of(claim):
            self.events.append(Note(node, reason, message, warning))

    def class_failed(self, claim: Claim, why: str) -> None:
        """Counts toward the class's breaker, unless the class has changed since the launch."""
        node_class = self.config.classes.get(claim.node_class)
        if node_class and node_class.digest == claim.class_digest:
            breaker = self.experience.breaker(claim.node_class, claim.class_digest)
            failed = breaker.failed(claim.created_at, why, self.now)
            self.experience.set_breaker(claim.node_class, failed)

    @contextmanager
    def trying(self, what: str) -> Iterator[None]:
        """A call that fails ends the block and is reported. The rest of the pass goes on."""
        try:
            yield
        except (AwsError, KubeError) as error:
            status = error.status if isinstance(error, KubeError) else 0
            hint = next((f" ({text})" for code, text in _HINTS.items() if code == status), "")
            self.problems.append(f"cannot {what}{hint}: {error}")
