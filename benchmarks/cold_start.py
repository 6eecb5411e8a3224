"""How long each function takes to import, from the built layer alone, on Lambda's Python."""

import json
import os
import platform
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

ROOT = Path(__file__).parents[1]
FUNCTIONS = ("reconciler", "watcher", "interruption", "catalog")

_LAYER = ROOT / "layers" / "core"
_RUNS = 7
_PROBE = """
import sys, time
sys.path[:0] = sys.argv[1:]
started = time.process_time()
from app import handler
seconds = time.process_time() - started
import json, re
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())
print(json.dumps([seconds, int(peak[1]) / 1024, list(sys.modules)]))
"""


@dataclass(frozen=True, slots=True)
class Import:
    """The cost of importing one function's handler, and the modules that it loads."""

    cpu_seconds: float
    peak_mb: float
    modules: Sequence[str]


def build_host_layer(folder: Path) -> None:
    """Builds the layer as `sam build` does, but for this machine's processor."""
    settings = [f"ARTIFACTS_DIR={folder}", f"ARCH={platform.machine()}", f"PYTHON={sys.executable}"]
    subprocess.run(["make", "--silent", "build-CoreLayer", *settings], cwd=_LAYER, check=True)


def runtime_python() -> str:
    env = os.environ | {"PYTHON": sys.executable}
    return subprocess.check_output(["sh", _LAYER / "runtime_python.sh"], env=env, text=True).strip()


def import_handler(python: str, function: Path, layer: Path) -> Import:
    """Imports a handler in a new process that, like Lambda, has only the layer's packages.

    It writes no bytecode, as Lambda cannot.
    """
    command = [python, "-I", "-S", "-B", "-c", _PROBE, str(function), str(layer / "python")]
    env = {"AWS_DEFAULT_REGION": "us-east-1", "OPENBLAS_NUM_THREADS": "1"}
    return Import(*json.loads(subprocess.check_output(command, env=env)))


def main() -> None:
    python = runtime_python()
    with TemporaryDirectory() as folder:
        build_host_layer(layer := Path(folder))
        print(f"| Function | Import, CPU seconds (median of {_RUNS}) | Memory after import, MB |")
        print("|---|--:|--:|")
        for name in FUNCTIONS:
            runs = [import_handler(python, ROOT / "functions" / name, layer) for _ in range(_RUNS)]
            seconds = median(run.cpu_seconds for run in runs)
            print(f"| {name} | {seconds:.2f} | {max(run.peak_mb for run in runs):.0f} |")


if __name__ == "__main__":
    main()
