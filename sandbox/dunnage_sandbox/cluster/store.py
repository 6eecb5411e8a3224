"""The cluster's objects, and the history that watches read."""

from collections import defaultdict, deque
from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

from dunnage.kube.transport import Json
from dunnage.model.clock import Clock

_HISTORY = 20_000


class Change(NamedTuple):
    resource: str
    old: Json | None
    new: Json | None


def resource_of(kind: str) -> str:
    """The name in a path, such as `storageclasses` for StorageClass."""
    return kind.lower() + ("es" if kind.endswith("s") else "s")


def key_of(thing: Json) -> str:
    metadata = thing["metadata"]
    name: str = metadata["name"]
    return f"{metadata['namespace']}/{name}" if "namespace" in metadata else name


def merged(target: Json, patch: Json) -> Json:
    """A JSON merge patch, applied to a copy."""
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
    """An object is replaced, never changed, so whoever has read one may keep it."""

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

    def current(self, thing: Json) -> Json | None:
        """The latest state of this very object: one that has taken its name since is another."""
        found = self[resource_of(thing["kind"])].get(key_of(thing))
        return found if found and found["metadata"]["uid"] == thing["metadata"]["uid"] else None

    def put(self, thing: Json) -> Json:
        resource, key = resource_of(thing["kind"]), key_of(thing)
        old = self[resource].get(key)
        self.version += 1
        metadata = thing["metadata"] | {"resourceVersion": str(self.version)}
        if old is None:
            metadata |= {"uid": f"uid-{self.version}", "creationTimestamp": self.timestamp()}
        else:
            metadata |= {name: old["metadata"][name] for name in ("uid", "creationTimestamp")}
        new = self[resource][key] = thing | {"metadata": metadata}
        self._announce(Change(resource, old, new))
        return new

    def patch(self, thing: Json, patch: Json) -> None:
        """Does nothing once the object is gone."""
        if current := self.current(thing):
            self.put(merged(current, patch))

    def remove(self, thing: Json) -> None:
        if self.current(thing):
            resource = resource_of(thing["kind"])
            self.version += 1
            self._announce(Change(resource, self[resource].pop(key_of(thing)), None))

    def since(self, version: int) -> list[Change] | None:
        """None when the history no longer reaches back that far."""
        missed = self.version - version
        if missed > len(self._history):
            return None
        return list(islice(reversed(self._history), missed))[::-1]

    def _announce(self, change: Change) -> None:
        self._history.append(change)
        for listener in self.listeners:
            listener(change)
