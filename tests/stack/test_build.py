"""The real SAM CLI validates and builds the stack, and what it builds can be imported."""

import os
import subprocess
import sys

import pytest

from benchmarks.cold_start import build_host_layer, import_handler, runtime_python
from tests.stack.stacks import FUNCTIONS, ROOT

pytestmark = pytest.mark.packaging

SAM = ROOT / ".venv-sam" / "bin" / "sam"
ELF, AARCH64 = b"\x7fELF", 183
UNCHECKED_HASH = 1


def sam(*arguments):
    if not SAM.exists() and not os.environ.get("CI"):
        pytest.skip("needs the SAM CLI, which `make test` installs")
    subprocess.run([SAM, *arguments], cwd=ROOT, check=True)


def head(path):
    with path.open("rb") as file:
        return file.read(20)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("build")
    sam("build", "--build-dir", folder)
    return folder


@pytest.fixture(scope="module")
def layer_files(built):
    return [path for path in (built / "CoreLayer").rglob("*") if path.is_file()]


@pytest.fixture(scope="module")
def host_layer(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("the layer's binaries are Linux's")
    build_host_layer(folder := tmp_path_factory.mktemp("layer"))
    return folder


def test_the_template_is_valid():
    sam("validate", "--lint")


def test_the_layer_holds_only_arm64_binaries(layer_files):
    binaries = [
        path for path in layer_files if head(path).startswith(ELF) or ".so" in path.suffixes
    ]
    assert {int.from_bytes(head(path)[18:20], "little") for path in binaries} == {AARCH64}


def test_the_layer_is_under_200_mib(layer_files):
    assert sum(path.stat().st_size for path in layer_files) < 200 * 2**20


def test_every_module_has_bytecode_that_survives_zipping(layer_files):
    sources = [path for path in layer_files if path.suffix == ".py"]
    compiled = (path.parent / "__pycache__" / f"{path.stem}.cpython-313.pyc" for path in sources)
    assert {head(path)[4] for path in compiled} == {UNCHECKED_HASH}


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_handler_imports_from_its_function_and_the_layer_alone(built, host_layer, function):
    modules = import_handler(runtime_python(), built / function.title(), host_layer).modules
    assert f"dunnage.handlers.{function}" in modules
    assert ("kubernetes" in modules) == (function != "catalog")
    assert function == "reconciler" or "numpy" not in modules


def test_every_module_of_the_package_imports_from_the_layer_alone(host_layer, tmp_path):
    """Some modules are first imported in the middle of an invocation."""
    (tmp_path / "app.py").write_text(
        "import dunnage, importlib, pkgutil\n"
        "modules = pkgutil.walk_packages(dunnage.__path__, 'dunnage.')\n"
        "handler = [importlib.import_module(module.name) for module in modules]\n"
    )
    assert "highspy" in import_handler(runtime_python(), tmp_path, host_layer).modules
