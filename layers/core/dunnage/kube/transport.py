"""The Kubernetes API at the level of JSON. The sandbox stands in for the cluster here."""

from collections.abc import Mapping
from typing import Any, Protocol

Json = dict[str, Any]


class KubeError(Exception):
    """A request that failed. `status` is the HTTP status, or 0 when no answer came."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Stream(Protocol):
    """An open watch."""

    def take(self) -> list[Json]:
        """The events since the last call. Never blocks. Raises KubeError once the watch is over."""

    def close(self) -> None: ...


class Transport(Protocol):
    def request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, str] | None = None,
        body: Json | None = None,
    ) -> Json:
        """One call. A PATCH is a JSON merge patch. Raises KubeError."""

    def watch(self, path: str, query: Mapping[str, str]) -> Stream: ...
