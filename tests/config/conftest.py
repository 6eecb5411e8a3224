"""The commands that work on files, run in a scratch folder."""

import json
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from dunnage.config.builtin_catalog import builtin_document
from dunnage_cli.main import main
from tests.cli.widths import too_wide

_WRAPPED = re.compile(r"\n(?!error: |warning: |$) *")


@pytest.fixture
def dunnage(tmp_path, monkeypatch, capsys):
    """Runs a command on in.yaml, which holds `given`: documents, text or bytes.

    Each error or warning in `.err` is on one line, however it was wrapped.
    """
    monkeypatch.chdir(tmp_path)

    def run(command, given=None, *options, status=0):
        if isinstance(given, list):
            given = yaml.dump_all(given, Dumper=yaml.CSafeDumper, sort_keys=False)
        if given is not None:
            Path("in.yaml").write_bytes(given.encode() if isinstance(given, str) else given)
            options = ("-f", "in.yaml", *options)
        ended = main([command, *map(str, options)])
        out, err = capsys.readouterr()
        assert ended == status, out + err
        assert not too_wide(err)
        return SimpleNamespace(out=out, err=_WRAPPED.sub(" ", err))

    return run


@pytest.fixture
def refused(dunnage):
    """The errors that `validate` prints."""

    def run(given, *options):
        lines = dunnage("validate", given, *options, status=2).err.splitlines()
        return "\n".join(line for line in lines if line.startswith("error: "))

    return run


@pytest.fixture
def warned(dunnage):
    return lambda given, *options: dunnage("validate", given, *options).err


@pytest.fixture
def planned(dunnage):
    def run(given, *options):
        now = ("--now", "2026-08-03T12:00:00Z")
        return json.loads(dunnage("plan", given, *now, *options, "-o", "json").out)

    return run


@pytest.fixture(scope="session")
def exact(tmp_path_factory):
    """The options for a small catalog that claims to be complete, and has no spot prices."""
    document = builtin_document()
    families = ("c5.", "m5.", "r5.", "m6g.", "g5.")
    document["approximate"] = False
    document["instanceTypes"] = [
        item for item in document["instanceTypes"] if item["InstanceType"].startswith(families)
    ]
    document["offerings"] = [
        offering | {"spot": None}
        for offering in document["offerings"]
        if offering["instanceType"].startswith(families)
    ]
    file = tmp_path_factory.mktemp("catalog") / "catalog.json"
    file.write_text(json.dumps(document))
    return "--catalog", file
