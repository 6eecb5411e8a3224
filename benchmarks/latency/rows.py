"""Runs each scenario on a new world, and sets its figures against their targets in a table."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from benchmarks.latency import scenarios
from benchmarks.latency.recorder import percentile
from benchmarks.latency.seeding import catalog_with_spot, world_of
from benchmarks.reading.invocations import peak_mb
from benchmarks.setting import catalog_document
from dunnage_sandbox.cpu_time import CpuCosts
from dunnage_sandbox.delays import Delays
from dunnage_sandbox.lambdas import TIMEOUTS
from dunnage_sandbox.world import World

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


def _warm_world(nodes: int, delays: Delays, costs: CpuCosts) -> World:
    # As docs/deployment.md advises, a very large cluster gets time for its reviews.
    TIMEOUTS["reconciler"] = 300 if nodes <= 1000 else 600
    world = world_of(nodes, catalog_with_spot(), delays, costs)
    if nodes:
        scenarios.warm_up(world)
    world.run(20)
    return world


def steady_rows(nodes: int, delays: Delays, costs: CpuCosts, minutes: float) -> Iterator[str]:
    world = _warm_world(nodes, delays, costs)
    steady, targets = scenarios.steady(world, 60 * minutes), _targets(nodes)
    pods = _spread(steady.to_fleet, f"of {steady.refused:,} refused pods")
    for measure, waits, most, detail in (
        ("Unschedulable to Fleet call", steady.to_fleet, targets.to_fleet, pods),
        (
            "The same, with pods that first had room and lost it",
            steady.with_later_calls,
            targets.to_fleet,
            _spread(steady.with_later_calls, "pods"),
        ),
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


def burst_rows(nodes: int, delays: Delays, costs: CpuCosts) -> Iterator[str]:
    world = _warm_world(nodes, delays, costs)
    burst = scenarios.burst(world)
    detail = f"{burst.nodes} nodes in {burst.calls} calls"
    yield _row(nodes, "400 pods of 40 shapes to last Fleet call, s", burst.to_last_call, 60, detail)
    yield _row(nodes, "High-priority pod to Fleet call, s", burst.urgent, 12)


def never_quiet_rows(nodes: int, seed: int, costs: CpuCosts) -> Iterator[str]:
    minutes = _NO_PASS_SECONDS // 60 + 1
    world = _warm_world(nodes, Delays(seed=seed, pod_list=60), costs)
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


def memory_rows(nodes: int) -> Iterator[str]:
    peak = peak_mb(nodes, catalog_document())
    yield _row(nodes, "Peak memory, MB", peak, _targets(nodes).peak_mb)


def joined(run: Callable[[], Iterator[str]]) -> str:
    """Makes a run, and returns its rows as lines."""
    return "\n".join(run())
