"""Counts the room in spread placement groups, which hold seven instances in each zone."""

from collections import Counter
from collections.abc import Mapping

from dunnage.model import labels
from dunnage.model.caps import Cap
from dunnage.model.claims import State
from dunnage.model.placement import MAX_SPREAD_INSTANCES, Strategy
from dunnage.model.situation import Situation

# A measure that only plans count. The group's id follows it.
SPREAD_GROUP = "spread group "


def spread_charges(node_labels: Mapping[str, str], zone: str) -> dict[Cap, int]:
    """Returns what a node takes of its placement group, if it is in one."""
    group = node_labels.get(labels.PLACEMENT_GROUP_ID)
    return {Cap(SPREAD_GROUP + group, zone=zone): 1} if group else {}


def spread_rooms(situation: Situation) -> dict[Cap, int]:
    """Returns how many more instances each spread group can take in each zone."""
    found = {supply.placement_group for supply in situation.supply.classes.values()}
    groups = [group for group in found if group and group.strategy is Strategy.SPREAD]
    used: Counter[Cap] = Counter()
    for claim in situation.claims if groups else ():
        if claim.state not in (State.HELD, State.GONE):  # a held claim stands for another's
            used.update(spread_charges(claim.labels, claim.zone))
    return {
        cap: MAX_SPREAD_INSTANCES - used[cap] - group.foreign_zones.count(zone)
        for group in groups
        for zone in situation.catalog.zones
        for cap in spread_charges({labels.PLACEMENT_GROUP_ID: group.id}, zone)
    }
