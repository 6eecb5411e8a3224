"""Says where guided placement applies, and switches it off for a while when it fails."""

from dataclasses import replace
from datetime import datetime, timedelta

from dunnage.controllers.report import PassReport
from dunnage.controllers.state import PassState
from dunnage.kube.events import Note
from dunnage.model.claims import Claim, State
from dunnage.model.pods import Pod
from dunnage.model.situation import Situation

_LONGEST_CORDON = timedelta(minutes=4)
# With no node to run on, whatever a new node needs in order to start is behind the cordon too.
_LONGEST_FIRST_CORDON = timedelta(seconds=90)


def may_be_guided(state: PassState, claim: Claim) -> bool:
    """Whether the settings allow a hold on a claim's node.

    A trial node has none, so that guidance cannot be what fails its pods.
    """
    settings = state.config.settings
    return (
        settings.is_guided
        and not settings.shadow
        and not state.switches.pauses.stops_launches(claim.pool)
        and state.pool_of(claim).replicas is None
        and not claim.is_trial
    )


def cordon_deadline(state: PassState, claim: Claim) -> datetime | None:
    """Returns until when registration cordons a claim's node, or None if it opens the node."""
    if not (claim.is_guided and claim.state is State.LAUNCHED and may_be_guided(state, claim)):
        return None
    starting = {other.instance_id for other in state.ledger.having(State.LAUNCHED)}
    has_working_node = any(
        node.ready and not (node.hold or node.cordoned or node.instance_id in starting)
        for node in (state.nodes or {}).values()
    )
    return state.now + (_LONGEST_CORDON if has_working_node else _LONGEST_FIRST_CORDON)


def is_switched_off(state: PassState, report: PassReport) -> bool:
    """Whether a recent failure keeps pods from being patched."""
    return state.now < report.status.guidance_off_until


def switch_off(
    state: PassState, report: PassReport, pod: Pod, why: str, duration: timedelta
) -> None:
    """Patches no pod for a while, because of what happened to this one. Holds run their course."""
    report.status = replace(
        report.status, guidance_off_until=state.now + duration, guidance_off_why=why[:500]
    )
    note = report.status.guidance_note(state.now)
    report.telemetry.warn("Guided placement is off", why=note)
    report.events.append(Note(pod, "GuidanceOff", note, warning=True))


def without_guidance(situation: Situation) -> Situation:
    """Returns the situation as under `placement: Scheduler`, whose plans leave room for chance."""
    settings = replace(situation.config.settings, is_guided=False)
    return replace(situation, config=replace(situation.config, settings=settings))
