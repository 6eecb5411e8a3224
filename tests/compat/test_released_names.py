"""Programs written against the release keep working, and the project uses today's names only."""

import ast
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from dunnage.compat.forwarding import current_module
from dunnage.compat.renamed import MODULES, NAMES
from tests.compat.check import fault_of

ROOT = Path(__file__).parents[2]
FOLDERS = ("layers", "cli", "sandbox", "functions", "benchmarks", "scripts", "tests")


def output_of(module):
    command = [sys.executable, "-m", module]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_every_released_name_imports_and_takes_its_released_arguments():
    assert output_of("tests.compat.check") == ""


@pytest.mark.parametrize(
    "line",
    [
        "dunnage.model.nowhere:",
        "dunnage.model.caps:nothing",
        "dunnage.model.caps:Cap.nothing",
        "dunnage.model.caps:summed(other)",
        "dunnage.model.caps:summed()",
        "dunnage.model.caps:summed(parts=)",
        "dunnage.model.claims:State.HELD == kept",
        "dunnage.model.outage:Outage.__init__(ended_at began_at)",
        "dunnage.model.supply:Build.__new__(instance_type class_digest image disk_gib=)",
    ],
)
def test_the_check_notices_what_is_not_as_released(line):
    assert fault_of(line)


def test_the_project_imports_nothing_by_a_released_name():
    files = [file for folder in FOLDERS for file in (ROOT / folder).rglob("*.py")]
    uses = [
        f"{file}: {module}:{name}"
        for file in files
        if "compat" not in file.parts
        for module, name in imports_of(file)
        if f"{module}:{name}" in NAMES or has_moved(module, name)
    ]
    assert len(files) > 300
    assert uses == []


def has_moved(module, name):
    became_packages = [old for old, new in MODULES.items() if new.startswith(f"{old}.")]
    if any(module.startswith(f"{package}.") for package in became_packages):
        return False
    if module in became_packages:
        return not (ROOT / "layers/core" / module.replace(".", "/") / f"{name}.py").exists()
    return current_module(module) != module or f"{module}.{name}" in MODULES


def imports_of(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from ((node.module, alias.name) for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from ((alias.name, "") for alias in node.names)


def test_a_new_module_in_a_package_that_was_released_as_a_module_acts_like_any_other():
    module = import_module("dunnage.planning.provisioning.packing.strategies")
    assert not hasattr(module, "no_such_name")
    assert "PackingStrategy" in module.__all__
