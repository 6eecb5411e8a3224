"""Passes each call of a function through gates, which can record, delay or fail it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from dunnage.kube.transport import Body, Json, Stream, Transport
from dunnage_sandbox.timeline import Killed, Task, Timeline

KUBERNETES = "kubernetes"


@dataclass(eq=False)
class Invocation:
    """One run of a function. It also serves as the handler's Lambda context."""

    function: str
    event: Json
    aws_request_id: str
    started: float  # seconds on the timeline
    deadline: float
    clock: Timeline = field(repr=False)
    task: Task = field(init=False, repr=False)
    ended: float | None = None
    outcome: Literal["running", "done", "failed", "killed", "timed out"] = "running"
    error: Exception | None = None
    lines: list[str] = field(default_factory=list, repr=False)  # its log

    def get_remaining_time_in_millis(self) -> int:
        return int((self.deadline - self.clock.elapsed) * 1000)


@dataclass(slots=True)
class Call:
    """A request from an invocation to AWS or to the Kubernetes API."""

    invocation: Invocation
    service: str
    operation: str  # boto3's method, or for Kubernetes the HTTP method or WATCH
    arguments: Mapping[str, Any]  # for Kubernetes: path, query and body
    retries: bool = False  # whether the SDK would send it again by itself

    @property
    def function(self) -> str:
        return self.invocation.function

    @property
    def is_read(self) -> bool:
        return self.operation.startswith(("get", "describe", "list", "query", "GET", "WATCH"))


Gate = Callable[[Call, Callable[[], Any]], Any]
"""A function of a call and a way to send it on, returning the reply. The first is outermost."""


def through(gates: list[Gate], call: Call, send: Callable[[], Any]) -> Any:
    """Sends a call through the gates and returns the reply, unless its invocation was killed."""
    if call.invocation.task.is_killed:
        raise Killed
    for gate in reversed(gates):
        send = partial(gate, call, send)
    try:
        return send()
    except Killed:
        # From here on not even a `finally` block can make a call.
        call.invocation.task.is_killed = True
        raise


@dataclass(frozen=True)
class GatedClient:
    """A boto3 client that sends one invocation's calls through the gates."""

    client: Any
    service: str
    retries: bool
    invocation: Invocation
    gates: list[Gate]

    def __getattr__(self, operation: str) -> Callable[..., Any]:
        method = getattr(self.client, operation)

        def send(**arguments: Any) -> Any:
            call = Call(self.invocation, self.service, operation, arguments, self.retries)
            return through(self.gates, call, lambda: method(**arguments))

        vars(self)[operation] = send  # so that the next lookup does not come here
        return send


@dataclass(frozen=True, slots=True)
class GatedTransport:
    """A Kubernetes transport that sends one invocation's calls through the gates."""

    transport: Transport
    invocation: Invocation
    gates: list[Gate]

    def request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, str] | None = None,
        body: Body | None = None,
    ) -> Json:
        call = Call(
            self.invocation, KUBERNETES, method, {"path": path, "query": query, "body": body}
        )
        reply: Json = through(
            self.gates, call, lambda: self.transport.request(method, path, query=query, body=body)
        )
        return reply

    def watch(self, path: str, query: Mapping[str, str]) -> Stream:
        call = Call(
            self.invocation, KUBERNETES, "WATCH", {"path": path, "query": query, "body": None}
        )
        stream: Stream = through(self.gates, call, lambda: self.transport.watch(path, query))
        return stream
