"""Declares the commands that only a sandbox has. Each gets the `Rehearsal` as its context's."""

import re
from collections.abc import Iterator, Mapping
from enum import StrEnum
from typing import Annotated, Any

from typer import Argument, Context, Option, Typer

from dunnage_cli.failures import BAD_INPUT, Failure
from dunnage_cli.rehearsal import breaking, kubectl, monitoring
from dunnage_cli.rehearsal.conditions import FORMS, condition
from dunnage_cli.rehearsal.rehearsal import Rehearsal
from dunnage_cli.terminal import Cell, counted, show, working
from dunnage_cli.wrapping import labelled, paragraphs
from dunnage_sandbox import manifests

LONGEST_WAIT_DAYS = 7
SYNTAX = (
    "`help COMMAND` says more, and `exit` or Ctrl-D ends the sandbox.",
    "@NAME stands for the node of that pod or workload, as in `drain @web`, and "
    "@newest for the instance that was launched last.",
    "A command that ends with <<EOF reads the lines up to EOF as `-f -`.",
    "# starts a comment, and ! before a command says that it must exit with 1.",
)

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_PART = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?)([smhd])")
_NAME = re.compile(r"[a-z0-9]([a-z0-9-]{0,50}[a-z0-9])?")

app = Typer(add_completion=False, rich_markup_mode=None)
aws = Typer(no_args_is_help=True, help="Read an instance's console, or terminate it.")
ec2 = Typer(no_args_is_help=True, help="The two calls of EC2 that the runbook uses.")
app.add_typer(kubectl.app, name="kubectl")
app.add_typer(aws, name="aws")
aws.add_typer(ec2, name="ec2")


class Function(StrEnum):
    """One of the stack's Lambda functions."""

    RECONCILER = "reconciler"
    WATCHER = "watcher"
    INTERRUPTION = "interruption"
    CATALOG = "catalog"


def summary(commands: Mapping[str, Any]) -> Iterator[Cell]:
    """Yields the first line of each command's help, beside its name."""
    width = max(map(len, commands)) + 4
    for name, command in commands.items():
        yield from labelled(f"  {name}", command.help.partition("\n")[0], width)


@app.command(epilog=f"A CONDITION is {FORMS}.")
def wait(
    context: Context,
    duration: Annotated[str, Argument(help="Such as 90s, 5m or 1h30m.")],
    words: Annotated[list[str] | None, Argument(metavar="[for CONDITION]")] = None,
) -> None:
    """Let time pass: `wait 5m`, or at most so long: `wait 20m for alarm NoPass`."""
    rehearsal: Rehearsal = context.obj
    seconds = _seconds(duration)
    if words and words[0] != "for":
        raise Failure("it is written `wait 5m` or `wait 5m for CONDITION`", BAD_INPUT)
    awaited = condition(rehearsal, words[1:]) if words else None
    with working("Simulating"):
        rehearsal.run(seconds, awaited.holds if awaited else lambda: False)
    if words and awaited and not awaited.holds():
        raise Failure(f"waited {duration} {' '.join(words)}, but {awaited.actual()}")


@app.command(epilog=f"A CONDITION is {FORMS}.", context_settings={"ignore_unknown_options": True})
def expect(context: Context, words: Annotated[list[str], Argument(metavar="CONDITION")]) -> None:
    """Fail unless something holds: `expect 0 pending`, `expect no alarm`."""
    expected = condition(context.obj, words)
    if not expected.holds():
        raise Failure(f"expected {' '.join(words)}, but {expected.actual()}")


