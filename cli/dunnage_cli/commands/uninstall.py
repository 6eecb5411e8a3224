"""`dunnage uninstall`: stops Dunnage, deals with its nodes, and lists what is left to delete."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

from dunnage.controllers.interruption import give_notice
from dunnage.ledger.control import Control
from dunnage.ledger.nodes import Nodes
from dunnage.model.claims import Claim, Notice, State
from dunnage.model.configuration import Pauses
from dunnage_cli.deployment import Deployment, connect
from dunnage_cli.failures import BAD_INPUT, Failure
from dunnage_cli.options import Fate, Format
from dunnage_cli.target import Target
from dunnage_cli.terminal import counted, show, show_json, table

_POLL_SECONDS = 10
_EVERY_POOL = frozenset("*")
_MOST_NAMED = 10


class Remnant(NamedTuple):
    kind: str
    name: str
    removal: str  # how to be rid of it


def run(target: Target, fate: Fate, *, is_sure: bool, minutes: int, output: Format) -> None:
    deployment = connect(target)
    nodes = Nodes(deployment.table)
    if deployment.config().settings.shadow and any(_awaited(c, fate) for c in nodes.live()):
        raise Failure("in shadow mode nothing is done to nodes; apply `mode: Active` first")
    if not is_sure:
        _confirm(deployment, fate, len(nodes.live()))

    removals = frozenset() if fate is Fate.DRAIN else _EVERY_POOL
    Control(deployment.table).set_pauses(Pauses(_EVERY_POOL, removals))
    _wait(deployment, fate, minutes)
    deployment.runtime.templates.remove_all()
    remains = list(_remains(deployment))

    if output is Format.JSON:
        show_json({"remains": [each._asdict() for each in remains]})
    else:
        show(["Dunnage launches nothing more. These remain:", ""])
        show(table(("WHAT", "NAME", "TO REMOVE IT"), remains))


def _confirm(deployment: Deployment, fate: Fate, count: int) -> None:
    nodes, cluster = counted(count, "node"), deployment.cluster_name
    deed = f"drains and terminates {nodes}" if fate is Fate.DRAIN else f"leaves {nodes} running"
    what = f"stops all launches and {deed} in cluster {cluster}"
    if not sys.stdin.isatty():
        raise Failure(f"this {what}; give --yes to go on", BAD_INPUT)
    show([f"This {what}.", "Type the cluster's name to go on:"], stderr=True)
    if sys.stdin.readline().strip() != cluster:
        raise Failure("that is not its name; nothing was changed")


def _awaited(claim: Claim, fate: Fate) -> bool:
    """A node that is arriving or leaving has a taint that only the reconciler would lift."""
    return fate is Fate.DRAIN or claim.state is not State.READY


def _wait(deployment: Deployment, fate: Fate, minutes: int) -> None:
    nodes, clock = Nodes(deployment.table), deployment.clock
    deadline, told = clock.now() + timedelta(minutes=minutes), 0
    while awaited := [claim for claim in nodes.live() if _awaited(claim, fate)]:
        for claim in awaited:
            if claim.instance_id and fate is Fate.DRAIN:
                give_notice(nodes, claim.instance_id, Notice.OPERATOR, clock.now())
            elif claim.instance_id and claim.state is State.DRAINING:
                # This calls off any drain but one that AWS forces.
                nodes.amend(claim.instance_id, lambda now: replace(now, spared_until=deadline))
        if clock.now() >= deadline:
            raise Failure(_given_up(awaited, minutes))
        if len(awaited) != told:
            told = len(awaited)
            deployment.wake("uninstalling")
            show([f"Waiting for {counted(told, 'node')}"], stderr=True)
        clock.sleep(_POLL_SECONDS)


def _given_up(awaited: list[Claim], minutes: int) -> str:
    named = "; ".join(
        f"{claim.node or claim.instance_id or claim.id} is {claim.state}"
        + (f": {claim.leaving.blocker}" if claim.leaving and claim.leaving.blocker else "")
        for claim in awaited[:_MOST_NAMED]
    )
    return (
        f"after {counted(minutes, 'minute')}, still waiting for {counted(len(awaited), 'node')} "
        f"({named}). Keep the stack until they are done. Run this again, or call it off "
        "with `dunnage drain --cancel` and `dunnage resume`"
    )


def _remains(deployment: Deployment) -> Iterator[Remnant]:
    outputs, stack = deployment.outputs, deployment.target.stack
    yield Remnant("stack", stack, f"sam delete --stack-name {stack}")
    for instance in deployment.runtime.instances.list().values():
        if not instance.has_ended:
            command = f"aws ec2 terminate-instances --instance-ids {instance.id}"
            yield Remnant("instance", instance.id, f"drain it, then {command}")
    name = outputs["TableName"]
    yield Remnant("table", name, f"aws dynamodb delete-table --table-name {name}")
    yield Remnant("RBAC", "dunnage:reconciler, dunnage:watcher", "kubectl delete -f rbac.yaml")
    unused = "once no node uses it"
    if profile := outputs.get("NodeInstanceProfileName"):
        yield Remnant("instance profile", profile, f"in IAM, {unused}")
    yield Remnant("node role", outputs["NodeRoleName"], f"in IAM, {unused}")
    yield Remnant("access entry", outputs["NodeRoleName"], f"in EKS, {unused}")
