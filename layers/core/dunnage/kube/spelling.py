"""Finds slips in the names of fields that a plan depends on. Other unknown fields are harmless."""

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
# Above the likeness of any two real fields, such as restartPolicy and restartPolicyRules.
_LIKENESS = 0.87


def slips(raw: Json) -> Iterator[Fault]:
    """Those in a pod or a workload that was written by hand. It may have any shape."""
    if _part(raw, "metadata").get("uid"):
        return
    path: Path = ("spec",)
    spec = _part(raw, "spec")
    if raw["kind"] != "Pod":
        yield from _among(spec, _WORKLOAD, path)
        spec, path = _part(_part(spec, "template"), "spec"), (*path, "template", "spec")
    yield from _among(spec, _POD, path)
    for name in ("containers", "initContainers"):
        containers = spec.get(name)
        for index, container in enumerate(containers if isinstance(containers, list) else ()):
            if isinstance(container, dict):
                yield from _among(container, _CONTAINER, (*path, name, index))


def _part(parent: Json, name: str) -> Json:
    return part if isinstance(part := parent.get(name), dict) else {}


def _among(written: Json, known: tuple[str, ...], path: Path) -> Iterator[Fault]:
    for name in written:
        if meant := _meant(str(name), known):
            yield Fault((*path, str(name)), f"is not a field here; did you mean {meant}?")


@lru_cache(maxsize=1024)
def _meant(name: str, known: tuple[str, ...]) -> str:
    close = [] if name in known else get_close_matches(name[:100], known, 1, _LIKENESS)
    return next(iter(close), "")
