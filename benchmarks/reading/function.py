"""One cold invocation of the reconciler, in a process that holds nothing of the stand-ins."""

import re
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from multiprocessing.connection import Connection
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import boto3
from botocore.awsrequest import AWSResponse, HTTPHeaders

from dunnage.handlers.dependencies import Dependencies
from dunnage.handlers.live import SessionClients
from dunnage.handlers.reconciler import handle
from dunnage.kube.https import connect

TIMEOUT_SECONDS = 600


class Invocation:
    """A Lambda context, and a clock that stands still while the stand-ins work."""

    aws_request_id = "benchmark"

    def __init__(self, start: datetime) -> None:
        self._start, self._began = start, time.process_time()

    def now(self) -> datetime:
        return self._start + timedelta(seconds=time.process_time() - self._began)

    def sleep(self, seconds: float) -> None:
        self._began -= seconds

    def get_remaining_time_in_millis(self) -> int:
        return int((TIMEOUT_SECONDS - (self.now() - self._start).total_seconds()) * 1000)


@dataclass(frozen=True)
class Forwarded:
    """An AWS client whose calls the benchmark's own process answers.

    `real` is a real client, which is held so that its memory counts. It sends nothing, but it
    decodes each list of instances from XML as bulky as EC2's.
    """

    parent: Connection
    clock: Invocation
    service: str
    real: Any

    def __getattr__(self, operation: str) -> Callable[..., Any]:
        def call(**arguments: Any) -> Any:
            self.parent.send((self.clock.now(), self.service, operation, arguments))
            reply, xml = self.parent.recv()
            if isinstance(reply, Exception):
                raise reply
            if xml:
                reply["Reservations"][0]["Decoded"] = self._decoded(xml)  # held while the page is
            return reply

        return call

    def _decoded(self, xml: bytes) -> Any:
        def answer(**_: Any) -> AWSResponse:
            return AWSResponse("", 200, HTTPHeaders(), SimpleNamespace(stream=lambda: [xml]))

        self.real.meta.events.register("before-send", answer)
        try:
            return self.real.describe_instances()["Reservations"]
        finally:
            self.real.meta.events.unregister("before-send", answer)


def peak_mb() -> float:
    # getrusage would report the parent's peak, which a new process inherits.
    (kib,) = re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())
    return int(kib) * 1024 / 10**6


def main(parent: Connection) -> None:
    env, start, endpoint = parent.recv()
    invocation, lines = Invocation(start), list[str]()
    real = SessionClients(boto3.Session("unused", "unused", region_name=env["AWS_REGION"]))
    dependencies = Dependencies(
        env,
        invocation,
        client=lambda service, retries=True: Forwarded(parent, invocation, service, real(service)),
        kube=lambda cluster: connect(replace(cluster, endpoint=endpoint, certificate=""), str),
        emit=lines.append,
    )
    handle({}, invocation, dependencies)
    parent.send({"cpu_seconds": time.process_time(), "peak_mb": peak_mb(), "lines": lines})


if __name__ == "__main__":
    main(Connection(int(sys.argv[1])))
