"""Dunnage's packing beside first-fit: planned cost, and settled cost on the real kube-scheduler."""

import argparse
import sys
import time
import tracemalloc
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import product
from pathlib import Path

from benchmarks.bound import lower_bound
from benchmarks.first_fit.scheduler import first_fit
from benchmarks.results import Case, Result, Side, failures, heading, row, summary
from benchmarks.setting import POOL_SIZES, catalog, empty_cluster_with
from benchmarks.settling import Planner, settle
from benchmarks.workloads import NAMESPACE, OPENB_TRACE, WORKLOADS, draw
from dunnage.kube.transport import Json
from dunnage.model.plan import Plan
from dunnage.model.situation import Situation
from dunnage.planning.provisioning import Provisioner
from tests.control_plane.rig.plane import ControlPlane, control_plane


def dunnage(situation: Situation) -> Plan:
    """Returns Dunnage's plan."""
    return Provisioner(situation).plan()


def compare(case: Case, plane: ControlPlane | None) -> Result:
    """Runs both planners on one case. Without a control plane, costs are as planned."""
    manifests = draw(WORKLOADS[case.workload], case.size, case.seed)
    situation = empty_cluster_with(manifests, case.pool)
    sides = (_measure(planner, situation, manifests, plane) for planner in (first_fit, dunnage))
    return Result(case, len(situation.cluster.pending), lower_bound(situation), *sides)


def _measure(
    planner: Planner, situation: Situation, manifests: list[Json], plane: ControlPlane | None
) -> Side:
    started = time.process_time()
    plan = planner(situation)
    side = Side(
        plan.hourly_cost, len(plan.launches), len(plan.unplaced), time.process_time() - started
    )
    if plane is None:
        return side
    settled = settle(plane, planner, situation, plan, manifests)
    return replace(side, settled=settled, peak_mb=_peak_mb(planner, situation))


def _peak_mb(planner: Planner, situation: Situation) -> float:
    """Returns a planner's peak memory, from a run of its own, since tracing slows it greatly."""
    tracemalloc.start()
    planner(situation)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e6


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.packing", description=__doc__)
    parser.add_argument("--planned", action="store_true", help="skip the control plane")
    parser.add_argument("--workload", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--size", nargs="+", type=_positive, default=[20, 200, 2000])
    parser.add_argument("--pool", nargs="+", choices=POOL_SIZES, default=list(POOL_SIZES))
    parser.add_argument("--seed", nargs="+", type=int, default=[0])
    parser.add_argument("--chart", type=Path, help="an .svg or .png file to draw")
    return parser.parse_args()


def _positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("a workload needs at least one pod")
    return int(text)


def _cases(arguments: argparse.Namespace) -> Iterator[Case]:
    workloads = arguments.workload
    if not OPENB_TRACE.exists():
        print(f"Skipping the openb workloads: there is no {OPENB_TRACE}.")
        workloads = [name for name in workloads if not name.startswith("openb")]
    for pool, workload, size, seed in product(
        arguments.pool, workloads, arguments.size, arguments.seed
    ):
        yield Case(workload, size, pool, seed)


def main() -> int:
    arguments = _arguments()
    cases = list(_cases(arguments))
    prices = "the built-in approximate" if catalog().approximate else catalog().priced_at
    print(f"{len(catalog().types)} instance types at {prices} prices. {heading()}")
    results = []
    with ExitStack() as stack:
        plane = None if arguments.planned else stack.enter_context(control_plane())
        if plane:
            namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}}
            plane.api.create([namespace])
        for case in cases:
            results.append(compare(case, plane))
            print(row(results[-1]), flush=True)
    faults = list(failures(results))
    print("", *summary(results), *faults, sep="\n")
    if arguments.chart and results:
        from benchmarks.chart import draw_chart  # matplotlib takes a second to import

        draw_chart(results, arguments.chart)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
