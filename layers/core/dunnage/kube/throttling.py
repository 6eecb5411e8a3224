"""Sends a request again when the API server has turned it away to shed load."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from dunnage.kube.transport import Body, Json, KubeError, Stream, Transport

T = TypeVar("T")

MAX_ATTEMPTS = 5
MAX_WAIT_SECONDS = 10  # in all, for one request


def retrying(
    transport: Transport,
    sleep: Callable[[float], None] | None = None,
    can_wait: Callable[[float], bool] = lambda seconds: True,
) -> Transport:
    """Returns a transport that waits as long as a throttled request was told to, and repeats it.

    Such a request was never carried out, so a write is safe to repeat. The refusal is raised
    instead if the wait would pass a bound, or if `can_wait` refuses that many seconds. Given a
    transport that retries already, it replaces that one's `sleep` and `can_wait`.
    """
    plain = transport.plain if isinstance(transport, _Retrying) else transport
    return _Retrying(plain, sleep or time.sleep, can_wait)


@dataclass(frozen=True)
class _Retrying:
    plain: Transport
    sleep: Callable[[float], None]
    can_wait: Callable[[float], bool]

    def request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, str] | None = None,
        body: Body | None = None,
    ) -> Json:
        return self._repeat(partial(self.plain.request, method, path, query=query, body=body))

    def watch(self, path: str, query: Mapping[str, str]) -> Stream:
        return self._repeat(partial(self.plain.watch, path, query))

    def _repeat(self, send: Callable[[], T]) -> T:
        waited = 0.0
        for _ in range(MAX_ATTEMPTS - 1):
            try:
                return send()
            except KubeError as error:
                seconds = error.retry_after
                if seconds is None or waited + seconds > MAX_WAIT_SECONDS:
                    raise
                if not self.can_wait(seconds):
                    raise
            self.sleep(seconds)
            waited += seconds
        return send()
