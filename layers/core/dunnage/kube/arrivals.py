"""Watches the cluster for pods that become unschedulable, and nodes that wait to be opened."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from datetime import datetime

from dunnage.kube.decoding import Projection
from dunnage.kube.holds import without_hold_tolerations
from dunnage.kube.lists import NODES, PODS, UNBOUND, Listing
from dunnage.kube.metadata import condition
from dunnage.kube.nodes import NODE
from dunnage.kube.pods import is_unschedulable
from dunnage.kube.rules import fields, list_of, text, timestamp
from dunnage.kube.shapes import POD
from dunnage.kube.transport import Json, KubeError, Stream, Transport
from dunnage.model.holds import CORDON_TAINT, HOLD_LABEL, Stage
from dunnage.model.labels import INSTANCE_PREFIX
from dunnage.model.pods import EPOCH
from dunnage.model.taints import KARPENTER_UNREGISTERED, TRANSIENT_KEYS, UNREGISTERED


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
    progress: Callable[[Json], Hashable] = lambda _: None  # it is reported again if this changes
    is_news_when_gone: Callable[[Json], bool] = lambda _: False  # when it leaves the list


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


def _is_guided(pod: Json) -> bool:
    _, reserved_nodes = without_hold_tolerations(pod)
    return bool(reserved_nodes)


def _closed_since(node: Json) -> datetime | None:
    is_registered = _taint_keys(node).isdisjoint((UNREGISTERED.key, KARPENTER_UNREGISTERED.key))
    if is_registered and not (_is_at_cordon_stage(node) and _has_started(node)):
        return None
    # It cannot be registered until it has been given its provider id.
    return max(map(_time, [node["metadata"]["creationTimestamp"], *_write_times(node, "")]))


def _node_progress(node: Json) -> Hashable:
    """Returns the provider id, or what changes as a cordoned node gets ready for pods."""
    if not _is_at_cordon_stage(node):
        return str(node.get("spec", {}).get("providerID"))
    allocatable = node["status"].get("allocatable") or {}
    offered = frozenset(name for name, amount in allocatable.items() if amount != "0")
    return _taint_keys(node) - {CORDON_TAINT.key}, offered


def _is_at_cordon_stage(node: Json) -> bool:
    return (node["metadata"].get("labels") or {}).get(HOLD_LABEL) == Stage.CORDON


def _has_started(node: Json) -> bool:
    is_ready = condition(node.get("status") or {}, "Ready").get("status") == "True"
    return is_ready and TRANSIENT_KEYS.isdisjoint(_taint_keys(node))


def _taint_keys(node: Json) -> frozenset[str]:
    return frozenset(taint["key"] for taint in node.get("spec", {}).get("taints") or ())


_WRITE = fields({"time": text, "subresource": text})
_WRITES = fields({"metadata": fields({"managedFields": list_of(_WRITE)})})
UNSCHEDULABLE_PODS = WatchTarget(
    "unschedulable pods",
    PODS,
    UNBOUND,
    _unschedulable_since,
    projection=Projection(POD, _WRITES),
    is_news_when_gone=_is_guided,  # its node's hold may be over
)
# A node gets its instance family as a label when it is registered, so the list leaves out every
# node that Dunnage or Karpenter has put into service. It leaves out held nodes too, which the
# reconciler looks at every few seconds.
JOINED_NODES = WatchTarget(
    "joined nodes",
    NODES,
    "",
    _closed_since,
    f"!{INSTANCE_PREFIX}family",
    Projection(NODE, _WRITES),
    _node_progress,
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
        self._seen: set[tuple[str, Hashable]] = set()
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
                is_new = event["type"] in ("ADDED", "MODIFIED") and self._is_new(raw)
                if is_new or (event["type"] == "DELETED" and self.interest.is_news_when_gone(raw)):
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
        if since is None:
            return False
        key = raw["metadata"]["uid"], self.interest.progress(raw)
        if key in self._seen:
            return False
        self._seen.add(key)
        return self._horizon is None or since >= self._horizon
