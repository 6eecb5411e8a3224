"""Runs `dunnage uninstall`, which stops Dunnage, deals with its nodes and lists what remains."""

import re
import shlex
import sys
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple, TypedDict

from dunnage.aws.errors import AwsError
from dunnage.controllers.interruption import give_notice
from dunnage.kube.reader import Reader
from dunnage.kube.transport import KubeError
from dunnage.ledger.control import Control
from dunnage.ledger.nodes import Nodes
from dunnage.model.claims import Claim, Notice, State
from dunnage.model.configuration import EVERY_POOL, Pauses
from dunnage.model.holds import HOLD_LABEL
from dunnage.model.removal_policy import can_be_cancelled
from dunnage.model.taints import AWAITING_PODS
from dunnage_cli.claims import name_of, spared
from dunnage_cli.deployment import Deployment, connect
from dunnage_cli.failures import BAD_INPUT, Failure, warn
from dunnage_cli.options import Fate, Format
from dunnage_cli.target import Target
from dunnage_cli.terminal import Cell, counted, show, show_report
from dunnage_cli.wrapping import wrapped

_POLL_SECONDS = 10
_ALL = frozenset({EVERY_POOL})
_BEFORE_COMMAND = re.compile(r" (?=aws ec2 |kubectl delete )")
_MOST_NAMED = 10


class Remnant(NamedTuple):
    """A resource that outlives `uninstall`."""

    kind: str
    name: str
    removal: str  # how to delete it


class RemnantReport(TypedDict):
    """A `Remnant` as the report holds it."""

    kind: str
    name: str
    removal: str


class UninstallReport(TypedDict):
    """The outcome of `uninstall`: what is left for the operator to delete."""

    remains: list[RemnantReport]


def run(target: Target, fate: Fate, *, is_sure: bool, minutes: int, output: Format) -> None:
    """Pauses launches, waits for the nodes, deletes the launch templates and prints the report."""
    deployment = connect(target, to_write=True)
    claims = _all_claims(deployment)
    if deployment.config().settings.shadow and any(_is_awaited(claim, fate) for claim in claims):
        raise Failure("in shadow mode nothing is done to nodes; apply `mode: Active` first")
    if not is_sure:
        _confirm(deployment, fate, len(claims))

    _wait(deployment, fate, minutes)
    _lift_marks(deployment)
    deployment.runtime.templates.remove_all()
    remains = [
        RemnantReport(kind=kind, name=name, removal=removal)
        for kind, name, removal in _remains(deployment)
    ]
    show_report(UninstallReport(remains=remains), output, _lines)


def _lines(report: UninstallReport) -> Iterator[Cell]:
    yield "Dunnage launches nothing more. These remain, each with the way to remove it:"
    for row in report["remains"]:
        yield ""
        yield from wrapped(f"{row['kind']} {row['name']}", "bold")
        # A command gets a line of its own, whole, so that it can be copied.
        yield from (f"  {part}" for part in _BEFORE_COMMAND.split(row["removal"], maxsplit=1))


def _lift_marks(deployment: Deployment) -> None:
    """Takes holds and steering taints off the nodes, since no later pass may come to do it."""
    if not _all_claims(deployment):
        return
    try:
        actions = deployment.runtime.actions
        for node in Reader(deployment.runtime.transport).nodes():
            if node.hold:
                actions.end_hold(node)
            if AWAITING_PODS in node.taints:
                actions.untaint(node, AWAITING_PODS)
    except (AwsError, KubeError) as error:
        deployment.wake("uninstalling")
        if deployment.config().settings.is_guided:
            why = f"cannot check that no node is still held ({error})"
            look = f"kubectl get nodes -l {HOLD_LABEL}"
            warn(f"{why}; keep the stack until `{look}` lists none")


def _all_claims(deployment: Deployment) -> list[Claim]:
    """Returns the live claims. Raises Failure if a row is unreadable, as its node may still run."""
    nodes = Nodes(deployment.table)
    claims = nodes.live()
    if nodes.unreadable:
        raise Failure(f"{nodes.unreadable[0]}, then run this again")
    return claims


def _confirm(deployment: Deployment, fate: Fate, count: int) -> None:
    nodes, cluster = counted(count, "node"), deployment.cluster_name
    deed = f"drains and terminates {nodes}" if fate is Fate.DRAIN else f"leaves {nodes} running"
    what = f"stops all launches and {deed} in cluster {cluster}"
    if not sys.stdin.isatty():
        raise Failure(f"this {what}; give --yes to go on", BAD_INPUT)
    show([*wrapped(f"This {what}."), "Type the cluster's name to go on:"], stderr=True)
    if sys.stdin.readline().strip() != cluster:
        raise Failure("that is not its name; nothing was changed")


def _is_awaited(claim: Claim, fate: Fate) -> bool:
    """Returns whether the command must wait for a claim.

    A node that is arriving or leaving has a taint that only the reconciler would lift.
    """
    return fate is Fate.DRAIN or claim.state is not State.READY or not can_be_cancelled(claim)


