"""Runs `dunnage demo`, which shows the functions at work with no AWS account."""

from importlib.util import find_spec

from dunnage_cli.failures import BAD_INPUT, Failure
from dunnage_cli.terminal import show
from dunnage_cli.wrapping import wrapped


def run(paths: list[str] | None, values: list[str] | None) -> None:
    """Runs the built-in demo, or the given files, in the sandbox."""
    if values and not paths:
        raise Failure("--set fills placeholders in files: name them with -f", BAD_INPUT)
    if find_spec("greenlet") is None:
        raise Failure("the demo needs the extra `demo`: install dunnage[demo]")
    from dunnage_sandbox.demo import builtin, own_files

    intro = "Dunnage's Lambda handlers, on a simulated account, cluster and clock."
    show(wrapped(f"{intro} Prices are approximate.", "dim"))
    if paths:
        own_files.run(paths, values)
    else:
        builtin.run()
