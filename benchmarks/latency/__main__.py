"""Measures how long urgent work waits, through the real handlers, with delays and CPU counted.

Run it with `python -m benchmarks.latency [--parts steady burst never-quiet memory]`.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from multiprocessing import get_context

from benchmarks.latency import decoding, rows
from benchmarks.latency.seeding import catalog_with_spot
from dunnage_sandbox.cpu_time import CpuCosts
from dunnage_sandbox.delays import Delays

_PARTS = ("steady", "burst", "never-quiet", "memory")


def _runs(options: argparse.Namespace, costs: CpuCosts) -> Iterator[Callable[[], Iterator[str]]]:
    """Yields the runs that were asked for, the longest first. Each yields its rows."""
    delays, parts, sizes = Delays(seed=options.seed), options.parts or _PARTS, options.nodes
    for nodes in sorted(sizes, reverse=True) if "steady" in parts else ():
        yield partial(rows.steady_rows, nodes, delays, costs, options.minutes)
    if "never-quiet" in parts:
        yield partial(rows.never_quiet_rows, min(sizes), options.seed, costs)
    for nodes in sizes if "memory" in parts else ():
        yield partial(rows.memory_rows, nodes)
    for nodes in (0, min(sizes)) if "burst" in parts else ():
        yield partial(rows.burst_rows, nodes, delays, costs)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.latency")
    parser.add_argument("--parts", nargs="+", choices=_PARTS, help="all of them by default")
    parser.add_argument("--nodes", type=int, nargs="+", default=[1000, 5000])
    parser.add_argument("--minutes", type=float, default=8, help="of steady churn")
    parser.add_argument("--processes", type=int, help="by default, one for each CPU")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    costs = decoding.measure(catalog_with_spot())
    for unit, table in (("a call", costs.per_call), ("an item", costs.per_item)):
        figures = (f"{name or 'other'} {1000 * seconds:.3f}" for name, seconds in table.items())
        print(f"CPU ms that the real clients add to {unit}: {', '.join(figures)}")
    print("\n| Nodes | Measure | Result | At most | |\n|--:|---|--:|--:|---|")
    with get_context("spawn").Pool(options.processes, maxtasksperchild=1) as pool:
        for lines in pool.imap_unordered(rows.joined, _runs(options, costs)):
            print(lines, flush=True)


if __name__ == "__main__":
    main()
