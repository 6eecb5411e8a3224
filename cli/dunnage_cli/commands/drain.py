"""Runs `dunnage drain`, which asks the reconciler to remove nodes, or to stop doing so."""

from collections.abc import Sequence
from datetime import timedelta
from functools import partial

from dunnage.controllers.interruption import give_notice
from dunnage.ledger.control import Control
from dunnage.ledger.nodes import Nodes
from dunnage.ledger.unreadable import Unreadable
from dunnage.model.claims import LEAVING, Claim, Notice, State
from dunnage.model.removal_policy import can_be_cancelled
from dunnage_cli.claims import claim_named, name_of, spared
from dunnage_cli.deployment import Deployment, connect
from dunnage_cli.drain_forecast import forecast_lines
from dunnage_cli.failures import BAD_INPUT, Failure, warn
from dunnage_cli.target import Target
from dunnage_cli.terminal import show
from dunnage_cli.wrapping import paragraphs

SPARED_FOR = timedelta(hours=1)
_POLL_SECONDS = 5


def run(
    target: Target,
    names: Sequence[str],
    *,
    cancel: bool,
    wait: bool,
    dry_run: bool = False,
    every: bool = False,
) -> None:
    """Requests or cancels the nodes' drains. If any name is unknown, it changes nothing."""
    if wait and (cancel or dry_run):
        raise Failure(f"--wait does not go with --{'cancel' if cancel else 'dry-run'}", BAD_INPUT)
    if every and (names or not cancel):
        raise Failure("--all goes only with --cancel, and in place of the nodes' names", BAD_INPUT)
    if not (names or every):
        raise Failure("name the nodes, or give --cancel --all", BAD_INPUT)
    deployment = connect(target, to_write=not dry_run)
    if deployment.config().settings.shadow:
        raise Failure("the stack is in shadow mode, in which it changes nothing")
    nodes = Nodes(deployment.table)
    live = nodes.live()
    claims = [_launched(live, name, nodes.unreadable) for name in dict.fromkeys(names)]
    if every:
        _cancel_all(deployment, live, dry_run=dry_run)
        if nodes.unreadable:
            raise Failure(f"a drain may go on in {nodes.unreadable[0]}")
    elif dry_run and not cancel:
        show(forecast_lines(deployment.situation(), claims))
    else:
        try:
            for claim in claims:
                act = partial(_spare, dry_run=dry_run) if cancel else _request
                _say(f"{name_of(claim)} {act(deployment, claim)}")
        finally:
            if not dry_run:
                deployment.wake("an operator's drain")
    if wait:
        _follow(deployment, claims)


def _say(text: str) -> None:
    show(paragraphs([text]))


def _cancel_all(deployment: Deployment, live: Sequence[Claim], *, dry_run: bool) -> None:
    """Calls off every drain that may be, and names those that must go on."""
    draining = [claim for claim in live if claim.instance_id and (claim.leaving or claim.notice)]
    for claim in draining:
        try:
            _say(f"{name_of(claim)} {_spare(deployment, claim, dry_run=dry_run)}")
        except Failure as failure:
            _say(str(failure))
    if not draining:
        _say("No node is being drained.")
    elif not dry_run:
        deployment.wake("an operator's drain")
        _say("Other drains may still start; `dunnage pause removals` prevents that.")


def _launched(live: Sequence[Claim], name: str, unreadable: Sequence[Unreadable]) -> Claim:
    claim = claim_named(live, name.removeprefix("node/"))
    if claim is None and unreadable:
        raise Failure(f"{name} is in no row that can be read, and may be in {unreadable[0]}")
    if claim is None or claim.instance_id is None:
        raise Failure(f"{name} is no node that Dunnage launched; see `dunnage status`", BAD_INPUT)
    return claim


def _request(deployment: Deployment, claim: Claim) -> str:
    if claim.leaving:
        return f"is already leaving: {claim.leaving.message}"
    nodes, now = Nodes(deployment.table), deployment.clock.now()
    if (
        give_notice(nodes, str(claim.instance_id), Notice.OPERATOR, now, deployment.operator)
        is None
    ):
        raise Failure(f"the ledger has lost {claim.instance_id}; run `dunnage ledger check`")
    if Control(deployment.table).switches().pauses.stops_removals(claim.pool):
        warn(f"removals are paused for pool {claim.pool}; run `dunnage resume`")
    when = "" if claim.state is State.READY else " once it is ready"
    return f"will be drained and terminated{when}"


def _spare(deployment: Deployment, claim: Claim, *, dry_run: bool) -> str:
    until = deployment.clock.now() + SPARED_FOR

    def cancelled(current: Claim) -> Claim:
        if current.state is State.TERMINATING:
            raise Failure(f"{name_of(current)} is already being terminated")
        if not can_be_cancelled(current):
            cause = f"AWS has given a {current.notice} notice" if current.notice else ""
            raise Failure(
                f"{name_of(current)} must go: {cause or 'its drain cannot be called off'}"
            )
        if not (current.leaving or current.notice):
            raise Failure(f"{name_of(current)} is not being drained")
        return spared(current, until)

    if dry_run:
        cancelled(claim)
    elif Nodes(deployment.table).amend(str(claim.instance_id), cancelled) is None:
        raise Failure(f"{name_of(claim)} has already gone")
    return f"{'would' if dry_run else 'will'} be kept, and left alone until {until:%H:%M} UTC"


def _follow(deployment: Deployment, claims: Sequence[Claim]) -> None:
    """Prints each change in the drains until every node has gone."""
    last_shown = {claim.id: "" for claim in claims}
    names = {claim.id: name_of(claim) for claim in claims}
    while last_shown:
        deployment.clock.sleep(_POLL_SECONDS)
        nodes = Nodes(deployment.table)
        live = {claim.id: claim for claim in nodes.live()}
        for row in nodes.unreadable:
            if row.id in last_shown:
                raise Failure(f"cannot follow the drain of {names[row.id]}: {row}")
        for claim_id in list(last_shown):
            claim = live.get(claim_id)
            if claim and claim.state not in LEAVING and claim.notice is None:
                raise Failure(
                    f"the drain of {names[claim_id]} was called off; see `dunnage explain`"
                )
            if (progress := _progress(claim)) != last_shown[claim_id]:
                _say(f"{names[claim_id]} {progress}")
            last_shown[claim_id] = progress
            if claim is None:
                del last_shown[claim_id]


def _progress(claim: Claim | None) -> str:
    if claim is None:
        return "is gone"
    if claim.leaving is None:
        return "waits for its turn"
    return f"is {claim.state}" + (f": {claim.leaving.blocker}" if claim.leaving.blocker else "")
