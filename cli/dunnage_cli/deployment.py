"""A deployed stack, as the operator's own credentials reach it."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from uuid import uuid4

import boto3

from dunnage.aws.calls import call
from dunnage.aws.errors import AwsError
from dunnage.aws.wake import wake
from dunnage.controllers.report import PassReport
from dunnage.controllers.runtime import Runtime
from dunnage.controllers.situation import SituationReader
from dunnage.controllers.state import read_pass_state
from dunnage.controllers.telemetry import Telemetry
from dunnage.handlers.dependencies import Dependencies
from dunnage.handlers.live import SessionClients, WallClock
from dunnage.kube.token import EksToken
from dunnage.kube.transport import Transport
from dunnage.ledger.control import Control
from dunnage.ledger.table import Table
from dunnage.model.clock import Clock
from dunnage.model.configuration import Config
from dunnage.model.situation import Situation
from dunnage.model.supply import ClusterInfo
from dunnage_cli.failures import Failure
from dunnage_cli.target import Target
from dunnage_cli.terminal import complain

_UNCONFIGURED = "the stack has no configuration yet; run `dunnage apply -f`"


class _Onlooker(Runtime):
    """Reads what the reconciler reads, with no lease and no deadline."""

    def check_time(self) -> None:
        pass


@dataclass
class Deployment:
    target: Target
    outputs: Mapping[str, str]  # of the stack
    outside: Dependencies

    @property
    def cluster_name(self) -> str:
        return self.outputs["ClusterName"]

    @property
    def clock(self) -> Clock:
        return self.outside.clock

    @cached_property
    def table(self) -> Table:
        return Table(self.outside.client("dynamodb"), self.outputs["TableName"], self.clock.sleep)

    @cached_property
    def runtime(self) -> Runtime:
        """The clients, EKS's description, the transport, the instances and the catalog."""
        return _Onlooker(
            cluster_name=self.cluster_name,
            region=self.outside.env["AWS_REGION"],
            request_id=f"cli-{uuid4()}",
            deadline=self.clock.now() + timedelta(days=1),
            clock=self.clock,
            table=self.table,
            client=self.outside.client,
            connect=self.outside.kube,
            telemetry=Telemetry("cli", self.cluster_name, emit=lambda _: None),
        )

    def config(self) -> Config:
        """Empty before the first `apply`."""
        control = Control(self.table)
        applied = control.applied(control.switches().config_version)
        return applied.config if applied else Config()

    def situation(self) -> Situation:
        """All that the reconciler would plan from just now."""
        report = PassReport(self.runtime.telemetry)
        state = read_pass_state(self.runtime, report)
        if not state.is_configured:
            raise Failure(_UNCONFIGURED)
        if state.nodes is None:
            raise Failure(report.problems[-1])
        return SituationReader(state, state.reader.cluster(state.nodes.values())).situation()

    def wake(self, why: str) -> None:
        """Only saves waiting for the next tick, so a failure is no more than a warning."""
        try:
            wake(self.outside.client("lambda"), self.outputs["ReconcilerFunction"], why)
        except AwsError as error:
            complain(f"the reconciler will act within a minute, not now: {error}", warning=True)


def connect(target: Target) -> Deployment:
    outside = reach(target)
    try:
        (stack,) = call(outside.client("cloudformation").describe_stacks, StackName=target.stack)[
            "Stacks"
        ]
    except AwsError as error:
        if "does not exist" not in str(error):
            raise
        where = f"{target.stack} in {outside.env['AWS_REGION']}"
        raise Failure(f"there is no stack {where}; give --stack or --region") from error
    outputs = {each["OutputKey"]: each["OutputValue"] for each in stack.get("Outputs", ())}
    if not {"ClusterName", "TableName", "ReconcilerFunction"} <= outputs.keys():
        raise Failure(f"stack {target.stack} is not Dunnage's, or has not finished deploying")
    return Deployment(target, outputs, outside)


def reach(target: Target) -> Dependencies:
    """By default the cluster is the one that EKS names, whatever kubectl is pointed at."""
    session = boto3.Session(profile_name=target.profile, region_name=target.region)
    if not session.region_name:
        raise Failure("no AWS region is set; give --region or set AWS_DEFAULT_REGION")
    clock, clients = WallClock(), SessionClients(session)

    def kube(cluster: ClusterInfo) -> Transport:
        from dunnage.kube import https  # a second to import, and most commands need none

        if target.kubeconfig or target.context:
            return https.connect_kubeconfig(target.kubeconfig, target.context)
        return https.connect(cluster, EksToken(clients("sts"), cluster.name, clock))

    return Dependencies({"AWS_REGION": session.region_name}, clock, clients, kube)
