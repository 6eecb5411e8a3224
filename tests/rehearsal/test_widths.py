"""The examples' output and every command's help fit 80 columns.

The fixtures `dunnage` and `sandbox` check the same of all that is printed in other tests.
"""

import pytest
from typer.main import get_command

from dunnage_cli.main import app, main
from dunnage_cli.rehearsal import commands
from tests.cli.widths import too_wide
from tests.config.documents import EXAMPLES

FOLDERS = sorted(folder.name for folder in EXAMPLES.iterdir() if folder.is_dir())


def names(group, *path):
    for name, command in getattr(group, "commands", {}).items():
        yield " ".join((*path, name))
        yield from names(command, *path, name)


def test_only_what_is_meant_to_be_copied_may_be_wide():
    wide, command = "word " * 17, "  dunnage plan" + " -f file" * 12
    assert too_wide(f"{'x' * 80}\n{wide}\n{command}\n{wide}`a`") == [wide, f"{wide}`a`"]


@pytest.mark.parametrize("command", ["validate", "plan", "savings", "demo"])
@pytest.mark.parametrize("example", FOLDERS)
def test_an_example_fits(capsys, monkeypatch, example, command):
    monkeypatch.chdir(EXAMPLES.parent)
    assert main([command, "-f", f"examples/{example}"]) == 0
    assert not too_wide("".join(capsys.readouterr()))


def test_every_commands_help_fits_even_on_a_wide_terminal(sandbox, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    every = [*names(get_command(app)), *names(get_command(commands.app))]

    ran = sandbox("\n".join(["help", "--version", *(f"{name} --help" for name in every)]))

    assert ran.out.count("Usage: ") == len(every)
    assert max(map(len, ran.out.splitlines())) <= 80
