"""Reads pods quickly: equal shapes and labels are parsed once and shared."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from sys import intern
from typing import Any

from dunnage.kube.admission import Admission
from dunnage.kube.holds import without_hold_tolerations
from dunnage.kube.metadata import condition, controller_of, namespace_of, protected_until
from dunnage.kube.rules import LABELS, Malformed, integer, timestamp
from dunnage.kube.shapes import MIRROR, POD, fingerprint, shape_of, unreadable_shape
from dunnage.kube.transport import Json
from dunnage.kube.unreadable import parse_without_faults
from dunnage.kube.volumes import IN_TREE_EBS, POD_VOLUMES, PodVolumeConstraints, Volumes
from dunnage.model.labels import DELETION_COST
from dunnage.model.pods import EPOCH, MAX_GRACE_SECONDS, Pod, PodShape

FINISHED = ("Succeeded", "Failed")

_SECONDS = integer(-(2**63), 2**63)
_DEFAULT_GRACE_SECONDS = 30
_MAX_SCHEDULER_MESSAGE = 512
_INT32 = re.compile(r"-?[0-9]{1,10}")
_ATTACHED = frozenset({"persistentVolumeClaim", "ephemeral", IN_TREE_EBS})
# What the fast path raises for a shape that it has not seen, or for a faulty pod.
_FAST_PATH_ERRORS = (KeyError, AttributeError, TypeError, ValueError)


def wants_a_node(metadata: Json, spec: Json, status: Json) -> bool:
    """Returns whether a pod is unbound and could go to any new node.

    A pod that is gated, nominated, being deleted, a daemon or static could not.
    """
    return not (
        spec.get("nodeName")
        or spec.get("schedulingGates")
        or status.get("nominatedNodeName")
        or metadata.get("deletionTimestamp")
        or controller_of(metadata)[0] in ("DaemonSet", "Node")
    )


def is_unschedulable(raw: Json) -> bool:
    """Returns whether the scheduler has refused a raw pod that a new node might help."""
    status = raw.get("status") or {}
    return (
        wants_a_node(raw["metadata"], raw["spec"], status)
        and condition(status, "PodScheduled").get("reason") == "Unschedulable"
    )


def attached_volumes(spec: Json) -> tuple[Json, ...]:
    """Returns those volumes of a raw pod spec that are claims or inline EBS volumes."""
    volumes = spec.get("volumes") or ()
    attached = [volume for volume in volumes if not _ATTACHED.isdisjoint(volume.keys())]
    return POD_VOLUMES(attached) if attached else ()


def claimed_volumes(raw: Json) -> tuple[Json, ...]:
    """Returns the attached volumes of a raw pod, or none if they are faulty."""
    with suppress(Malformed):  # parsing the pod reports it
        return attached_volumes(raw["spec"])
    return ()


class PodParser:
    """A parser for the pods of one snapshot, which shares their shapes and labels.

    `volumes` is called only for pods that have claims; without it, their volumes are left out.
    Offline, a faulty pod raises Malformed. A live one becomes a pod whose shape is unsupported.
    """

    def __init__(
        self,
        admission: Admission,
        volumes: Callable[[], Volumes] | None = None,
        *,
        offline: bool = False,
    ) -> None:
        self._admission = admission
        self._volumes = volumes
        self._offline = offline
        self._by_fingerprint: dict[bytes, PodShape] = {}
        self._shapes: dict[PodShape, PodShape] = {}
        self._with_volumes: dict[tuple[PodShape, PodVolumeConstraints], PodShape] = {}
        self._labels: dict[tuple[tuple[Any, Any], ...], Mapping[str, str]] = {}
        self.daemon_pods: dict[tuple[str, str], Pod] = {}  # the newest, by namespace and DaemonSet

    def parse(self, raw: Json) -> Pod:
        """Reads a raw pod. One whose shape has been seen before is not validated again."""
        raw, reserved = without_hold_tolerations(raw)
        key = None
        with suppress(*_FAST_PATH_ERRORS):
            metadata, spec = raw["metadata"], raw["spec"]
            owner = controller_of(metadata)
            key = fingerprint(metadata, spec, raw.get("status") or {}, owner[0] == "DaemonSet")
            shape = self._by_fingerprint[key]
            return self._pod(raw, owner, shape, attached_volumes(spec), reserved)
        try:
            pod = POD(raw)
        except Malformed as error:
            if self._offline:
                raise
            return replace(self._parse_faulty(raw, error), unreadable=str(error))
        shape = self._shared(shape_of(pod, self._admission))
        if key is not None:
            self._by_fingerprint[key] = shape
        volumes = attached_volumes(raw["spec"])
        return self._pod(pod, controller_of(pod["metadata"]), shape, volumes, reserved)

    def _parse_faulty(self, raw: Json, error: Malformed) -> Pod:
        """Returns the pod as its sound fields describe it, with a shape that is unsupported."""
        try:
            pod = parse_without_faults(raw, POD, error)
        except Malformed:
            shape = self._shared(unreadable_shape(raw["spec"], error))
            return self._pod(raw, controller_of(raw["metadata"]), shape, ())
        shape = self._shared(replace(shape_of(pod, self._admission), unsupported=str(error)))
        return self._pod(pod, controller_of(pod["metadata"]), shape, pod["spec"].get("volumes", ()))

    def _pod(
        self,
        pod: Json,
        owner: tuple[str, str],
        shape: PodShape,
        volumes: tuple[Json, ...],
        reserved_nodes: Sequence[str] = (),
    ) -> Pod:
        """Builds the model of a pod from its raw form, or from what `POD` made of that."""
        metadata, spec, status = pod["metadata"], pod["spec"], pod.get("status") or {}
        namespace, name = intern(namespace_of(metadata)), metadata["name"]
        if type(name) is not str or not name:
            raise TypeError(name)
        node = spec.get("nodeName")
        selected_node = None
        volume_claims: tuple[tuple[str, str], ...] = ()
        exclusive_claims: tuple[str, ...] = ()
        zoneless_claims: tuple[str, ...] = ()
        if volumes and self._volumes:
            shape = self._add_volumes(shape, self._volumes().needs(namespace, name, volumes))
            volume_claims = self._volumes().attached_claims(namespace, volumes)
            exclusive_claims = self._volumes().exclusive_claims(namespace, volumes)
            if not node:
                zoneless_claims = self._volumes().zoneless_claims(namespace, volumes)
                selected_node = self._volumes().selected_node(namespace, name, volumes)
        if self._offline:
            pending = not node and wants_a_node(metadata, spec, status)
            # A bound pod that was written by hand, with no conditions, is taken to be running.
            unstated = bool(node) and not status.get("conditions")
            ready = status.get("phase") != "Pending" if unstated else _is_ready(status)
        else:
            pending, ready = not node and is_unschedulable(pod), _is_ready(status)
        annotations = metadata.get("annotations") or {}
        created, deleted = metadata.get("creationTimestamp"), metadata.get("deletionTimestamp")
        nominated_node = None if node else status.get("nominatedNodeName")
        unschedulable_since, scheduler_message = (None, "") if node else _refusal(status)
        parsed = Pod(
            namespace=namespace,
            name=name,
            shape=shape,
            labels=self._shared_labels(metadata.get("labels") or {}),
            uid=metadata.get("uid") or "",
            node=intern(node) if node else None,
            pending=pending,
            owner_kind="Node" if MIRROR in annotations else intern(owner[0]),
            created_at=timestamp(created) if created else EPOCH,
            ready=ready,
            terminating=bool(deleted),
            protected_until=protected_until(annotations, status.get("startTime")),
            grace_seconds=_grace_seconds(spec.get("terminationGracePeriodSeconds")),
            nominated_node=intern(nominated_node) if nominated_node else None,
            selected_node=selected_node,
            runs_to_completion=(
                owner[0] == "Job" or spec.get("restartPolicy") in ("Never", "OnFailure")
            ),
            deletion_cost=_deletion_cost(annotations.get(DELETION_COST)),
            unschedulable_since=unschedulable_since,
            scheduler_message=scheduler_message,
            deletion_deadline=timestamp(deleted) if deleted else None,
            reserved_node=intern(reserved_nodes[-1]) if reserved_nodes else "",
            times_reserved=len(reserved_nodes),
            volume_claims=volume_claims,
            owner_name=intern(owner[1]),
            exclusive_claims=exclusive_claims,
            zoneless_claims=zoneless_claims,
        )
        if owner[0] == "DaemonSet":
            newest = self.daemon_pods.get((namespace, owner[1]))
            if newest is None or newest.created_at < parsed.created_at:
                self.daemon_pods[namespace, owner[1]] = parsed
        return parsed

    def _add_volumes(self, shape: PodShape, needs: PodVolumeConstraints) -> PodShape:
        if (shape, needs) not in self._with_volumes:
            self._with_volumes[shape, needs] = self._shared(
                replace(
                    shape,
                    volume_terms=needs.terms,
                    attachments=needs.attachments,
                    unsupported=shape.unsupported or needs.obstacle,
                )
            )
        return self._with_volumes[shape, needs]

    def _shared(self, shape: PodShape) -> PodShape:
        return self._shapes.setdefault(shape, shape)

    def _shared_labels(self, raw: Json) -> Mapping[str, str]:
        key = tuple(raw.items())
        labels = self._labels.get(key)
        if labels is None:
            labels = self._labels[key] = LABELS(raw)
        return labels


def _is_ready(status: Json) -> bool:
    return condition(status, "Ready").get("status") in ("True", True)


def _refusal(status: Json) -> tuple[datetime | None, str]:
    """Returns since when the scheduler has refused a pod, and the start of what it says."""
    scheduled = condition(status, "PodScheduled")
    if scheduled.get("status") not in ("False", False):
        return None, ""
    since, message = scheduled.get("lastTransitionTime"), str(scheduled.get("message") or "")
    return timestamp(since) if since else None, intern(message[:_MAX_SCHEDULER_MESSAGE])


def _grace_seconds(stated: Any) -> int:
    if stated is None:
        return _DEFAULT_GRACE_SECONDS
    seconds = _SECONDS(stated)
    return 1 if seconds < 0 else min(seconds, MAX_GRACE_SECONDS)  # Kubernetes reads -5 as 1


def _deletion_cost(annotation: Any) -> int:
    """Returns the annotation as a 32-bit integer, or 0 if it is not one, as Kubernetes does."""
    if annotation is None or not _INT32.fullmatch(str(annotation)):
        return 0
    return cost if -(2**31) <= (cost := int(annotation)) < 2**31 else 0
