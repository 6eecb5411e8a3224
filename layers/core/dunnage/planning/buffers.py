"""Turns buffers into placeholder pods, and says how much of each buffer's room a plan has found."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from dunnage.model.buffers import (
    MAX_BUFFER_PODS,
    MAX_PLACEHOLDERS,
    ResolvedBuffer,
    is_placeholder,
)
from dunnage.model.cluster import Cluster
from dunnage.model.plan import Plan
from dunnage.model.pods import Pod
from dunnage.model.situation import Situation


@dataclass(frozen=True, slots=True)
class BufferRoom:
    """How many of a buffer's pods have room under one plan."""

    key: str
    wanted: int = 0
    ready: int = 0  # on nodes that can take a pod at once
    coming: int = 0  # on nodes that are launched or awaited
    remark: str = ""  # why it wants no pods or fewer than it states, or why the rest get no room

    def __str__(self) -> str:
        parts = [f"room is ready for {self.ready} of {self.wanted} pods"] if self.wanted else []
        parts += [f"nodes are on their way for {self.coming}"] if self.coming else []
        return f"Buffer {self.key}: {'; '.join(filter(None, (*parts, self.remark)))}"


def with_placeholders(cluster: Cluster, now: datetime) -> Cluster:
    """Returns the cluster with a placeholder for each pod that its buffers keep room for."""
    placeholders = tuple(
        replace(resolved.pod, name=f"{resolved.pod.name}-{number}")
        for resolved, count, _ in _sizes(cluster, now)
        if resolved.pod
        for number in range(count)
    )
    return replace(cluster, placeholders=placeholders) if cluster.buffers else cluster


def buffer_rooms(situation: Situation, provisioned: Plan) -> list[BufferRoom]:
    """Returns what a plan of launches does for each buffer."""
    if not situation.cluster.buffers:
        return []
    nodes = {node.name for node in situation.cluster.nodes}
    ready, coming = Counter[str](), Counter[str]()
    for placement in provisioned.placed:
        (ready if placement.node in nodes else coming)[_buffer_pod_key(placement.pod)] += 1
    coming.update(_buffer_pod_key(pod) for launch in provisioned.launches for pod in launch.pods)
    obstacles = {_buffer_pod_key(unplaced.pod): unplaced for unplaced in provisioned.unplaced}
    rooms = []
    for resolved, wanted, remark in _sizes(situation.cluster, situation.now):
        key = resolved.pod.key if resolved.pod else resolved.buffer.key
        if unplaced := obstacles.get(key):
            lacking = wanted - ready[key] - coming[key]
            remark = f"there is no node for {lacking} ({unplaced.reason}): {unplaced.message}"
        rooms.append(BufferRoom(resolved.buffer.key, wanted, ready[key], coming[key], remark))
    return rooms


def _buffer_pod_key(pod: Pod) -> str:
    """Returns the key of the pod that a placeholder is a copy of, or "" for a real pod."""
    return pod.key.rpartition("-")[0] if is_placeholder(pod) else ""


def _sizes(cluster: Cluster, now: datetime) -> Iterator[tuple[ResolvedBuffer, int, str]]:
    """Yields each buffer with its number of pods, and why that is none or has been cut."""
    left = MAX_PLACEHOLDERS
    for resolved in cluster.buffers:
        count, remark = _size(resolved, now)
        if count > left:
            count, remark = left, f"all buffers together may have {MAX_PLACEHOLDERS:,} pods"
        left -= count
        yield resolved, count, remark


def _size(resolved: ResolvedBuffer, now: datetime) -> tuple[int, str]:
    buffer = resolved.buffer
    if resolved.pod is None:
        return 0, f"it keeps no room, since {resolved.problem}"
    if not buffer.is_on(now):
        return (
            0,
            f'it is off until its schedule "{buffer.schedule}" ({buffer.time_zone}) next fires',
        )
    stated = [] if buffer.replicas is None else [buffer.replicas]
    if buffer.percentage is not None:
        stated.append(math.ceil(resolved.workload_replicas * buffer.percentage / 100))
    requests = resolved.pod.shape.requests
    bounds = [limit // requests[name] for name, limit in buffer.limits.items() if requests[name]]
    bounds += [max(stated)] if stated else []
    if not bounds:
        return 0, "it keeps no room, since its pod requests nothing that its limits name"
    if min(bounds) > MAX_BUFFER_PODS:
        return MAX_BUFFER_PODS, f"a buffer may have {MAX_BUFFER_PODS:,} pods"
    return min(bounds), "" if min(bounds) else "its replicas, percentage and limits come to 0 pods"
