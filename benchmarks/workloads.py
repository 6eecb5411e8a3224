"""Seeded workloads, as plain Pod manifests in the order in which they arrive."""

import csv
from collections.abc import Callable, Iterator
from functools import cache
from itertools import count, islice
from pathlib import Path
from random import Random

from dunnage.kube.transport import Json
from dunnage.model.labels import HOSTNAME, ZONE
from dunnage.model.resources import NVIDIA_GPU, STORAGE

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"
OPENB_TRACE = SHARED_DATA / "openb" / "openb_pod_list_default.csv"
NAMESPACE = "bench"
ZONES = ("us-east-1a", "us-east-1b", "us-east-1c")


def container(name: str, millicores: int, mib: int, *, gib: int = 0, gpus: int = 0) -> Json:
    requests = {"cpu": f"{millicores}m", "memory": f"{mib}Mi"}
    if gib:
        requests[STORAGE] = f"{gib}Gi"
    resources = {"requests": requests}
    if gpus:
        requests[NVIDIA_GPU] = str(gpus)
        resources["limits"] = {NVIDIA_GPU: str(gpus)}
    return {"name": name, "image": f"example.com/{name}:1", "resources": resources}


def pod(name: str, labels: dict[str, str], *containers: Json, **spec: object) -> Json:
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": NAMESPACE, "labels": labels},
        "spec": {"containers": list(containers), **spec},
    }


def _spread(key: str, labels: dict[str, str]) -> list[Json]:
    selector = {"matchLabels": labels}
    rule = {"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule"}
    return [rule | {"labelSelector": selector}]


