"""Simulates a pod's life: admission, start, volumes, finish, deletion and the loss of its node."""

from dunnage.kube.transport import Json
from dunnage_sandbox.cluster import reading
from dunnage_sandbox.cluster.reading import has_condition, is_terminating, node_of
from dunnage_sandbox.cluster.store import Change, Store, merged
from dunnage_sandbox.timeline import Timeline

RUNS_FOR = "sandbox/runs-for"  # annotation: the seconds after which a pod succeeds

_UNREACHABLE = "node.kubernetes.io/unreachable"
_NOT_READY = "node.kubernetes.io/not-ready"
_CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
_TOLERATED_SECONDS = 300  # what admission gives every pod for those two taints
_COLLECTED_AFTER = 20  # the pod garbage collector's period
_KEPT_SECONDS = 600  # finished pods linger, as they do under a Job's time to live


class Lifecycle:
    """What admission, kubelets and the node controller do to pods."""

    def __init__(self, store: Store, clock: Timeline) -> None:
        self.start_seconds = 2.0
        self.stop_seconds = 3.0  # or its grace period, if that is shorter
        self.detach_seconds = 10.0
        self._store = store
        self._clock = clock
        store.listeners.append(self._notice)

    def create(self, manifest: Json) -> None:
        """Admits a pod as Pending, with the priority of its class."""
        classes = self._store["priorityclasses"]
        spec = manifest["spec"]
        if spec.get("priorityClassName") in classes:
            spec = spec | {"priority": classes[spec["priorityClassName"]]["value"]}
        self._store.put(manifest | {"spec": spec, "status": {"phase": "Pending"}})

    def finish(self, pod: Json) -> None:
        """Makes a pod succeed, unless it is terminating or its node is not Ready."""
        current = self._store.current(pod)
        if current and self._is_on_ready_node(current) and not is_terminating(current):
            state = {"terminated": {"exitCode": 0, "finishedAt": self._store.timestamp()}}
            containers = [
                {"name": container["name"], "state": state}
                for container in current["spec"]["containers"]
            ]
            status = {"phase": "Succeeded", "conditions": [], "containerStatuses": containers}
            self._store.patch(pod, {"status": status})
            self._clock.after(_KEPT_SECONDS, lambda: self._store.remove(pod))

    def delete(self, pod: Json, grace: float | None = None) -> None:
        """Starts a pod's graceful deletion. With no grace or no node, it goes at once."""
        if grace is None:
            grace = pod["spec"].get("terminationGracePeriodSeconds", 30)
        if not grace or not node_of(pod) or reading.has_finished(pod):
            self._store.remove(pod)
            return
        if not is_terminating(pod):
            self._store.patch(pod, {"metadata": {"deletionTimestamp": self._store.timestamp()}})
        self._clock.after(min(grace, self.stop_seconds), lambda: self._stop(pod))

    def set_ready(self, node: Json, ready: bool) -> None:
        """Marks a Node Ready or unreachable, with the taints and evictions that follow."""
        current = self._store.current(node)
        if current is None:
            return
        taints = [
            taint
            for taint in reading.taints_of(current)
            if taint["key"] not in (_UNREACHABLE, _NOT_READY)
        ]
        if not ready:
            taints += [
                {"key": _UNREACHABLE, "effect": effect} for effect in ("NoSchedule", "NoExecute")
            ]
        status = {"conditions": [self._condition("Ready", "True" if ready else "Unknown")]}
        changed = self._store.put(merged(current, {"spec": {"taints": taints}, "status": status}))
        for pod in self.pods_on(node["metadata"]["name"]):
            if ready:
                self._start(pod)
                self._stop(pod)
            else:
                self._store.patch(pod, {"status": {"conditions": []}})
        if not ready:
            self._clock.after(_TOLERATED_SECONDS, lambda: self._evict_if_still_unreachable(changed))

    def mirror_cordons(self) -> None:
        """Gives each cordoned Node the taint that says so, and takes it off the others."""
        for node in list(self._store["nodes"].values()):
            taints = reading.taints_of(node)
            others = [taint for taint in taints if taint["key"] != _CORDON["key"]]
            is_cordoned = bool(node["spec"].get("unschedulable"))
            if is_cordoned != (len(others) < len(taints)):
                self._store.patch(node, {"spec": {"taints": others + [_CORDON] * is_cordoned}})

    def is_ready(self, node: Json) -> bool:
        """Returns whether this very Node still exists and is Ready."""
        current = self._store.current(node)
        return current is not None and has_condition(current, "Ready")

    def pods_on(self, node: str) -> list[Json]:
        """Returns the unfinished pods that are bound to a node, including terminating ones."""
        pods = self._store["pods"].values()
        return [pod for pod in pods if node_of(pod) == node and not reading.has_finished(pod)]

    def _notice(self, change: Change) -> None:
        resource, old, new = change
        if resource == "nodes" and old and not new:
            for pod in self.pods_on(old["metadata"]["name"]):
                self._collect_later(pod)
        elif resource == "pods":
            if new and node_of(new) and not (old and node_of(old)):
                self._clock.after(self.start_seconds, lambda: self._start(new))
            if old and node_of(old) and (not new or reading.has_finished(new)):
                for attachment in self._attachments(old):
                    self._detach_later(old, attachment)

    def _collect_later(self, pod: Json) -> None:
        self._clock.after(_COLLECTED_AFTER, lambda: self._store.remove(pod))

    def _is_on_ready_node(self, pod: Json) -> bool:
        node = self._store["nodes"].get(node_of(pod))
        return node is not None and has_condition(node, "Ready")

    def _condition(self, name: str, status: str) -> Json:
        return {"type": name, "status": status, "lastTransitionTime": self._store.timestamp()}

    def _start(self, bound: Json) -> None:
        pod = self._store.current(bound)
        if (
            not pod
            or not self._is_on_ready_node(pod)
            or is_terminating(pod)
            or reading.has_finished(pod)
        ):
            return
        conditions = [self._condition(name, "True") for name in ("PodScheduled", "Ready")]
        status = {
            "phase": "Running",
            "startTime": self._store.timestamp(),
            "conditions": conditions,
        }
        self._store.patch(pod, {"status": status})
        for attachment in self._attachments(pod):
            self._store.put(attachment)
        if runs_for := (pod["metadata"].get("annotations") or {}).get(RUNS_FOR):
            self._clock.after(float(runs_for), lambda: self.finish(pod))

    def _stop(self, pod: Json) -> None:
        # Only a kubelet can confirm that a pod has stopped: on a dead node it stays terminating.
        current = self._store.current(pod)
        if current and is_terminating(current) and self._is_on_ready_node(current):
            self._store.remove(pod)

    def _evict_if_still_unreachable(self, silent: Json) -> None:
        node = self._store.current(silent)
        if node and node["status"]["conditions"] == silent["status"]["conditions"]:
            for pod in self.pods_on(node["metadata"]["name"]):
                if not reading.tolerates(
                    pod["spec"], [{"key": _UNREACHABLE, "effect": "NoExecute"}]
                ):
                    self.delete(pod)

    def _attachments(self, pod: Json) -> list[Json]:
        claims = self._store["persistentvolumeclaims"]
        return [
            {
                "kind": "VolumeAttachment",
                "metadata": {"name": f"csi-{volume}-{node_of(pod)}"},
                "spec": {
                    "attacher": "ebs.csi.aws.com",
                    "nodeName": node_of(pod),
                    "source": {"persistentVolumeName": volume},
                },
            }
            for key in reading.claims_of(pod)
            if key in claims and (volume := claims[key]["spec"].get("volumeName"))
        ]

    def _detach_later(self, pod: Json, attachment: Json) -> None:
        def detach() -> None:
            in_use = any(
                attachment in self._attachments(other) for other in self.pods_on(node_of(pod))
            )
            stored = self._store["volumeattachments"].get(attachment["metadata"]["name"])
            if stored and not in_use:
                self._store.remove(stored)

        self._clock.after(self.detach_seconds, detach)
