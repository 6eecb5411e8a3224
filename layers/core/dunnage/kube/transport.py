"""Defines the Kubernetes API at the level of JSON, which the sandbox also implements."""

from collections.abc import Mapping
from typing import Any, Protocol

Json = dict[str, Any]
Body = Json | list[Json]


class KubeError(Exception):
    """The error for a failed request. `status` is the HTTP status, or 0 if no answer came.

    `retry_after` is the seconds to wait if the server was shedding load, and None otherwise. A 429
    with which a PodDisruptionBudget or a webhook refuses an eviction has none.
    """

    def __init__(self, status: int, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        self.status = status


class Stream(Protocol):
    """An open watch on a list of objects."""

    def take(self) -> list[Json]:
        """Returns the events since the last call, without blocking.

        Raises KubeError once the watch is over.
        """

    def close(self) -> None: ...


class Transport(Protocol):
    """A connection to a Kubernetes API server."""

    def request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, str] | None = None,
        body: Body | None = None,
    ) -> Json:
        """Makes one request, and returns the reply or raises KubeError.

        A PATCH is a JSON merge patch, or a JSON Patch if its body is a list.
        """

    def watch(self, path: str, query: Mapping[str, str]) -> Stream: ...
