"""Fails every call that the functions make to a service, for a given time."""

import math
from collections.abc import Callable
from typing import Any, Literal

from dunnage.kube.transport import KubeError
from dunnage_sandbox.cluster.simulated import SimulatedCluster
from dunnage_sandbox.dynamodb.client import refusal
from dunnage_sandbox.gates import KUBERNETES, Call, Gate
from dunnage_sandbox.timeline import Timeline

Service = Literal["kubernetes", "dynamodb", "ec2", "node writes", "create_fleet"]


class Outages:
    """A gate that answers with a server error while a service is down.

    `node writes` fails only the functions' writes to Nodes, and `create_fleet` only that call.
    While `kubernetes` is down, no node joins, and no pod is created or scheduled.
    """

    def __init__(self, clock: Timeline, cluster: SimulatedCluster, gates: list[Gate]) -> None:
        self._clock = clock
        self._cluster = cluster
        self._gates = gates
        self._ends: dict[Service, float] = {}  # seconds on the timeline

    def begin(self, service: Service, seconds: float = math.inf) -> None:
        """Takes a service down for that long, or until `end`. Outages that overlap are joined."""
        if self not in self._gates:
            self._gates.insert(0, self)
        ends_at = self._clock.elapsed + seconds
        if ends_at <= self._ends.get(service, 0):
            return
        self._ends[service] = ends_at
        if service == KUBERNETES:
            self._cluster.set_up(False)
        self._clock.after(seconds, lambda: self._end_if_due(service, ends_at))

    def _end_if_due(self, service: Service, ends_at: float) -> None:
        if self._ends.get(service) == ends_at:
            self.end(service)

    def end(self, service: Service | None = None) -> None:
        """Brings a service back, or all of them."""
        for ended in [service] if service else list(self._ends):
            self._ends.pop(ended, None)
        self._cluster.set_up(KUBERNETES not in self._ends)

    @property
    def down(self) -> frozenset[Service]:
        """The services that are down."""
        return frozenset(self._ends)

    def __call__(self, call: Call, send: Callable[[], Any]) -> Any:
        if not any(_is_call_to(service, call) for service in self._ends):
            return send()
        if call.service == KUBERNETES:
            raise KubeError(503, "the server is currently unable to handle the request")
        code = "InternalServerError" if call.service == "dynamodb" else "InternalError"
        raise refusal(call.operation, code, "An internal error has occurred", status=500)


def _is_call_to(service: Service, call: Call) -> bool:
    if service == "node writes":
        return not call.is_read and call.arguments.get("path", "").startswith("/api/v1/nodes/")
    return service in (call.service, call.operation)
