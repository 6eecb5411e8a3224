"""Defines what a handler is given to reach the world with."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from dunnage.kube.transport import Transport
from dunnage.model.clock import Clock
from dunnage.model.supply import ClusterInfo
from dunnage.model.workers import SERIAL, Workers


class Context(Protocol):
    """The part of Lambda's context that handlers use."""

    @property
    def aws_request_id(self) -> str: ...

    def get_remaining_time_in_millis(self) -> int: ...


class Clients(Protocol):
    def __call__(self, service: str, *, retries: bool = True) -> Any:
        """Returns a boto3 client. With `retries=False`, one call sends exactly one request."""


@dataclass(frozen=True, slots=True)
class Dependencies:
    """All that a handler can reach. Lambda passes the real ones, and the sandbox its own."""

    env: Mapping[str, str]
    clock: Clock
    client: Clients
    kube: Callable[[ClusterInfo], Transport]
    emit: Callable[[str], None] = print  # takes each line of log and of embedded metrics
    workers: Workers = SERIAL
