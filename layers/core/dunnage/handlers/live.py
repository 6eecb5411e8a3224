"""The real outside: Lambda's environment, the wall clock, boto3 and the cluster's API server."""

import os
import time
from collections.abc import Callable, Collection
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from datetime import UTC, datetime
from functools import cache, partial
from threading import Lock
from typing import Any

import boto3
from botocore.config import Config

from dunnage.aws.prices import pricing_region
from dunnage.handlers.dependencies import Dependencies
from dunnage.kube.token import EksToken
from dunnage.kube.transport import Transport
from dunnage.model.supply import ClusterInfo
from dunnage.model.workers import MOST_CALLS, T

Connect = Callable[[ClusterInfo, Callable[[], str]], Transport]

# The SDK's defaults would let one dead connection use up a whole invocation.
_RETRYING = Config(
    connect_timeout=3,
    read_timeout=15,
    retries={"mode": "standard", "total_max_attempts": 4},
    max_pool_connections=MOST_CALLS,
)
_ONCE = Config(
    connect_timeout=5,
    read_timeout=60,
    retries={"mode": "standard", "total_max_attempts": 1},
    max_pool_connections=MOST_CALLS,
)


class WallClock:
    def now(self) -> datetime:
        return datetime.now(UTC)

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


class ThreadedWorkers:
    """Workers that make each call on a thread. Threads are made as they are needed."""

    def __init__(self) -> None:
        # Each pool has its own limit. This one only has to leave room for pools within pools.
        self._threads = ThreadPoolExecutor(MOST_CALLS * MOST_CALLS)

    def start(self, call: Callable[[], T]) -> Future[T]:
        return self._threads.submit(call)

    def wait(self, futures: Collection[Future[Any]], seconds: float) -> None:
        wait(futures, seconds, FIRST_COMPLETED)


class SessionClients:
    """Clients of one session, made on first use."""

    def __init__(self, session: boto3.Session) -> None:
        self._session = session
        self._lock = Lock()  # threads may share a client, but not a session
        self._kept = cache(partial(self._make, config=_RETRYING))

    def __call__(self, service: str, *, retries: bool = True) -> Any:
        # A kept connection can die while Lambda has the process frozen, and a request that is sent
        # only once would then be in doubt for nothing.
        with self._lock:
            return self._kept(service) if retries else self._make(service, _ONCE)

    def _make(self, service: Any, config: Config) -> Any:
        region = self._session.region_name
        if service == "pricing":
            region = pricing_region(region)
        return self._session.client(service, region_name=region, config=config)


def outside(connect: Connect | None = None) -> Dependencies:
    """Returns the real dependencies. A function that gives no `connect` imports no kube client."""
    clock, clients = WallClock(), SessionClients(boto3.Session())

    def kube(cluster: ClusterInfo) -> Transport:
        if connect is None:
            raise RuntimeError("this function has no access to Kubernetes")
        return connect(cluster, EksToken(clients("sts"), cluster.name, clock))

    return Dependencies(
        os.environ, clock, clients, kube, partial(print, flush=True), ThreadedWorkers()
    )
