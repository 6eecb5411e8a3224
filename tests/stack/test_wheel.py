"""The package, installed as a user would install it, works away from the checkout."""

import json
import shutil
import subprocess
import sys
import venv

import pytest

from tests.stack.stacks import ROOT

pytestmark = pytest.mark.packaging


@pytest.fixture(scope="module")
def dunnage(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    venv.create(home / "venv", symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", home / "venv" / "bin" / "python"]
    pinned = ["--constraint", ROOT / "requirements" / "demo.txt"]
    subprocess.run([*pip, "install", "-qq", "--no-compile", *pinned, f"{ROOT}[demo]"], check=True)
    shutil.copytree(ROOT / "examples", home / "examples")
    program = home / "venv" / "bin" / "dunnage"
    return lambda *words: subprocess.check_output([program, *words], cwd=home, text=True)


def test_the_demo_runs(dunnage):
    assert "ledger" in dunnage("demo").lower()


def test_an_example_gets_a_plan(dunnage):
    plan = json.loads(dunnage("plan", "-f", "examples/ci-runners", "-o", "json"))
    assert plan["launches"]
