"""Watches the cluster for pods that become unschedulable and nodes that join."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime

from dunnage.kube.lists import NODES, PODS, UNBOUND, Listing
from dunnage.kube.metadata import condition
from dunnage.kube.pods import is_unschedulable
from dunnage.kube.rules import timestamp
from dunnage.kube.transport import Json, KubeError, Stream, Transport
from dunnage.model.pods import EPOCH
from dunnage.model.taints import KARPENTER_UNREGISTERED, UNREGISTERED


@dataclass(frozen=True, slots=True)
class WatchTarget:
    """A list to watch, and the test for which of its objects are waiting for Dunnage."""

    name: str
    path: str
    selector: str
    waiting_since: Callable[[Json], datetime | None]  # None for an object that needs nothing


def _time(value: str) -> datetime:
    try:
        return timestamp(value)
    except ValueError:  # the API server accepts the year 0
        return EPOCH


def _unschedulable_since(pod: Json) -> datetime | None:
    if not is_unschedulable(pod):
        return None
    since = condition(pod["status"], "PodScheduled").get("lastTransitionTime")
    return _time(since or pod["metadata"]["creationTimestamp"])


def _unregistered_since(node: Json) -> datetime | None:
    taints = node.get("spec", {}).get("taints") or ()
    if not any(taint["key"] in (UNREGISTERED.key, KARPENTER_UNREGISTERED.key) for taint in taints):
        return None
    return _time(node["metadata"]["creationTimestamp"])


UNSCHEDULABLE_PODS = WatchTarget("unschedulable pods", PODS, UNBOUND, _unschedulable_since)
JOINED_NODES = WatchTarget("joined nodes", NODES, "", _unregistered_since)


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

    def poll(self) -> Iterator[str]:
        """Yields the names of objects that have begun to wait since the last poll.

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
        if self._stream is not None:
            self._stream.close()
            self._stream = None

    def _list_and_watch(self) -> Iterator[str]:
        path = self.interest.path
        listing = Listing(self._transport, path, self.interest.selector, self._check_time)
        yield from (raw["metadata"]["name"] for raw in listing if self._is_new(raw))
        # After the first list, age is ignored: a pod keeps its timestamp when its gate is lifted.
        self._horizon = None
        self._stream = self._transport.watch(path, listing.watch_query)

    def _is_new(self, raw: Json) -> bool:
        since = self.interest.waiting_since(raw)
        # A node cannot be registered without its provider id, so it is reported again with one.
        key = raw["metadata"]["uid"], raw.get("spec", {}).get("providerID")
        if since is None or key in self._seen:
            return False
        self._seen.add(key)
        return self._horizon is None or since >= self._horizon
