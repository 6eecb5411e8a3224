"""Names the workloads that pods belong to as kubectl would, such as `shop/Deployment/web`."""

from collections import Counter
from collections.abc import Iterable

from dunnage.model.buffers import is_placeholder
from dunnage.model.pods import Pod

_MOST_NAMED = 10
_TEMPLATE_HASH = "pod-template-hash"


def pods_by_owner(pods: Iterable[Pod]) -> dict[str, int]:
    """Counts pods by workload. Beyond the ten largest workloads, the rest are counted together."""
    counts = Counter(map(owner_of, pods))
    named = dict(counts.most_common(_MOST_NAMED))
    others = counts.total() - sum(named.values())
    return named | ({"others": others} if others else {})


def owner_of(pod: Pod) -> str:
    """Returns the namespace, kind and name of a pod's workload, or of the pod if it has none."""
    kind, name = pod.owner_kind, pod.owner_name
    suffix = f"-{pod.labels.get(_TEMPLATE_HASH)}"
    if is_placeholder(pod):
        name = pod.name.removeprefix("buffer:").rpartition("-")[0]
    elif kind == "ReplicaSet" and name.endswith(suffix):  # as a Deployment names its own
        kind, name = "Deployment", name.removesuffix(suffix)
    elif not name:
        kind, name = "Pod", pod.name
    return f"{pod.namespace}/{kind}/{name}"
