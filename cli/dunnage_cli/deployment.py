"""Connects to a deployed stack with the operator's own credentials."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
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
from dunnage.ledger.signatures import Signature
from dunnage.ledger.table import Table
from dunnage.model.clock import Clock
from dunnage.model.configuration import Config
from dunnage.model.situation import Situation
from dunnage.model.supply import ClusterInfo
from dunnage_cli.failures import BAD_INPUT, Failure, warn
from dunnage_cli.target import Target
from dunnage_cli.terminal import show
from dunnage_cli.wrapping import paragraphs

_UNCONFIGURED = "the stack has no configuration yet; run `dunnage apply -f`"


class _UnleasedRuntime(Runtime):
    """A Runtime that reads what the reconciler reads, with no lease and no deadline."""

    def check_time(self) -> None:
        pass


@dataclass
class Deployment:
    """A deployed stack, with the clients that reach its table, account and cluster."""

    target: Target
    outputs: Mapping[str, str]  # of the stack
    outside: Dependencies
    parameters: Mapping[str, str] = field(default_factory=dict)  # of the stack

    @property
    def cluster_name(self) -> str:
        return self.outputs["ClusterName"]

    @property
    def clock(self) -> Clock:
        return self.outside.clock

    @property
    def region(self) -> str:
        return self.outside.env["AWS_REGION"]

    @property
    def aws_options(self) -> list[str]:
        """The options that take `dunnage`, `aws` or `sam` to this stack's account and region."""
        profile = self.target.profile
        return ["--region", self.region, *(("--profile", profile) if profile else ())]

    @cached_property
    def table(self) -> Table:
        return Table(self.outside.client("dynamodb"), self.outputs["TableName"], self.clock.sleep)

    @cached_property
    def runtime(self) -> Runtime:
        """The reconciler's connections to AWS and the cluster, each made on first use."""
        return _UnleasedRuntime(
            cluster_name=self.cluster_name,
            region=self.region,
            request_id=f"cli-{uuid4()}",
            deadline=self.clock.now() + timedelta(days=1),
            clock=self.clock,
            table=self.table,
            client=self.outside.client,
            connect=self.outside.kube,
            telemetry=Telemetry("cli", self.cluster_name, emit=lambda _: None),
        )

    @cached_property
    def operator(self) -> str:
        """The ARN of whoever runs the command, or `unknown`: a pause must not depend on STS."""
        try:
            return str(call(self.outside.client("sts").get_caller_identity)["Arn"])
        except AwsError:
            return "unknown"

    def signature(self) -> Signature:
        """Returns the record that the operator makes a change at this time."""
        return Signature(self.operator, self.clock.now())

    def config(self) -> Config:
        """Returns the configuration in force, which is empty before the first `apply`."""
        control = Control(self.table)
        applied = control.applied(control.switches().config_version)
        return applied.config if applied else Config()

    def situation(self) -> Situation:
        """Returns the Situation that the reconciler would plan from. It writes nothing."""
        report = PassReport(self.runtime.telemetry)
        state = read_pass_state(self.runtime, report)
        if not state.is_configured:
            raise Failure(next(iter(report.isolated), _UNCONFIGURED))
        if state.nodes is None:
            raise Failure(report.problems[-1])
        cluster = state.reader.cluster(state.nodes.values())
        if state.config.settings.shadow:  # which plans for Karpenter's pods too, to compare
            cluster = replace(cluster, rivals=())
        return SituationReader(state, cluster).situation()

    def wake(self, why: str) -> None:
        """Wakes the reconciler. A failure only warns, since the next tick does the same."""
        try:
            wake(self.outside.client("lambda"), self.outputs["ReconcilerFunction"], why)
        except AwsError as error:
            warn(f"the reconciler will act within a minute, not now: {error}")


def connect(target: Target, *, to_write: bool = False) -> Deployment:
    """Finds the stack, and refuses a kube context that is not its cluster's.

    A command that is about `to_write` names the cluster, account and region on standard error.
    """
    outside = reach(target)
    try:
        (stack,) = call(outside.client("cloudformation").describe_stacks, StackName=target.stack)[
            "Stacks"
        ]
    except AwsError as error:
        if error.code != "ValidationError":  # CloudFormation's code for a name that it lacks
            raise
        where = f"{target.stack} in {outside.env['AWS_REGION']}"
        raise Failure(f"there is no stack {where}; give --stack or --region") from error
    outputs = {output["OutputKey"]: output["OutputValue"] for output in stack.get("Outputs", ())}
    if not {"ClusterName", "TableName", "ReconcilerFunction"} <= outputs.keys():
        raise Failure(f"stack {target.stack} is not Dunnage's, or has not finished deploying")
    given = stack.get("Parameters", ())
    parameters = {parameter["ParameterKey"]: parameter["ParameterValue"] for parameter in given}
    deployment = Deployment(target, outputs, outside, parameters)
    if target.kubectl_options:
        _require_same_cluster(deployment)
    if to_write:
        _, _, _, _, account, _ = stack.get("StackId", "::::unknown:").split(":", 5)
        where = f"account {account}, region {deployment.region}, stack {target.stack}"
        show(paragraphs([f"Cluster {deployment.cluster_name} ({where})"]), stderr=True)
    return deployment


def _require_same_cluster(deployment: Deployment) -> None:
    from dunnage_cli.kube_context import difference, read_context  # a second to import

    target, runtime = deployment.target, deployment.runtime
    context = read_context(target.kubeconfig, target.context)
    if why := difference(context, runtime.cluster, lambda: runtime.transport):
        raise Failure(
            f"context {context.name} is not cluster {deployment.cluster_name}, which stack "
            f"{target.stack} in {deployment.region} scales: {why}. Nothing was done. Name the "
            "context's own stack with --stack, --region and --profile, or leave out --context "
            "and --kubeconfig",
            BAD_INPUT,
        )


def reach(target: Target) -> Dependencies:
    """Returns real clients. Unless a context is named, the cluster is the one that EKS names."""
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
