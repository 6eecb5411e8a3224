"""Checks that this checkout makes the same plans as a git revision, and prints what each costs.

    python scripts/compare_plans.py REVISION

Both sides run `dunnage plan -o json` on the same files: every example, and every benchmark
workload at 200 pods in each benchmark pool. It exits with 1 if any output differs by a byte.
With `--cliff NAME` they run only that input of `benchmarks.cliffs`, such as `sizes`.
"""

import argparse
import difflib
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from itertools import islice, product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
PODS = 200
NOW = "2026-08-03T12:00:00Z"
SOURCE_FOLDERS = ("layers/core", "cli", "sandbox")
DIFF_LINES = 20

# Runs in a process that imports one side's code, so it may use only what every revision has.
_DRIVER = """
import contextlib, io, json, runpy, sys, time
from dunnage.planning.provisioning import Provisioner

planning_seconds = 0.0

def timed(method):
    def call(*arguments, **keywords):
        global planning_seconds
        started = time.process_time()
        try:
            return method(*arguments, **keywords)
        finally:
            planning_seconds += time.process_time() - started
    return call

Provisioner.plan, Provisioner.what_if = timed(Provisioner.plan), timed(Provisioner.what_if)
outputs = {}
for name, arguments in json.load(sys.stdin).items():
    sys.argv = ["dunnage", *arguments]
    with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.suppress(SystemExit):
        runpy.run_module("dunnage_cli", run_name="__main__")
    outputs[name] = printed.getvalue()
json.dump([outputs, planning_seconds, time.process_time()], sys.stdout)
"""

Cases = dict[str, list[str]]  # a name for each: the command's arguments


class Run(NamedTuple):
    """What one side printed for each case, and the CPU seconds that all of them took."""

    outputs: dict[str, str]
    planning_seconds: float
    process_seconds: float


def cases(folder: Path) -> Cases:
    """Returns the commands to compare. The benchmarks' input files are written to `folder`."""
    examples = sorted(path for path in (ROOT / "examples").iterdir() if path.is_dir())
    inputs = {f"examples/{example.name}": ["-f", str(example)] for example in examples}
    inputs.update(_benchmark_inputs(folder))
    return {name: ["plan", *files, "--now", NOW, "-o", "json"] for name, files in inputs.items()}


def _benchmark_inputs(folder: Path) -> Iterator[tuple[str, list[str]]]:
    from benchmarks.setting import CATALOG_FILE, POOL_SIZES, configuration, daemon_sets
    from benchmarks.workloads import OPENB_TRACE, WORKLOADS, draw

    workloads = list(WORKLOADS)
    if not OPENB_TRACE.exists():
        print(f"Skipping the openb workloads: there is no {OPENB_TRACE}.")
        workloads = [name for name in workloads if not name.startswith("openb")]
    catalog = ["--catalog", str(CATALOG_FILE)] if CATALOG_FILE.exists() else []
    for workload, pool in product(workloads, POOL_SIZES):
        items = [*configuration(pool), *daemon_sets(), *draw(WORKLOADS[workload], PODS, 0)]
        file = folder / f"{workload}-{pool}.json"
        file.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
        yield f"{workload}, {pool} pool", ["-f", str(file), *catalog]


def cliff_case(folder: Path, name: str) -> Cases:
    """Returns the command for one input of `benchmarks.cliffs`, which is written to `folder`."""
    from benchmarks.cliffs import INPUTS
    from benchmarks.setting import CATALOG_FILE
    from benchmarks.speed import write_list

    inputs = {documents.__name__: documents for documents in INPUTS.values()}
    if name not in inputs:
        sys.exit(f"There is no input {name!r}. Choose from {', '.join(inputs)}.")
    write_list(file := folder / f"{name}.json", inputs[name]())
    catalog = ["--catalog", str(CATALOG_FILE)] if CATALOG_FILE.exists() else []
    return {name: ["plan", "-f", str(file), *catalog, "--now", NOW, "-o", "json"]}


def unpack(revision: str, folder: Path) -> None:
    """Writes the files of a git revision to `folder`."""
    command = ["git", "archive", "--end-of-options", revision]
    archive = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=False)
    if archive.returncode:
        sys.exit(f"git cannot unpack {revision!r}.")
    folder.mkdir()
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)


def run(tree: Path, commands: Cases) -> Run:
    """Runs every command with the code in `tree`, in one process."""
    path = os.pathsep.join(str(tree / folder) for folder in SOURCE_FOLDERS)
    printed = subprocess.check_output(
        [sys.executable, "-c", _DRIVER],
        input=json.dumps(commands).encode(),
        cwd=tree,
        env=os.environ | {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"},
    )
    return Run(*json.loads(printed))


def difference(before: str, after: str) -> str:
    """Returns why two outputs do not count as the same plan, or "" if they do."""
    if not before or not after:
        return "no plan was printed"
    if before == after:
        return ""
    old, new = (json.dumps(json.loads(text), indent=1).splitlines() for text in (before, after))
    lines = difflib.unified_diff(old, new, lineterm="", n=1)
    return "\n".join(["differs", *islice(lines, 2, DIFF_LINES)])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("revision")
    parser.add_argument("--runs", type=int, choices=range(1, 10), default=3, metavar="1-9")
    parser.add_argument("--cliff", metavar="NAME")
    arguments = parser.parse_args()
    with TemporaryDirectory() as name:
        folder = Path(name)
        unpack(arguments.revision, folder / "revision")
        commands = cliff_case(folder, arguments.cliff) if arguments.cliff else cases(folder)
        # The sides take turns, so that a busy machine slows both alike.
        pairs = [
            (run(folder / "revision", commands), run(ROOT, commands)) for _ in range(arguments.runs)
        ]
    before, after = pairs[0]
    faults = {case: difference(before.outputs[case], after.outputs[case]) for case in commands}
    for case, fault in faults.items():
        print(f"{case}: {fault or 'same'}")
    print(f"\nCPU seconds for {len(commands)} plans, the least of {arguments.runs} runs:")
    for side, runs in zip(
        (arguments.revision, "this checkout"), zip(*pairs, strict=True), strict=True
    ):
        planning = min(result.planning_seconds for result in runs)
        process = min(result.process_seconds for result in runs)
        print(f"{side}: {planning:.3f} in the provisioner, {process:.2f} in all")
    return int(any(faults.values()))


if __name__ == "__main__":
    sys.path.insert(0, str(ROOT))  # for the benchmarks, which are not installed
    sys.exit(main())
