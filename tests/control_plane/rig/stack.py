"""The real handlers between moto and the real control plane, each with only its own role."""

import json
import time
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from http import HTTPStatus
from pathlib import Path
from typing import Any

import yaml

from dunnage.kube.https import connect
from dunnage.kube.transport import KubeError
from dunnage.model.supply import ClusterInfo
from dunnage_sandbox import manifests
from dunnage_sandbox.account.account import Account
from dunnage_sandbox.account.on_moto import moto_account
from dunnage_sandbox.gates import KUBERNETES, Call
from dunnage_sandbox.lambdas import TABLE, Lambdas
from dunnage_sandbox.timeline import Timeline
from tests.control_plane.rig.api import Api, ApiError, Json, collection_of, pod_path, wait_for
from tests.control_plane.rig.kubelets import Kubelets
from tests.control_plane.rig.plane import ControlPlane
from tests.control_plane.rig.programs import VERSION
from tests.control_plane.rig.scheduling import refused

# What the stack's EKS access entries do.
FUNCTION_USERS = {
    function: [f"dunnage:{function}"] for function in ("reconciler", "watcher", "interruption")
}

_ROOT = Path(__file__).parents[3]
_STEP_SECONDS = 20


@contextmanager
def shipped_rbac(plane: ControlPlane) -> Iterator[None]:
    """Applies rbac.yaml, and waits until the API server enforces its policy."""
    documents = list(yaml.safe_load_all((_ROOT / "rbac.yaml").read_text()))
    plane.api.create(documents)
    try:
        _wait_for_policy(plane)
        yield
    finally:
        for document in reversed(documents):
            plane.api.send("DELETE", f"{collection_of(document)}/{document['metadata']['name']}")


def _wait_for_policy(plane: ControlPlane) -> None:
    probe = manifests.pod("policy-probe", schedulingGates=[{"name": "example.com/never"}])
    probe["metadata"]["namespace"] = "default"
    reconciler = Api.connect(plane.port, plane.certificate, plane.token("reconciler"))

    def is_enforced() -> bool:
        try:
            reconciler.send("PATCH", f"{pod_path(probe)}?dryRun=All", {})
        except ApiError as error:
            return "ValidatingAdmissionPolicy" in str(error)
        return False

    plane.api.create([probe])
    with closing(reconciler):
        wait_for(is_enforced, "the admission policy", 30)
    plane.api.delete_pod(probe)


@contextmanager
def deployed(plane: ControlPlane, *, moto_table: bool) -> Iterator["Stack"]:
    """Use it on a plane that has just been reset.

    moto copies a table for each item of a transaction, which suits only a small ledger.
    """
    certificate = b64encode(plane.certificate.encode()).decode()
    cluster = ClusterInfo("demo", plane.endpoint, certificate, "10.100.0.0/16", VERSION)
    clock = Timeline(datetime.now(UTC))
    with shipped_rbac(plane), plane.scheduler(), moto_account(clock, cluster=cluster) as account:
        stack = Stack(plane, clock, account, _dynamodb(account) if moto_table else None)
        yield stack
        stack.stop()


class Stack:
    """The functions and EC2 keep virtual time, which waits while the control plane works."""

    def __init__(
        self, plane: ControlPlane, clock: Timeline, account: Account, dynamodb: Any
    ) -> None:
        self.api, self.clock, self.account = plane.api, clock, account
        self.kubelets = Kubelets(plane.api, account.ec2, clock)
        self.denied: list[str] = []  # calls that RBAC refused
        self.is_caught_up: Callable[[], bool] = lambda: True  # for a test that runs controllers
        self._caller = ""
        self._next_tick = 0.0
        self.lambdas = Lambdas(
            clock,
            account,
            lambda cluster: connect(cluster, lambda: plane.token(self._caller)),
            dynamodb=dynamodb,
            schedules=(),
        )
        self.lambdas.gates.append(self._as_its_function)

    def invoke(self, function: str, event: str) -> None:
        """Runs a function to its end, on a sample event."""
        invocation = self.lambdas.invoke(function, _sample(event))
        assert self.clock.run_until(lambda: invocation.ended is not None, within=301)
        assert invocation.outcome == "done", invocation.lines

    def run_until(
        self, condition: Callable[[], object], *, minutes: int, step: float = _STEP_SECONDS
    ) -> None:
        """With the schedules on. Holds have deadlines, so guided placement needs a short `step`."""
        deadline = self.clock.elapsed + 60 * minutes
        while True:
            self.wait_for_cluster()
            if condition():
                return
            assert self.clock.elapsed < deadline, self._last_words()
            if self.clock.elapsed >= self._next_tick:
                self._next_tick = self.clock.elapsed + 60
                for function in FUNCTION_USERS:
                    self.lambdas.invoke(function, _sample("tick"))
            self.clock.sleep(step)
            self.wait_for_cluster()
            self.kubelets.sync()

    def wait_for_cluster(self) -> None:
        """Until the controllers are done and the scheduler has stopped binding."""
        wait_for(self.is_caught_up, "kube-controller-manager", 60)
        before, waiting = 0, len(refused(self.api))
        while waiting not in (0, before):
            time.sleep(0.2)
            before, waiting = waiting, len(refused(self.api))

    def stop(self) -> None:
        for invocation in self.lambdas.invocations:
            if invocation.ended is None:
                invocation.task.kill()

    def _as_its_function(self, call: Call, send: Callable[[], Any]) -> Any:
        if call.service != KUBERNETES:
            return send()
        self._caller = call.function
        try:
            return send()
        except KubeError as error:
            if error.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
                self.denied.append(str(error))
            raise

    def _last_words(self) -> str:
        passes = [each for each in self.lambdas.invocations if each.function == "reconciler"]
        return "\n".join(line for each in passes[-3:] for line in each.lines)


def _sample(name: str) -> Json:
    return dict(json.loads((_ROOT / "events" / f"{name}.json").read_text()))


def _dynamodb(account: Account) -> Any:
    client = account.backend.client("dynamodb")
    keys = {"kind": "HASH", "id": "RANGE"}
    client.create_table(
        TableName=TABLE,
        KeySchema=[{"AttributeName": name, "KeyType": role} for name, role in keys.items()],
        AttributeDefinitions=[{"AttributeName": name, "AttributeType": "S"} for name in keys],
        BillingMode="PAY_PER_REQUEST",
    )
    return client
