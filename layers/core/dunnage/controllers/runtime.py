"""What one invocation of the reconciler works with. Each connection is made on first use."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from hashlib import sha256
from typing import Any

from dunnage.aws.eks import describe_cluster
from dunnage.aws.instances import Instances
from dunnage.aws.rate_limits import RateLimits
from dunnage.aws.templates import Templates
from dunnage.controllers.catalog import refresh
from dunnage.controllers.telemetry import Telemetry
from dunnage.kube.actions import Actions
from dunnage.kube.throttling import retrying
from dunnage.kube.transport import Transport
from dunnage.ledger.catalogs import Catalogs
from dunnage.ledger.lease import Lease
from dunnage.ledger.table import LedgerError, Table
from dunnage.model.catalog import Catalog
from dunnage.model.clock import Clock
from dunnage.model.pods import EPOCH
from dunnage.model.supply import ClusterInfo, Stock
from dunnage.model.workers import SERIAL, Workers

_TO_FINISH = timedelta(seconds=20)


class OutOfTimeError(Exception):
    """Lambda's deadline is near. The ledger holds all that the next invocation needs."""


@dataclass
class Runtime:
    """One invocation's deadline, lease and connections."""

    cluster_name: str
    region: str
    request_id: str
    deadline: datetime
    clock: Clock
    table: Table
    client: Callable[..., Any]
    connect: Callable[[ClusterInfo], Transport]
    telemetry: Telemetry
    # The code of each round that EC2 refused a pool, kept when a pass hands its launches on.
    strikes: dict[Stock, list[str]] = field(default_factory=dict)
    _ids_made: int = 0
    workers: Workers = SERIAL
    rate_limits: RateLimits = field(default_factory=RateLimits)
    source_read_at: datetime = EPOCH  # when it last read the configuration from the cluster

    @cached_property
    def lease(self) -> Lease:
        return Lease(self.table, self.clock, self.request_id)

    @cached_property
    def cluster(self) -> ClusterInfo:
        return describe_cluster(self.client("eks"), self.cluster_name)

    @cached_property
    def transport(self) -> Transport:
        return retrying(
            self.connect(self.cluster),
            self.clock.sleep,
            lambda seconds: self.has_time(timedelta(seconds=seconds)),
        )

    @cached_property
    def actions(self) -> Actions:
        return Actions(self.transport)

    @cached_property
    def instances(self) -> Instances:
        return Instances(self.client("ec2"), self.cluster_name)

    @cached_property
    def templates(self) -> Templates:
        return Templates(self.client("ec2"), self.cluster_name)

    @cached_property
    def catalog(self) -> Catalog:
        """The stored catalog, which is fetched first if there is none."""
        catalogs = Catalogs(self.table)
        if (stored := catalogs.load()) is None:
            refresh(self.table, self.client, self.region, self.clock, self.check_time)
            stored = catalogs.load()
        if stored is None:
            raise LedgerError("the catalog was deleted as soon as it was written")
        return stored

    def forget_templates(self) -> None:
        """Makes the next launch list the launch templates again."""
        vars(self).pop("templates", None)

    def new_id(self) -> str:
        """Returns a new id. Lambda's retries keep the request id, but each has another fence."""
        self._ids_made += 1
        seed = f"{self.request_id} {self.lease.fence} {self._ids_made}"
        return sha256(seed.encode()).hexdigest()[:12]

    def has_time(self, needed: timedelta = timedelta(0)) -> bool:
        """Whether this much work still leaves time to end the invocation in good order."""
        return self.clock.now() + needed + _TO_FINISH < self.deadline

    def check_time(self) -> None:
        """Renews the lease. Raises near the deadline, or if the lease has passed to another."""
        if not self.has_time():
            raise OutOfTimeError
        self.lease.keep()
