"""`dunnage drain`: asks the reconciler to empty and remove nodes, or to stop doing so."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from dunnage.controllers.interruption import give_notice
from dunnage.ledger.control import Control
from dunnage.ledger.nodes import Nodes
from dunnage.model.claims import LEAVING, Claim, Notice, State
from dunnage_cli.claims import claim_named, name_of
from dunnage_cli.deployment import Deployment, connect
from dunnage_cli.failures import BAD_INPUT, Failure
from dunnage_cli.target import Target
from dunnage_cli.terminal import complain, show

SPARED_FOR = timedelta(hours=1)
_POLL_SECONDS = 5
_FROM_AWS = (Notice.HEALTH, Notice.SPOT, Notice.STOPPING)


def run(target: Target, names: Sequence[str], *, cancel: bool, wait: bool) -> None:
    if cancel and wait:
        raise Failure("--wait does not go with --cancel", BAD_INPUT)
    deployment = connect(target)
    if deployment.config().settings.shadow:
        raise Failure("the stack is in shadow mode, in which it changes nothing")
    live = Nodes(deployment.table).live()
    claims = [_launched(live, name) for name in dict.fromkeys(names)]
    try:
        for claim in claims:
            show([f"{name_of(claim)} {(_spare if cancel else _request)(deployment, claim)}"])
    finally:
        deployment.wake("an operator's drain")
    if wait:
        _follow(deployment, claims)


def _launched(live: Sequence[Claim], name: str) -> Claim:
    claim = claim_named(live, name.removeprefix("node/"))
    if claim is None or claim.instance_id is None:
        raise Failure(f"{name} is no node that Dunnage launched; see `dunnage status`", BAD_INPUT)
    return claim


def _request(deployment: Deployment, claim: Claim) -> str:
    if claim.leaving:
        return f"is already leaving: {claim.leaving.message}"
    nodes, now = Nodes(deployment.table), deployment.clock.now()
    if give_notice(nodes, str(claim.instance_id), Notice.OPERATOR, now) is None:
        raise Failure(f"the ledger has lost {claim.instance_id}; run `dunnage ledger check`")
    if Control(deployment.table).switches().pauses.stops_removals(claim.pool):
        complain(f"removals are paused for pool {claim.pool}; run `dunnage resume`", warning=True)
    when = "" if claim.state is State.READY else " once it is ready"
    return f"will be drained and terminated{when}"


def _spare(deployment: Deployment, claim: Claim) -> str:
    until = deployment.clock.now() + SPARED_FOR

    def spared(current: Claim) -> Claim:
        if current.state is State.TERMINATING:
            raise Failure(f"{name_of(current)} is already being terminated")
        if current.notice in _FROM_AWS:
            raise Failure(f"{name_of(current)} must go: AWS has given a {current.notice} notice")
        if not (current.leaving or current.notice):
            raise Failure(f"{name_of(current)} is not being drained")
        notice = None if current.notice is Notice.OPERATOR else current.notice
        return replace(current, notice=notice, spared_until=until)

    if Nodes(deployment.table).amend(str(claim.instance_id), spared) is None:
        raise Failure(f"{name_of(claim)} has already gone")
    return f"will be kept, and left alone until {until:%H:%M} UTC"


def _follow(deployment: Deployment, claims: Sequence[Claim]) -> None:
    """Prints each change until all have gone."""
    said = {claim.id: "" for claim in claims}
    names = {claim.id: name_of(claim) for claim in claims}
    while said:
        deployment.clock.sleep(_POLL_SECONDS)
        live = {claim.id: claim for claim in Nodes(deployment.table).live()}
        for key in list(said):
            claim = live.get(key)
            if claim and claim.state not in LEAVING and claim.notice is None:
                raise Failure(f"the drain of {names[key]} was called off; see `dunnage explain`")
            if (progress := _progress(claim)) != said[key]:
                show([f"{names[key]} {progress}"])
            said[key] = progress
            if claim is None:
                del said[key]


def _progress(claim: Claim | None) -> str:
    if claim is None:
        return "is gone"
    if claim.leaving is None:
        return "waits for its turn"
    return f"is {claim.state}" + (f": {claim.leaving.blocker}" if claim.leaving.blocker else "")