def _affinity(kind: str, key: str, labels: dict[str, str]) -> Json:
    term = {"topologyKey": key, "labelSelector": {"matchLabels": labels}}
    return {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def web(random: Random) -> Iterator[Json]:
    """Yields Deployments of 2 to 40 replicas. A third have a proxy; a third spread over zones."""
    for index in count():
        name = f"web-{index}"
        labels = {"app": name}
        millicores = random.choices([100, 250, 500, 1000, 2000], [3, 4, 4, 2, 1])[0]
        mib_per_core = random.choices([1024, 2048, 4096, 8192], [2, 4, 3, 1])[0]
        containers = [container("app", millicores, max(128, millicores * mib_per_core // 1000))]
        if random.random() < 1 / 3:
            containers.append(container("proxy", 100, 128))
        spread = random.random() < 1 / 3
        spec = {"topologySpreadConstraints": _spread(ZONE, labels)} if spread else {}
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": name}
        for replica in range(random.choices([2, 3, 6, 12, 20, 40], [4, 6, 5, 3, 2, 1])[0]):
            made = pod(f"{name}-{replica}", labels, *containers, **spec)
            made["metadata"]["ownerReferences"] = [owner | {"controller": True}]
            yield made


def highly_available(random: Random) -> Iterator[Json]:
    """Yields Deployments of 6 replicas, each with its own zone spread and host anti-affinity."""
    for index in count():
        name = f"service-{index}"
        labels = {"app": name}
        millicores = random.choice([100, 250, 500, 1000, 2000])
        app = container("app", millicores, random.choice([128, 256, 512, 1024, 2048, 4096]))
        spec = {
            "topologySpreadConstraints": _spread(ZONE, labels),
            "affinity": _affinity("podAntiAffinity", HOSTNAME, labels),
        }
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": name}
        for replica in range(6):
            made = pod(f"{name}-{replica}", labels, app, **spec)
            made["metadata"]["ownerReferences"] = [owner | {"controller": True}]
            yield made


def ci(random: Random) -> Iterator[Json]:
    """Yields jobs on seven sizes of runner, each with ephemeral storage and a helper container."""
    runners = [(1, 2, 2), (2, 4, 5), (2, 8, 5), (4, 8, 10), (4, 16, 10), (8, 16, 20), (8, 32, 40)]
    for index in count():
        cores, memory, storage = random.choices(runners, [5, 8, 3, 5, 2, 2, 1])[0]
        build = container("build", cores * 1000, memory * 1024, gib=storage)
        yield pod(f"job-{index}", {"app": "ci"}, build, container("helper", 100, 128))


def spark(random: Random) -> Iterator[Json]:
    """Yields applications of one driver and 4 to 64 executors. Half are kept to one zone."""
    for index in count():
        name = f"spark-{index}"
        spec = {"nodeSelector": {ZONE: random.choice(ZONES)}} if random.random() < 0.5 else {}
        cores = random.choice([2, 4, 4, 5])
        heap = cores * random.choice([2, 4, 4, 6, 7]) * 1024
        overhead = random.choice([1.1, 1.1, 1.4])  # Spark's defaults for the JVM and for Python
        driver = container("driver", 1000, int(4096 * overhead))
        executor = container("executor", cores * 1000, int(heap * overhead), gib=cores * 5)
        yield pod(f"{name}-driver", {"app": name}, driver, **spec)
        for number in range(random.choices([4, 8, 16, 32, 64], [3, 4, 4, 2, 1])[0]):
            yield pod(f"{name}-exec-{number}", {"app": name}, executor, **spec)


def disk_heavy(random: Random) -> Iterator[Json]:
    """Yields batch jobs that unpack 50 to 500 GiB each."""
    for index in count():
        cores = random.choice([1, 2, 2, 4, 8])
        mib = cores * random.choice([2, 4, 8]) * 1024
        storage = random.choices([50, 100, 200, 500], [4, 4, 3, 1])[0]
        unpack = container("unpack", cores * 1000, mib, gib=storage)
        yield pod(f"unpack-{index}", {"app": "unpack"}, unpack)


@cache
def openb_rows() -> tuple[dict[str, str], ...]:
    with OPENB_TRACE.open() as trace:
        return tuple(csv.DictReader(trace))


def openb_pod(name: str, row: dict[str, str]) -> Json:
    """Returns a row's pod. One that shares a GPU gets a whole one, as from the device plugin."""
    gpus = int(row["num_gpu"])
    task = container("task", int(row["cpu_milli"]), int(row["memory_mib"]), gpus=gpus)
    spec = {"tolerations": [{"key": NVIDIA_GPU, "operator": "Exists"}]} if gpus else {}
    return pod(name, {"app": "openb"}, task, **spec)


def _sample(random: Random, rows: list[dict[str, str]]) -> Iterator[Json]:
    """Yields the rows' pods at random. Every row is drawn once before any is drawn again."""
    for lap in count():
        for row in random.sample(rows, len(rows)):
            yield openb_pod(f"{row['name']}-{lap}", row)


def openb(random: Random) -> Iterator[Json]:
    """Yields from the 1,088 pods of Alibaba's trace that need no GPU."""
    return _sample(random, [row for row in openb_rows() if row["num_gpu"] == "0"])


def openb_gpu(random: Random) -> Iterator[Json]:
    """Yields from all 8,152 pods of Alibaba's trace."""
    return _sample(random, list(openb_rows()))


def five_way(random: Random) -> Iterator[Json]:
    """Yields the mix of constraints in Karpenter's own scheduling benchmark."""

    def drawn(key: str) -> dict[str, str]:
        return {key: random.choice("abcdefg")}

    for index in count():
        millicores = random.choice([100, 250, 500, 1000, 1500])
        app = container("app", millicores, random.choice([100, 256, 512, 1024, 2048, 4096]))
        labels = drawn("team")
        spec: Json = {}
        match index % 5:
            case 1:
                spec["topologySpreadConstraints"] = _spread(ZONE, drawn("team"))
            case 2:
                spec["topologySpreadConstraints"] = _spread(HOSTNAME, drawn("team"))
            case 3:
                labels = drawn("flock")
                spec["affinity"] = _affinity("podAffinity", ZONE, labels)
            case 4:
                labels = {"app": "loner"}
                spec["affinity"] = _affinity("podAntiAffinity", HOSTNAME, labels)
        yield pod(f"mix-{index}", labels, app, **spec)


def all_different(random: Random) -> Iterator[Json]:
    """Yields pods of which no two have one size, as when a vertical autoscaler sets requests."""
    seen = set()
    while True:
        size = random.randint(50, 4000), random.randint(64, 16384)
        if size not in seen:
            seen.add(size)
            yield pod(f"odd-{len(seen)}", {"app": "odd"}, container("app", *size))


Generator = Callable[[Random], Iterator[Json]]
WORKLOADS: dict[str, Generator] = {
    "web": web,
    "ci": ci,
    "spark": spark,
    "disk-heavy": disk_heavy,
    "openb": openb,
    "openb-gpu": openb_gpu,
    "five-way": five_way,
}


def draw(workload: Generator, size: int, seed: int) -> list[Json]:
    """Returns `size` pods of a workload, shuffled, since controllers create them side by side."""
    random = Random(f"{workload.__name__} {size} {seed}")
    pods = list(islice(workload(random), size))
    random.shuffle(pods)
    return pods
