"""Simulates the Kubernetes API server, for the requests that Dunnage makes."""

import re
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

from dunnage.kube.transport import Body, Json, KubeError
from dunnage.model.clock import Clock
from dunnage_sandbox.cluster.lifecycle import Lifecycle
from dunnage_sandbox.cluster.reading import has_condition, is_terminating, labels_of, selects
from dunnage_sandbox.cluster.store import Store, key_of, merged
from dunnage_sandbox.cluster.workloads import Workloads, covers

_PATH = re.compile(
    r"/(?:api/v1|apis/(?P<group>[^/]+)/\w+)(?:/namespaces/(?P<namespace>[^/]+))?"
    r"/(?P<resource>\w+)(?:/(?P<name>[^/]+)(?:(?P<eviction>/eviction)|/status)?)?"
)
_LABEL_TERM = re.compile(r"(!?)([\w./-]+)(?: (in|notin) \(([\w.,-]+)\))?(?:,|$)")
_FIELD_ALIASES = {"source": "source.component"}
_OPEN_LISTS = 50  # a continue token older than this many has expired


class Eviction(NamedTuple):
    """A pod that was evicted or deleted through the API."""

    at: datetime
    pod: Json  # as it was just before
    forced: bool  # deleted outright, past any budget


class Api:
    """A `Transport` that answers from the simulated cluster, and records evictions."""

    def __init__(self, store: Store, clock: Clock, pods: Lifecycle, workloads: Workloads) -> None:
        self.evictions: list[Eviction] = []
        self.page_size = 10_000  # a server may return fewer items than were asked for
        self._store = store
        self._clock = clock
        self._pods = pods
        self._workloads = workloads
        self._unread: dict[str, tuple[int, list[Json]]] = {}
        self._tokens = 0

    def request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, str] | None = None,
        body: Body | None = None,
    ) -> Json:
        group, namespace, resource, name, eviction = _route(path)
        if group == "karpenter.sh" and not self._store["nodepools"]:
            raise KubeError(404, "the server could not find the requested resource")
        if name is None:
            if isinstance(body, dict):
                return self._create(body, namespace)
            return self._list(resource, namespace, query or {})
        api_object = self._store[resource].get(f"{namespace}/{name}" if namespace else name)
        if api_object is None:
            raise KubeError(404, f'{resource} "{name}" not found')
        if isinstance(body, list):
            patched = _json_patched(api_object, body)
            return patched if "dryRun" in (query or {}) else self._store.put(patched)
        body = body or {}
        if eviction:
            self._evict(api_object, body.get("deleteOptions", {}))
        elif method == "DELETE":
            self._delete(api_object, body)
        elif method == "PATCH":
            _require(api_object, body.get("metadata", {}))
            return self._store.put(merged(api_object, body))
        return api_object

    def watch(self, path: str, query: Mapping[str, str]) -> "Watch":
        version = int(query.get("resourceVersion") or self._store.version)
        return Watch(self._store, _route(path)[2], _picker(query.get("fieldSelector", "")), version)

    def _create(self, body: Json, namespace: str) -> Json:
        event = merged(body, {"kind": "Event", "metadata": {"namespace": namespace}})
        if key_of(event) in self._store["events"]:
            raise KubeError(409, f'events "{event["metadata"]["name"]}" already exists')
        return self._store.put(event)

    def _list(self, resource: str, namespace: str | None, query: Mapping[str, str]) -> Json:
        selector, by_label = query.get("fieldSelector", ""), query.get("labelSelector", "")
        if token := query.get("continue"):
            if token not in self._unread:
                raise KubeError(410, "the provided continue parameter is too old")
            version, items = self._unread[token]
        else:
            version, items = self._store.version, list(self._candidates(resource, query))
            if namespace:
                items = [item for item in items if item["metadata"].get("namespace") == namespace]
            if selector:
                items = list(filter(_picker(selector), items))
            if by_label:
                wanted = _label_selector(by_label)
                items = [item for item in items if selects(wanted, labels_of(item))]
        size = min(int(query.get("limit", self.page_size)), self.page_size)
        metadata: Json = {"resourceVersion": str(version)}
        if len(items) > size:
            self._tokens += 1
            self._unread[str(self._tokens)] = (version, items[size:])
            self._unread.pop(str(self._tokens - _OPEN_LISTS), None)
            metadata["continue"] = str(self._tokens)
            if not (selector or by_label):
                metadata["remainingItemCount"] = len(items) - size
        return {"items": items[:size], "metadata": metadata}

    def _candidates(self, resource: str, query: Mapping[str, str]) -> Iterable[Json]:
        """Returns the objects that a list's selectors are tried on."""
        return self._store[resource].values()

    def _delete(self, api_object: Json, options: Json) -> None:
        _require(api_object, options.get("preconditions", {}))
        if api_object["kind"] != "Pod":
            self._store.remove(api_object)
            return
        if not is_terminating(api_object):
            self.evictions.append(Eviction(self._clock.now(), api_object, forced=True))
        self._pods.delete(api_object, options.get("gracePeriodSeconds"))

    def _evict(self, pod: Json, options: Json) -> None:
        _require(pod, options.get("preconditions", {}))
        if is_terminating(pod):
            return
        self._workloads.update_budgets()
        budgets = [b for b in self._store["poddisruptionbudgets"].values() if covers(b, pod)]
        if pod["status"]["phase"] == "Running":
            if len(budgets) > 1:
                raise KubeError(500, "This pod has more than one PodDisruptionBudget")
            if budgets and not _allows(budgets[0], pod):
                raise KubeError(
                    429, "Cannot evict pod as it would violate the pod's disruption budget."
                )
        self.evictions.append(Eviction(self._clock.now(), pod, forced=False))
        self._pods.delete(pod, options.get("gracePeriodSeconds"))


