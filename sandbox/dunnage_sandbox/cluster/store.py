"""Keeps the cluster's objects, and the history that watches read."""

from collections import defaultdict, deque
from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

from dunnage.kube.transport import Json
from dunnage.model.clock import Clock

_HISTORY = 20_000


class Change(NamedTuple):
    """One write to the store. `old` is None for a creation, and `new` for a deletion."""

    resource: str
    old: Json | None
    new: Json | None


def resource_of(kind: str) -> str:
    """Returns a kind's name in API paths, such as `storageclasses` for StorageClass."""
    return kind.lower() + ("es" if kind.endswith("s") else "s")


def key_of(api_object: Json) -> str:
    """Returns an object's `namespace/name`, or its name if it has no namespace."""
    metadata = api_object["metadata"]
    name: str = metadata["name"]
    return f"{metadata['namespace']}/{name}" if "namespace" in metadata else name


def merged(target: Json, patch: Json) -> Json:
    """Returns a copy of the target with a JSON merge patch applied."""
    result = dict(target)
    for name, value in patch.items():
        if value is None:
            result.pop(name, None)
        elif isinstance(value, dict):
            result[name] = merged(result.get(name) or {}, value)
        else:
            result[name] = value
    return result


class Store:
    """The cluster's objects. Each is replaced and never changed, so a reader may keep it."""

    def __init__(self, clock: Clock) -> None:
        self.version = 0
        self.listeners: list[Callable[[Change], None]] = []
        self._clock = clock
        self._objects: dict[str, dict[str, Json]] = defaultdict(dict)
        self._history: deque[Change] = deque(maxlen=_HISTORY)

    def __getitem__(self, resource: str) -> dict[str, Json]:
        return self._objects[resource]

    def timestamp(self) -> str:
        return self._clock.now().isoformat(timespec="seconds").replace("+00:00", "Z")

    def current(self, api_object: Json) -> Json | None:
        """Returns the latest state of the object with this uid, or None once it is gone."""
        stored = self[resource_of(api_object["kind"])].get(key_of(api_object))
        return (
            stored
            if stored and stored["metadata"]["uid"] == api_object["metadata"]["uid"]
            else None
        )

    def put(self, api_object: Json) -> Json:
        """Creates or replaces an object, and returns it with its uid and resource version."""
        resource, key = resource_of(api_object["kind"]), key_of(api_object)
        old = self[resource].get(key)
        self.version += 1
        metadata = api_object["metadata"] | {"resourceVersion": str(self.version)}
        if old is None:
            metadata |= {"uid": f"uid-{self.version}", "creationTimestamp": self.timestamp()}
        else:
            metadata |= {name: old["metadata"][name] for name in ("uid", "creationTimestamp")}
        new = self[resource][key] = api_object | {"metadata": metadata}
        self._announce(Change(resource, old, new))
        return new

    def patch(self, api_object: Json, patch: Json) -> None:
        """Applies a merge patch to an object, unless it is gone."""
        if current := self.current(api_object):
            self.put(merged(current, patch))

    def remove(self, api_object: Json) -> None:
        if self.current(api_object):
            resource = resource_of(api_object["kind"])
            self.version += 1
            self._announce(Change(resource, self[resource].pop(key_of(api_object)), None))

    def since(self, version: int) -> list[Change] | None:
        """Returns the changes after a version, or None if the history does not reach it."""
        missed = self.version - version
        if missed > len(self._history):
            return None
        return list(islice(reversed(self._history), missed))[::-1]

    def _announce(self, change: Change) -> None:
        self._history.append(change)
        for listener in self.listeners:
            listener(change)
