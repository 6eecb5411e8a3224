"""What inputs that could be cliffs cost `dunnage plan`, beside a plan for five pods."""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from benchmarks.setting import CATALOG_FILE, configuration, daemon_sets
from benchmarks.speed import plan_command, write_list
from benchmarks.workloads import all_different, draw, highly_available, web
from dunnage.kube.transport import Json
from dunnage.model import labels

_RUNS = 3
_POOLS = 200


def _one_pool() -> list[Json]:
    pool, _, node_class = configuration("open")
    return [pool, node_class, *daemon_sets()]


def five_pods() -> list[Json]:
    return [*_one_pool(), *draw(web, 5, 0)]


def deployments() -> list[Json]:
    """Returns 1,500 Deployments of 6 replicas, each with its own spread and anti-affinity."""
    return [*_one_pool(), *draw(highly_available, 9000, 0)]


def sizes() -> list[Json]:
    """Returns 500 pods of 500 sizes."""
    return [*_one_pool(), *draw(all_different, 500, 0)]


def like_pools() -> list[Json]:
    """Returns five pods, and pools that differ only in their names."""
    copies = [_named(_one_pool()[0], f"pool-{number}") for number in range(1, _POOLS)]
    return [*five_pods(), *copies]


def varied_pools() -> list[Json]:
    """Returns five pods, and pools that differ in requirements, labels, taints and class.

    There are 20 classes, each with its own size of disk. Half of the pools are tainted.
    """
    random = Random(0)
    classes = [_named(_one_pool()[1], f"class-{number}") for number in range(20)]
    for number, node_class in enumerate(classes):
        disk = {"volumeSize": f"{30 + 10 * number}Gi", "volumeType": "gp3"}
        node_class["spec"]["blockDeviceMappings"] = [{"deviceName": "/dev/xvda", "ebs": disk}]
    pools = [_named(_one_pool()[0], f"team-{number}") for number in range(1, _POOLS)]
    for number, pool in enumerate(pools):
        name, template = pool["metadata"]["name"], pool["spec"]["template"]
        template["metadata"] = {"labels": {"team": name}}
        template["spec"]["nodeClassRef"]["name"] = random.choice(classes)["metadata"]["name"]
        template["spec"]["requirements"] = list(_requirements(random))
        if number % 2:
            template["spec"]["taints"] = [{"key": "team", "value": name, "effect": "NoSchedule"}]
    return [*five_pods(), *classes, *pools]


def _requirements(random: Random) -> Iterator[Json]:
    choices = {
        labels.ARCH: ["amd64", "arm64"],
        labels.CAPACITY_TYPE: [labels.ON_DEMAND, labels.SPOT],
        f"{labels.INSTANCE_PREFIX}category": ["c", "m", "r"],
    }
    for key, values in choices.items():
        allowed = random.sample(values, random.randint(1, len(values)))
        yield {"key": key, "operator": "In", "values": allowed}
    for name, operator, bounds in (
        ("generation", "Gt", "2345"),
        ("cpu", "Lt", ("17", "65", "200")),
    ):
        key = labels.INSTANCE_PREFIX + name
        yield {"key": key, "operator": operator, "values": [random.choice(bounds)]}


def _named(document: Json, name: str) -> Json:
    return {**document, "metadata": {"name": name}}


INPUTS: dict[str, Callable[[], list[Json]]] = {
    "5 pods, 1 pool": five_pods,
    "1,500 Deployments of 6": deployments,
    f"5 pods, {_POOLS} like pools": like_pools,
    f"5 pods, {_POOLS} varied pools": varied_pools,
    "500 pods of 500 sizes": sizes,
}


def _seconds(folder: Path, catalog: Path | None) -> dict[str, float]:
    """Returns the least CPU seconds for each input. They take turns, so load slows all alike."""
    files = {}
    for name, documents in INPUTS.items():
        items, file = documents(), folder / f"{documents.__name__}.json"
        write_list(file, items)
        files[name] = file, sum(item["kind"] == "Pod" for item in items)
    runs = [
        {name: plan_command([file], pods, catalog) for name, (file, pods) in files.items()}
        for _ in range(_RUNS)
    ]
    return {name: min(run[name] for run in runs) for name in files}


def main() -> None:
    argparse.ArgumentParser(prog="python -m benchmarks.cliffs", description=__doc__).parse_args()
    catalogs = {"built-in": None} | ({"us-east-1": CATALOG_FILE} if CATALOG_FILE.exists() else {})
    print(f"CPU seconds of the whole command, the least of {_RUNS} runs.\n")
    print("| Input | Catalog | Seconds | Times the first |\n|---|---|--:|--:|")
    with TemporaryDirectory() as folder:
        for catalog, file in catalogs.items():
            seconds = _seconds(Path(folder), file)
            first = next(iter(seconds.values()))
            for name, taken in seconds.items():
                print(f"| {name} | {catalog} | {taken:.2f} | {taken / first:.1f} |", flush=True)


if __name__ == "__main__":
    main()
