"""Lists and parses the objects of a live cluster, for whole and partial readings alike."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import TypeVar

from dunnage.collector import collector_paused
from dunnage.config.documents import API_VERSIONS, CLUSTER_KINDS, plural_of
from dunnage.kube.decoding import Projection
from dunnage.kube.images import NODE_IMAGES
from dunnage.kube.lists import Listing
from dunnage.kube.nodes import CSI_NODE, NODE
from dunnage.kube.pods import FINISHED, PodParser
from dunnage.kube.rivals import pools_with_nodes_coming, rival_from, with_starting_claims
from dunnage.kube.rules import Malformed
from dunnage.kube.shapes import POD
from dunnage.kube.templates import daemon_from, impossible_request
from dunnage.kube.transport import Json, KubeError, Transport
from dunnage.kube.unreadable import Problems, key_of, parse_without_faults
from dunnage.kube.volumes import CLAIM, CLAIM_KIND, CLASS_KIND, VOLUME_KIND, Volumes
from dunnage.model.cluster import Cluster, Rival
from dunnage.model.pods import Pod
from dunnage.model.workers import Workers, run_all

T = TypeVar("T")

UNFINISHED = ",".join(f"status.phase!={phase}" for phase in FINISHED)
BUDGET_KIND = "PodDisruptionBudget"
RIVAL_KIND = "Karpenter NodePool"

_STORAGE = "/apis/storage.k8s.io/v1"
_KARPENTER = "/apis/karpenter.sh/v1"
_PATHS = {
    "Node": "/api/v1/nodes",
    "Pod": "/api/v1/pods",
    "LimitRange": "/api/v1/limitranges",
    "RuntimeClass": "/apis/node.k8s.io/v1/runtimeclasses",
    "DaemonSet": "/apis/apps/v1/daemonsets",
    "Deployment": "/apis/apps/v1/deployments",
    "StatefulSet": "/apis/apps/v1/statefulsets",
    "ReplicaSet": "/apis/apps/v1/replicasets",
    "CSINode": f"{_STORAGE}/csinodes",
    "Namespace": "/api/v1/namespaces",
    "VolumeAttachment": f"{_STORAGE}/volumeattachments",
    "Karpenter NodeClaim": f"{_KARPENTER}/nodeclaims",
    RIVAL_KIND: f"{_KARPENTER}/nodepools",
    BUDGET_KIND: "/apis/policy/v1/poddisruptionbudgets",
    CLAIM_KIND: "/api/v1/persistentvolumeclaims",
    VOLUME_KIND: "/api/v1/persistentvolumes",
    CLASS_KIND: f"{_STORAGE}/storageclasses",
    "Lease": "/apis/coordination.k8s.io/v1/leases",
    "PodTemplate": "/api/v1/podtemplates",
    **{kind: f"/apis/{API_VERSIONS[kind]}/{plural_of(kind)}" for kind in CLUSTER_KINDS},
}
_PROJECTIONS = {
    "Pod": Projection(POD),
    "Node": Projection(NODE, NODE_IMAGES),
    "CSINode": Projection(CSI_NODE),
    CLAIM_KIND: Projection(CLAIM),
}
_VOLUME_EFFECT = "no node is bought for the pods that use it, and they are not moved by choice"
# What follows for each kind of object when one cannot be read.
_EFFECTS = {
    "Node": "it is treated as if it were annotated do-not-disrupt",
    "Pod": "no node is bought for it, and it is not moved by choice",
    "LimitRange": "the DaemonSets of its namespace are sized without those fields",
    "RuntimeClass": "the DaemonSets that use it are planned without those fields",
    "DaemonSet": "new nodes are planned without those fields",
    "CSINode": "its node's limit on volumes may be overlooked",
    "Namespace": "pod affinity selects it without those fields",
    BUDGET_KIND: "no pod that it may cover is moved by choice",
    RIVAL_KIND: "pods are left to it as if it lacked those fields",
    CLAIM_KIND: _VOLUME_EFFECT,
    VOLUME_KIND: _VOLUME_EFFECT,
    CLASS_KIND: _VOLUME_EFFECT,
}
_LISTS_AT_ONCE = 16  # bounds the first pages that wait in memory


class Source:
    """The lists of one API server. Only requests go to the workers: `check_time` never does."""

    def __init__(
        self, transport: Transport, check_time: Callable[[], None], workers: Workers
    ) -> None:
        self._transport = transport
        self._check_time = check_time
        self._workers = workers
        self.has_rivals = True  # if not, the cluster's NodePools are Dunnage's own

    def listing(
        self,
        kind: str,
        fields: str = "",
        *,
        namespace: str = "",
        labels: str = "",
        projection: Projection | None = None,
    ) -> Listing:
        """Returns the objects of a kind that match a field selector and a label selector.

        The most numerous kinds are cut down to what their parsers read, or to `projection`.
        """
        group, _, resource = _PATHS[kind].rpartition("/")
        path = f"{group}/namespaces/{namespace}/{resource}" if namespace else _PATHS[kind]
        projection = projection or _PROJECTIONS.get(kind)
        return Listing(self._transport, path, fields, self._check_time, labels, projection)

    def start(self, *listings: Listing) -> tuple[Listing, ...]:
        """Fetches the first page of each list side by side, and returns the lists."""
        fetches = [listing.prefetch for listing in listings]
        for future in run_all(self._workers, fetches, check=self._check_time):
            future.result()
        return listings

    def items(self, listings: Sequence[Listing]) -> Iterator[Json]:
        """Yields the items of any number of lists, which are started several at a time."""
        for first in range(0, len(listings), _LISTS_AT_ONCE):
            for listing in self.start(*listings[first : first + _LISTS_AT_ONCE]):
                yield from listing

    def rivals(self, node_pools: Listing, problems: Problems) -> tuple[Rival, ...]:
        """Returns the NodePools of a Karpenter that still launches nodes."""
        try:
            pools = list(node_pools) if self.has_rivals else []
            # Claims are read second: one made just before its pool was stopped is still seen.
            claims = list(self.listing("Karpenter NodeClaim")) if pools else []
        except KubeError as error:
            if error.status == HTTPStatus.NOT_FOUND:  # Karpenter's CRDs are not installed
                return ()
            raise
        coming = pools_with_nodes_coming(claims)
        rivals = parse_kind(RIVAL_KIND, pools, lambda raw: rival_from(raw, coming), problems)
        return with_starting_claims(rivals, claims)


@collector_paused()
def parse_all(items: Iterable[Json], parse: Callable[[Json], T | None]) -> tuple[T, ...]:
    """Parses each item, and leaves out those for which `parse` returns None."""
    parsed = []
    for raw in items:
        try:
            if (value := parse(raw)) is not None:
                parsed.append(value)
        except Malformed as error:  # it lacks what every API server sends, such as a name
            raise KubeError(0, f"cannot read {key_of(raw)}: {error}") from error
    return tuple(parsed)


def by_name(name: str) -> str:
    """Returns the field selector for the object of this name, which may be any text."""
    escaped = name.replace("\\", "\\\\").replace(",", "\\,").replace("=", "\\=")
    return f"metadata.name={escaped}"


def parse_kind(
    kind: str, items: Iterable[Json], parse: Callable[[Json], T | None], problems: Problems
) -> tuple[T, ...]:
    """Parses each item. A faulty one is reported, and read without its faulty fields."""

    def parse_tolerantly(raw: Json) -> T | None:
        try:
            return parse(raw)
        except Malformed as error:
            problems.add(kind, key_of(raw), str(error), _EFFECTS[kind])
            with suppress(Malformed):
                return parse_without_faults(raw, parse, error)
            return None

    return parse_all(items, parse_tolerantly)


def parse_daemons(items: Iterable[Json], parser: PodParser, problems: Problems) -> tuple[Pod, ...]:
    """Returns the pod of each raw DaemonSet, less those that no machine could run."""
    daemons = []
    for daemon in parse_kind("DaemonSet", items, lambda raw: daemon_from(raw, parser), problems):
        if cause := impossible_request(daemon):
            problems.add("DaemonSet", daemon.key, cause, "new nodes keep no room for it")
        else:
            daemons.append(daemon)
    return tuple(daemons)


def add_volume_objects(
    volumes: Volumes, kind: str, items: Iterable[Json], problems: Problems
) -> None:
    """Records raw claims, volumes or storage classes, and marks those that cannot be read."""
    add = {
        CLAIM_KIND: volumes.add_claim,
        VOLUME_KIND: volumes.add_volume,
        CLASS_KIND: volumes.add_class,
    }
    parse_kind(kind, items, add[kind], problems)
    for key in problems.keys_of(kind):
        volumes.mark_unreadable(kind, key)


def report_unreadable(cluster: Cluster, problems: Problems) -> None:
    """Reports the objects that carry their own faults."""
    for kind, faults in (
        (BUDGET_KIND, [(pdb.key, pdb.unreadable) for pdb in cluster.budgets]),
        ("Node", [(node.name, node.unreadable) for node in cluster.nodes]),
        ("DaemonSet", [(daemon.key, daemon.unreadable) for daemon in cluster.daemons]),
        ("Pod", [(pod.key, pod.unreadable) for pod in cluster.pods if pod.unreadable]),
    ):
        for key, cause in faults:
            if cause:
                problems.add(kind, key, cause, _EFFECTS[kind])
