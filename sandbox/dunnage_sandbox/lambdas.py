"""Stands in for the deployed stack: Lambda and EventBridge round the real handlers."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from hashlib import sha256
from importlib import import_module
from typing import TYPE_CHECKING, Any, cast
from uuid import UUID

from dunnage.aws.profiles import instance_profile_of, instance_profiles_of
from dunnage.config.parsing import dig
from dunnage.handlers.dependencies import Dependencies
from dunnage.kube.transport import Json, Transport
from dunnage.ledger.control import Control
from dunnage.ledger.table import Table
from dunnage.model.supply import ClusterInfo
from dunnage_sandbox.account.account import NODE_ROLE, Account
from dunnage_sandbox.dynamodb.client import MemoryDynamoDB
from dunnage_sandbox.gates import Gate, GatedClient, GatedTransport, Invocation
from dunnage_sandbox.timeline import Killed, Timeline
from dunnage_sandbox.workers import TimelineWorkers

if TYPE_CHECKING:
    from types_boto3_dynamodb import DynamoDBClient

TABLE = "dunnage-ledger"
TIMEOUTS = {"reconciler": 300, "watcher": 70, "interruption": 120, "catalog": 300}

_PERIODS = {"reconciler": 60, "watcher": 60, "catalog": 3 * 3600}
_QUEUE_SECONDS = 0.1
_SCHEDULED = {"source": "aws.events", "detail-type": "Scheduled Event", "detail": {}}


class Lambdas:
    """The stack's functions, their schedules and their table.

    Schedules first fire at once. Nothing that fails is retried, which is the harder case.
    """

    def __init__(
        self,
        clock: Timeline,
        account: Account,
        kube: Callable[[ClusterInfo], Transport],
        *,
        dynamodb: Any = None,
        schedules: Iterable[str] = ("catalog", "reconciler", "watcher"),
    ) -> None:
        self.dynamodb = cast("DynamoDBClient", dynamodb or MemoryDynamoDB())
        self.table = Table(self.dynamodb, TABLE)
        self.gates: list[Gate] = []
        self.invocations: list[Invocation] = []
        # When an event reaches a function: never for no delays, twice for two.
        self.delays: Callable[[str, Json], Iterable[float]] = lambda *_: (_QUEUE_SECONDS,)
        # An error that a handler raises stops the run, unless this accepts it.
        self.tolerate: Callable[[Exception], bool] = lambda _: False
        self.throttled: set[str] = set()  # the functions whose events are dropped
        self.on_line: list[Callable[[Invocation, str], object]] = []  # of log or of metrics
        self.on_failure: list[Callable[[Invocation], object]] = []  # of a handler that has raised
        self._clock = clock
        self._account = account
        self._kube = kube
        for function in schedules:
            self.schedule(function)
        account.ec2.listeners.append(
            lambda machine: self.announce(
                "EC2 Instance State-change Notification",
                {"instance-id": machine.id, "state": machine.state},
            )
        )

    def configure(self, documents: Sequence[Mapping[str, Any]]) -> None:
        """Replaces the configuration, as `dunnage apply` does."""
        iam = self._account.client("iam")
        profiles = {
            document["metadata"]["name"]: instance_profile_of(iam, role)
            for document in documents
            if document["kind"] == "EC2NodeClass" and (role := document["spec"].get("role"))
        }
        reads_cluster = any(dig(document, "spec", "source") == "Cluster" for document in documents)
        roles = {NODE_ROLE: instance_profiles_of(iam, NODE_ROLE)} if reads_cluster else {}
        Control(self.table).apply(
            documents, now=self._clock.now(), by="sandbox", profiles=profiles, roles=roles
        )

    def announce(self, detail_type: str, detail: Json, source: str = "aws.ec2") -> None:
        """Sends an event from AWS to the interruption function, if the stack's rules pass it on."""
        # The stack's rule passes on only the states from which a node does not come back.
        if detail.get("state") not in ("pending", "running"):
            event = {"source": source, "detail-type": detail_type, "detail": detail}
            self.send("interruption", self._enveloped(event))

    def send(self, function: str, event: Json) -> None:
        """Queues an event for a function. `delays` decides when, and how often, it arrives."""
        for delay in () if function in self.throttled else self.delays(function, event):
            self._clock.after(delay, lambda: self.invoke(function, event))

    def kill_running(self, function: str | None = None) -> None:
        """Ends the running invocations of one function, or of all."""
        for invocation in self.invocations:
            if invocation.outcome == "running" and function in (None, invocation.function):
                invocation.task.kill()

    def invoke(self, function: str, event: Json | None = None) -> Invocation:
        """Starts a function, by default as its schedule does. It runs when the clock does."""
        digest = sha256(str(len(self.invocations)).encode()).digest()
        invocation = Invocation(
            function,
            event or self._enveloped(_SCHEDULED),
            aws_request_id=str(UUID(bytes=digest[:16], version=4)),
            started=self._clock.elapsed,
            deadline=self._clock.elapsed + TIMEOUTS[function],
            clock=self._clock,
        )
        invocation.task = self._clock.spawn(lambda: self._run(invocation))
        self._clock.after(TIMEOUTS[function], invocation.task.kill)
        self.invocations.append(invocation)
        return invocation

    def schedule(self, function: str) -> None:
        """Starts a function's schedule, which first fires at once."""
        self.send(function, self._enveloped(_SCHEDULED))
        self._clock.after(_PERIODS[function], lambda: self.schedule(function))

    def _enveloped(self, event: Json) -> Json:
        return event | {
            "version": "0",
            "id": str(UUID(int=len(self.invocations), version=4)),
            "account": "123456789012",
            "region": self._account.region,
            "time": f"{self._clock.now():%Y-%m-%dT%H:%M:%SZ}",
            "resources": [],
        }

    def _run(self, invocation: Invocation) -> None:
        handler = import_module(f"dunnage.handlers.{invocation.function}")
        try:
            handler.handle(invocation.event, invocation, self._dependencies(invocation))
        except Killed:
            late = self._clock.elapsed >= invocation.deadline
            invocation.outcome = "timed out" if late else "killed"
        except Exception as error:
            invocation.outcome, invocation.error = "failed", error
            for listener in self.on_failure:
                listener(invocation)
            if not self.tolerate(error):
                raise
        else:
            invocation.outcome = "done"
        finally:
            invocation.ended = self._clock.elapsed

    def _dependencies(self, invocation: Invocation) -> Dependencies:
        own = {"dynamodb": self.dynamodb, "lambda": _LambdaClient(self)}

        def client(service: str, *, retries: bool = True) -> GatedClient:
            backend = own.get(service) or self._account.client(service, retries=retries)
            return GatedClient(backend, service, retries, invocation, self.gates)

        def emit(line: str) -> None:
            invocation.lines.append(line)
            for listener in self.on_line:
                listener(invocation, line)

        env = {
            "DUNNAGE_CLUSTER": self._account.cluster_name,
            "DUNNAGE_TABLE": TABLE,
            "AWS_REGION": self._account.region,
        }
        if invocation.function != "reconciler":
            env["DUNNAGE_RECONCILER"] = "dunnage-reconciler"
        return Dependencies(
            env,
            self._clock,
            client,
            kube=lambda cluster: GatedTransport(self._kube(cluster), invocation, self.gates),
            emit=emit,
            workers=TimelineWorkers(self._clock, invocation.task),
        )


class _LambdaClient:
    def __init__(self, lambdas: Lambdas) -> None:
        self._lambdas = lambdas

    def invoke(self, **request: Any) -> Json:
        function = request["FunctionName"].removeprefix("dunnage-")
        self._lambdas.send(function, json.loads(request["Payload"]))
        return {"StatusCode": 202}
