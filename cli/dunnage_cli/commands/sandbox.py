"""Runs `dunnage sandbox`, which reads commands and runs them against a simulated stack."""

from importlib.util import find_spec

from typer import Exit

from dunnage_cli.failures import BAD_INPUT, Failure
from dunnage_cli.inputs.files import STDIN


def run(paths: list[str] | None, values: list[str] | None, catalog: str | None) -> None:
    """Deploys the files' pools and workloads, or a pool of its own, and runs standard input."""
    if values and not paths:
        raise Failure("--set fills placeholders in files: name them with -f", BAD_INPUT)
    if STDIN in (*(paths or ()), catalog):
        raise Failure("standard input is for the sandbox's commands: name a file", BAD_INPUT)
    if find_spec("greenlet") is None:
        raise Failure("the sandbox needs the extra `demo`: install dunnage[demo]")
    from dunnage_cli.rehearsal.shell import Shell
    from dunnage_cli.rehearsal.start import deployed

    raise Exit(Shell(deployed(paths or [], values, catalog)).run())