class Watch:
    """A `Stream` of the store's changes. An object that stops matching is reported as deleted."""

    def __init__(
        self, store: Store, resource: str, picks: Callable[[Json], bool], version: int
    ) -> None:
        self._store = store
        self._resource = resource
        self._picks = picks
        self._version: int | None = version

    def take(self) -> list[Json]:
        if self._version == self._store.version:
            return []
        changes = None if self._version is None else self._store.since(self._version)
        if changes is None:
            raise KubeError(410, "the watch is closed, or its resource version is too old")
        self._version = self._store.version
        events: list[Json] = []
        for resource, old, new in changes:
            if resource == self._resource:
                matched = old is not None and self._picks(old)
                if new is not None and self._picks(new):
                    events.append({"type": "MODIFIED" if matched else "ADDED", "object": new})
                elif matched:
                    events.append({"type": "DELETED", "object": old})
        return events

    def close(self) -> None:
        self._version = None


@lru_cache(maxsize=256)
def _route(path: str) -> tuple[Any, ...]:
    match = _PATH.fullmatch(path)
    if match is None:
        raise KubeError(404, f"no such path: {path}")
    return match.groups()


def _require(api_object: Json, preconditions: Json) -> None:
    for name in ("uid", "resourceVersion"):
        if preconditions.get(name) not in (None, api_object["metadata"][name]):
            raise KubeError(409, f"the object has been modified: its {name} differs")


def _json_patched(api_object: Json, operations: list[Json]) -> Json:
    """Returns a copy of an object with the `test` and `add` operations of a JSON Patch applied."""
    for operation in operations:
        _, part, name, *rest = operation["path"].split("/")
        present, value = api_object[part].get(name), operation["value"]
        if operation["op"] == "add" and not rest:
            api_object = merged(api_object, {part: {name: value}})
        elif operation["op"] == "add" and rest == ["-"] and present:
            api_object = merged(api_object, {part: {name: [*present, value]}})
        elif operation["op"] != "test" or present != value:
            raise KubeError(422, "the server rejected our request due to an error in our request")
    return api_object


def _allows(budget: Json, pod: Json) -> bool:
    status = budget["status"]
    if status["disruptionsAllowed"] > 0:
        return True
    return not has_condition(pod, "Ready") and (
        budget["spec"].get("unhealthyPodEvictionPolicy") == "AlwaysAllow"
        or status["currentHealthy"] >= status["desiredHealthy"] > 0
    )


@lru_cache(maxsize=256)
def _picker(selector: str) -> Callable[[Json], bool]:
    terms = [
        (*_FIELD_ALIASES.get(path, path).split("."), sign == "!=", value)
        for path, sign, value in re.findall(r"([\w.]+)(!=|==?)([^,]*)", selector)
    ]

    def picks(api_object: Json) -> bool:
        for part, name, negated, value in terms:
            if (api_object.get(part, {}).get(name, "") == value) == negated:
                return False
        return True

    return picks


def _label_selector(selector: str) -> Json:
    """Returns the LabelSelector that a query spells with set-based terms."""
    if _LABEL_TERM.sub("", selector):
        raise KubeError(400, f"unable to parse requirement: {selector}")
    operators = {"in": "In", "notin": "NotIn", "!": "DoesNotExist", "": "Exists"}
    expressions = [
        {"key": key, "operator": operators[negation or word], "values": set(values.split(","))}
        for negation, key, word, values in _LABEL_TERM.findall(selector)
    ]
    return {"matchExpressions": expressions}
