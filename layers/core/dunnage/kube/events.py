"""Publishes Kubernetes events, without floods and without keeping anything in memory.

An event's name is a hash of what it says and of the half hour that it falls in, so the API server
refuses a repeat, whichever invocation sends it.

When there is more to say than one pass may write, one-off events go first. The events that every
plan repeats for its waiting pods take turns: pods with no event on the server go before the rest,
and the clock moves the start of the queue, so that none is last for ever.
"""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from hashlib import sha256
from http import HTTPStatus

from dunnage.kube.lists import Listing
from dunnage.kube.metadata import DEFAULT_NAMESPACE
from dunnage.kube.transport import Json, KubeError, Transport
from dunnage.model.buffers import is_placeholder
from dunnage.model.clock import Clock
from dunnage.model.nodes import Node
from dunnage.model.pods import Pod
from dunnage.model.workers import SERIAL, CallPool, Workers

COMPONENT = "dunnage"
REPEAT_AFTER = timedelta(minutes=30)  # events expire after an hour
MAX_WRITES = 200  # in one call; the next call carries on with the rest
MAX_TIME = timedelta(seconds=5)

# Listing events makes the server scan them all. For a few notes, being refused is cheaper.
_WORTH_A_LIST = 50
_WRITES_AT_ONCE = 8
_MAX_MESSAGE = 1024
_ROTATE_EVERY = timedelta(minutes=5)
# Multiples of the golden ratio spread evenly round a circle, whichever regular sample of them is
# taken. So no interval between passes, and no number of writes in one, leaves a pod out.
_ROTATION = (5**0.5 - 1) / 2
_FIGURES = re.compile(r"\b\d+")
# These concern one event alone: it exists, or its namespace is going or gone.
_SKIPPED = (HTTPStatus.CONFLICT, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)

_Topic = tuple[str, str, str]  # the subject's uid and name, and the reason


@dataclass(frozen=True, slots=True)
class ObjectReference:
    """The identity of an object of the cluster, such as a NodePool."""

    api_version: str
    kind: str
    name: str
    uid: str
    namespace: str | None = None


@dataclass(frozen=True, slots=True)
class Note:
    """An event to publish about a pod, a node or another object."""

    subject: Pod | Node | ObjectReference
    reason: str
    message: str
    warning: bool = False
    # Whether every plan makes this note again. By default, a warning about a pending pod does.
    recurring: bool | None = None

    @property
    def recurs(self) -> bool:
        """Whether the note waits behind one-off notes, and takes turns with those like it."""
        if self.recurring is not None:
            return self.recurring
        return self.warning and isinstance(self.subject, Pod) and self.subject.pending


class Events:
    """Writes notes to the cluster as events, several at a time if it is given workers."""

    def __init__(self, transport: Transport, clock: Clock, workers: Workers = SERIAL) -> None:
        self._workers = workers
        self._transport = transport
        self._clock = clock

    def publish(self, notes: Iterable[Note]) -> None:
        """Publishes as many new notes as one pass may: one-off notes first, in the order given.

        It never raises, since no launch or drain should fail for an event.
        """
        now = self._clock.now()
        by_name = {_name(note, now): note for note in notes if _has_subject(note)}
        existing, last_sent = self._published() if len(by_name) > _WORTH_A_LIST else (set(), {})
        one_off = [name for name, note in by_name.items() if not note.recurs]
        recurring = _rotated([name for name, note in by_name.items() if note.recurs], by_name, now)
        recurring.sort(key=lambda name: last_sent.get(_topic(by_name[name]), ""))
        unsent = [name for name in one_off + recurring if name not in existing][:MAX_WRITES]
        stop_at = self._clock.now() + MAX_TIME
        with CallPool[str, bool](self._workers, _WRITES_AT_ONCE) as pool:
            for name in unsent:
                pool.submit(name, partial(self._send, _event(name, by_name[name], now)))
            while pool and self._clock.now() <= stop_at:
                if not all(future.result() for _, future in pool.finished()):
                    return

    def _published(self) -> tuple[set[str], dict[_Topic, str]]:
        """Returns the names of our events on the server, and the last timestamp of each topic.

        A list that fails or is slow gives what it had by then.
        """
        stop_at = self._clock.now() + MAX_TIME

        def check_time() -> None:
            if self._clock.now() > stop_at:
                raise TimeoutError

        names: set[str] = set()
        last_sent: dict[_Topic, str] = {}
        events = Listing(self._transport, "/api/v1/events", f"source={COMPONENT}", check_time)
        with suppress(KubeError, TimeoutError):
            for event in events:
                names.add(event["metadata"]["name"])
                subject = event.get("involvedObject") or {}
                topic = subject.get("uid", ""), subject.get("name", ""), event.get("reason", "")
                last_sent[topic] = max(last_sent.get(topic, ""), event.get("lastTimestamp") or "")
        return names, last_sent

    def _send(self, event: Json) -> bool:
        """Sends one event, and returns whether it is worth sending more."""
        path = f"/api/v1/namespaces/{event['metadata']['namespace']}/events"
        try:
            self._transport.request("POST", path, body=event)
        except KubeError as error:
            return error.status in _SKIPPED
        return True


def _has_subject(note: Note) -> bool:
    """Returns whether the note is about an object of the cluster, which a placeholder is not."""
    return not (isinstance(note.subject, Pod) and is_placeholder(note.subject))


def _topic(note: Note) -> _Topic:
    return note.subject.uid, note.subject.name, note.reason


def _rotated(names: list[str], notes: Mapping[str, Note], now: datetime) -> list[str]:
    """Returns the names in a fixed circular order, from a start that depends on the time."""
    ordered = sorted(names, key=lambda name: _topic(notes[name]))
    turn = now.timestamp() // _ROTATE_EVERY.total_seconds()
    start = int(turn * _ROTATION % 1 * len(ordered))
    return ordered[start:] + ordered[:start]


def _name(note: Note, now: datetime) -> str:
    """Returns the event's name, which is the same for the same news within one period."""
    subject = note.subject
    # A message whose figures change from pass to pass is still the same news.
    gist = (subject.uid, subject.name, note.reason, _FIGURES.sub("", note.message))
    period = int(now.timestamp() // REPEAT_AFTER.total_seconds())
    digest = sha256(repr((gist, period)).encode()).hexdigest()[:16]
    return f"{subject.name[:200].rstrip('.-')}.{digest}"


def _event(name: str, note: Note, now: datetime) -> Json:
    subject = note.subject
    involved = {"apiVersion": "v1", "kind": "Node", "name": subject.name, "uid": subject.uid}
    if isinstance(subject, Pod):
        involved |= {"kind": "Pod", "namespace": subject.namespace}
    elif isinstance(subject, ObjectReference):
        involved |= {"apiVersion": subject.api_version, "kind": subject.kind}
        involved |= {"namespace": subject.namespace} if subject.namespace else {}
    timestamp = now.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": name, "namespace": involved.get("namespace", DEFAULT_NAMESPACE)},
        "involvedObject": involved,
        "type": "Warning" if note.warning else "Normal",
        "reason": note.reason,
        "message": note.message[:_MAX_MESSAGE],
        "source": {"component": COMPONENT},
        "reportingComponent": COMPONENT,
        "firstTimestamp": timestamp,
        "lastTimestamp": timestamp,
        "count": 1,
    }
