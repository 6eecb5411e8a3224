"""The pools, daemons and catalog that both sides of a comparison are given."""

import gzip
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache

from benchmarks.offerings import Offering, offerings_of
from benchmarks.workloads import SHARED_DATA, container
from dunnage.config.builtin_catalog import builtin_document
from dunnage.config.catalog import parse_catalog
from dunnage.config.loader import load_config
from dunnage.kube.manifests import cluster_from
from dunnage.kube.transport import Json
from dunnage.model import labels
from dunnage.model.catalog import Catalog
from dunnage.model.resources import NVIDIA_GPU
from dunnage.model.situation import Situation
from dunnage.model.supply import ClassSupply, Subnet, Supply

CATALOG_FILE = SHARED_DATA / "catalog-us-east-1.json.gz"
NOW = datetime(2026, 7, 20, tzinfo=UTC)
POOL_SIZES = {"open": None, "192-vcpu": 192, "32-vcpu": 32}  # the most vCPUs that a node may have

_DAEMONS = {
    "aws-node": (50, 0),
    "kube-proxy": (100, 0),
    "ebs-csi-node": (30, 120),
    "fluent-bit": (100, 200),
    "node-exporter": (50, 64),
}


@cache
def catalog_document() -> Json:
    """Returns AWS's list prices if that data is at hand, and otherwise the built-in catalog."""
    if CATALOG_FILE.exists():
        return dict(json.loads(gzip.decompress(CATALOG_FILE.read_bytes())))
    return builtin_document()


@cache
def catalog() -> Catalog:
    return parse_catalog(catalog_document())


def daemon_sets() -> list[Json]:
    """Returns five DaemonSets that most clusters have."""
    return _daemon_sets(_DAEMONS)


def all_daemons_as_one() -> Json:
    """Returns one DaemonSet with the requests of all five, which saves four pods on each node."""
    millicores, mib = map(sum, zip(*_DAEMONS.values(), strict=True))
    return _daemon_sets({"daemons": (millicores, mib)})[0]


def _daemon_sets(daemons: Mapping[str, tuple[int, int]]) -> list[Json]:
    return [
        {
            "apiVersion": "apps/v1",
            "kind": "DaemonSet",
            "metadata": {"name": name, "namespace": "kube-system"},
            "spec": {
                "selector": {"matchLabels": {"daemon": name}},
                "template": {
                    "metadata": {"labels": {"daemon": name}},
                    "spec": {
                        "containers": [container(name, *requests)],
                        "tolerations": [{"operator": "Exists"}],
                    },
                },
            },
        }
        for name, requests in daemons.items()
    ]


def _requirement(key: str, operator: str, *values: object) -> Json:
    return {"key": key, "operator": operator, "values": [str(value) for value in values]}


def _pool(name: str, requirements: list[Json], **template: object) -> Json:
    reference = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}
    spec = {"nodeClassRef": reference, "requirements": requirements, **template}
    return {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        "metadata": {"name": name},
        "spec": {"template": {"spec": spec}},
    }


def configuration(pool_size: str) -> list[Json]:
    """Returns the pool of Karpenter's getting-started guide, and a tainted one for NVIDIA GPUs."""
    instance = labels.INSTANCE_PREFIX
    shared = [
        _requirement(labels.ARCH, "In", "amd64"),
        _requirement(labels.CAPACITY_TYPE, "In", labels.ON_DEMAND),
        _requirement(f"{instance}generation", "Gt", 2),
    ]
    if most := POOL_SIZES[pool_size]:
        shared.append(_requirement(f"{instance}cpu", "Lt", most + 1))
    general = [_requirement(f"{instance}category", "In", "c", "m", "r")]
    gpu = [
        _requirement(f"{instance}gpu-manufacturer", "In", "nvidia"),
        _requirement(f"{instance}category", "In", "g", "p"),
    ]
    discovery = [{"tags": {"karpenter.sh/discovery": "bench"}}]
    node_class = {
        "apiVersion": "karpenter.k8s.aws/v1",
        "kind": "EC2NodeClass",
        "metadata": {"name": "default"},
        "spec": {
            "role": "node",
            "amiSelectorTerms": [{"alias": "al2023@latest"}],
            "subnetSelectorTerms": discovery,
            "securityGroupSelectorTerms": discovery,
        },
    }
    taints = [{"key": NVIDIA_GPU, "effect": "NoSchedule"}]
    return [
        _pool("general", shared + general),
        _pool("gpu", shared + gpu, taints=taints),
        node_class,
    ]


def situation_of(documents: list[Json], objects: Iterable[Json], sold: Catalog) -> Situation:
    """Returns the situation that `dunnage plan` would read: one subnet in each zone."""
    config = load_config(documents)
    subnets = tuple(Subnet(f"subnet-{zone}", zone) for zone in sold.zones)
    supply = Supply(dict.fromkeys(config.classes, ClassSupply(subnets)))
    return Situation(NOW, cluster_from(objects), config, sold, supply)


@cache
def offerings_in(pool_size: str) -> list[Offering]:
    """Returns what the pools can buy, with the room that `all_daemons_as_one` leaves on each."""
    situation = situation_of(configuration(pool_size), [all_daemons_as_one()], catalog())
    pools = situation.config.pools.values()
    return [offering for pool in pools for offering in offerings_of(situation, pool)]


def empty_cluster_with(pods: list[Json], pool_size: str, daemons: Sequence[Json] = ()) -> Situation:
    """Returns a cluster with no nodes and these pods pending, less any that no type holds.

    By default it has the five `daemon_sets`.
    """
    objects = [*(daemons or daemon_sets()), *pods]
    situation = situation_of(configuration(pool_size), objects, catalog())
    offerings = offerings_in(pool_size)
    shapes = {pod.shape for pod in situation.cluster.pods}
    held = {shape for shape in shapes if any(offering.holds(shape) for offering in offerings)}
    kept = tuple(pod for pod in situation.cluster.pods if pod.shape in held)
    return replace(situation, cluster=replace(situation.cluster, pods=kept))
