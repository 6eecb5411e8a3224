"""Runs the real kube-scheduler in steps, so that a benchmark can keep virtual time around it.

The scheduler is stopped between steps, and a step lasts until it has nothing left to try. So a slow
or busy machine gives it no more and no less time than a fast one.
"""

import json
import re
import signal
import socket
import ssl
import subprocess
import time
from base64 import b64encode
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPSConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from dunnage.kube.transport import Json
from tests.control_plane.rig.api import wait_for
from tests.control_plane.rig.plane import ControlPlane
from tests.control_plane.rig.programs import programs
from tests.control_plane.rig.stack import FUNCTION_USERS

_SCHEDULER_ROLE = "/apis/rbac.authorization.k8s.io/v1/clusterroles/system:kube-scheduler"
_METRIC = re.compile(
    r"^scheduler_(?:pending_pods\{queue|schedule_attempts_total\{.*result"
    r'|event_handling_duration_seconds_count\{event)="(\w+)"\} (\d+)$',
    re.MULTILINE,
)
_MARKER = {
    "apiVersion": "v1",
    "kind": "Node",
    "metadata": {"name": "marker"},
    "spec": {"unschedulable": True, "taints": [{"key": "marker", "effect": "NoSchedule"}]},
}
_LONGEST_STEP_SECONDS = 1800


@contextmanager
def stepped_plane() -> Iterator["SteppedPlane"]:
    """Starts etcd and kube-apiserver, with an identity for each of Dunnage's functions."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="dunnage-plane-")))
        plane = SteppedPlane(programs(), folder, FUNCTION_USERS, stack, throttles=False)
        plane.keep_pod_conditions()
        yield plane


class SteppedPlane(ControlPlane):
    """A control plane whose scheduler runs only within `schedule`."""

    _metrics_port = 0
    _scheduler: subprocess.Popen[bytes]
    _etcd_client: HTTPConnection
    _metrics_client: HTTPSConnection
    _counts: Counter[str]  # the nodes, and the waiting and bound pods, that have been stored

    def keep_pod_conditions(self) -> None:
        """Stops the scheduler from rewording waiting pods' conditions, which is costly."""
        rules = self.api.get(_SCHEDULER_ROLE)["rules"]
        kept = [rule for rule in rules if "pods/status" not in rule["resources"]]
        self.api.send("PATCH", _SCHEDULER_ROLE, {"rules": kept})

    @contextmanager
    def fresh_cluster(self) -> Iterator[None]:
        """Empties the cluster, and starts a scheduler for it."""
        self.reset()
        self._counts = Counter()
        self._etcd_client = HTTPConnection("127.0.0.1", self._etcd_port)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self._metrics_port = listener.getsockname()[1]
        context = ssl.create_default_context(cadata=self.certificate)
        self._metrics_client = HTTPSConnection("127.0.0.1", self._metrics_port, context=context)
        with closing(self._etcd_client), closing(self._metrics_client), self.scheduler() as process:
            self._scheduler = process
            wait_for(self._is_scheduler_ready, "kube-scheduler")
            self._scheduler.send_signal(signal.SIGSTOP)
            yield

    def store(self, manifest: Json, created_at: str) -> None:
        """Adds a Pod or a Node with its status. Writing to etcd costs a fraction of a request."""
        metadata = manifest["metadata"] | {"uid": str(uuid4()), "creationTimestamp": created_at}
        self._to_etcd(
            "put", key=_key(manifest), value=json.dumps(manifest | {"metadata": metadata})
        )
        if manifest["kind"] == "Node":
            self._counts["nodes"] += 1
        else:
            self._counts["bound" if manifest["spec"].get("nodeName") else "waiting"] += 1

    def schedule(self) -> int:
        """Lets the scheduler bind all that it can, and returns how many pods it still refuses."""
        # It sees the changes to Nodes in order, so after the marker it has seen them all.
        # With no Node at all, it would also try the pods for ever.
        self.store(_MARKER, "2026-01-01T00:00:00Z")
        self._scheduler.send_signal(signal.SIGCONT)
        waited, before, seen = 0.0, None, Counter[str]()
        # One reading is not taken at one instant, so two must agree. Each costs the scheduler time.
        while not (self._is_idle(seen) and seen == before):
            if waited > _LONGEST_STEP_SECONDS:
                raise TimeoutError(f"kube-scheduler did not fall idle: {dict(seen)}")
            pause = 0.02 if self._is_idle(seen) else max(0.15, waited / 3)
            time.sleep(pause)
            waited, before, seen = waited + pause, seen, self._metrics()
        self._scheduler.send_signal(signal.SIGSTOP)
        self._to_etcd("deleterange", key=_key(_MARKER))
        return seen["unschedulable queue"]

    def _is_idle(self, seen: Counter[str]) -> bool:
        """Returns whether the scheduler has seen every change, and bound or refused every pod."""
        counts = self._counts
        return (
            seen["NodeAdd"] >= counts["nodes"]
            and seen["scheduled"] + seen["unschedulable queue"] == counts["waiting"]
            and seen["AssignedPodAdd"] == seen["scheduled"] + counts["bound"]
        )

    def _to_etcd(self, operation: str, **fields: str) -> None:
        body = {name: b64encode(value.encode()).decode() for name, value in fields.items()}
        self._etcd_client.request("POST", f"/v3/kv/{operation}", json.dumps(body))
        response = self._etcd_client.getresponse()
        reply = response.read()
        if response.status != 200:
            raise RuntimeError(f"etcd refused a write: {reply.decode()}")

    def _metrics(self) -> Counter[str]:
        """Returns the scheduler's counts of queued pods, attempts and events, by their label."""
        return Counter(
            {
                match[1] + (" queue" if "{queue" in match[0] else ""): int(match[2])
                for match in _METRIC.finditer(self._from_scheduler("/metrics"))
            }
        )

    def _is_scheduler_ready(self) -> bool:
        try:
            return self._from_scheduler("/readyz") == "ok"
        except OSError:  # it is not listening yet
            self._metrics_client.close()
            return False

    def _from_scheduler(self, path: str) -> str:
        with suppress(OSError):  # the scheduler closes a connection that has been idle
            return _get(self._metrics_client, path)
        self._metrics_client.close()
        return _get(self._metrics_client, path)

    def _running(
        self, program: str, *arguments: str
    ) -> AbstractContextManager[subprocess.Popen[bytes]]:
        if program == "kube-scheduler":
            arguments += (
                "--bind-address=127.0.0.1",
                f"--secure-port={self._metrics_port}",
                f"--tls-cert-file={self._folder / 'apiserver.crt'}",
                f"--tls-private-key-file={self._folder / 'apiserver.key'}",
                "--authorization-always-allow-paths=/metrics,/readyz",
            )
        return super()._running(program, *arguments)


def _get(connection: HTTPConnection, path: str) -> str:
    connection.request("GET", path)
    return connection.getresponse().read().decode()


def _key(manifest: Json) -> str:
    metadata = manifest["metadata"]
    folder = "minions" if manifest["kind"] == "Node" else f"pods/{metadata['namespace']}"
    return f"/registry/{folder}/{metadata['name']}"
