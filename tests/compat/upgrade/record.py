"""Records a release at work: `python -m tests.compat.upgrade.record 4ef345c`.

It unpacks the revision and runs `released_moments.py` on that code alone. The recordings of a
release must never be edited.
"""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

HERE = Path(__file__).resolve().parent


def record(revision):
    archive = subprocess.check_output(["git", "archive", revision], cwd=HERE.parents[2])
    (HERE / revision).mkdir(exist_ok=True)
    with TemporaryDirectory() as root, tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(root, **{"filter": "data"} if hasattr(tarfile, "data_filter") else {})
        path = os.pathsep.join(f"{root}/{folder}" for folder in ("layers/core", "cli", "."))
        command = [sys.executable, HERE / "released_moments.py", HERE / revision]
        subprocess.run(command, cwd=root, env=os.environ | {"PYTHONPATH": path}, check=True)


if __name__ == "__main__":
    record(sys.argv[1])
