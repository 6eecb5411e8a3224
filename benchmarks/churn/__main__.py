"""What Dunnage spends as pods come and go, beside first-fit that removes only empty nodes."""

import argparse
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import product
from statistics import fmean, quantiles

from benchmarks.bound import lower_bound
from benchmarks.churn.baseline import first_fit_planning
from benchmarks.churn.replay import Outcome, Replay
from benchmarks.churn.traces import HOUR, TRACES, Trace, shortened
from benchmarks.setting import POOL_SIZES, empty_cluster_with
from benchmarks.workloads import OPENB_TRACE
from dunnage.model.pools import Consolidation

PERIOD_HOURS = 4
_QUANTUM = 5  # seconds


def holdable(trace: Trace, pool_size: str) -> Trace:
    """Returns the trace without the pods that no allowed type holds."""
    situation = empty_cluster_with([task.pod for task in trace.tasks], pool_size)
    names = {pod.name for pod in situation.cluster.pods}
    return replace(
        trace, tasks=tuple(task for task in trace.tasks if task.pod["metadata"]["name"] in names)
    )


def bound(trace: Trace, pool_size: str, start: float, end: float) -> float:
    """Returns a lower bound, in dollars, on the cost of one period of the trace.

    The bound on packing is a linear programme, so it can be given all of a period's pod-time at
    once; moment by moment it could only come out higher.
    """
    situation = empty_cluster_with([task.pod for task in trace.tasks], pool_size)
    pods = {pod.name: pod for pod in situation.cluster.pods}
    quanta = []
    for task in trace.tasks:
        seconds = min(end, task.arrives + task.lasts) - max(start, task.arrives)
        quanta += [pods[task.pod["metadata"]["name"]]] * int(seconds // _QUANTUM)
    pooled = replace(situation, cluster=replace(situation.cluster, pods=tuple(quanta)))
    return lower_bound(pooled) * _QUANTUM / HOUR


def compare(trace: Trace, pool_size: str) -> tuple[Outcome, Outcome]:
    with ProcessPoolExecutor(2) as workers:
        baseline, ours = (workers.submit(side, trace, pool_size) for side in (_baseline, _ours))
        return baseline.result(), ours.result()


def _baseline(trace: Trace, pool_size: str) -> Outcome:
    with first_fit_planning():
        return Replay(pool_size, Consolidation.WHEN_EMPTY).play(trace)


def _ours(trace: Trace, pool_size: str) -> Outcome:
    return Replay(pool_size, Consolidation.WHEN_UNDERUTILIZED).play(trace)


def report(trace: Trace, pool_size: str, sides: Sequence[Outcome]) -> Iterator[str]:
    yield "| Hours | Bound $ | First-fit $ | Dunnage $ |\n|---|--:|--:|--:|"
    least = 0.0
    for hour in range(0, trace.hours, PERIOD_HOURS):
        is_last = hour + PERIOD_HOURS >= trace.hours
        start, end = hour * HOUR, math.inf if is_last else (hour + PERIOD_HOURS) * HOUR
        spent = [sum(bill.within(start, end) for bill in side.bills) for side in sides]
        costs = [bound(trace, pool_size, start, end), *spent]
        least += costs[0]
        hours = f"{hour} on" if is_last else f"{hour} to {hour + PERIOD_HOURS}"
        yield f"| {hours} | {' | '.join(f'{cost:.2f}' for cost in costs)} |"
    yield "\n| | Cost $ | ÷ bound | Launches | Evictions | Mean wait s | 99% wait s |"
    yield "|---|--:|--:|--:|--:|--:|--:|"
    for name, side in zip(("First-fit", "Dunnage"), sides, strict=True):
        yield (
            f"| {name} | {side.cost:.2f} | {side.cost / least:.2f} | {len(side.bills)}"
            f" | {side.evictions} | {fmean(side.waits):.0f}"
            f" | {quantiles(side.waits, n=100, method='inclusive')[-1]:.0f} |"
        )
    yield f"\nChange in cost: {sides[1].cost / sides[0].cost - 1:+.1%}\n"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.churn", description=__doc__)
    parser.add_argument("--trace", nargs="+", choices=TRACES, default=list(TRACES))
    parser.add_argument("--pool", nargs="+", choices=POOL_SIZES, default=["open"])
    parser.add_argument("--seed", nargs="+", type=int, default=[0])
    parser.add_argument("--hours", type=int, choices=range(4, 49, PERIOD_HOURS), default=48)
    arguments = parser.parse_args()
    for name, pool_size, seed in product(arguments.trace, arguments.pool, arguments.seed):
        if name == "openb" and not OPENB_TRACE.exists():
            print(f"Skipping openb: there is no {OPENB_TRACE}.")
            continue
        trace = holdable(shortened(TRACES[name](seed), arguments.hours), pool_size)
        print(f"{name}, {pool_size} pool, seed {seed}: {len(trace.tasks)} pods\n", flush=True)
        print(*report(trace, pool_size, compare(trace, pool_size)), sep="\n", flush=True)


if __name__ == "__main__":
    main()