@app.command()
def run(
    context: Context,
    name: str,
    replicas: Annotated[int, Argument(min=0)] = 1,
    cpu: Annotated[str, Option(metavar="QUANTITY")] = "500m",
    memory: Annotated[str, Option(metavar="QUANTITY")] = "1Gi",
    disk: Annotated[str | None, Option(metavar="QUANTITY", help="Ephemeral storage.")] = None,
    gpus: Annotated[int, Option(min=0, metavar="N")] = 0,
    selectors: Annotated[
        list[str] | None, Option("--selector", metavar="KEY=VALUE", help="Of nodes. Repeats.")
    ] = None,
    alone: Annotated[bool, Option("--alone", help="No two of the pods share a node.")] = False,
    protected: Annotated[bool, Option("--protected", help="Set do-not-disrupt.")] = False,
    budget: Annotated[
        int | None, Option(min=0, metavar="N", help="Add a PodDisruptionBudget: maxUnavailable.")
    ] = None,
) -> None:
    """Start a Deployment that tolerates the pools' taints: `run web 10 --cpu 2`."""
    rehearsal: Rehearsal = context.obj
    if not _NAME.fullmatch(name):
        raise Failure("a name has up to 52 small letters, digits and dashes", BAD_INPUT)
    if f"default/{name}" in rehearsal.world.cluster.store["deployments"]:
        raise Failure(f"{name} runs already; use `kubectl scale` or `kubectl delete`", BAD_INPUT)
    taints = {taint.key for pool in rehearsal.config().pools.values() for taint in pool.taints}
    requests = {"ephemeral-storage": disk, "nvidia.com/gpu": str(gpus) if gpus else None}
    deployment = manifests.deployment(
        name,
        replicas,
        cpu=cpu,
        memory=memory,
        requests={resource: amount for resource, amount in requests.items() if amount is not None},
        alone=alone,
        protected=protected,
        nodeSelector=dict(map(kubectl.key_and_value, selectors or ())),
        tolerations=[{"key": key, "operator": "Exists"} for key in sorted(taints)],
    )
    budgets = [] if budget is None else [manifests.pod_budget(name, maxUnavailable=budget)]
    kubectl.create(rehearsal, [deployment, *budgets])


@app.command("break")
def break_(
    context: Context,
    fault: Annotated[str | None, Argument(help="Without one, they are listed.")] = None,
    argument: Annotated[
        str | None,
        Argument(help="A node, a zone, instance types such as m5.*, or a label's value."),
    ] = None,
) -> None:
    """List the faults, or cause one: `break dead-zone us-east-1a`."""
    if fault is None:
        show(breaking.fault_lines(context.obj))
    else:
        breaking.cause(context.obj, fault, argument)


@app.command()
def mend(context: Context, fault: Annotated[str | None, Argument()] = None) -> None:
    """Take away the cause of one fault, or of all."""
    breaking.mend(context.obj, fault)


@app.command()
def alarms(context: Context) -> None:
    """Show the stack's alarms, and which are raised."""
    show(monitoring.alarm_lines(context.obj))


@app.command()
def logs(
    context: Context,
    function: Annotated[Function, Argument(metavar="FUNCTION")] = Function.RECONCILER,
    tail: Annotated[int, Option(min=1, metavar="N", help="How many entries.")] = 10,
) -> None:
    """Show the log of the reconciler, watcher, interruption or catalog function."""
    show(monitoring.log_lines(context.obj, function, tail))


@app.command()
def dead_letters(
    context: Context, purge: Annotated[bool, Option("--purge", help="Empty the queue.")] = False
) -> None:
    """Show or purge the dead-letter queue."""
    rehearsal: Rehearsal = context.obj
    if purge:
        show([f"Purged {counted(len(rehearsal.dead_letters.messages), 'message')}."])
        rehearsal.dead_letters.messages.clear()
    else:
        show(monitoring.dead_letter_lines(rehearsal))


@ec2.command()
def get_console_output(
    context: Context, instance_id: Annotated[str, Option(metavar="NODE", help="An id or a name.")]
) -> None:
    """Show what an instance printed as it booted."""
    rehearsal: Rehearsal = context.obj
    diagnostics = rehearsal.world.account.diagnostics
    reply = diagnostics.get_console_output(InstanceId=rehearsal.machine(instance_id).id)
    show(paragraphs(reply.get("Output", "The console is empty.").splitlines()))


@ec2.command()
def terminate_instances(
    context: Context, instance_ids: Annotated[str, Option(metavar="NODE", help="An id or a name.")]
) -> None:
    """Terminate an instance, with no drain."""
    rehearsal: Rehearsal = context.obj
    machine = rehearsal.machine(instance_ids)
    rehearsal.world.ec2.end(machine.id)
    show([f"{machine.id} is {machine.state}"])


def _seconds(duration: str) -> float:
    if not duration or _PART.sub("", duration):
        raise Failure(f"a duration is like 90s, 5m or 1h30m, not {duration[:40]!r}", BAD_INPUT)
    seconds = sum(float(amount) * _UNITS[unit] for amount, unit in _PART.findall(duration))
    if seconds > LONGEST_WAIT_DAYS * _UNITS["d"]:
        raise Failure(f"one wait lasts at most {LONGEST_WAIT_DAYS} days", BAD_INPUT)
    return seconds
