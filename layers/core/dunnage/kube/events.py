"""Kubernetes events, without floods and without memory.

An event's name is a hash of what it says and of the half hour that it falls in, so the API server
refuses a repeat, whichever invocation sends it.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from http import HTTPStatus

from dunnage.kube.lists import Listing
from dunnage.kube.metadata import DEFAULT_NAMESPACE
from dunnage.kube.transport import Json, KubeError, Transport
from dunnage.model.clock import Clock
from dunnage.model.nodes import Node
from dunnage.model.pods import Pod

COMPONENT = "dunnage"
REPEAT_AFTER = timedelta(minutes=30)  # events expire after an hour
MAX_WRITES = 200  # in one call; the next call carries on with the rest
MAX_TIME = timedelta(seconds=5)

# Listing events makes the server scan them all. For a few notes, being refused is cheaper.
_WORTH_A_LIST = 50
_MAX_MESSAGE = 1024
_FIGURES = re.compile(r"\b\d+")
# These concern one event alone: it exists, or its namespace is going or gone.
_SKIPPED = (HTTPStatus.CONFLICT, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)


@dataclass(frozen=True, slots=True)
class Note:
    subject: Pod | Node
    reason: str
    message: str
    warning: bool = False


class Events:
    def __init__(self, transport: Transport, clock: Clock) -> None:
        self._transport = transport
        self._clock = clock

    def publish(self, notes: Iterable[Note]) -> None:
        """Earlier notes go first. Never raises: no launch or drain should fail for an event."""
        now = self._clock.now()
        named = {_name(note, now): note for note in notes}

        def check_time() -> None:
            if self._clock.now() - now > MAX_TIME:
                raise TimeoutError

        if len(named) > _WORTH_A_LIST:
            ours = Listing(self._transport, "/api/v1/events", f"source={COMPONENT}", check_time)
            with suppress(KubeError, TimeoutError):
                for event in ours:
                    named.pop(event["metadata"]["name"], None)
        stop_at = self._clock.now() + MAX_TIME
        for name, note in list(named.items())[:MAX_WRITES]:
            if self._clock.now() > stop_at or not self._send(_event(name, note, now)):
                return

    def _send(self, event: Json) -> bool:
        """Whether it is worth sending more."""
        path = f"/api/v1/namespaces/{event['metadata']['namespace']}/events"
        try:
            self._transport.request("POST", path, body=event)
        except KubeError as error:
            return error.status in _SKIPPED
        return True


def _name(note: Note, now: datetime) -> str:
    subject = note.subject
    # A message whose figures change from pass to pass is still the same news.
    gist = (subject.uid, subject.name, note.reason, _FIGURES.sub("", note.message))
    period = int(now.timestamp() // REPEAT_AFTER.total_seconds())
    digest = sha256(repr((gist, period)).encode()).hexdigest()[:16]
    return f"{subject.name[:200].rstrip('.-')}.{digest}"


def _event(name: str, note: Note, now: datetime) -> Json:
    subject = note.subject
    about = {"apiVersion": "v1", "kind": "Node", "name": subject.name, "uid": subject.uid}
    if isinstance(subject, Pod):
        about |= {"kind": "Pod", "namespace": subject.namespace}
    stamp = now.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": name, "namespace": about.get("namespace", DEFAULT_NAMESPACE)},
        "involvedObject": about,
        "type": "Warning" if note.warning else "Normal",
        "reason": note.reason,
        "message": note.message[:_MAX_MESSAGE],
        "source": {"component": COMPONENT},
        "reportingComponent": COMPONENT,
        "firstTimestamp": stamp,
        "lastTimestamp": stamp,
        "count": 1,
    }
