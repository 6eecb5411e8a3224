"""Measures what a hold adds to a pod's wait, with the real handlers and the real kube-scheduler.

Run it with `python -m benchmarks.hold_wait`. The wait runs from a node's turning Ready to the pod's
binding. The clock counts the sandbox's assumed delays and the functions' CPU time, and stands still
while the control plane works, so that without a hold the wait would be nil.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from random import Random
from typing import Any

import numpy as np

from benchmarks import workloads
from dunnage.kube.transport import Json
from dunnage.ledger.ledger import Ledger
from dunnage.model.holds import HOLD_TAINT_KEY
from dunnage.model.labels import INSTANCE_PREFIX
from dunnage_sandbox import manifests
from dunnage_sandbox.delays import Delays, InvokeDelays
from dunnage_sandbox.gates import Call
from tests.control_plane.rig.api import wait_for
from tests.control_plane.rig.plane import control_plane
from tests.control_plane.rig.scheduling import NOT_READY, refused, unbound
from tests.control_plane.rig.stack import FUNCTION_USERS, Stack, deployed

_POOL = {
    f"{INSTANCE_PREFIX}category": ["c", "m", "r"],
    f"{INSTANCE_PREFIX}cpu": ["2", "4", "8", "16", "32"],
}
_JOIN_OVER_SECONDS = 20
_READY_AFTER_SECONDS = 10
_STEP_SECONDS = 0.25
_LONGEST_SECONDS = 120


class _ScaleUp:
    """The launched nodes joining one by one, and when each is Ready and each pod is bound."""

    def __init__(self, stack: Stack, delays: Delays) -> None:
        self.ready_at: dict[str, float] = {}  # by node name
        self.bound_at: dict[str, float] = {}  # by pod name
        self._stack, self._delays, self._random = stack, delays, Random(delays.seed)
        self._cpu_seconds = time.process_time()
        stack.kubelets.starts_not_ready = True
        stack.lambdas.delays = InvokeDelays(delays, stack.clock, stack.lambdas.invocations)
        stack.lambdas.gates.insert(0, self._delay)

    def run(self, pod_names: set[str]) -> None:
        """Runs until these pods are all bound."""
        stack, clock = self._stack, self._stack.clock
        for machine in stack.account.ec2.live():
            joins_in = self._random.uniform(0, _JOIN_OVER_SECONDS)
            clock.after(joins_in, partial(stack.kubelets.join, machine))
            clock.after(joins_in + _READY_AFTER_SECONDS, partial(self._turn_ready, machine.name))
        stack.lambdas.invoke("watcher", {})
        ends_at = clock.elapsed + _LONGEST_SECONDS
        while len(self.bound_at) < len(pod_names) and clock.elapsed < ends_at:
            self._cpu_seconds = time.process_time()
            clock.sleep(_STEP_SECONDS)
            wait_for(self._is_caught_up, "the control plane")
            waiting = {pod["metadata"]["name"] for pod in unbound(stack.api)}
            self.bound_at = dict.fromkeys(pod_names - waiting, clock.elapsed) | self.bound_at

    def _turn_ready(self, name: str) -> None:
        self.ready_at[name] = self._stack.clock.elapsed
        self._stack.kubelets.turn_ready(name)

    def _is_caught_up(self) -> bool:
        """Whether each Ready node has its daemon, and each that has its taint has its pods."""
        api = self._stack.api
        nodes = [n for n in api.items("/api/v1/nodes") if n["metadata"]["name"] in self.ready_at]
        taints = [taint for node in nodes for taint in node["spec"].get("taints", ())]
        if any(taint["key"] == NOT_READY for taint in taints):
            return False
        opened = {taint["value"] for taint in taints if taint["key"] == HOLD_TAINT_KEY}
        daemons = api.items("/api/v1/namespaces/kube-system/pods", "spec.nodeName!=")
        waiting = unbound(api) if opened else ()
        return len(daemons) >= len(nodes) and opened.isdisjoint(map(_claim_of, waiting))

    def _delay(self, call: Call, send: Callable[[], Any]) -> Any:
        """Charges a call its assumed time, and the CPU time that has been spent since the last."""
        spent, self._cpu_seconds = time.process_time() - self._cpu_seconds, time.process_time()
        usual = self._delays.dynamodb if call.service == "dynamodb" else self._delays.kubernetes
        self._stack.clock.sleep(spent + self._random.uniform(*usual))
        try:
            return send()
        finally:
            self._cpu_seconds = time.process_time()


def _claim_of(pod: Json) -> str:
    return str(pod["spec"]["tolerations"][-1].get("value", ""))


def _waits(stack: Stack, pods: list[Json], seed: int) -> list[float]:
    daemon_set = manifests.daemon_set("agent")
    daemon_set["metadata"]["namespace"] = "kube-system"
    settings = manifests.settings(placement="Guided")
    stack.lambdas.configure([manifests.node_pool(allowed=_POOL), manifests.node_class(), settings])
    stack.invoke("catalog", "tick")
    stack.api.create([daemon_set, *pods])
    refused(stack.api)
    stack.invoke("reconciler", "tick")
    stack.clock.sleep(30)
    scale_up = _ScaleUp(stack, Delays(seed=seed))
    scale_up.run({pod["metadata"]["name"] for pod in pods})
    node_of = {claim.short_id: claim.node for claim in Ledger(stack.lambdas.table).claims.values()}
    # A pod that takes spare room before its own node is Ready has not waited for a hold.
    return [
        max(0, scale_up.bound_at[pod["metadata"]["name"]] - scale_up.ready_at[node])
        for pod in stack.api.items("/api/v1/namespaces/default/pods")
        if (node := node_of[_claim_of(pod)])
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.hold_wait")
    parser.add_argument("--pods", type=int, default=100, help="of the CI workload")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    pods = workloads.draw(workloads.ci, options.pods, options.seed)
    for pod in pods:
        pod["metadata"]["namespace"] = "default"
    with (
        control_plane(FUNCTION_USERS) as plane,
        deployed(plane, moto_table=False) as stack,
        plane.controller_manager(),
    ):
        waits = _waits(stack, pods, options.seed)
        nodes = len(stack.account.ec2.machines)
    median, high, longest = np.percentile(waits, (50, 95, 100))
    print(f"{len(waits)} pods on {nodes} nodes waited, in seconds:")
    print(f"median {median:.1f}, 95th percentile {high:.1f}, longest {longest:.1f}")


if __name__ == "__main__":
    main()
