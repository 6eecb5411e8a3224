"""Runs `dunnage sandbox` on a script, as a pipe would."""

import io
from types import SimpleNamespace

import pytest

from dunnage_cli.main import main
from tests.cli.conftest import Printed
from tests.cli.widths import too_wide


@pytest.fixture
def sandbox(monkeypatch, capsys):
    """Runs a script, checks the exit status, and gives `.out` and `.err`."""

    def run(script, *arguments, status=0):
        data = script if isinstance(script, bytes) else script.encode()
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
        ended = main(["sandbox", *map(str, arguments)])
        out, err = map(Printed, capsys.readouterr())
        assert ended == status, out + err
        assert not too_wide(out + err)
        return SimpleNamespace(out=out, err=err)

    return run
