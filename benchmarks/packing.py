"""Dunnage's packing beside first-fit: planned cost, and settled cost on the real kube-scheduler."""

import argparse
import json
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict, replace
from datetime import timedelta
from functools import cached_property
from itertools import product
from pathlib import Path

from benchmarks.bound import lower_bound
from benchmarks.first_fit.index import PoolIndex
from benchmarks.first_fit.scheduler import first_fit
from benchmarks.results import Case, Result, Side, failures, heading, result_from, row, summary
from benchmarks.setting import (
    POOL_SIZES,
    all_daemons_as_one,
    catalog,
    empty_cluster_with,
    offerings_in,
)
from benchmarks.settling import Planner, settle
from benchmarks.stepped_plane import SteppedPlane, stepped_plane
from benchmarks.workloads import NAMESPACE, OPENB_TRACE, WORKLOADS, draw
from dunnage.model.claims import ARRIVING
from dunnage.model.plan import Plan
from dunnage.model.situation import Situation
from dunnage.planning.provisioning import Provisioner
from tests.control_plane.rig.stack import shipped_rbac

_TO_BIND = timedelta(seconds=1)  # a step of the benchmark's clock


def dunnage(situation: Situation) -> Plan:
    """Returns Dunnage's plan."""
    return Provisioner(situation).plan()


class PatientFirstFit:
    """First-fit that buys only once the scheduler has had every node of its last purchase.

    Packing the waiting pods again onto booting nodes could only make it buy more than it needs.
    """

    def __init__(self) -> None:
        self._indexes: dict[object, list[PoolIndex]] = {}  # they are slow to build

    def __call__(self, situation: Situation) -> Plan:
        if not situation.cluster.pending or any(
            claim.state in ARRIVING
            or (claim.ready_at and claim.ready_at + _TO_BIND > situation.now)
            for claim in situation.claims
        ):
            return Plan()
        pools = situation.config.pools.values()
        subnets = (supply.subnets for supply in situation.supply.classes.values())
        key = *(pool.requirements for pool in pools), *(one.id for own in subnets for one in own)
        if key not in self._indexes:
            self._indexes[key] = [PoolIndex(situation, pool) for pool in pools]
        return first_fit(situation, self._indexes[key])


class Comparison:
    """Measures both planners on one case after another, and starts a control plane if it must."""

    def __init__(self, stack: ExitStack, *, settles_baseline: bool, settles_ours: bool) -> None:
        self._stack, self._first_fit = stack, PatientFirstFit()
        self._settles_baseline, self._settles_ours = settles_baseline, settles_ours

    def result(self, case: Case, saved: Result | None) -> Result:
        """Returns a case's result. A side that has been saved is run again only to settle it."""
        baseline = saved and _kept(saved.baseline, self._settles_baseline)
        ours = saved and _kept(saved.ours, self._settles_ours)
        if saved and baseline and ours:
            return saved
        drawn = draw(WORKLOADS[case.workload], case.size, case.seed)
        situation = empty_cluster_with(drawn, case.pool, [all_daemons_as_one()])
        held = {pod.name for pod in situation.cluster.pending}
        pods = [pod for pod in drawn if pod["metadata"]["name"] in held]

        def measure(planner: Planner, settles: bool, is_guided: bool) -> Side:
            if settles:
                settled = settle(self._plane, planner, pods, case.pool, is_guided=is_guided)
                return Side(settled.first_plan, settled.nodes, settled.stranded, settled)
            settings = replace(situation.config.settings, is_guided=is_guided)
            plan = planner(replace(situation, config=replace(situation.config, settings=settings)))
            return Side(plan.hourly_cost, len(plan.launches), len(plan.unplaced))

        return Result(
            case,
            len(pods),
            saved.bound if saved else lower_bound(situation, offerings_in(case.pool)),
            baseline or measure(self._first_fit, self._settles_baseline, is_guided=False),
            ours or measure(dunnage, self._settles_ours, case.is_guided),
        )

    @cached_property
    def _plane(self) -> SteppedPlane:
        plane = self._stack.enter_context(stepped_plane())
        self._stack.enter_context(shipped_rbac(plane))
        plane.api.create(
            [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}}]
        )
        return plane


def _kept(side: Side, is_to_settle: bool) -> Side | None:
    return side if side.settled or not is_to_settle else None


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.packing", description=__doc__)
    parser.add_argument("--planned", action="store_true", help="skip the control plane")
    parser.add_argument("--planned-baseline", action="store_true", help="skip it for first-fit")
    parser.add_argument("--unguided", action="store_true", help="leave Dunnage's pods unguided too")
    parser.add_argument("--workload", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--size", nargs="+", type=_positive, default=[20, 200, 2000])
    parser.add_argument("--pool", nargs="+", choices=POOL_SIZES, default=list(POOL_SIZES))
    parser.add_argument("--seed", nargs="+", type=int, default=[0])
    parser.add_argument("--chart", type=Path, help="an .svg or .png file to draw")
    parser.add_argument("--save", type=Path, help="a file of results, which a later run resumes")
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
        yield Case(workload, size, pool, seed, not arguments.unguided)


def _results(arguments: argparse.Namespace) -> Iterator[Result]:
    """Yields each case's result, and adds those that are new to the file, if there is one."""
    file = arguments.save
    lines = file.read_text().splitlines() if file and file.exists() else ()
    saved = {result.case: result for result in map(result_from, map(json.loads, lines))}
    with ExitStack() as stack:
        comparison = Comparison(
            stack,
            settles_baseline=not (arguments.planned or arguments.planned_baseline),
            settles_ours=not arguments.planned,
        )
        for case in _cases(arguments):
            result = comparison.result(case, saved.get(case))
            if file and result is not saved.get(case):
                with file.open("a") as results:
                    print(json.dumps(asdict(result)), file=results)
            yield result


def main() -> int:
    arguments = _arguments()
    prices = "the built-in approximate" if catalog().approximate else catalog().priced_at
    print(f"{len(catalog().types)} instance types at {prices} prices. {heading()}")
    results = []
    for result in _results(arguments):
        results.append(result)
        print(row(result), flush=True)
    faults = list(failures(results))
    print("", *summary(results), *faults, sep="\n")
    if arguments.chart and results:
        from benchmarks.chart import draw_chart  # matplotlib takes a second to import

        draw_chart(results, arguments.chart)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
