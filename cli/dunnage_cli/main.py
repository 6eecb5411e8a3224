"""Declares the commands of `dunnage`. Each imports its module when it runs, to start quickly."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from dunnage_cli.options import (
    CatalogFile,
    Fate,
    Files,
    Format,
    Markup,
    Only,
    Output,
    Pools,
    ReportFormat,
    Values,
)
from dunnage_cli.target import Target, targeted

app = Typer(
    name="dunnage",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 80},
)


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs one command, and returns its exit status."""
    try:
        app(arguments, prog_name="dunnage")
    except SystemExit as stop:
        return int(stop.code or 0)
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
@targeted
def plan(
    target: Target,
    files: Files = [],  # noqa: B006
    live: Annotated[
        bool,
        Option(
            "--live",
            help="Plan for a running cluster: the stack's or, with -f, the one kubectl points at.",
        ),
    ] = False,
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

    plan.run(files, values, catalog, now, output, target, live=live)


@app.command()
@targeted
def savings(
    target: Target,
    files: Files = [],  # noqa: B006
    live: Annotated[
        bool,
        Option(
            "--live", help="Read the cluster that kubectl points at, or with --stack, the stack's."
        ),
    ] = False,
    values: Values = None,
    catalog: CatalogFile = None,
    now: Annotated[
        str | None, Option(metavar="TIME", help="When the cluster was read; UTC if bare.")
    ] = None,
    output: Annotated[
        ReportFormat, Option("--output", "-o", help="For a terminal, a program or a browser.")
    ] = ReportFormat.TABLE,
) -> None:
    """Show what the cluster costs, and what it would cost. Needs no stack."""
    from dunnage_cli.commands import savings

    savings.run(files, values, catalog, now, output, target, live=live)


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
def sandbox(
    files: Annotated[
        list[str] | None,
        Option("--filename", "-f", metavar="PATH", help="Your own pools and manifests. Repeats."),
    ] = None,
    values: Values = None,
    catalog: CatalogFile = None,
) -> None:
    """Rehearse commands and incidents on a simulated cluster. Needs no AWS account."""
    from dunnage_cli.commands import sandbox

    sandbox.run(files, values, catalog)


@app.command()
def schema(
    crds: Annotated[
        bool, Option("--crds", help="Print the CRDs for source: Cluster, for kubectl apply.")
    ] = False,
) -> None:
    """Print the JSON Schema of the configuration, for editors."""
    if crds:
        from dunnage.config.crds import crds as definitions
        from dunnage_cli.versions.documents import as_yaml

        print(as_yaml(definitions()), end="")
        return
    from dunnage.config.json_schema import json_schema

    print(json.dumps(json_schema(), indent=2))


DryRun = Annotated[bool, Option("--dry-run", help="Check and show the change; store nothing.")]
Sure = Annotated[
    bool, Option("--yes", "-y", help="Do not ask before ending shadow mode or dropping a cap.")
]


@app.command()
@targeted
def apply(
    target: Target,
    files: Files,
    values: Values = None,
    prune: Annotated[
        bool, Option("--prune", help="Also remove the stored objects that the input lacks.")
    ] = False,
    dry_run: DryRun = False,
    output: Output = Format.TABLE,
    yes: Sure = False,
) -> None:
    """Check pools, classes and settings against the account, and put them in force."""
    from dunnage_cli.commands import apply

    apply.run(target, files, values, prune=prune, dry_run=dry_run, output=output, is_sure=yes)


@app.command()
@targeted
def history(
    target: Target,
    version: Annotated[int | None, Argument(min=1, help="Print this version in full.")] = None,
    output: Output = Format.TABLE,
) -> None:
    """List the versions of the configuration."""
    from dunnage_cli.commands import history

    history.history(target, version, output)


@app.command()
@targeted
def rollback(
    target: Target,
    version: Annotated[int | None, Argument(min=1, help="By default, the one before.")] = None,
    dry_run: DryRun = False,
    output: Output = Format.TABLE,
    yes: Sure = False,
) -> None:
    """Apply an earlier version of the configuration again."""
    from dunnage_cli.commands import history

    history.rollback(target, version, dry_run=dry_run, output=output, is_sure=yes)


@app.command("import")
def import_(
    pools: Annotated[
        list[str] | None, Option("--pool", metavar="NAME", help="Only this pool. Repeats.")
    ] = None,
    kubeconfig: Annotated[str | None, Option(metavar="FILE", help="As for kubectl.")] = None,
    context: Annotated[str | None, Option(metavar="NAME", help="As for kubectl.")] = None,
    output: Annotated[Markup, Option("--output", "-o")] = Markup.YAML,
) -> None:
    """Print the configuration of a running Karpenter. Needs no stack."""
    from dunnage_cli.commands import importing

    importing.run(kubeconfig, context, pools or [], output)


@app.command()
@targeted
def snapshot(
    target: Target,
    folder: Annotated[Path, Argument(help="A new or empty folder.")],
    no_stack: Annotated[
        bool,
        Option("--no-stack", help="Take the cluster kubectl points at, with Karpenter's pools."),
    ] = False,
    output: Output = Format.TABLE,
) -> None:
    """Save the cluster, the pools and the account's prices, without secrets, for `plan`."""
    from dunnage_cli.commands import snapshot

    snapshot.run(target, folder, has_stack=not no_stack, output=output)


@app.command()
@targeted
def doctor(
    target: Target,
    output: Output = Format.TABLE,
    launch: Annotated[
        bool, Option("--launch", help="Also launch, check and terminate one real node.")
    ] = False,
    pool: Annotated[
        str | None, Option(metavar="NAME", help="Launch in this pool, not the cheapest.")
    ] = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask before launching.")] = False,
) -> None:
    """Check access, roles, subnets, keys and quotas, and make dry runs of launches."""
    from dunnage_cli.commands import doctor

    doctor.run(target, output, launch=launch, pool=pool, is_sure=yes)


@app.command()
@targeted
def catalog(
    target: Target,
    load: Annotated[
        str | None,
        Option(metavar="FILE", help="Use this catalog's prices wherever AWS denies its own."),
    ] = None,
    output: Output = Format.TABLE,
) -> None:
    """Say which prices the stack uses and how old they are, or load some."""
    from dunnage_cli.commands import catalog

    catalog.run(target, load, output)


@app.command()
@targeted
def uninstall(
    target: Target,
    nodes: Annotated[Fate, Option(help="Drain and terminate the nodes, or leave them running.")],
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask first.")] = False,
    timeout: Annotated[
        int, Option(min=0, max=10_080, metavar="MINUTES", help="How long to wait for the nodes.")
    ] = 60,
    output: Output = Format.TABLE,
) -> None:
    """Stop launching, drain or leave the nodes, and list what remains."""
    from dunnage_cli.commands import uninstall

    uninstall.run(target, nodes, is_sure=yes, minutes=timeout, output=output)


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
    nodes: Annotated[
        list[str] | None, Argument(metavar="NODE...", help="Names or instance ids.")
    ] = None,
    wait: Annotated[bool, Option("--wait", help="Follow the drain to its end.")] = False,
    cancel: Annotated[bool, Option("--cancel", help="Call a drain off instead.")] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show where the pods would go; change nothing.")
    ] = False,
    every: Annotated[bool, Option("--all", help="With --cancel, every drain.")] = False,
) -> None:
    """Find room for a node's pods, evict them, and terminate the node."""
    from dunnage_cli.commands import drain

    drain.run(target, nodes or [], cancel=cancel, wait=wait, dry_run=dry_run, every=every)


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
