"""Finds nodes whose interfaces, placement group or reservation are not what their class has."""

from collections.abc import Mapping

from dunnage.model import labels
from dunnage.model.claims import Claim
from dunnage.model.node_classes import NodeClass
from dunnage.model.supply import ClassSupply


def placement_drift(
    claim: Claim, node_labels: Mapping[str, str], node_class: NodeClass, supply: ClassSupply | None
) -> str:
    """Returns how the class differs from the node, as words to follow its name, or ""."""
    if claim.network_digest and node_class.network_digest not in ("", claim.network_digest):
        return "has other networkInterfaces or connectionTracking"
    if supply is None:
        return ""
    group_id = {**node_labels, **claim.labels}.get(labels.PLACEMENT_GROUP_ID)
    if supply.placement_group and supply.placement_group.id != group_id:
        return f"now selects placement group {supply.placement_group.name}"
    if group_id and not node_class.placement_term:
        return f"no longer selects placement group {group_id}"
    selected = {reservation.id for reservation in supply.reservations}
    # An instance may slip into an open reservation unasked. Its claim then has no such label.
    if labels.RESERVATION_TYPE in claim.labels and claim.reservation not in {None, *selected}:
        return f"no longer selects reservation {claim.reservation}"
    return ""
