"""Keeps who set each pause, and when, in the attribute `paused_by` of the settings row.

It is only a record: if it is missing or damaged, the pauses hold all the same.
"""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from dunnage.ledger import codec
from dunnage.ledger.table import Row
from dunnage.ledger.unreadable import UnreadableRowError
from dunnage.model.configuration import BY_REBUILD, Pauses

_ATTRIBUTE = "paused_by"


@dataclass(frozen=True, slots=True)
class Signature:
    """Who made a change, as an IAM ARN or the name of a command, and when."""

    by: str
    at: datetime


def pause_signatures(row: Row | None, pauses: Pauses) -> dict[tuple[str, str], Signature]:
    """Returns the signatures that a settings row has for these pauses, by activity and pool."""
    stored = (row or {}).get(_ATTRIBUTE)
    signatures = {}
    for pause in _each(pauses):
        entry = stored.get(": ".join(pause)) if isinstance(stored, dict) else None
        if isinstance(entry, dict):
            with suppress(UnreadableRowError):
                signatures[pause] = codec.from_row(Signature, {**(row or {}), **entry})
    return signatures


def signed(row: Row | None, before: Pauses, after: Pauses, signature: Signature | None) -> Row:
    """Returns `paused_by` for a change of pauses. Those that stay keep their signatures."""
    signatures = pause_signatures(row, after)
    if signature:
        signatures |= dict.fromkeys(set(_each(after)) - set(_each(before)), signature)
    entries = {": ".join(pause): codec.to_row(signatures[pause]) for pause in sorted(signatures)}
    return {_ATTRIBUTE: entries or None}


def _each(pauses: Pauses) -> list[tuple[str, str]]:
    activities = {"launches": pauses.launches, "removals": pauses.removals}
    return [
        (activity, pool)
        for activity, pools in activities.items()
        for pool in sorted(pools - {BY_REBUILD})
    ]
