"""Puts an AWS account, a cluster and Dunnage together on one virtual clock."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from dunnage.ledger.catalogs import Catalogs
from dunnage_sandbox.account.account import Account
from dunnage_sandbox.cluster.simulated import SimulatedCluster
from dunnage_sandbox.cpu_time import CpuCosts, CpuMeter, MeteredLambdas
from dunnage_sandbox.delays import DelayGate, Delays, InvokeDelays
from dunnage_sandbox.joining import Kubelets
from dunnage_sandbox.lambdas import Lambdas
from dunnage_sandbox.outages import Outages
from dunnage_sandbox.timeline import Timeline

_SPOT_WARNING_SECONDS = 120


class World:
    """A simulated AWS account and cluster, with Dunnage's functions deployed between them.

    An `account` or `cluster` must come with the `clock` that it was made on. The table starts with
    the account's catalog, unless `fetch_catalog` leaves that to the catalog function. Calls are
    instant without `delays`, and the functions' own work takes no time without `cpu`.
    """

    def __init__(
        self,
        clock: Timeline | None = None,
        account: Account | None = None,
        *,
        dynamodb: Any = None,
        watcher: bool = True,
        fetch_catalog: bool = False,
        delays: Delays | None = None,
        cpu: CpuCosts | None = None,
        cluster: SimulatedCluster | None = None,
    ) -> None:
        self.clock = clock or Timeline()
        self.account = account or Account(self.clock)
        self.ec2 = self.account.ec2
        self.cluster = cluster or SimulatedCluster(self.clock)
        self.kubelets = Kubelets(self.clock, self.cluster)
        self.ec2.listeners.append(self.kubelets.notice)
        scheduled = {"catalog": fetch_catalog, "reconciler": True, "watcher": watcher}
        self.lambdas = (MeteredLambdas if cpu else Lambdas)(
            self.clock,
            self.account,
            lambda _: self.cluster.api,
            dynamodb=dynamodb,
            schedules=[function for function, is_on in scheduled.items() if is_on],
        )
        self.gates = self.lambdas.gates
        self.cpu_meter = CpuMeter(cpu, self.clock) if cpu else None
        if self.cpu_meter and isinstance(self.lambdas, MeteredLambdas):
            self.lambdas.meter = self.cpu_meter
            self.gates.append(self.cpu_meter)
        self.delay_gate = DelayGate(delays, self.clock, self.cluster.store) if delays else None
        if delays and self.delay_gate:
            self.gates.append(self.delay_gate)
            self.lambdas.delays = InvokeDelays(delays, self.clock, self.lambdas.invocations)
        self.outages = Outages(self.clock, self.cluster, self.gates)
        self.table = self.lambdas.table
        if not fetch_catalog:
            Catalogs(self.table).put(self.account.document)

    def configure(self, documents: Sequence[Mapping[str, Any]]) -> None:
        """Replaces Dunnage's configuration, as `dunnage apply` does."""
        self.lambdas.configure(documents)

    def run(self, seconds: float) -> None:
        """Advances the clock, and runs everything that falls due."""
        self.clock.sleep(seconds)

    def run_until(self, condition: Callable[[], object], *, within: float = 600) -> bool:
        """Advances the clock until the condition holds. Returns whether it did so in time."""
        return self.clock.run_until(condition, within=within)

    def reclaim(self, instance_id: str) -> None:
        """Sends a spot interruption warning, and ends the instance two minutes later."""
        detail = {"instance-id": instance_id, "instance-action": "terminate"}
        self.lambdas.announce("EC2 Spot Instance Interruption Warning", detail)
        reason = "Server.SpotInstanceTermination: Spot instance termination"
        self.clock.after(_SPOT_WARNING_SECONDS, lambda: self.ec2.end(instance_id, reason=reason))

    def recommend_rebalance(self, instance_id: str) -> None:
        """Sends EC2's rebalance recommendation for an instance."""
        self.lambdas.announce("EC2 Instance Rebalance Recommendation", {"instance-id": instance_id})

    def schedule_retirement(self, instance_id: str) -> None:
        """Sends the AWS Health event that announces an instance's retirement."""
        detail = {
            "service": "EC2",
            "eventTypeCategory": "scheduledChange",
            "eventTypeCode": "AWS_EC2_INSTANCE_RETIREMENT_SCHEDULED",
            "affectedEntities": [{"entityValue": instance_id}],
        }
        self.lambdas.announce("AWS Health Event", detail, source="aws.health")
