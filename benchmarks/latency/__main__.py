"""Measures how long urgent work waits, through the real handlers, with delays and CPU counted.

Run it with `python -m benchmarks.latency [--parts steady burst never-quiet memory]`.
"""

import argparse
import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import median

from benchmarks.latency import decoding, scenarios
from benchmarks.latency.recorder import percentile
from benchmarks.latency.seeding import catalog_with_spot, world_of
from dunnage_sandbox.cpu_time import CpuCosts
from dunnage_sandbox.delays import Delays
from dunnage_sandbox.world import World

_PARTS = ("steady", "burst", "never-quiet", "memory")
_NO_PASS_SECONDS = 600  # the alarm's


@dataclass(frozen=True)
class Targets:
    """The most that each measure may be on a cluster of some size, in seconds or MB."""

    to_fleet: float
    to_eviction: float
    to_open: float
    peak_mb: float


def _targets(nodes: int) -> Targets:
    return Targets(10, 10, 5, 400) if nodes <= 1000 else Targets(30, 10, 15, 1000)


def _row(nodes: int, measure: str, value: float, most: float | None, detail: str = "") -> str:
    target = "" if most is None else f"{most:,}" + " MISSED" * (value > most)
    return f"| {nodes:,} | {measure} | {value:,.1f} | {target} | {detail} |"


def _spread(waits: Sequence[float], what: str) -> str:
    return f"{len(waits):,} {what}; median {median(waits):.1f}, worst {max(waits):.1f}"


@contextmanager
def _warm_world(nodes: int, delays: Delays, costs: CpuCosts) -> Iterator[World]:
    world = world_of(nodes, catalog_with_spot(), delays, costs)
    if nodes:
        scenarios.warm_up(world)
    world.run(20)
    yield world
    for invocation in world.lambdas.invocations:
        invocation.task.kill()
    gc.unfreeze()


def _steady(nodes: int, delays: Delays, costs: CpuCosts, minutes: float) -> Iterator[str]:
    with _warm_world(nodes, delays, costs) as world:
        steady, targets = scenarios.steady(world, 60 * minutes), _targets(nodes)
    pods = _spread(steady.to_fleet, f"of {steady.refused:,} refused pods")
    for measure, waits, most, detail in (
        ("Unschedulable to Fleet call", steady.to_fleet, targets.to_fleet, pods),
        ("Node Ready to open", steady.ready_to_open, targets.to_open, ""),
        ("Node joined to open", steady.joined_to_open, None, ""),
    ):
        value = percentile(waits, 0.95)
        yield _row(nodes, f"{measure}, 95%, s", value, most, detail or _spread(waits, "nodes"))
    worst, detail = max(steady.to_eviction), _spread(steady.to_eviction, "warnings")
    yield _row(
        nodes, "Spot warning to first eviction, worst, s", worst, targets.to_eviction, detail
    )
    yield _row(nodes, "Reviews finished", steady.reviews, None, f"in {minutes:g} minutes")


def _burst(nodes: int, delays: Delays, costs: CpuCosts) -> Iterator[str]:
    with _warm_world(nodes, delays, costs) as world:
        burst = scenarios.burst(world)
    detail = f"{burst.nodes} nodes"
    yield _row(nodes, "400 pods of 40 shapes to last Fleet call, s", burst.to_last_call, 60, detail)
    yield _row(nodes, "High-priority pod to Fleet call, s", burst.urgent, 12)


def _never_quiet(nodes: int, seed: int, costs: CpuCosts, minutes: float) -> Iterator[str]:
    with _warm_world(nodes, Delays(seed=seed, pod_list=60), costs) as world:
        run = scenarios.never_quiet(world, 60 * minutes)
    launches = f"{_spread(run.to_fleet, 'pods')}; {run.nodes} nodes launched"
    for measure, value, most, detail in (
        ("unschedulable to Fleet call, 95%, s", percentile(run.to_fleet, 0.95), None, launches),
        ("warning to first eviction, worst, s", max(run.to_eviction), 10, ""),
        ("longest gap between metrics, s", run.metrics_gap, 60, ""),
        ("longest gap between good passes, s", run.passes_gap, _NO_PASS_SECONDS, ""),
        ("reviews finished", run.reviews, None, f"in {minutes:g} minutes"),
    ):
        yield _row(nodes, f"Never quiet: {measure}", value, most, detail)


def _rows(options: argparse.Namespace, costs: CpuCosts) -> Iterator[str]:
    delays, parts, sizes = Delays(seed=options.seed), options.parts or _PARTS, options.nodes
    for nodes in sizes if "steady" in parts else ():
        yield from _steady(nodes, delays, costs, options.minutes)
    for nodes in (0, sizes[0]) if "burst" in parts else ():
        yield from _burst(nodes, delays, costs)
    if "never-quiet" in parts:
        yield from _never_quiet(sizes[0], options.seed, costs, options.minutes)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.latency")
    parser.add_argument("--parts", nargs="+", choices=_PARTS, help="all of them by default")
    parser.add_argument("--nodes", type=int, nargs="+", default=[1000, 5000])
    parser.add_argument("--minutes", type=float, default=11, help="of churn, on the timeline")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    costs = decoding.measure(catalog_with_spot())
    for unit, table in (("a call", costs.per_call), ("an item", costs.per_item)):
        figures = (f"{name or 'other'} {1000 * seconds:.3f}" for name, seconds in table.items())
        print(f"CPU ms that the real clients add to {unit}: {', '.join(figures)}")
    print("\n| Nodes | Measure | Result | At most | |\n|--:|---|--:|--:|---|")
    for row in _rows(options, costs):
        print(row, flush=True)


if __name__ == "__main__":
    main()
