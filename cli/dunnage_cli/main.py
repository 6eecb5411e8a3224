"""The `dunnage` command. Each command imports its module when it runs, to start quickly."""

import json
import os
from collections.abc import Sequence
from typing import Annotated

from typer import Exit, Option, Typer

from dunnage_cli.options import CatalogFile, Files, Format, Output, Values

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
def schema() -> None:
    """Print the JSON Schema of the configuration, for editors."""
    from dunnage.config.json_schema import json_schema

    print(json.dumps(json_schema(), indent=2))
