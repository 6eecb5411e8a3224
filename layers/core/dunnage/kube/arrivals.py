"""Watches the cluster for pods that become unschedulable and nodes that join."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime

from dunnage.kube.decoding import Projection
from dunnage.kube.lists import NODES, PODS, UNBOUND, Listing
from dunnage.kube.metadata import condition
from dunnage.kube.nodes import NODE
from dunnage.kube.pods import is_unschedulable
from dunnage.kube.rules import fields, list_of, text, timestamp
from dunnage.kube.shapes import POD
from dunnage.kube.transport import Json, KubeError, Stream, Transport
from dunnage.model.labels import INSTANCE_PREFIX
from dunnage.model.pods import EPOCH
from dunnage.model.taints import KARPENTER_UNREGISTERED, UNREGISTERED


@dataclass(frozen=True, slots=True)
class WatchTarget:
    """A list to watch, and the test for which of its objects are waiting for Dunnage."""

    name: str
    path: str
    selector: str
    waiting_since: Callable[[Json], datetime | None]  # None for an object that needs nothing
    # A label selector that shortens the first list. The watch that follows does without it.
    listed_labels: str = ""
    projection: Projection | None = None  # what is decoded of the listed objects


def _time(value: str) -> datetime:
    try:
        return timestamp(value)
    except ValueError:  # the API server accepts the year 0
        return EPOCH


def _write_times(raw: Json, subresource: str) -> list[str]:
    """Returns when each writer last changed an object's status, or with "" the rest of it."""
    writes = raw["metadata"].get("managedFields") or ()
    return [
        write["time"]
        for write in writes
        if write.get("time") and write.get("subresource", "") == subresource
    ]


def _unschedulable_since(pod: Json) -> datetime | None:
    if not is_unschedulable(pod):
        return None
    since = condition(pod["status"], "PodScheduled").get("lastTransitionTime")
    # The condition keeps its time when a gate is lifted or a nomination is withdrawn.
    times = [since or pod["metadata"]["creationTimestamp"], *_write_times(pod, "status")]
    return max(map(_time, times))


def _unregistered_since(node: Json) -> datetime | None:
    taints = node.get("spec", {}).get("taints") or ()
    if not any(taint["key"] in (UNREGISTERED.key, KARPENTER_UNREGISTERED.key) for taint in taints):
        return None
    # It cannot be registered until it has been given its provider id.
    return max(map(_time, [node["metadata"]["creationTimestamp"], *_write_times(node, "")]))


_WRITE = fields({"time": text, "subresource": text})
_WRITES = fields({"metadata": fields({"managedFields": list_of(_WRITE)})})
UNSCHEDULABLE_PODS = WatchTarget(
    "unschedulable pods", PODS, UNBOUND, _unschedulable_since, projection=Projection(POD, _WRITES)
)
# A node gets its instance family as a label when it is registered, so the list leaves out every
# node that Dunnage or Karpenter has put into service.
JOINED_NODES = WatchTarget(
    "joined nodes",
    NODES,
    "",
    _unregistered_since,
    f"!{INSTANCE_PREFIX}family",
    Projection(NODE, _WRITES),
)


class Arrivals:
    """A watch that reports each object once, when it is first seen waiting for Dunnage.

    The first list leaves out objects that have been waiting since before `horizon`.
    """

    def __init__(
        self,
        transport: Transport,
        interest: WatchTarget,
        horizon: datetime,
        check_time: Callable[[], None],
    ) -> None:
        self.interest = interest
        self._transport = transport
        self._horizon: datetime | None = horizon
        self._check_time = check_time
        self._seen: set[tuple[str, str | None]] = set()
        self._stream: Stream | None = None
        self._listing: Listing | None = None

    @property
    def is_listing(self) -> bool:
        """Whether the list that comes before the watch has pages left for later polls."""
        return self._listing is not None

    def poll(self) -> Iterator[str]:
        """Yields the names of objects that have begun to wait since the last poll.

        A poll reads one page of a list at most, so that a long list holds up no other watch.
        After a KubeError, the next poll lists again, so nothing is missed.
        """
        try:
            if self._stream is None:
                yield from self._list_and_watch()
                return
            for event in self._stream.take():
                raw = event["object"]
                if event["type"] == "ERROR":
                    raise KubeError(raw.get("code", 0), raw.get("message", "the watch failed"))
                if event["type"] in ("ADDED", "MODIFIED") and self._is_new(raw):
                    yield raw["metadata"]["name"]
        except KubeError:
            self.close()
            raise

    def close(self) -> None:
        self._listing = None
        if self._stream is not None:
            self._stream.close()
            self._stream = None

    def _list_and_watch(self) -> Iterator[str]:
        target = self.interest
        listing = self._listing = self._listing or Listing(
            self._transport,
            target.path,
            target.selector,
            self._check_time,
            target.listed_labels,
            target.projection,
        )
        yield from (raw["metadata"]["name"] for raw in listing.next_page() if self._is_new(raw))
        if listing.has_more:
            return
        # After the first list, age is ignored: whatever has not been seen waiting is news.
        self._horizon = self._listing = None
        query = {
            name: value for name, value in listing.watch_query.items() if name != "labelSelector"
        }
        self._stream = self._transport.watch(target.path, query)

    def _is_new(self, raw: Json) -> bool:
        since = self.interest.waiting_since(raw)
        # A node cannot be registered without its provider id, so it is reported again with one.
        key = raw["metadata"]["uid"], raw.get("spec", {}).get("providerID")
        if since is None or key in self._seen:
            return False
        self._seen.add(key)
        return self._horizon is None or since >= self._horizon