def _wait(deployment: Deployment, fate: Fate, minutes: int) -> None:
    """Steers the claims and the pauses until no claim is awaited."""
    nodes, control, clock = Nodes(deployment.table), Control(deployment.table), deployment.clock
    deadline, announced = clock.now() + timedelta(minutes=minutes), 0
    pools = deployment.config().pools
    while True:
        claims = _all_claims(deployment)
        if fate is Fate.DRAIN:
            control.change_pauses(lambda _: Pauses(_ALL, frozenset()), deployment.signature())
            for instance_id in filter(None, (claim.instance_id for claim in claims)):
                give_notice(nodes, instance_id, Notice.OPERATOR, clock.now(), deployment.operator)
        else:
            _keep(nodes, claims, until=deadline)
            control.change_pauses(partial(_pauses_to_leave, claims, pools), deployment.signature())
        # Read after the pause, which no reservation can then get past.
        awaited = [claim for claim in _all_claims(deployment) if _is_awaited(claim, fate)]
        if not awaited and not any(_is_awaited(claim, fate) for claim in claims):
            return
        if awaited and clock.now() >= deadline:
            raise Failure(_given_up(deployment, awaited, minutes))
        if awaited and len(awaited) != announced:
            announced = len(awaited)
            deployment.wake("uninstalling")
            show([f"Waiting for {counted(announced, 'node')}"], stderr=True)
        clock.sleep(_POLL_SECONDS)


def _keep(nodes: Nodes, claims: Sequence[Claim], until: datetime) -> None:
    """Calls off the drains that an operator may, and spares nodes that no pause will protect."""
    unpaused = {claim.pool for claim in claims if not can_be_cancelled(claim)}
    for claim in claims:
        if claim.instance_id and (claim.state is State.DRAINING or claim.pool in unpaused):
            nodes.amend(claim.instance_id, partial(spared, until=until))


def _pauses_to_leave(claims: Sequence[Claim], pools: Collection[str], before: Pauses) -> Pauses:
    """Returns the widest pauses under which the removals that cannot be called off can finish.

    A pause of removals would hold such a drain for ever, and one of launches would evict its pods
    with no replacement.
    """
    forced = [claim for claim in claims if not can_be_cancelled(claim)]
    if not forced:
        return Pauses(_ALL, _ALL)
    known = {*pools, *(claim.pool for claim in claims)}
    launches = before.launches if any(map(_awaits_replacement, forced)) else _ALL
    return Pauses(launches, frozenset(known - {claim.pool for claim in forced}))


def _awaits_replacement(claim: Claim) -> bool:
    if claim.leaving is None or claim.leaving.successor:
        return True
    return claim.state is State.DRAINING and claim.leaving.evicting_since is None


def _given_up(deployment: Deployment, awaited: Sequence[Claim], minutes: int) -> str:
    named = "; ".join(
        f"{name_of(claim)} is {claim.state}"
        + (f": {claim.leaving.blocker}" if claim.leaving and claim.leaving.blocker else "")
        for claim in awaited[:_MOST_NAMED]
    )
    draining = [
        claim.instance_id
        for claim in awaited
        if claim.instance_id and (claim.leaving or claim.notice) and can_be_cancelled(claim)
    ]
    commands = [("drain", "--cancel", *draining), ("resume",)] if draining else [("resume",)]
    options = ("--stack", deployment.target.stack, *deployment.aws_options)
    undo = " and ".join(f"`{shlex.join(['dunnage', *words, *options])}`" for words in commands)
    return (
        f"after {counted(minutes, 'minute')}, still waiting for {counted(len(awaited), 'node')} "
        f"({named}). Keep the stack until they are done. Run this again, or call it off with {undo}"
    )


def _remains(deployment: Deployment) -> Iterator[Remnant]:
    outputs, target = deployment.outputs, deployment.target
    account = shlex.join(deployment.aws_options)
    yield Remnant("stack", target.stack, f"sam delete --stack-name {target.stack} {account}")
    for instance in deployment.runtime.instances.list().values():
        if not instance.has_ended:
            command = f"aws ec2 terminate-instances --instance-ids {instance.id} {account}"
            yield Remnant("instance", instance.id, f"drain it, then {command}")
    name = outputs["TableName"]
    yield Remnant("table", name, f"aws dynamodb delete-table --table-name {name} {account}")
    kubectl = shlex.join(["kubectl", "delete", "-f", "rbac.yaml", *target.kubectl_options])
    where = "" if target.kubectl_options else f"in cluster {deployment.cluster_name}, "
    yield Remnant(
        "RBAC", "dunnage:reconciler, dunnage:watcher, dunnage:interruption", where + kubectl
    )
    unused = "once no node uses it"
    if profile := outputs.get("NodeInstanceProfileName"):
        yield Remnant("instance profile", profile, f"in IAM, {unused}")
    yield Remnant("node role", outputs["NodeRoleName"], f"in IAM, {unused}")
    yield Remnant("access entry", outputs["NodeRoleName"], f"in EKS, {unused}")
