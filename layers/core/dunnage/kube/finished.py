"""Records when pods last finished on each node, without keeping the pods."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

from dunnage.kube.decoding import Projection
from dunnage.kube.metadata import CONDITIONS, METADATA, condition, controller_of
from dunnage.kube.pods import FINISHED
from dunnage.kube.rules import fields, list_of, mapping, text, timestamp
from dunnage.kube.shapes import MIRROR
from dunnage.kube.transport import Json

_STATES = list_of(fields({"state": mapping}))
_STATUS = {
    "phase": text,
    "conditions": CONDITIONS,
    "containerStatuses": _STATES,
    "initContainerStatuses": _STATES,
}
# What `FinishTimes` reads of a pod.
FINISH_FIELDS = Projection(
    fields({"metadata": METADATA, "spec": fields({"nodeName": text}), "status": fields(_STATUS)})
)


def has_finished(raw: Json) -> bool:
    """Returns whether a raw pod has succeeded or failed."""
    return (raw.get("status") or {}).get("phase") in FINISHED


class FinishTimes:
    """The last time that a pod finished on each node. Daemon and static pods do not count."""

    def __init__(self) -> None:
        self.by_node: dict[str, datetime] = {}

    def add_pod(self, raw: Json) -> None:
        """Records a raw pod if it has finished. A time that cannot be read is passed over."""
        if not has_finished(raw):
            return
        metadata, node = raw["metadata"], raw["spec"].get("nodeName")
        is_static = MIRROR in (metadata.get("annotations") or {})
        if not node or is_static or controller_of(metadata)[0] in ("DaemonSet", "Node"):
            return
        status = raw["status"]
        # A pod that kubelet evicted may have no container times. It ended as it turned unready.
        finished_at = max(_container_finish_times(status), default=None) or _time(
            condition(status, "Ready"), "lastTransitionTime"
        )
        if finished_at:
            self.by_node[str(node)] = max(finished_at, self.by_node.get(str(node), finished_at))


def _container_finish_times(status: Json) -> Iterator[datetime]:
    for field in ("containerStatuses", "initContainerStatuses"):
        for container in status.get(field) or ():
            if finished_at := _time(container, "state", "terminated", "finishedAt"):
                yield finished_at


def _time(value: Any, *path: str) -> datetime | None:
    with suppress(KeyError, TypeError, ValueError):
        for field in path:
            value = value[field]
        return timestamp(value)
    return None
