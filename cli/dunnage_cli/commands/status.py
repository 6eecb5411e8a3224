"""Runs `dunnage status`, which shows the nodes, costs and caps, and whatever is wrong."""

from functools import partial

from dunnage_cli.deployment import connect
from dunnage_cli.options import Format
from dunnage_cli.status.reading import status_report
from dunnage_cli.status.text import status_lines
from dunnage_cli.target import Target
from dunnage_cli.terminal import console, show_report, working

WATCH_SECONDS = 10


def run(target: Target, output: Format, *, watch: bool) -> None:
    """Prints the report once or, with `watch`, until it is interrupted."""
    deployment = connect(target)
    while True:
        with working("Reading the ledger and the cluster"):
            report = status_report(deployment)
        if watch and output is Format.TABLE:
            console().clear()
        show_report(report, output, partial(status_lines, now=deployment.clock.now()))
        if not watch:
            return
        deployment.clock.sleep(WATCH_SECONDS)
