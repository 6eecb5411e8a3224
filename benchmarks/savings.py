"""How long `dunnage savings` takes on an invented cluster, and how near its shortcuts come."""

import argparse
import json
import math
import resource
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from benchmarks.dumps import as_listed
from benchmarks.setting import CATALOG_FILE, NOW, configuration, daemon_sets
from benchmarks.speed import write_list
from benchmarks.workloads import NAMESPACE, ZONES, draw, web
from dunnage.kube.transport import Json
from dunnage.model import labels
from dunnage.model.resources import CPU, MEMORY, Resources
from dunnage_cli.savings.effort import Effort
from dunnage_cli.savings.start import without_delays
from dunnage_cli.savings.steady import settle
from dunnage_cli.sources import read_files

PODS_A_NODE = 30
# Each type's vCPUs and GiB. The pods ask for about half of that.
_TYPES = {"m5.8xlarge": (32, 128), "m6i.8xlarge": (32, 128), "r5.8xlarge": (32, 256)}
_GROUP_SHARE = 0.1  # of the nodes, which are a node group's


def cluster(nodes: int) -> list[Json]:
    """Returns nodes with web pods spread over them, some under budgets and a few never to move."""
    random = Random(nodes)
    made = [_node(number, is_in_group=number < nodes * _GROUP_SHARE) for number in range(nodes)]
    free = {
        node["metadata"]["name"]: Resources.parse(node["status"]["allocatable"]) for node in made
    }
    names = cycle(free)
    pods = sorted(draw(web, PODS_A_NODE * nodes, 0), key=lambda pod: pod["metadata"]["name"])
    for pod in pods:
        asked = [Resources.parse(one["resources"]["requests"]) for one in pod["spec"]["containers"]]
        need = Resources.total(asked)
        name = next(n for n in names if all(2 * need[r] < free[n][r] for r in (CPU, MEMORY)))
        free[name] -= need
        pod["spec"]["nodeName"] = name
    listed = [_running(pod) for pod in (*pods, *_daemon_pods(list(free)))]
    for pod in random.sample(listed[: len(pods)], math.ceil(nodes / 30)):
        pod["metadata"]["annotations"][labels.DO_NOT_DISRUPT] = "true"
    apps = sorted({pod["metadata"]["labels"]["app"] for pod in pods})
    return [*made, *listed, *daemon_sets(), *map(_budget, apps[::5])]


def _node(number: int, *, is_in_group: bool) -> Json:
    name, kind = (
        f"ip-10-0-{number // 200}-{number % 200}.ec2.internal",
        list(_TYPES)[number // 3 % 3],
    )
    (vcpus, gib), zone = _TYPES[kind], ZONES[number % 3]
    owner = {"eks.amazonaws.com/nodegroup": "legacy"} if is_in_group else {labels.POOL: "general"}
    own = {labels.HOSTNAME: name, labels.INSTANCE_TYPE: kind, labels.ZONE: zone, **owner}
    room = {
        "cpu": f"{vcpus * 1000 - 190}m",
        "memory": f"{gib * 920}Mi",
        "ephemeral-storage": "17Gi",
        "pods": 234,
    }
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": own | {labels.ARCH: "amd64", labels.OS: "linux"}},
        "status": {"allocatable": room},
    }


def _daemon_pods(nodes: list[str]) -> Iterator[Json]:
    for daemon in daemon_sets():
        name, template = daemon["metadata"]["name"], daemon["spec"]["template"]
        owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": name, "controller": True}
        for number, node in enumerate(nodes):
            metadata = {"name": f"{name}-{number}", "namespace": "kube-system"}
            yield {
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": template["metadata"] | metadata | {"ownerReferences": [owner]},
                "spec": template["spec"] | {"nodeName": node},
            }


def _running(pod: Json) -> Json:
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    return as_listed(pod) | {"status": status}


def _budget(app: str) -> Json:
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": app, "namespace": NAMESPACE},
        "spec": {"maxUnavailable": 1, "selector": {"matchLabels": {"app": app}}},
        "status": {"disruptionsAllowed": 1},
    }


def _write(folder: Path, nodes: int, placement: str) -> None:
    settings = {"apiVersion": "dunnage/v1", "kind": "Settings", "metadata": {"name": "default"}}
    settings["spec"] = {"placement": placement}
    folder.mkdir(parents=True, exist_ok=True)
    write_list(folder / "pools.json", [*configuration("32-vcpu"), settings])
    write_list(folder / "dump.json", cluster(nodes))


def _command(folder: Path, catalog: list[str]) -> str:
    """Returns a row of the table, with the CPU seconds of the whole process."""
    line = [sys.executable, "-m", "dunnage_cli", "savings", f"-f{folder}", *catalog, "-o", "json"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    report = json.loads(subprocess.check_output([*line, "--now", NOW.isoformat()]))
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    now, steady = report["now"], report["steady"]
    cells = (
        f"{after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime:.1f}",
        f"{now['hourlyCost']:,.2f}",
        f"{steady['hourlyCost']:,.2f}",
        f"{steady['evictions']:,}",
        str(len(report["options"])),
    )
    return " | ".join(cells)


def _gap(folder: Path) -> str:
    """Compares the steady state that the report finds with that of the planner's rounds alone."""
    situation = without_delays(read_files([str(folder)], None, None, NOW).situation)
    lines = []
    for name, shortcuts in (("The report", True), ("Rounds alone", False)):
        started = time.process_time()
        run = settle(situation, Effort(), shortcuts=shortcuts)
        cost = sum(claim.hourly_cost for claim in run.situation.claims)
        seconds = time.process_time() - started
        lines.append(f"{name}: ${cost:,.2f} an hour, {run.evictions:,} evictions, {seconds:.0f} s")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.savings", description=__doc__)
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--placement", choices=("Guided", "Scheduler"), default="Guided")
    parser.add_argument("--write", type=Path, metavar="FOLDER", help="only save the cluster")
    parser.add_argument("--gap", action="store_true", help="compare with a run without shortcuts")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        folder = options.write or Path(scratch)
        _write(folder, options.nodes, options.placement)
        if options.gap:
            print(_gap(folder))
        elif not options.write:
            print(
                f"{options.nodes:,} nodes and {PODS_A_NODE * options.nodes:,} pods, with daemons."
            )
            print("\n| Catalog | CPU seconds | $/hour now | Steady | Evictions | Options |")
            print("|---|--:|--:|--:|--:|--:|")
            print(f"| Built-in | {_command(folder, [])} |", flush=True)
            if CATALOG_FILE.exists():
                print(f"| us-east-1 | {_command(folder, ['--catalog', str(CATALOG_FILE)])} |")


if __name__ == "__main__":
    main()
