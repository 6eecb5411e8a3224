"""How long planning takes: beside the baseline, as a whole command, and as the input grows."""

import argparse
import gc
import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.dumps import as_listed
from benchmarks.first_fit.scheduler import first_fit
from benchmarks.packing import dunnage
from benchmarks.setting import CATALOG_FILE, configuration, daemon_sets, empty_cluster_with
from benchmarks.settling import Planner
from benchmarks.workloads import Generator, all_different, ci, draw, five_way, spark, web

_RUNS = 3
_POOL = "open"
_LOAD = """
import json, sys, time
with open(sys.argv[1]) as dump:
    started = time.process_time()
    loaded = json.load(dump)
    print(time.process_time() - started)
"""


class Ratio(NamedTuple):
    """One row of the table: a measured time, and the time that it is compared with."""

    what: str
    seconds: float
    against: str
    other_seconds: float

    def __str__(self) -> str:
        share = self.seconds / self.other_seconds
        cells = (
            self.what,
            f"{self.seconds:.2f}",
            self.against,
            f"{self.other_seconds:.2f}",
            f"{share:.2f}" if share < 1 else f"{share:.1f}",
        )
        return f"| {' | '.join(cells)} |"


def _median(measure: Callable[[], float]) -> float:
    return median(measure() for _ in range(_RUNS))


def _planning(planner: Planner, workload: Generator, size: int) -> float:
    def once() -> float:
        # Read afresh, so that nothing a run has cached on the pods serves the next.
        situation = empty_cluster_with(draw(workload, size, 0), _POOL)
        gc.collect()
        started = time.process_time()
        plan = planner(situation)
        seconds = time.process_time() - started
        _check_placed(sum(len(launch.pods) for launch in plan.launches), size)
        return seconds

    return _median(once)


def _check_placed(placed: int, size: int) -> None:
    if placed != size:
        raise SystemExit(f"A plan holds {placed} of {size} pods, so its time means nothing.")


def _name(workload: Generator) -> str:
    return workload.__name__.replace("_", "-")


def baseline() -> Iterator[Ratio]:
    """Compares Dunnage's planning time with first-fit's."""
    theirs, ours = (_planning(planner, five_way, 10_000) for planner in (first_fit, dunnage))
    yield Ratio("First-fit, 10,000 five-way pods", theirs, "Dunnage", ours)


def growth() -> Iterator[Ratio]:
    """Compares the time for 20,000 pods with that for 2,000."""
    for workload in (web, ci, spark, five_way):
        many, few = (_planning(dunnage, workload, size) for size in (20_000, 2_000))
        yield Ratio(f"20,000 {_name(workload)} pods", many, "2,000", few)


def variety() -> Iterator[Ratio]:
    """Measures what pods of all different sizes add to the time."""
    odd = _planning(dunnage, all_different, 5_000)
    yield Ratio("5,000 pods of 5,000 sizes", odd, "5,000 web pods", _planning(dunnage, web, 5_000))
    yield Ratio(
        "5,000 pods of 5,000 sizes", odd, "first-fit", _planning(first_fit, all_different, 5_000)
    )


def command() -> Iterator[Ratio]:
    """Compares the whole `dunnage plan` command with parsing its input."""
    size, catalog = 20_000, CATALOG_FILE if CATALOG_FILE.exists() else None
    for workload in (web, five_way):
        with TemporaryDirectory() as folder:
            pools, dump = Path(folder, "pools.json"), Path(folder, "pods.json")
            write_list(pools, configuration(_POOL) + daemon_sets())
            write_list(dump, [as_listed(pod) for pod in draw(workload, size, 0)])
            kb_a_pod = dump.stat().st_size / size / 1000
            yield Ratio(
                f"`dunnage plan`, {size:,} {_name(workload)} pods of {kb_a_pod:.1f} KB",
                _median(partial(plan_command, [pools, dump], size, catalog)),
                "`json.load`",
                _median(partial(_json_load, dump)),
            )


def write_list(path: Path, items: list[dict[str, object]]) -> None:
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))


def _json_load(dump: Path) -> float:
    """Returns the CPU seconds of `json.load` alone, in a fresh interpreter."""
    return float(subprocess.check_output([sys.executable, "-c", _LOAD, dump]))


def plan_command(files: list[Path], size: int, catalog: Path | None) -> float:
    """Returns the CPU seconds of the whole process, from its start to the plan's last byte."""
    arguments = ["plan", *(f"-f{file}" for file in files), "-o", "json"]
    if catalog:
        arguments += ["--catalog", str(catalog)]
    # An installed command has its bytecode. Here the first run writes it, which the median hides.
    env = os.environ | {"PYTHONPYCACHEPREFIX": str(files[0].parent), "PYTHONDONTWRITEBYTECODE": ""}
    before = _seconds_of_children()
    line = [sys.executable, "-m", "dunnage_cli", *arguments]
    run = subprocess.run(line, env=env, capture_output=True, text=True, check=False)
    seconds = _seconds_of_children() - before
    if run.returncode:
        raise SystemExit(run.stderr)
    _check_placed(sum(len(launch["pods"]) for launch in json.loads(run.stdout)["launches"]), size)
    return seconds


def _seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parts = {part.__name__: part for part in (baseline, command, growth, variety)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    chosen = parser.parse_args().only
    print(f"CPU seconds, the median of {_RUNS} runs.\n")
    print("| Measured | Seconds | Against | Seconds | Ratio |\n|---|--:|---|--:|--:|")
    for name in chosen:
        for ratio in parts[name]():
            print(ratio, flush=True)


if __name__ == "__main__":
    main()
