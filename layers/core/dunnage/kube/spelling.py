"""Finds misspelt names of the fields that a plan depends on. Other unknown fields are harmless."""

from collections.abc import Iterator
from difflib import get_close_matches
from functools import lru_cache

from dunnage.kube.rules import Fault, Path
from dunnage.kube.transport import Json

_WORKLOAD = ("replicas", "parallelism", "completions", "volumeClaimTemplates", "suspend")
_POD = (
    "affinity",
    "hostNetwork",
    "initContainers",
    "nodeName",
    "nodeSelector",
    "priorityClassName",
    "resources",
    "runtimeClassName",
    "tolerations",
    "topologySpreadConstraints",
    "volumes",
)
_CONTAINER = ("ports", "resources", "restartPolicy")
# This is above the similarity of any two real fields, such as restartPolicy and restartPolicyRules.
_MIN_SIMILARITY = 0.87


def misspelt_fields(raw: Json) -> Iterator[Fault]:
    """Yields a fault for each misspelt field of a pod or workload that was written by hand.

    The object need not be valid. One with a uid came from an API server, and is not checked.
    """
    if _part(raw, "metadata").get("uid"):
        return
    path: Path = ("spec",)
    spec = _part(raw, "spec")
    if raw["kind"] != "Pod":
        yield from _misspelt(spec, _WORKLOAD, path)
        spec, path = _part(_part(spec, "template"), "spec"), (*path, "template", "spec")
    yield from _misspelt(spec, _POD, path)
    for name in ("containers", "initContainers"):
        containers = spec.get(name)
        for index, container in enumerate(containers if isinstance(containers, list) else ()):
            if isinstance(container, dict):
                yield from _misspelt(container, _CONTAINER, (*path, name, index))


def _part(parent: Json, name: str) -> Json:
    return part if isinstance(part := parent.get(name), dict) else {}


def _misspelt(written: Json, known: tuple[str, ...], path: Path) -> Iterator[Fault]:
    for name in written:
        if intended := _intended_field(str(name), known):
            yield Fault((*path, str(name)), f"is not a field here; did you mean {intended}?")


@lru_cache(maxsize=1024)
def _intended_field(name: str, known: tuple[str, ...]) -> str:
    """Returns the known field that an unknown name closely resembles, or "" if there is none."""
    close = [] if name in known else get_close_matches(name[:100], known, 1, _MIN_SIMILARITY)
    return next(iter(close), "")
