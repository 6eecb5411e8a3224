"""The `dunnage` command. Each command imports its module when it runs, to start quickly."""

import json
import os
from collections.abc import Sequence
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from dunnage_cli.options import CatalogFile, Files, Format, Only, Output, Pools, Values
from dunnage_cli.target import Target, targeted

app = Typer(
    name="dunnage",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs one command, and returns its exit status."""
    try:
        app(arguments, prog_name="dunnage")
    except SystemExit as ended:
        return int(ended.code or 0)
    except Exception as error:
        if os.environ.get("DUNNAGE_DEBUG"):
            raise
        from dunnage_cli.failures import report

        return report(error)
    return 0


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"dunnage {version('dunnage')}")
        raise Exit


@app.callback()
def dunnage(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """A node autoscaler for Amazon EKS that runs on AWS Lambda."""


@app.command()
def validate(
    files: Files, values: Values = None, catalog: CatalogFile = None, output: Output = Format.TABLE
) -> None:
    """Check configuration and manifests, and list every fault. Needs no AWS account."""
    from dunnage_cli.commands import validate

    validate.run(files, values, catalog, output)


@app.command()
def plan(
    files: Files,
    values: Values = None,
    catalog: CatalogFile = None,
    now: Annotated[
        str | None,
        Option(metavar="TIME", help="When the plan is made, for expiry and budgets; UTC if bare."),
    ] = None,
    output: Output = Format.TABLE,
) -> None:
    """Show what would be launched and removed, and why. Changes nothing."""
    from dunnage_cli.commands import plan

    plan.run(files, values, catalog, now, output)


@app.command()
def demo(
    files: Annotated[
        list[str] | None,
        Option("--filename", "-f", metavar="PATH", help="Your own pools and manifests. Repeats."),
    ] = None,
    values: Values = None,
) -> None:
    """Watch the functions run a simulated cluster. Needs no AWS account."""
    from dunnage_cli.commands import demo

    demo.run(files, values)


@app.command()
def schema() -> None:
    """Print the JSON Schema of the configuration, for editors."""
    from dunnage.config.json_schema import json_schema

    print(json.dumps(json_schema(), indent=2))


@app.command()
@targeted
def status(
    target: Target,
    watch: Annotated[bool, Option("--watch", "-w", help="Refresh every ten seconds.")] = False,
    output: Output = Format.TABLE,
) -> None:
    """Show the nodes, their utilisation and cost, the caps, and what is wrong."""
    from dunnage_cli.commands import status

    status.run(target, output, watch=watch)


@app.command()
@targeted
def explain(
    target: Target,
    subject: Annotated[
        str, Argument(metavar="POD|NODE", help="[NAMESPACE/]POD, a node's name or an instance id.")
    ],
    namespace: Annotated[str | None, Option("--namespace", "-n", metavar="NAME")] = None,
    output: Output = Format.TABLE,
) -> None:
    """Say why a pod is pending, or why a node was bought, stays or is leaving."""
    from dunnage_cli.commands import explain

    explain.run(target, subject, namespace, output)


@app.command()
@targeted
def drain(
    target: Target,
    nodes: Annotated[list[str], Argument(metavar="NODE...", help="Names or instance ids.")],
    wait: Annotated[bool, Option("--wait", help="Follow the drain to its end.")] = False,
    cancel: Annotated[bool, Option("--cancel", help="Call a drain off instead.")] = False,
) -> None:
    """Find room for a node's pods, evict them, and terminate the node."""
    from dunnage_cli.commands import drain

    drain.run(target, nodes, cancel=cancel, wait=wait)


@app.command()
@targeted
def pause(
    target: Target, only: Only = None, pools: Pools = None, output: Output = Format.TABLE
) -> None:
    """Stop launches, removals or both. Needs no access to Kubernetes."""
    from dunnage_cli.commands import pause

    pause.pause(target, only, pools or (), output)


@app.command()
@targeted
def resume(
    target: Target, only: Only = None, pools: Pools = None, output: Output = Format.TABLE
) -> None:
    """Undo a pause."""
    from dunnage_cli.commands import pause

    pause.resume(target, only, pools or (), output)


ledger_app = Typer(no_args_is_help=True, help="Check or rebuild the table of slots.")
app.add_typer(ledger_app, name="ledger")


@ledger_app.command()
@targeted
def check(target: Target, output: Output = Format.TABLE) -> None:
    """Compare rows, counters and EC2. Changes nothing; exits with 1 if they differ."""
    from dunnage_cli.commands import ledger

    ledger.check(target, output)


@ledger_app.command()
@targeted
def rebuild(
    target: Target,
    yes: Annotated[bool, Option("--yes", "-y", help="Go ahead after the preview.")] = False,
    output: Output = Format.TABLE,
) -> None:
    """Restore rows from instances' tags and recount, with launches paused for ten minutes."""
    from dunnage_cli.commands import ledger

    ledger.rebuild(target, output, yes=yes)
