"""Measures whole reconciler invocations on large clusters.

Run it with `python -m benchmarks.reading [--nodes 1000 10000] [--catalog FILE]`.
"""

import argparse
import gzip
import json
from pathlib import Path

from benchmarks.reading.invocations import measure
from benchmarks.reading.server import PODS_A_NODE


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.reading")
    parser.add_argument("--nodes", type=int, nargs="+", default=[1000, 5000])
    parser.add_argument("--catalog", type=Path, help="a .json.gz; the built-in one by default")
    options = parser.parse_args()
    catalog = options.catalog and json.loads(gzip.decompress(options.catalog.read_bytes()))
    print("| Nodes | Pods | Invocation | JSON read, MB | CPU seconds | Peak MB |")
    print("|--:|--:|---|--:|--:|--:|")
    for nodes in options.nodes:
        for cost in measure(nodes, catalog):
            print(
                f"| {nodes:,} | {nodes * PODS_A_NODE:,} | {cost.name} | {cost.json_mb:,.0f} "
                f"| {cost.cpu_seconds:.1f} | {cost.peak_mb:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
