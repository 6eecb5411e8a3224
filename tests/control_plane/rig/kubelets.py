"""Stand-in kubelets on the real API server: they join instances, and start and end pods."""

from dunnage_sandbox import kubelet
from dunnage_sandbox.account.machines import Ec2, Machine
from dunnage_sandbox.timeline import Timeline
from tests.control_plane.rig.api import Api, Json, pod_path
from tests.control_plane.rig.scheduling import lift_not_ready

_START_SECONDS = 20  # long enough for a second eviction to meet a budget that is spent


def is_serving(pod: Json) -> bool:
    return pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]


class Kubelets:
    def __init__(self, api: Api, ec2: Ec2, clock: Timeline) -> None:
        self._api, self._ec2, self._clock = api, ec2, clock
        self.joins_at_once: int | None = None  # the most nodes that join in one `sync`
        # If set, a node joins NotReady and turns Ready in the next `sync`. That needs the node
        # lifecycle controller, for its taints.
        self.starts_not_ready = False
        self._starting: list[str] = []
        self._joined: set[str] = set()
        self._first_seen: dict[str, float] = {}

    def running(self) -> set[str]:
        """The names of the nodes whose instances are up."""
        return {machine.name for machine in self._ec2.live() if machine.state == "running"}

    def sync(self) -> None:
        while self._starting:
            self.turn_ready(self._starting.pop())
        booted = [m for m in self._ec2.live() if m.state == "running" and m.id not in self._joined]
        for machine in booted[: self.joins_at_once]:
            self.join(machine)
        running = self.running()
        for pod in self._api.items("/api/v1/pods", "spec.nodeName!="):
            if pod["spec"]["nodeName"] in running:
                self._tend(pod)

    def join(self, machine: Machine) -> None:
        given = kubelet.Machine(
            machine.id,
            machine.name,
            machine.zone,
            machine.zone_id,
            machine.template,
            machine.description,
        )
        node = kubelet.node_for(given)
        if self.starts_not_ready:
            node["status"]["conditions"] = [{"type": "Ready", "status": "False"}]
            self._starting.append(machine.name)
        self._api.as_node(machine.name).create([node])
        if not self.starts_not_ready:
            lift_not_ready(self._api, machine.name)
        self._joined.add(machine.id)

    def turn_ready(self, name: str) -> None:
        status = {"conditions": [{"type": "Ready", "status": "True"}]}
        self._api.as_node(name).send("PATCH", f"/api/v1/nodes/{name}/status", {"status": status})

    def _tend(self, pod: Json) -> None:
        api = self._api.as_node(pod["spec"]["nodeName"])
        seen = self._first_seen.setdefault(pod["metadata"]["uid"], self._clock.elapsed)
        if "deletionTimestamp" in pod["metadata"]:
            api.delete_pod(pod)
        elif not is_serving(pod) and self._clock.elapsed >= seen + _START_SECONDS:
            conditions = [{"type": kind, "status": "True"} for kind in ("PodScheduled", "Ready")]
            status = {"phase": "Running", "conditions": conditions}
            api.send("PATCH", f"{pod_path(pod)}/status", {"status": status})
