"""Remembers a dead zone after the nodes that showed it to be dead have been removed."""

from datetime import timedelta

from dunnage.controllers.state import PassState
from dunnage.model.blame import Suspect, Trait
from dunnage.model.labels import ZONE
from dunnage.planning.feedback.blame import ZONE_AVOIDED_FOR

_RENEW_EVERY = timedelta(minutes=15)


def remember_impaired_zones(state: PassState) -> None:
    """Stores each impaired zone as a suspect of every class, until a node there is seen well."""
    impaired, now = state.status.impaired_zones, state.now
    stored = {
        suspect.value: suspect for suspect in state.feedback.all_suspects if not suspect.node_class
    }
    for zone, why in impaired.items():
        if zone not in stored or now > stored[zone].failed_at + _RENEW_EVERY:
            until = now + ZONE_AVOIDED_FOR
            state.feedback.set_suspect(Suspect(Trait.ZONE, zone, why, failed_at=now, until=until))
    working = {node.labels.get(ZONE) for node in (state.nodes or {}).values() if node.ready}
    for zone, suspect in stored.items():
        if zone in working and zone not in impaired:
            state.feedback.clear_suspect(suspect)
