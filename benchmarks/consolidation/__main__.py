"""What consolidation saves and evicts, on a cluster left by unguided placement and under swings."""

import argparse
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import product

from benchmarks.consolidation.real_scheduler import MirroredCluster
from benchmarks.consolidation.rounds import Consolidating, Round
from benchmarks.consolidation.swing import swing
from benchmarks.setting import POOL_SIZES, empty_cluster_with
from benchmarks.workloads import NAMESPACE, OPENB_TRACE, WORKLOADS, draw
from dunnage.model.pools import Consolidation
from dunnage_sandbox import manifests
from tests.control_plane.rig.plane import control_plane

_SWING = "swing"


def consolidate(workload: str, seed: int, arguments: argparse.Namespace) -> Iterator[str]:
    """Yields the lines of the report on one workload."""
    pods = draw(WORKLOADS[workload], arguments.pods, seed)
    held = {pod.name for pod in empty_cluster_with(pods, arguments.pool).cluster.pods}
    pods = [pod for pod in pods if pod["metadata"]["name"] in held]
    run = Consolidating(pods, arguments.pool, MirroredCluster)
    nodes = len(run.world.ec2.live())
    yield f"{workload}, seed {seed}: {len(pods)} pods on {nodes} nodes, start {run.digest}"
    settings = [manifests.settings(placement="Guided")] if arguments.guided else []
    with ExitStack() as stack:
        if arguments.real_scheduler:
            plane = stack.enter_context(control_plane())
            namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}}
            plane.api.create([namespace])
            stack.enter_context(plane.scheduler())
            assert isinstance(run.world.cluster, MirroredCluster)
            run.world.cluster.use_real_scheduler(plane.api)
        yield from _report(run, run.rounds(arguments.hours, *settings))


def _report(run: Consolidating, rounds_to_come: Iterable[Round]) -> Iterator[str]:
    yield "\n| Round | Moves | Promised $/h | Saved $/h | Saved so far | Evicted so far |"
    yield "|--:|--:|--:|--:|--:|--:|"
    before, rounds, evictions = run.hourly_cost, [], 0
    for each in rounds_to_come:
        rounds.append(each)
        evictions += each.evictions
        amounts = f"{each.promised:.3f} | {each.saved:.3f} | {before - run.hourly_cost:.3f}"
        yield f"| {len(rounds)} | {each.moves} | {amounts} | {evictions} |"
    kept = sum(each.moves for each in rounds if each.has_kept_its_promise)
    yield f"\n${before:.2f} to ${run.hourly_cost:.2f} an hour, with {evictions} evictions."
    yield f"{kept} of {sum(each.moves for each in rounds)} moves saved what they promised.\n"


def swings() -> Iterator[str]:
    """Yields the lines of the report on a Deployment that swings for three hours."""
    yield "| Replicas | cpu | Policy | Cost $ | Launches | Evictions |\n|---|--:|---|--:|--:|--:|"
    policies = Consolidation.WHEN_EMPTY, Consolidation.WHEN_UNDERUTILIZED
    for replicas, cpu, policy in product(((10, 20), (20, 10)), ("500m", "1"), policies):
        swung = swing(policy, replicas=replicas, cpu=cpu)
        case = f"{replicas[0]}, {replicas[1]}, ... | {cpu} | {policy}"
        yield f"| {case} | {swung.cost:.3f} | {swung.launches} | {swung.evictions} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.consolidation", description=__doc__)
    cases = ["ci", "spark", "openb", _SWING]
    parser.add_argument("--workload", nargs="+", choices=[*WORKLOADS, _SWING], default=cases)
    parser.add_argument("--pool", choices=POOL_SIZES, default="32-vcpu")
    parser.add_argument("--pods", type=int, default=300)
    parser.add_argument("--hours", type=float, default=4, help="after which no round starts")
    parser.add_argument("--seed", nargs="+", type=int, default=[0])
    parser.add_argument("--guided", action="store_true", help="consolidate under guided placement")
    parser.add_argument("--real-scheduler", action="store_true", help="let it place evicted pods")
    arguments = parser.parse_args()
    for workload, seed in product(arguments.workload, arguments.seed):
        if workload.startswith("openb") and not OPENB_TRACE.exists():
            print(f"Skipping {workload}: there is no {OPENB_TRACE}.")
            continue
        for line in swings() if workload == _SWING else consolidate(workload, seed, arguments):
            print(line, flush=True)


if __name__ == "__main__":
    main()
