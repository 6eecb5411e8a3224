"""Reports who set the pauses that are in force and asked for the drains under way, and when."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import TypedDict

from dunnage.ledger.control import Switches
from dunnage.ledger.signatures import pause_signatures
from dunnage.model.claims import Claim
from dunnage.model.configuration import EVERY_POOL
from dunnage_cli.claims import name_of
from dunnage_cli.feedback import named
from dunnage_cli.terminal import Cell
from dunnage_cli.times import clock_time
from dunnage_cli.wrapping import paragraphs


class PauseSignature(TypedDict):
    """Who paused one activity for one pool, where `*` stands for every pool."""

    activity: str
    pool: str
    by: str
    at: str


class DrainSignature(TypedDict):
    """Who asked for a node to be drained."""

    node: str
    by: str
    at: str


def paused_by(switches: Switches) -> list[PauseSignature]:
    """Returns who set each pause, as far as that is recorded."""
    signatures = pause_signatures(switches.row, switches.pauses)
    return [
        PauseSignature(activity=activity, pool=pool, by=signature.by, at=signature.at.isoformat())
        for (activity, pool), signature in signatures.items()
    ]


def drained_by(claims: Iterable[Claim]) -> list[DrainSignature]:
    """Returns who asked for each drain that an operator has asked for."""
    return [
        DrainSignature(node=name_of(claim), by=claim.drain_requested_by, at=at.isoformat())
        for claim in claims
        if (at := claim.drain_requested_at)
    ]


def signature_lines(
    pauses: Iterable[PauseSignature], drains: Iterable[DrainSignature], now: datetime
) -> Iterator[Cell]:
    """Yields a sentence for each thing that one operator did within one minute."""
    subjects: dict[tuple[str, str, str], list[str]] = {}
    for pause in pauses:
        deed = (f"Paused {pause['activity']} for", clock_time(pause["at"], now), pause["by"])
        pool = "every pool" if pause["pool"] == EVERY_POOL else pause["pool"]
        subjects.setdefault(deed, []).append(pool)
    for drain in drains:
        deed = ("Asked to drain", clock_time(drain["at"], now), drain["by"])
        subjects.setdefault(deed, []).append(drain["node"])
    for (what, when, who), names in subjects.items():
        yield from paragraphs([f"{what} {named(names)} at {when}: {who}"])
